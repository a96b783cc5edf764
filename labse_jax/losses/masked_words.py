"""Cross-entropy over a vocabulary too large for its logits to exist at once."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def chunked_cross_entropy(
    logits_of: Callable[[Any], tuple[jax.Array, jax.Array]], chunks: Any, labels: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each label's loss, and whether it has the highest logit.

    `logits_of` takes one slice of `chunks` along its leading axis, and returns the logits
    [..., ids] and the ids that they are for. They are computed again in the backward pass.
    """

    def summarise(chunk: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
        logits, ids = logits_of(chunk)
        of_label = jnp.sum(jnp.where(ids == labels[..., None], logits, 0), axis=-1)
        return jax.nn.logsumexp(logits, axis=-1), of_label, jax.lax.stop_gradient(logits).max(-1)

    only_one = len(jax.tree.leaves(chunks)[0]) == 1
    if only_one:
        totals, of_label, highest = jax.vmap(summarise)(chunks)
    else:
        totals, of_label, highest = jax.lax.map(jax.checkpoint(summarise), chunks)
    label_logits = of_label.sum(axis=0)
    return jax.nn.logsumexp(totals, axis=0) - label_logits, label_logits >= highest.max(axis=0)
