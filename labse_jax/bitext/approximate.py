"""Approximate nearest neighbours: a FAISS index proposes candidates, and exact cosines rank them.

The index is an inverted file with product quantisation (IVF-PQ; Jégou, Douze and Schmid, 2011), in
FAISS's 4-bit "fast scan" form.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import faiss
import numpy as np

from labse_jax.bitext.search import Matches, Rows
from labse_jax.models.unit_vectors import unit_rows

# These are set by judgement. docs/benchmarks.md has the recall and the speed that they give.
# Vectors are read this many rows at a time, which bounds the memory that a side on disk takes.
CHUNK_ROWS = 1 << 16
_TRAINING_ROWS_PER_LIST = 40
_DIMENSIONS_PER_CODE = 4
_CANDIDATES_PER_NEIGHBOUR = 4
_RESCORING_BATCH = 256


def build_index(vectors: Rows, advance: Callable[[int], object] = lambda _: None) -> Any:
    """Trains and fills a FAISS IVF-PQ index, whose codes take a 32nd of the float32 vectors' size.

    Args:
        vectors: The vectors to index, [rows, dimension]. They get about 2 * sqrt(rows) lists.
        advance: Called with the number of rows in each chunk that has been added.
    """
    lists = 1 << round(math.log2(2 * math.sqrt(len(vectors))))
    sample = _training_sample(vectors, lists * _TRAINING_ROWS_PER_LIST)
    dimension = sample.shape[1]
    # For unit vectors, Euclidean distance ranks as cosine does, and its quantisation loses less to
    # the component that all embeddings share.
    index: Any = faiss.index_factory(
        dimension, f"IVF{lists},PQ{dimension // _DIMENSIONS_PER_CODE}x4fs"
    )
    # Otherwise FAISS warns about small samples.
    index.cp.min_points_per_centroid = 1
    index.pq.cp.min_points_per_centroid = 1
    index.train(sample)
    del sample
    for _, chunk in _chunks(vectors):
        index.add(_normalise_and_pad(chunk))
        advance(len(chunk))
    return index


def index_bytes(index: Any) -> bytes:
    """Serialises a FAISS index."""
    return bytes(faiss.serialize_index(index).tobytes())


def index_from_bytes(content: bytes) -> Any:
    """Restores a FAISS index from the result of `index_bytes`."""
    return faiss.deserialize_index(np.frombuffer(content, np.uint8))


def approximate_nearest(
    index: Any,
    indexed: Rows,
    queries: Rows,
    k: int,
    probes: int,
    advance: Callable[[int], object] = lambda _: None,
) -> Matches:
    """Finds about the k nearest neighbours with an IVF-PQ index, and reranks them by exact cosine.

    Args:
        index: The result of `build_index(indexed)`.
        indexed: The vectors to search, [rows, dimension].
        queries: [queries, dimension].
        k: How many neighbours to return for each query.
        probes: How many of the inverted lists nearest to a query are searched.
        advance: Called with the number of queries in each finished chunk.
    """
    index.nprobe = min(probes, index.nlist)
    matches = Matches.none(len(queries), k)
    for start, chunk in _chunks(queries):
        padded = _normalise_and_pad(chunk)
        _, candidates = index.search(padded, k * _CANDIDATES_PER_NEIGHBOUR)
        # In ascending order, so that a tie goes to the lower index.
        candidates = np.sort(candidates, axis=1)
        cosines = _exact_cosines(padded[:, : chunk.shape[1]], candidates, indexed)
        matches.absorb(start, Matches(candidates, cosines))
        advance(len(chunk))
    return matches


def _chunks(vectors: Rows) -> Iterator[tuple[int, np.ndarray]]:
    """Yields consecutive chunks of the vectors, each with the index of its first row."""
    for start in range(0, len(vectors), CHUNK_ROWS):
        yield start, vectors[start : start + CHUNK_ROWS]


def _normalise_and_pad(vectors: np.ndarray) -> np.ndarray:
    """Scales vectors to unit length, and pads them with zeros to an even number of 4-bit codes."""
    rows = unit_rows(vectors)
    padding = -rows.shape[1] % (2 * _DIMENSIONS_PER_CODE)
    return np.pad(rows, ((0, 0), (0, padding))) if padding else rows


def _training_sample(vectors: Rows, size: int) -> np.ndarray:
    """Draws up to `size` rows uniformly with a fixed seed, in one pass, ready for the index."""
    random = np.random.default_rng(0)
    chosen = np.sort(random.choice(len(vectors), min(len(vectors), size), replace=False))
    samples = []
    for start, chunk in _chunks(vectors):
        in_chunk = chosen[(start <= chosen) & (chosen < start + CHUNK_ROWS)]
        samples.append(_normalise_and_pad(chunk[in_chunk - start]))
    return np.concatenate(samples)


def _exact_cosines(queries: np.ndarray, candidates: np.ndarray, indexed: Rows) -> np.ndarray:
    """Computes each query's exact cosine to its candidates, in one sequential pass over `indexed`.

    Args:
        queries: Unit vectors, [queries, dimension].
        candidates: Indices into `indexed`, [queries, candidates]. FAISS gives -1 for a missing one.
        indexed: The uncompressed vectors.

    Returns:
        [queries, candidates], with minus infinity for a missing candidate.
    """
    candidates_per_query = candidates.shape[1]
    flat = candidates.ravel()
    # A missing candidate falls in chunk -1, which is never visited.
    chunk_numbers = (flat // CHUNK_ROWS).astype(np.int32)
    by_chunk = np.argsort(chunk_numbers, kind="stable")
    bounds = np.searchsorted(chunk_numbers[by_chunk], np.arange(len(indexed) // CHUNK_ROWS + 2))

    cosines = np.full(flat.shape, -np.inf, np.float32)
    for number, (start, chunk) in enumerate(_chunks(indexed)):
        in_chunk = by_chunk[bounds[number] : bounds[number + 1]]
        for first in range(0, len(in_chunk), _RESCORING_BATCH):
            batch = in_chunk[first : first + _RESCORING_BATCH]
            vectors = np.asarray(chunk[flat[batch] - start], np.float32)
            norms = np.sqrt(np.maximum(np.vecdot(vectors, vectors), 1e-24))
            cosines[batch] = np.vecdot(vectors, queries[batch // candidates_per_query]) / norms
    return cosines.reshape(candidates.shape)
