"""XHTML pages: HTML that is parsed as XML."""

from collections import Counter

from labse_jax.formats.documents import html
from labse_jax.formats.documents.units import Unit


def read(content: bytes, left_out: Counter[str]) -> list[Unit]:
    return html.read(content, left_out, is_xhtml=True)
