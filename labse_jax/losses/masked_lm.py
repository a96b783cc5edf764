"""The masked language model's softmax cross-entropy, for a vocabulary too large to hold at once."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def chunked_cross_entropy(
    compute_logits: Callable[[Any], tuple[jax.Array, jax.Array]], chunks: Any, labels: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Computes the exact softmax cross-entropy, one chunk of the vocabulary at a time.

    The loss is `logsumexp(logits) - logits[label]`, and the log-sum-exp over the vocabulary is the
    log-sum-exp of the chunks' own. Only one chunk's logits are in memory at a time; the backward
    pass computes them again.

    Args:
        compute_logits: Takes one slice of `chunks`. Returns the [..., chunk size] logits, and the
            [chunk size] token ids that they belong to.
        chunks: A tree of arrays whose leading axis counts the chunks.
        labels: [...] token ids.

    Returns:
        Each label's loss, and whether the label has the highest logit.

    Example:
        >>> import jax.numpy as jnp
        >>> hidden = jnp.array([[2.0, 0.0]])
        >>> embedding_matrix = jnp.array([[0.0, 1.0], [0.0, 1.0], [1.0, 0.0], [0.0, 1.0]])
        >>> chunks = embedding_matrix.reshape(2, 2, 2), jnp.arange(4).reshape(2, 2)
        >>> def compute_logits(chunk):
        ...     embeddings, token_ids = chunk
        ...     return hidden @ embeddings.T, token_ids
        >>> losses, is_correct = chunked_cross_entropy(compute_logits, chunks, jnp.array([2]))
        >>> print(f"{losses[0]:.3f}", is_correct[0])  # log(3 + e^2) - 2
        0.341 True
    """

    def reduce_chunk(chunk: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns a chunk's log-sum-exp, the label's logit (or 0), and the highest logit."""
        logits, token_ids = compute_logits(chunk)
        label_logit = jnp.sum(jnp.where(token_ids == labels[..., None], logits, 0), axis=-1)
        log_sum = jax.nn.logsumexp(logits, axis=-1)
        return log_sum, label_logit, jax.lax.stop_gradient(logits).max(-1)

    chunk_count = len(jax.tree.leaves(chunks)[0])
    if chunk_count == 1:
        # Recomputing a single chunk would save no memory.
        log_sums, label_logits, max_logits = jax.vmap(reduce_chunk)(chunks)
    else:
        log_sums, label_logits, max_logits = jax.lax.map(jax.checkpoint(reduce_chunk), chunks)
    label_logit = label_logits.sum(axis=0)
    losses = jax.nn.logsumexp(log_sums, axis=0) - label_logit
    return losses, label_logit >= max_logits.max(axis=0)
