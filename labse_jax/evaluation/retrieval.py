"""Translation retrieval within aligned sentences."""

import tempfile
from collections.abc import Iterable, Sequence

import numpy as np

from labse_jax.bitext.search import best_matches
from labse_jax.evaluation.report import Encode

_CHUNK = 1 << 17


def retrieval_accuracy(left: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """How often, in percent, row i's nearest neighbour is row i: left to right, and back."""
    forward, backward = best_matches(left, right)
    expected = np.arange(len(left))
    return (
        100 * float(np.mean(forward.nearest == expected)),
        100 * float(np.mean(backward.nearest == expected)),
    )


def embed_to_disk(texts: list[str], encode: Encode) -> np.ndarray:
    first = encode(texts[:_CHUNK])
    with tempfile.TemporaryFile() as file:
        vectors = np.memmap(file, np.float32, "w+", shape=(len(texts), first.shape[1]))
    vectors[:_CHUNK] = first
    for start in range(_CHUNK, len(texts), _CHUNK):
        vectors[start : start + _CHUNK] = encode(texts[start : start + _CHUNK])
    return vectors


def distinct_sides(rows: Iterable[Sequence[str]]) -> tuple[list[str], list[str], np.ndarray]:
    """Each side's distinct texts, and the two indices of every row."""
    first: dict[str, int] = {}
    second: dict[str, int] = {}
    indices = (
        (first.setdefault(left, len(first)), second.setdefault(right, len(second)))
        for left, right in rows
    )
    pairs = np.fromiter(indices, np.dtype((np.int64, 2)))
    return list(first), list(second), pairs


def is_translation(nearest: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each text of the first side. One with several translations is right with any of them."""
    right = np.zeros(len(nearest), bool)
    right[pairs[nearest[pairs[:, 0]] == pairs[:, 1], 0]] = True
    return right
