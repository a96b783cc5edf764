"""Runs a static embedding model as one sparse matrix multiplication in SciPy, without JAX."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse

from labse_jax.model_folders.model import Model
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tokens.packing import Ids


def token_counts(sequences: Sequence[Ids], vocab_size: int) -> scipy.sparse.csr_array:
    """Builds the sparse [sequences, vocab_size] bag-of-tokens matrix.

    Every occurrence is a stored 1 of its own, so a row's `indices` are its token ids, in order.
    """
    row_starts = np.cumsum([0, *map(len, sequences)])
    ids = np.fromiter(itertools.chain.from_iterable(sequences), np.int32, row_starts[-1])
    ones = np.ones(len(ids), np.float32)
    return scipy.sparse.csr_array((ones, ids, row_starts), shape=(len(sequences), vocab_size))


def encode_static(
    model: Model, sequences: Sequence[Ids], advance: Callable[[int], object] = lambda _: None
) -> np.ndarray:
    """Averages each sequence's token embeddings, and normalises the mean if the model does.

    Args:
        model: A static model.
        sequences: Each sentence's token ids. An empty sequence gives a zero vector.
        advance: A progress callback, called with the number of sequences just finished.

    Returns:
        [sequences, dimension] float32 sentence embeddings.
    """
    embedding_matrix = model.params["table"]
    counts = token_counts(sequences, len(embedding_matrix))
    lengths = np.diff(counts.indptr).clip(1)[:, None].astype(np.float32)
    if embedding_matrix.dtype != np.float32:
        # Only the rows in use are converted.
        used_ids = np.unique(counts.indices)
        counts = counts[:, used_ids]
        embedding_matrix = embedding_matrix[used_ids].astype(np.float32)
    sums = counts @ embedding_matrix
    advance(len(sequences))
    return unit_rows(sums) if model.config.head else sums / lengths
