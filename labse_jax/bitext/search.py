"""Exact k-nearest-neighbour search by cosine, in blocks, on all local devices.

The full matrix of cosines never exists. Each block of it serves both directions of the search.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from labse_jax.models.unit_vectors import unit_length, unit_rows

# These sizes affect only speed and memory, and are set by judgement.
# The rows of a block on one device.
_CPU_BLOCK = 2048
_ACCELERATOR_BLOCK = 16384
# The rows of the corpus that NumPy takes at a time.
_HOST_BLOCK = 8192
# Smaller inputs are padded to this many rows, so that they share one compiled program.
_SMALLEST_BLOCK = 1024
# The size of the chunks in `_top_k`.
_CHUNK = 32

# The indices and the cosines of each query's best matches, both [queries, k].
_TopK = tuple[jax.Array, jax.Array]


class Rows(Protocol):
    """A matrix of vectors, in memory or on disk, that can be read a slice of rows at a time."""

    def __len__(self) -> int:
        """Returns the number of rows."""

    def __getitem__(self, rows: slice, /) -> np.ndarray:
        """Returns some consecutive rows, [rows, dimension]."""


class Matches(NamedTuple):
    """The k nearest neighbours of each query, best first. Ties go to the lower index.

    Attributes:
        nearest: The neighbours' indices, [queries, k].
        cosine: Their cosines, [queries, k]. Where there are fewer than k, it is minus infinity.
    """

    nearest: np.ndarray
    cosine: np.ndarray

    @classmethod
    def none(cls, queries: int, k: int) -> "Matches":
        """Creates the result before any search: k empty places for each query."""
        return cls(np.zeros((queries, k), np.int64), np.full((queries, k), -np.inf, np.float32))

    def absorb(self, first_query: int, found: "Matches", offset: int = 0) -> None:
        """Merges further neighbours into these, in place, and keeps each query's k best.

        Args:
            first_query: The query to which the first row of `found` belongs.
            found: Neighbours among vectors that come after all those seen so far.
            offset: What to add to the indices in `found`.
        """
        queries = slice(first_query, first_query + len(found.cosine))
        best_cosine, best_nearest = self.cosine[queries], self.nearest[queries]
        k = self.cosine.shape[1]
        improved = np.flatnonzero(found.cosine.max(axis=1) > best_cosine[:, -1])
        new_nearest = found.nearest[improved].astype(np.int64) + offset
        cosine = np.hstack([best_cosine[improved], found.cosine[improved]])
        nearest = np.hstack([best_nearest[improved], new_nearest])
        order = np.argsort(-cosine, axis=1, kind="stable")[:, :k]
        best_cosine[improved] = np.take_along_axis(cosine, order, 1)
        best_nearest[improved] = np.take_along_axis(nearest, order, 1)


class _Block(NamedTuple):
    """Consecutive rows of one side, on the devices.

    Attributes:
        start: The index of the first row.
        rows: The number of rows, without padding.
        vectors: Their unit vectors, [padded rows, dimension].
        is_real: Which rows are not padding, [padded rows], or None if there is no padding.
    """

    start: int
    rows: int
    vectors: jax.Array
    is_real: jax.Array | None


def nearest_both_ways(
    left: Rows,
    right: Rows,
    k: int,
    block: int | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> tuple[Matches, Matches]:
    """Finds the exact k nearest neighbours by cosine in both directions, by blocked brute force.

    Args:
        left: Vectors of any length, [left rows, dimension].
        right: Likewise, [right rows, dimension].
        k: How many neighbours to find for each vector.
        block: The rows of a block on one device. The default depends on the hardware.
        advance: Called with the number of cosines in each finished block.

    Returns:
        The neighbours of `left` among `right`, and those of `right` among `left`.
    """
    block = block or (_CPU_BLOCK if jax.default_backend() == "cpu" else _ACCELERATOR_BLOCK)
    mesh = Mesh(np.array(jax.local_devices()), ("data",))
    search = _sharded_block_search(mesh, k)
    forward = Matches.none(len(left), k)
    backward = Matches.none(len(right), k)

    def merge(left_block: _Block, right_block: _Block, found: tuple[_TopK, _TopK]) -> None:
        """Waits for one block's neighbours, and merges them into the results of both directions."""
        (nearest, cosine), (back_nearest, back_cosine) = jax.device_get(found)
        of_left = Matches(nearest[: left_block.rows], cosine[: left_block.rows])
        forward.absorb(left_block.start, of_left, right_block.start)
        # Each device has searched only its own shard of the left block.
        shard_rows = len(left_block.vectors) // mesh.size
        for device in range(mesh.size):
            first = device * len(right_block.vectors)
            queries = slice(first, first + right_block.rows)
            of_right = Matches(back_nearest[queries], back_cosine[queries])
            backward.absorb(right_block.start, of_right, left_block.start + device * shard_rows)
        advance(left_block.rows * right_block.rows)

    sharded = NamedSharding(mesh, PartitionSpec("data"))
    replicated = NamedSharding(mesh, PartitionSpec())
    in_flight = None
    for left_block in _device_blocks(left, block, sharded):
        for right_block in _device_blocks(right, block, replicated):
            found = search(
                left_block.vectors, left_block.is_real, right_block.vectors, right_block.is_real
            )
            # The host merges the block before this one while the devices work.
            if in_flight:
                merge(*in_flight)
            in_flight = left_block, right_block, found
    if in_flight:
        merge(*in_flight)
    return forward, backward


def nearest(queries: Rows, corpus: Rows, k: int) -> Matches:
    """Finds each query's exact k nearest neighbours by cosine, in one direction.

    NumPy does it on a CPU, and for queries so few that a device would mostly multiply padding.
    """
    if len(queries) >= _SMALLEST_BLOCK and jax.default_backend() != "cpu":
        return nearest_both_ways(queries, corpus, k)[0]
    found = Matches.none(len(queries), k)
    for first in range(0, len(queries), _CPU_BLOCK):
        unit_queries = unit_rows(queries[first : first + _CPU_BLOCK])
        for start in range(0, len(corpus), _HOST_BLOCK):
            block = np.asarray(corpus[start : start + _HOST_BLOCK], np.float32)
            cosines = unit_queries @ block.T
            cosines /= np.sqrt(np.vecdot(block, block)).clip(min=1e-12)
            found.absorb(first, _top_k_on_host(cosines, k), start)
    return found


def _top_k_on_host(cosines: np.ndarray, k: int) -> Matches:
    """Selects each row's k largest entries, in the order of their columns, by quickselect."""
    k = min(k, cosines.shape[1])
    columns = np.sort(np.argpartition(cosines, -k, axis=1)[:, -k:], axis=1)
    return Matches(columns, np.take_along_axis(cosines, columns, axis=1))


def best_matches(left: Rows, right: Rows, block: int | None = None) -> tuple[Matches, Matches]:
    """Finds each vector's single nearest neighbour by exact cosine search, in both directions.

    Returns:
        As `nearest_both_ways` does, but with arrays of shape [queries].
    """
    forward, backward = nearest_both_ways(left, right, 1, block)
    return (
        Matches(forward.nearest[:, 0], forward.cosine[:, 0]),
        Matches(backward.nearest[:, 0], backward.cosine[:, 0]),
    )


_to_unit_length = jax.jit(unit_length)


def _device_blocks(vectors: Rows, block: int, sharding: NamedSharding) -> Iterator[_Block]:
    """Yields the vectors on the devices, padded and normalised, at most `block` rows to a shard."""
    shards = sharding.mesh.size if sharding.spec else 1
    for start in range(0, len(vectors), block * shards):
        rows = np.asarray(vectors[start : start + block * shards], np.float32)
        count = len(rows)
        padded_count = shards * _padded_shard_rows(count, shards, block)
        is_real = None
        if padded_count > count:
            rows = np.pad(rows, ((0, padded_count - count), (0, 0)))
            is_real = np.arange(padded_count) < count
        on_devices, mask = jax.device_put((rows, is_real), sharding)
        yield _Block(start, count, _to_unit_length(on_devices), mask)


def _padded_shard_rows(rows: int, shards: int, block: int) -> int:
    """Rounds a shard's rows up to a power of two, at most `block`, so few shapes are compiled."""
    needed = math.ceil(max(rows, _SMALLEST_BLOCK) / shards)
    power_of_two = 1 << (needed - 1).bit_length()
    return max(_CHUNK, min(block, power_of_two))


@functools.cache
def _sharded_block_search(mesh: Mesh, k: int) -> Callable[..., tuple[_TopK, _TopK]]:
    """Compiles the top-k search of a block, with its left side sharded and its right replicated."""
    sharded, replicated = PartitionSpec("data"), PartitionSpec()
    return jax.jit(
        jax.shard_map(
            functools.partial(_search_block, k=k),
            mesh=mesh,
            in_specs=(sharded, sharded, replicated, replicated),
            out_specs=sharded,
            check_vma=False,
        )
    )


def _search_block(
    left: jax.Array,
    left_is_real: jax.Array | None,
    right: jax.Array,
    right_is_real: jax.Array | None,
    k: int,
) -> tuple[_TopK, _TopK]:
    """Multiplies two blocks of unit vectors, and takes the top k of each row and each column.

    Padding, which the two masks mark, gets a cosine of minus infinity.
    """
    cosines = jnp.matmul(left, right.T, precision="highest")
    if left_is_real is not None or right_is_real is not None:
        rows = True if left_is_real is None else left_is_real[:, None]
        columns = True if right_is_real is None else right_is_real
        cosines = jnp.where(rows & columns, cosines, -jnp.inf)
    return _top_k(cosines, 1, k), _top_k(cosines, 0, k)


def _top_k(cosines: jax.Array, axis: int, k: int) -> _TopK:
    """Finds the exact k largest entries along one axis of a matrix, in two stages.

    The axis is cut into chunks. The k largest entries lie in the k chunks with the largest maxima,
    and a maximum costs far less than `jax.lax.top_k`, which then sees only those chunks.
    """
    chunked_shape = list(cosines.shape)
    chunked_shape[axis : axis + 1] = [-1, _CHUNK]
    chunk_maxima = cosines.reshape(chunked_shape).max(axis + 1)
    chunk_maxima = jnp.moveaxis(chunk_maxima, axis, 1)  # [queries, chunks]
    query_count, chunk_count = chunk_maxima.shape
    _, best_chunks = jax.lax.top_k(chunk_maxima, min(k, chunk_count))

    # In ascending order, so that a tie goes to the lower index.
    chunk_starts = jnp.sort(best_chunks) * _CHUNK
    candidates = (chunk_starts[..., None] + jnp.arange(_CHUNK)).reshape(query_count, -1)
    queries = jnp.arange(query_count)[:, None]
    values = cosines[queries, candidates] if axis == 1 else cosines[candidates, queries]
    best_values, positions = jax.lax.top_k(values, min(k, candidates.shape[1]))
    return jnp.take_along_axis(candidates, positions, 1), best_values
