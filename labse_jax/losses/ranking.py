"""Bidirectional translation ranking with an additive margin."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

_SAME_ANCHOR = 0.995


class PairEmbeddings(NamedTuple):
    """Unit vectors of translation pairs. Equal keys mark equal sentences."""

    sources: jax.Array  # [pairs, width]
    targets: jax.Array  # [pairs, width]
    keys: jax.Array  # [pairs, 2]
    valid: jax.Array  # [pairs]

    def flipped(self) -> "PairEmbeddings":
        return PairEmbeddings(self.targets, self.sources, self.keys[:, ::-1], self.valid)


class NearMisses(NamedTuple):
    """Hard negatives for each pair's source. Sentences of one family may be translations."""

    vectors: jax.Array  # [pairs, negatives, width]
    keys: jax.Array  # [pairs, negatives]
    families: jax.Array  # [pairs, negatives]; below 0 where there is no negative
    own_families: jax.Array  # [pairs]


def known_translations(query_keys: jax.Array, pool: PairEmbeddings) -> jax.Array:
    """[queries, pool]: the pool's target is the query itself, or some pair links the two."""
    one_end = pool.keys.reshape(-1)
    other_end = pool.keys[:, ::-1].reshape(-1)
    starts_link = (query_keys[:, None] == one_end) & jnp.repeat(pool.valid, 2)
    # Equal targets share the place of the first in sorted order, so nothing is pool by pool.
    ordered = jnp.sort(pool.keys[:, 1])
    places = jnp.searchsorted(ordered, other_end, method="sort")
    places = jnp.where(ordered[places] == other_end, places, len(ordered))
    links = jax.ops.segment_max(starts_link.T.astype(jnp.int8), places, len(ordered))
    return (links[places[::2]].T > 0) | (query_keys[:, None] == pool.keys[:, 1])


def _candidates(own: PairEmbeddings, pool: PairEmbeddings) -> tuple[jax.Array, jax.Array]:
    """Their vectors, and for each source which of them may serve as negatives."""
    return pool.targets, pool.valid & ~known_translations(own.keys[:, 0], pool)


def _hard_candidates(
    own: PairEmbeddings, misses: NearMisses, pool: NearMisses
) -> tuple[jax.Array, jax.Array]:
    families = pool.families.reshape(-1)
    # Two texts of different families can still come to the same tokens.
    is_own = (own.keys[:, :, None] == pool.keys.reshape(-1)).any(axis=1)
    allowed = (families >= 0) & (families != misses.own_families[:, None]) & ~is_own
    return pool.vectors.reshape(len(families), -1), allowed


def _one_way(
    own: PairEmbeddings,
    candidates: jax.Array,
    allowed: jax.Array,
    offset: jax.Array | int,
    margin: float,
    scale: float,
) -> tuple[jax.Array, jax.Array]:
    cosines = jnp.matmul(own.sources, candidates.T, precision="highest")
    positive = (offset + jnp.arange(len(own.valid)))[:, None] == jnp.arange(len(candidates))
    negative = ~positive & allowed
    true_cosine = jnp.sum(jnp.where(positive, cosines, 0), axis=1)
    logits = jnp.where(positive | negative, scale * (cosines - margin * positive), -jnp.inf)
    losses = jax.nn.logsumexp(logits, axis=1) - scale * (true_cosine - margin)
    right = true_cosine > jnp.max(jnp.where(negative, cosines, -jnp.inf), axis=1)
    return jnp.sum(jnp.where(own.valid, losses, 0)), jnp.sum(right & own.valid)


def ranking_loss(
    own: PairEmbeddings,
    margin: float,
    scale: float,
    axis: str | None = None,
    gather: bool = True,
    misses: NearMisses | None = None,
) -> tuple[jax.Array, jax.Array]:
    """The mean cross-entropy over rows plus that over columns, and the share ranked first.

    The logits are `scale * (cosine - margin * I)`. Under `shard_map`, name the data `axis`: each
    device then ranks its own pairs against everyone's, and gradients flow back through the
    gather. With `gather` off, a device sees only its own pairs as negatives. All of
    everyone's `misses` are further candidates for each source.

    Example:
        loss, accuracy = ranking_loss(Pairs(x, y, keys, valid), margin=0.3, scale=100.0)
    """
    pool, all_misses, offset = own, misses, jnp.int32(0)
    if axis and gather:
        pool, all_misses = jax.lax.all_gather((own, misses), axis, tiled=True)
        offset = jax.lax.axis_index(axis) * len(own.valid)
    targets, allowed = _candidates(own, pool)
    if misses and all_misses:
        more, more_allowed = _hard_candidates(own, misses, all_misses)
        targets, allowed = jnp.vstack([targets, more]), jnp.hstack([allowed, more_allowed])
    rows = _one_way(own, targets, allowed, offset, margin, scale)
    flipped = own.flipped()
    columns = _one_way(flipped, *_candidates(flipped, pool.flipped()), offset, margin, scale)
    sums = rows[0] + columns[0], rows[1] + columns[1], jnp.sum(own.valid)
    loss, right, count = jax.lax.psum(sums, axis) if axis else sums
    return loss / jnp.maximum(count, 1), right / jnp.maximum(2 * count, 1)


def anchored_loss(
    vectors: jax.Array, anchors: jax.Array, rivals: jax.Array, margin: float, scale: float
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each unit vector's loss of ranking its anchor first, its distance to it, and whether it is.

    Fixed anchors cost nothing to compare with, so a small batch can meet thousands of `rivals`.
    """
    own = jnp.sum(vectors * anchors, axis=-1, keepdims=True)
    others = jnp.where(anchors @ rivals.T > _SAME_ANCHOR, -jnp.inf, vectors @ rivals.T)
    logits = scale * jnp.concatenate([own - margin, others], axis=-1)
    return -jax.nn.log_softmax(logits)[..., 0], 1 - own[..., 0], (own > others).all(axis=-1)
