"""Train and use language-agnostic sentence embeddings."""

from typing import TYPE_CHECKING, Any

from labse_jax.errors import UserError

if TYPE_CHECKING:
    from labse_jax.inference.sentence_encoder import SentenceEncoder

__all__ = ["SentenceEncoder", "UserError"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Deferred, so that `labse-jax --help` does not wait for JAX.
    if name == "SentenceEncoder":
        from labse_jax.inference.sentence_encoder import SentenceEncoder

        return SentenceEncoder
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
