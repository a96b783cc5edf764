"""XHTML pages."""

from labse_jax.formats.documents.html import read

__all__ = ["read"]
