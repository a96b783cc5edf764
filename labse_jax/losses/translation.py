"""Cross-entropy of the next token, with label smoothing."""

from collections.abc import Callable

import jax


def smoothed_cross_entropy(
    states: jax.Array,
    table: jax.Array,
    labels: jax.Array,
    smoothing: float,
    multiply: Callable[[str, jax.Array, jax.Array], jax.Array],
) -> tuple[jax.Array, jax.Array]:
    """Each token's loss with `smoothing` spread over all pieces, and without.

    The logits are `states @ table.T`. Being linear, the label's and their mean come from one row
    each, so only the normaliser needs a pass over them all.

    Example:
        smoothed, plain = smoothed_cross_entropy(states, table, labels, 0.1, jnp.einsum)
    """
    flat = states.reshape(-1, states.shape[-1])
    normaliser = jax.nn.logsumexp(multiply("td,vd->tv", flat, table), axis=-1)
    of_label = multiply("td,td->t", flat, table[labels.reshape(-1)])
    plain = normaliser - of_label
    uniform = normaliser - multiply("td,d->t", flat, table.mean(axis=0))
    smoothed = (1 - smoothing) * plain + smoothing * uniform
    return smoothed.reshape(labels.shape), plain.reshape(labels.shape)
