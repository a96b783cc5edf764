"""Look-ups in an embedding matrix whose rows are sharded over all devices.

LaBSE's matrix takes 1.5 GB, and four times that with its gradient and Adam's moments, so no device
ever holds it whole.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from labse_jax.sharding.layout import DATA, MODEL, Layout

# These two bound a device's memory, and were set by judgement.
_CHUNK_ROWS = 32768  # The most rows that are gathered at once: 100 MB at LaBSE's width.
_IDS_PER_ROUND = 8192  # The ids of all devices that are served at once, unless one device has more.


def padded_rows(vocab_size: int) -> int:
    """Rounds a vocabulary size up to a number of rows that common mesh sizes divide.

    The result does not depend on the mesh in use, so a checkpoint restores on any other.
    """
    multiple = 8192 if vocab_size > _CHUNK_ROWS else 128
    return math.ceil(vocab_size / multiple) * multiple


def _shard_count(layout: Layout, rows: int) -> int:
    """Returns the number of row shards, which is 1 if the mesh does not divide the rows."""
    return layout.mesh.size if rows % layout.mesh.size == 0 else 1


def split_into_chunks(layout: Layout, array: jax.Array) -> jax.Array:
    """Reshapes a row-sharded array into chunks that each take equally many rows from every shard.

    No data moves between devices.

    Args:
        layout: The mesh.
        array: [rows, ...], such as the embedding matrix.

    Returns:
        [chunks, shards, rows that a shard gives to a chunk, ...].
    """
    shards = _shard_count(layout, len(array))
    shard_rows = len(array) // shards
    chunks = min(math.ceil(len(array) / _CHUNK_ROWS), shard_rows)
    while shard_rows % chunks != 0:
        chunks += 1
    return array.reshape(shards, chunks, shard_rows // chunks, *array.shape[1:]).swapaxes(0, 1)


def gather_chunk(layout: Layout, chunk: jax.Array) -> jax.Array:
    """All-gathers one chunk from `split_into_chunks`, giving every device its [rows, ...]."""
    gathered = jax.lax.with_sharding_constraint(chunk, layout.replicated)
    return gathered.reshape(-1, *chunk.shape[2:])


def look_up(
    layout: Layout, embedding_matrix: jax.Array, ids: jax.Array, dtype: str = "float32"
) -> jax.Array:
    """Computes `embedding_matrix[ids]` across shards, by whichever method moves fewer rows.

    With no more ids than rows, the ids are sent to the devices that own their rows. Otherwise the
    matrix is sent to the ids, one chunk at a time.

    Args:
        layout: The mesh.
        embedding_matrix: [rows, width], sharded by rows.
        ids: [groups, ...] token ids, sharded by group.
        dtype: The precision in which rows that were asked for by id travel, and their gradients.
            On a TPU, that is the largest transfer of a ranking step.

    Returns:
        [groups, ..., width] token embeddings, in the matrix's own dtype.
    """
    if _shard_count(layout, len(embedding_matrix)) == 1:
        return embedding_matrix[ids]
    if ids.size <= len(embedding_matrix):
        return _look_up_by_sending_ids(layout, embedding_matrix, ids, dtype)
    embeddings = _look_up_by_sending_chunks(layout, embedding_matrix, ids)
    return jax.lax.with_sharding_constraint(embeddings, layout.by_group)


def _look_up_by_sending_ids(
    layout: Layout, embedding_matrix: jax.Array, ids: jax.Array, dtype: str
) -> jax.Array:
    """All-gathers the ids, has each device fill in its own rows, and reduce-scatters the result."""

    def on_device(local_rows: jax.Array, local_ids: jax.Array) -> jax.Array:
        first_row = jax.lax.axis_index((DATA, MODEL)) * len(local_rows)

        def look_up_round(round_ids: jax.Array) -> jax.Array:
            indices = jax.lax.all_gather(round_ids, DATA, tiled=True) - first_row
            # Another device's row gets an index past the end: it reads zeros, and has no gradient.
            indices = jnp.where(indices < 0, len(local_rows), indices)
            partial = local_rows.at[indices].get(mode="fill", fill_value=0).astype(dtype)
            return jax.lax.psum(jax.lax.psum_scatter(partial, DATA, tiled=True), MODEL)

        # In rounds, so that a device never holds a vector for every token of the global batch.
        rounds = math.ceil(ids.size / max(local_ids.size, _IDS_PER_ROUND))
        padding = -local_ids.size % rounds
        padded_ids = jnp.pad(local_ids.reshape(-1), (0, padding), constant_values=-1)
        embeddings = jax.lax.map(look_up_round, padded_ids.reshape(rounds, -1))
        embeddings = embeddings.reshape(len(padded_ids), -1)[: local_ids.size]
        return embeddings.reshape(*local_ids.shape, -1).astype(embedding_matrix.dtype)

    by_row = PartitionSpec((DATA, MODEL))
    by_group = PartitionSpec(DATA)
    sharded_look_up = jax.shard_map(
        on_device, mesh=layout.mesh, in_specs=(by_row, by_group), out_specs=by_group
    )
    return sharded_look_up(embedding_matrix, ids)


def _look_up_by_sending_chunks(
    layout: Layout, embedding_matrix: jax.Array, ids: jax.Array
) -> jax.Array:
    """All-gathers the matrix one chunk at a time, and takes from each the rows that it holds."""
    chunks = split_into_chunks(layout, embedding_matrix)
    chunk_count, _, rows_per_shard_chunk, width = chunks.shape
    shard_of_id, row_in_shard = jnp.divmod(ids, chunk_count * rows_per_shard_chunk)
    chunk_of_id = row_in_shard // rows_per_shard_chunk
    row_in_chunk = shard_of_id * rows_per_shard_chunk + row_in_shard % rows_per_shard_chunk

    @jax.checkpoint
    def take_rows(chunk_index: jax.Array, chunk: jax.Array) -> jax.Array:
        is_in_chunk = (chunk_of_id == chunk_index)[..., None]
        return jnp.where(is_in_chunk, gather_chunk(layout, chunk)[row_in_chunk], 0)

    def add_chunk(embeddings: jax.Array, indexed_chunk: Any) -> tuple[jax.Array, None]:
        return embeddings + take_rows(*indexed_chunk), None

    zeros = jnp.zeros((*ids.shape, width), embedding_matrix.dtype)
    embeddings, _ = jax.lax.scan(add_chunk, zeros, (jnp.arange(chunk_count), chunks))
    return embeddings
