"""Embeds text, and flags the texts that were truncated or that the vocabulary cannot represent.

The commands use `TextEmbedder` directly. `SentenceEncoder` wraps it for Python programs.
"""

import copy
import dataclasses
import functools
import logging
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from labse_jax.errors import require
from labse_jax.hardware.processors import resolve_precision
from labse_jax.inference.layerwise import LayerwiseRunner
from labse_jax.inference.rotary_runner import RotaryRunner
from labse_jax.inference.static import encode_static
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model
from labse_jax.tasks.ahead import one_ahead

# The flags of one text: it was cut to the model's limit; most of its letters became `[UNK]`.
FAULTS = np.dtype([("truncated", bool), ("unreadable", bool)])
# The texts that are tokenised and packed together. It bounds memory, and was set by judgement.
_WINDOW_TEXTS = 16384

Item = TypeVar("Item", bound=Hashable)

log = logging.getLogger(__name__)


class TextEmbedder:
    """Tokenises texts and encodes them, with a Transformer or a static model.

    Attributes:
        model: The model.
        precision: float32, bfloat16 or int8. A static model always runs in float32.
        name: The folder or name that the model was loaded from. It is empty for a model inside a
            training run, whose embeddings are never cut to the model's `truncate_dim`.
    """

    def __init__(self, model: Model, precision: str, name: str = "") -> None:
        self.model = model
        self.name = name
        self.precision = "float32" if model.is_static else resolve_precision(precision)
        # Built at first use, since a process that only plans tasks need not hold the layers.
        self.get_runner = functools.cache(functools.partial(_build_runner, model, self.precision))

    @classmethod
    def load(
        cls, name: str, precision: str, prompt: str | None = None, exact_tokens: bool = False
    ) -> "TextEmbedder":
        """Loads a model by its folder or name. The arguments are those of `SentenceEncoder`."""
        precision = resolve_precision(precision)
        model = load_model(name, prompt)
        tokenizer = model.tokenizer.changed(exact=exact_tokens)
        return cls(dataclasses.replace(model, tokenizer=tokenizer), precision, name)

    def changed(self, **changes: Any) -> "TextEmbedder":
        """Returns a copy with some fields of its `Model` replaced, which shares the device weights.

        So `tokenizer`, `max_length` and `usage` may be replaced, but not `params` or `config`.
        """
        embedder = copy.copy(self)
        embedder.model = dataclasses.replace(self.model, **changes)
        return embedder

    @property
    def dimension(self) -> int:
        """The size of an embedding, after any cut to `truncate_dim`."""
        truncate_dim = self.model.usage.truncate_dim
        if self.name and truncate_dim:
            return min(self.model.config.dimension, truncate_dim)
        return self.model.config.dimension

    def embed(
        self, texts: Sequence[str], advance: Callable[[int], object] = lambda _: None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Embeds texts, encoding a repeated text only once.

        Args:
            texts: Any number of texts.
            advance: A progress callback, called with the number of texts just finished.

        Returns:
            [texts, dimension] float32 embeddings, and [texts] records of type `FAULTS`.
        """
        distinct, inverse = deduplicate(texts)
        advance(len(texts) - len(distinct))
        vectors = np.empty((len(distinct), self.dimension), np.float32)
        faults = np.empty(len(distinct), FAULTS)
        starts = range(0, len(distinct), _WINDOW_TEXTS)
        windows = [slice(start, start + _WINDOW_TEXTS) for start in starts]
        results = self.embed_windows((distinct[window] for window in windows), advance)
        for window, (window_vectors, window_faults) in zip(windows, results, strict=True):
            vectors[window] = window_vectors
            faults[window] = window_faults
        if len(distinct) == len(texts):
            return vectors, faults
        return vectors[inverse], faults[inverse]

    def embed_windows(
        self, windows: Iterable[Sequence[str]], advance: Callable[[int], object]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields `embed`'s result for each list of texts, while a thread tokenises the next."""

        def tokenise_distinct(texts: Sequence[str]) -> tuple[Any, np.ndarray, np.ndarray]:
            distinct, inverse = deduplicate(texts)
            sequences, faults = self.tokenised(distinct)
            return sequences, faults, inverse

        for sequences, faults, inverse in one_ahead(map(tokenise_distinct, windows)):
            advance(len(inverse) - len(sequences))
            runner = self.get_runner()
            vectors = self.checked(runner(sequences, advance))
            yield vectors[inverse], faults[inverse]

    def tokenised(self, texts: Sequence[str]) -> tuple[list[list[int]], np.ndarray]:
        """Tokenises texts into the encoder's input sequences. Also returns their `FAULTS`."""
        tokenizer = self.model.tokenizer
        sequences, is_truncated = tokenizer.sequences(texts, self.model.max_length)
        faults = np.empty(len(texts), FAULTS)
        faults["truncated"] = is_truncated
        faults["unreadable"] = list(
            map(tokenizer.is_mostly_unknown, texts, sequences, is_truncated)
        )
        return sequences, faults

    def checked(self, vectors: np.ndarray) -> np.ndarray:
        """Cuts the encoder's output to `dimension`, and raises `UserError` if it is not finite."""
        require(
            np.isfinite(vectors).all(),
            f"{self.name or 'the model'} gives vectors that are not finite: "
            "its weights are damaged, or its training diverged",
        )
        return vectors[:, : self.dimension]

    def warn(self, truncated: int, unreadable: int) -> None:
        """Logs a warning for each of these counts of faulty texts that is not zero."""
        if truncated:
            log.warning("%s line(s) were cut to %d tokens", f"{truncated:,}", self.model.max_length)
        if unreadable:
            log.warning(
                "%s line(s) are mostly in characters that the model does not know, "
                "so their vectors mean nothing",
                f"{unreadable:,}",
            )


def _build_runner(model: Model, precision: str) -> Callable[..., np.ndarray]:
    """Builds the function from token sequences to embeddings, for this kind of model."""
    if model.is_static:
        return functools.partial(encode_static, model)
    if model.config.rotary:
        return RotaryRunner(model, precision)
    return LayerwiseRunner(model, precision)


def counted(faults: np.ndarray) -> tuple[int, int]:
    """Counts the truncated and the unreadable texts in an array of `FAULTS`."""
    return int(faults["truncated"].sum()), int(faults["unreadable"].sum())


def deduplicate(items: Iterable[Item]) -> tuple[list[Item], np.ndarray]:
    """Returns the distinct items in order of appearance, and each item's index among them."""
    index_of: dict[Item, int] = {}
    inverse = np.array([index_of.setdefault(item, len(index_of)) for item in items], np.int64)
    return list(index_of), inverse
