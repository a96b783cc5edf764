"""Bidirectional translation ranking with an additive margin."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Pairs(NamedTuple):
    """Unit vectors of translation pairs. Equal keys mark equal sentences."""

    sources: jax.Array  # [pairs, width]
    targets: jax.Array  # [pairs, width]
    keys: jax.Array  # [pairs, 2]
    valid: jax.Array  # [pairs]

    def flipped(self) -> "Pairs":
        return Pairs(self.targets, self.sources, self.keys[:, ::-1], self.valid)


def known_translations(query_keys: jax.Array, pool: Pairs) -> jax.Array:
    """[queries, pool]: the pool's target is the query itself, or some pair links the two."""
    one_end = pool.keys.reshape(-1)
    other_end = pool.keys[:, ::-1].reshape(-1)
    starts_link = (query_keys[:, None] == one_end) & jnp.repeat(pool.valid, 2)
    ends_link = other_end[:, None] == pool.keys[:, 1]
    links = starts_link.astype(jnp.float32) @ ends_link.astype(jnp.float32)
    return (links > 0) | (query_keys[:, None] == pool.keys[:, 1])


def _one_way(
    own: Pairs, pool: Pairs, offset: jax.Array | int, margin: float, scale: float
) -> tuple[jax.Array, jax.Array]:
    cosines = jnp.matmul(own.sources, pool.targets.T, precision="highest")
    positive = (offset + jnp.arange(len(own.valid)))[:, None] == jnp.arange(len(pool.valid))
    negative = ~positive & pool.valid & ~known_translations(own.keys[:, 0], pool)
    true_cosine = jnp.sum(jnp.where(positive, cosines, 0), axis=1)
    logits = jnp.where(positive | negative, scale * (cosines - margin * positive), -jnp.inf)
    losses = jax.nn.logsumexp(logits, axis=1) - scale * (true_cosine - margin)
    right = true_cosine > jnp.max(jnp.where(negative, cosines, -jnp.inf), axis=1)
    return jnp.sum(jnp.where(own.valid, losses, 0)), jnp.sum(right & own.valid)


def ranking_loss(
    own: Pairs, margin: float, scale: float, axis: str | None = None, gather: bool = True
) -> tuple[jax.Array, jax.Array]:
    """The mean cross-entropy over rows plus that over columns, and the share ranked first.

    The logits are `scale * (cosine - margin * I)`. Under `shard_map`, name the data `axis`: each
    device then ranks its own pairs against everyone's, and gradients flow back through the
    gather. With `gather` off, a device sees only its own pairs as negatives.

    Example:
        loss, accuracy = ranking_loss(Pairs(x, y, keys, valid), margin=0.3, scale=100.0)
    """
    pool, offset = own, jnp.int32(0)
    if axis and gather:
        pool = jax.lax.all_gather(own, axis, tiled=True)
        offset = jax.lax.axis_index(axis) * len(own.valid)
    rows = _one_way(own, pool, offset, margin, scale)
    columns = _one_way(own.flipped(), pool.flipped(), offset, margin, scale)
    sums = rows[0] + columns[0], rows[1] + columns[1], jnp.sum(own.valid)
    loss, right, count = jax.lax.psum(sums, axis) if axis else sums
    return loss / jnp.maximum(count, 1), right / jnp.maximum(2 * count, 1)
