"""Translation retrieval: whether a sentence's nearest neighbour by cosine is its translation."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.search import best_matches
from labse_jax.evaluation.report import Encode

# How many sentences' embeddings are in memory at a time.
_CHUNK = 1 << 17


class RetrievalTask(NamedTuple):
    """Parallel text without repeats, in which each query looks for a translation in the pool.

    Attributes:
        queries: The distinct sentences of one side.
        pool: Those of the other side.
        pairs: The index of the query and of its translation in each original row, [rows, 2].
    """

    queries: list[str]
    pool: list[str]
    pairs: np.ndarray

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "RetrievalTask":
        """Deduplicates each side of some (query, translation) rows."""
        queries: dict[str, int] = {}
        pool: dict[str, int] = {}
        indices = (
            (queries.setdefault(query, len(queries)), pool.setdefault(translation, len(pool)))
            for query, translation in rows
        )
        pairs = np.fromiter(indices, np.dtype((np.int64, 2)))
        return cls(list(queries), list(pool), pairs)


def retrieval_accuracy(left: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Computes how often, in percent, row i's nearest neighbour is row i of the other matrix.

    Returns:
        The accuracy from `left` to `right`, and that from `right` to `left`.
    """
    forward, backward = best_matches(left, right)
    expected = np.arange(len(left))
    return (
        100 * float(np.mean(forward.nearest == expected)),
        100 * float(np.mean(backward.nearest == expected)),
    )


def embed_to_disk(texts: list[str], encode: Encode) -> np.ndarray:
    """Encodes texts into a memory-mapped temporary file, which lasts as long as the result."""
    first_chunk = encode(texts[:_CHUNK])
    with tempfile.TemporaryFile() as file:
        vectors = np.memmap(file, np.float32, "w+", shape=(len(texts), first_chunk.shape[1]))
    vectors[:_CHUNK] = first_chunk
    for start in range(_CHUNK, len(texts), _CHUNK):
        vectors[start : start + _CHUNK] = encode(texts[start : start + _CHUNK])
    return vectors


def is_translation(nearest: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Tells for each query whether its nearest neighbour is any of its known translations.

    Args:
        nearest: The index of each query's nearest neighbour, [queries].
        pairs: The indices of a query and of a translation of it, [pairs, 2].
    """
    queries, translations = pairs.T
    is_correct = np.zeros(len(nearest), bool)
    is_correct[queries[nearest[queries] == translations]] = True
    return is_correct
