"""The translation model's loss: cross-entropy of the next token, with label smoothing."""

from collections.abc import Callable

import jax


def smoothed_cross_entropy(
    states: jax.Array,
    embedding_matrix: jax.Array,
    labels: jax.Array,
    smoothing: float,
    einsum: Callable[[str, jax.Array, jax.Array], jax.Array],
) -> tuple[jax.Array, jax.Array]:
    """Computes each token's label-smoothed cross-entropy, with a tied output layer.

    With `logits = states @ embedding_matrix.T` and `log_p = log_softmax(logits)`, the loss is
    `-(1 - smoothing) * log_p[label] - smoothing * mean(log_p)`. The label's logit and the mean
    logit each take a single dot product, so only the normaliser needs all logits.

    Reference: Szegedy et al. (2016), "Rethinking the Inception Architecture for Computer Vision".

    Args:
        states: [..., width], the decoder's output.
        embedding_matrix: [vocabulary, width].
        labels: [...] token ids.
        smoothing: The probability mass that is spread evenly over the vocabulary.
        einsum: Multiplies two arrays as `jnp.einsum` does, in the precision that is wanted.

    Returns:
        The losses with smoothing, and those without, both shaped as `labels`.

    Example:
        >>> import jax.numpy as jnp
        >>> states, labels = jnp.array([[2.0, 0.0]]), jnp.array([0])
        >>> smoothed, plain = smoothed_cross_entropy(states, jnp.eye(2), labels, 0.1, jnp.einsum)
        >>> print(f"{smoothed[0]:.3f} {plain[0]:.3f}")
        0.227 0.127
    """
    flat_states = states.reshape(-1, states.shape[-1])
    log_normaliser = jax.nn.logsumexp(einsum("td,vd->tv", flat_states, embedding_matrix), axis=-1)
    label_logit = einsum("td,td->t", flat_states, embedding_matrix[labels.reshape(-1)])
    label_loss = log_normaliser - label_logit
    mean_logit = einsum("td,d->t", flat_states, embedding_matrix.mean(axis=0))
    uniform_loss = log_normaliser - mean_logit
    smoothed_loss = (1 - smoothing) * label_loss + smoothing * uniform_loss
    return smoothed_loss.reshape(labels.shape), label_loss.reshape(labels.shape)
