"""Exact nearest neighbours by cosine, in blocks: no square matrix is ever whole."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.models.encoder import unit_length


class Matches(NamedTuple):
    """For each query, its nearest vector's index and their cosine. Ties go to the first."""

    nearest: np.ndarray
    cosine: np.ndarray


@jax.jit
def _best_in_block(
    left: jax.Array, right: jax.Array, left_rows: jax.Array, right_rows: jax.Array
) -> tuple[tuple[jax.Array, jax.Array], ...]:
    cosines = jnp.matmul(unit_length(left), unit_length(right).T, precision="highest")
    real = (jnp.arange(len(left)) < left_rows)[:, None] & (jnp.arange(len(right)) < right_rows)
    cosines = jnp.where(real, cosines, -jnp.inf)
    return tuple((cosines.argmax(axis), cosines.max(axis)) for axis in (1, 0))


def _block(vectors: np.ndarray, start: int, size: int) -> tuple[jax.Array, int]:
    """Padded to a power of two, so that few shapes are compiled."""
    rows = np.asarray(vectors[start : start + size], np.float32)
    padded = min(size, max(1024, 1 << (len(rows) - 1).bit_length()))
    return jnp.asarray(np.pad(rows, ((0, padded - len(rows)), (0, 0)))), len(rows)


def best_matches(left: np.ndarray, right: np.ndarray, block: int = 4096) -> tuple[Matches, Matches]:
    """Left to right and right to left, from one product. The arrays may be mapped from disk."""
    forward, backward = (
        Matches(np.zeros(len(side), np.int64), np.full(len(side), -np.inf, np.float32))
        for side in (left, right)
    )
    for row in range(0, len(left), block):
        left_block, rows = _block(left, row, block)
        for column in range(0, len(right), block):
            right_block, columns = _block(right, column, block)
            by_row, by_column = _best_in_block(left_block, right_block, rows, columns)
            _keep_better(forward, slice(row, row + rows), by_row, column)
            _keep_better(backward, slice(column, column + columns), by_column, row)
    return forward, backward


def _keep_better(best: Matches, at: slice, found: tuple[jax.Array, jax.Array], offset: int) -> None:
    index, cosine = (np.asarray(part)[: at.stop - at.start] for part in found)
    better = cosine > best.cosine[at]
    best.nearest[at][better] = index[better].astype(np.int64) + offset
    best.cosine[at][better] = cosine[better]
