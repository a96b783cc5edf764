"""Translation ranking losses: softmax over cosine similarities, with an additive margin.

References:
    Yang et al. (2019), "Improving Multilingual Sentence Embedding using Bi-directional Dual Encoder
    with Additive Margin Softmax".
    Feng et al. (2020), "Language-agnostic BERT Sentence Embedding", arXiv:2007.01852.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

# A negative with a higher cosine to an anchor is taken for that anchor itself, or a copy of its
# sentence. Set by judgement.
_DUPLICATE_ANCHOR_COSINE = 0.995


class PairEmbeddings(NamedTuple):
    """The sentence embeddings of a batch of translation pairs.

    Attributes:
        sources: [pairs, width] unit vectors.
        targets: [pairs, width] unit vectors.
        keys: [pairs, 2] integers that identify each source and target: equal sentences have
            equal keys.
        valid: [pairs], false for the padding of a batch that is not full.
    """

    sources: jax.Array
    targets: jax.Array
    keys: jax.Array
    valid: jax.Array

    def swap_sides(self) -> "PairEmbeddings":
        """Returns the same pairs with source and target exchanged."""
        return PairEmbeddings(self.targets, self.sources, self.keys[:, ::-1], self.valid)


class HardNegatives(NamedTuple):
    """The embeddings of mined hard negatives: sentences that resemble a pair's target.

    A family is a connected component of the graph whose edges are the corpus's pairs. Sentences
    of one family may be translations of each other, so they never serve as each other's negatives.

    Attributes:
        vectors: [pairs, negatives, width] unit vectors.
        keys: [pairs, negatives], as in `PairEmbeddings`.
        families: [pairs, negatives], each negative's family, or below 0 where there is no negative.
        pair_families: [pairs], the family of each pair itself.
    """

    vectors: jax.Array
    keys: jax.Array
    families: jax.Array
    pair_families: jax.Array


def ranking_loss(
    pairs: PairEmbeddings,
    margin: float,
    scale: float,
    axis: str | None = None,
    gather: bool = True,
    hard_negatives: HardNegatives | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Computes LaBSE's bidirectional additive margin softmax loss, with in-batch negatives.

    With `logits = scale * (sources @ targets.T - margin * I)`, the loss is the mean cross-entropy
    over the rows plus that over the columns. False negatives are masked out: see
    `known_translations`.

    Args:
        pairs: This device's pairs.
        margin: What is subtracted from the cosine of each true pair.
        scale: The inverse temperature.
        axis: Under `jax.shard_map`, the name of the data-parallel axis. The results are then
            those of the global batch.
        gather: Whether the pairs of all devices serve as negatives (cross-accelerator negative
            sampling), with gradients flowing back through the gather. Otherwise only a device's
            own pairs do.
        hard_negatives: Further candidates. Each source is ranked against those of all pairs.

    Returns:
        The loss, and the share of sentences, of both sides, whose translation is ranked first.

    Example:
        >>> import jax.numpy as jnp
        >>> pairs = PairEmbeddings(
        ...     sources=jnp.array([[1.0, 0.0], [0.0, 1.0]]),
        ...     targets=jnp.array([[0.8, 0.6], [0.6, 0.8]]),
        ...     keys=jnp.array([[0, 1], [2, 3]]),
        ...     valid=jnp.array([True, True]),
        ... )
        >>> loss, accuracy = ranking_loss(pairs, margin=0.3, scale=10.0)
        >>> print(f"{loss:.3f} {accuracy:.0%}")  # 2 * log(1 + exp(10 * (0.6 - (0.8 - 0.3))))
        2.627 100%
    """
    pool = pairs
    hard_pool = hard_negatives
    offset = jnp.int32(0)
    if axis and gather:
        pool, hard_pool = jax.lax.all_gather((pairs, hard_negatives), axis, tiled=True)
        offset = jax.lax.axis_index(axis) * len(pairs.valid)

    candidates, may_be_negative = _in_batch_candidates(pairs, pool)
    if hard_negatives is not None and hard_pool is not None:
        hard, hard_may_be_negative = _hard_candidates(pairs, hard_negatives, hard_pool)
        candidates = jnp.vstack([candidates, hard])
        may_be_negative = jnp.hstack([may_be_negative, hard_may_be_negative])
    forward_loss, forward_correct = _rank_one_direction(
        pairs, candidates, may_be_negative, offset, margin, scale
    )

    swapped = pairs.swap_sides()
    candidates, may_be_negative = _in_batch_candidates(swapped, pool.swap_sides())
    backward_loss, backward_correct = _rank_one_direction(
        swapped, candidates, may_be_negative, offset, margin, scale
    )

    loss = forward_loss + backward_loss
    correct = forward_correct + backward_correct
    pair_count = jnp.sum(pairs.valid)
    if axis:
        loss, correct, pair_count = jax.lax.psum((loss, correct, pair_count), axis)
    return loss / jnp.maximum(pair_count, 1), correct / jnp.maximum(2 * pair_count, 1)


def known_translations(query_keys: jax.Array, pool: PairEmbeddings) -> jax.Array:
    """Finds false negatives: the targets in `pool` that must not count against each query.

    A target is one if it is the query's own sentence, or if any valid pair of the pool consists
    of the query and that target, in either order. No [pool, pool] array is built, so a device's
    memory grows only linearly with the global batch.

    Args:
        query_keys: [queries] sentence keys.
        pool: The pairs whose targets are the candidates.

    Returns:
        [queries, pool] booleans.
    """
    # Each pair is two directed edges: source to target at even indices, and back at odd ones.
    edge_starts = pool.keys.reshape(-1)
    edge_ends = pool.keys[:, ::-1].reshape(-1)
    leaves_query = (query_keys[:, None] == edge_starts) & jnp.repeat(pool.valid, 2)

    # Edges are grouped by their end: its first index among the sorted targets. An end that is no
    # target gets an index out of range, which `segment_max` drops.
    sorted_targets = jnp.sort(pool.keys[:, 1])
    pool_size = len(sorted_targets)
    end_indices = jnp.searchsorted(sorted_targets, edge_ends, method="sort")
    end_indices = jnp.where(sorted_targets[end_indices] == edge_ends, end_indices, pool_size)
    is_reached = jax.ops.segment_max(leaves_query.T.astype(jnp.int8), end_indices, pool_size)

    is_linked = is_reached[end_indices[::2]].T > 0
    is_same_sentence = query_keys[:, None] == pool.keys[:, 1]
    return is_linked | is_same_sentence


def _in_batch_candidates(
    pairs: PairEmbeddings, pool: PairEmbeddings
) -> tuple[jax.Array, jax.Array]:
    """Returns the pool's targets, and a [pairs, pool] mask of each source's valid negatives."""
    return pool.targets, pool.valid & ~known_translations(pairs.keys[:, 0], pool)


def _hard_candidates(
    pairs: PairEmbeddings, hard_negatives: HardNegatives, pool: HardNegatives
) -> tuple[jax.Array, jax.Array]:
    """Returns the pool's hard negatives as one matrix, and a mask of each source's valid ones."""
    families = pool.families.reshape(-1)
    # Two texts of different families can still have the same tokens, and so the same key.
    is_in_pair = (pairs.keys[:, :, None] == pool.keys.reshape(-1)).any(axis=1)
    is_present = families >= 0
    is_unrelated = families != hard_negatives.pair_families[:, None]
    may_be_negative = is_present & is_unrelated & ~is_in_pair
    return pool.vectors.reshape(len(families), -1), may_be_negative


def _rank_one_direction(
    pairs: PairEmbeddings,
    candidates: jax.Array,
    may_be_negative: jax.Array,
    offset: jax.Array | int,
    margin: float,
    scale: float,
) -> tuple[jax.Array, jax.Array]:
    """Ranks each source's target among `candidates`, by additive margin softmax.

    Args:
        pairs: This device's pairs.
        candidates: [candidates, width] unit vectors, among them the targets of `pairs`.
        may_be_negative: [pairs, candidates], true where a candidate may count against a source.
        offset: The index of the first pair's target among the candidates.
        margin: What is subtracted from the cosine of each true pair.
        scale: The inverse temperature.

    Returns:
        The sum of the valid pairs' cross-entropies, and how many of them rank their target first.
    """
    cosines = jnp.matmul(pairs.sources, candidates.T, precision="highest")
    target_indices = offset + jnp.arange(len(pairs.valid))
    is_positive = target_indices[:, None] == jnp.arange(len(candidates))
    is_negative = ~is_positive & may_be_negative
    positive_cosine = jnp.sum(jnp.where(is_positive, cosines, 0), axis=1)
    # `is_positive` is the identity matrix of the formula.
    logits = jnp.where(
        is_positive | is_negative, scale * (cosines - margin * is_positive), -jnp.inf
    )
    losses = jax.nn.logsumexp(logits, axis=1) - scale * (positive_cosine - margin)
    is_correct = positive_cosine > jnp.max(jnp.where(is_negative, cosines, -jnp.inf), axis=1)
    return jnp.sum(jnp.where(pairs.valid, losses, 0)), jnp.sum(is_correct & pairs.valid)


def anchored_loss(
    vectors: jax.Array, anchors: jax.Array, negatives: jax.Array, margin: float, scale: float
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Computes the additive margin softmax loss of ranking a fixed anchor above fixed negatives.

    A vector's logits are `scale * (cos(vector, anchor) - margin)` for its anchor and
    `scale * cos(vector, negative)` for each negative. Anchors and negatives are precomputed by a
    frozen model, so even a small batch can be ranked against thousands of negatives. A negative
    that duplicates a vector's anchor is masked out for that vector.

    Args:
        vectors: [..., width] unit vectors from the model in training.
        anchors: [..., width], the unit vector that each should match.
        negatives: [negatives, width] unit vectors, shared by the whole batch.
        margin: What is subtracted from the cosine to the anchor.
        scale: The inverse temperature.

    Returns:
        For each vector: its cross-entropy, its cosine distance to its anchor, and whether the
        anchor is ranked first.

    Example:
        >>> import jax.numpy as jnp
        >>> vectors, anchors = jnp.array([[0.8, 0.6]]), jnp.array([[1.0, 0.0]])
        >>> negatives = jnp.array([[0.0, 1.0], [1.0, 0.0]])  # The second is the anchor itself.
        >>> losses, distances, is_first = anchored_loss(vectors, anchors, negatives, 0.1, 10.0)
        >>> print(f"{losses[0]:.3f} {distances[0]:.1f}", is_first[0])
        0.313 0.2 True
    """
    anchor_cosine = jnp.sum(vectors * anchors, axis=-1, keepdims=True)
    is_duplicate = anchors @ negatives.T > _DUPLICATE_ANCHOR_COSINE
    negative_cosines = jnp.where(is_duplicate, -jnp.inf, vectors @ negatives.T)
    logits = scale * jnp.concatenate([anchor_cosine - margin, negative_cosines], axis=-1)
    losses = -jax.nn.log_softmax(logits)[..., 0]
    distances = 1 - anchor_cosine[..., 0]
    return losses, distances, (anchor_cosine > negative_cosines).all(axis=-1)
