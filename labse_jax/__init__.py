"""Train and use language-agnostic sentence embeddings.

`SentenceEncoder` embeds text. `score`, `judge`, `mine`, `align` and `search` work on text in
memory, and `train` and `evaluate` on files. `jobs` has every command as a function. Mistakes raise
`UserError`.
"""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from labse_jax.errors import UserError

if TYPE_CHECKING:
    from labse_jax import jobs
    from labse_jax.api import align, evaluate, judge, mine, score, search, train
    from labse_jax.inference.sentence_encoder import SentenceEncoder

__all__ = [
    "SentenceEncoder",
    "UserError",
    "align",
    "evaluate",
    "jobs",
    "judge",
    "mine",
    "score",
    "search",
    "train",
]
__version__ = "0.1.0"

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    # Deferred, so that `labse-jax --help` does not wait for JAX.
    if name == "jobs":
        return importlib.import_module("labse_jax.jobs")
    if name in __all__:
        home = "inference.sentence_encoder" if name == "SentenceEncoder" else "api"
        return getattr(importlib.import_module(f"labse_jax.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
