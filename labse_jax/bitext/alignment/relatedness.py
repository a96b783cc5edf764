"""Tests whether two aligned documents translate each other at all.

The aligner calibrates its scale to each pair of documents, so that it works for any encoder and for
free translations. Between unrelated texts it therefore pairs the best chance matches, about a
third of all sentences. This module tells the two situations apart, by a permutation test.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from labse_jax.bitext.alignment.groups import AlignedGroup, EmbeddedDocument, unaligned_groups
from labse_jax.bitext.alignment.similarity import (
    MAX_BASELINE,
    baseline_cosine,
    pairwise_length_cost,
)

# Similarities are cosines, rescaled so that unrelated sentences have 0 and equal ones 1. These two
# were chosen with LaBSE on related and unrelated samples of Tatoeba and NTREX in eight languages.
# A pair above the first is a translation even if nothing around it is.
_SURE_PAIR_SIMILARITY = 0.7
# Documents that are mostly paired, at this mean similarity, are related however short they are.
_RELATED_MEAN_SIMILARITY = 0.42

# The other constants are set by judgement.
# The fraction of one document's sentences from which it counts as mostly paired.
_MOSTLY_PAIRED = 0.7
# By how many standard deviations the true order must beat the shuffled ones.
_SIGNIFICANT_Z_SCORE = 3.0
_SHUFFLES = 64
# The test takes windows of this many groups, and at most this many windows.
_WINDOW_GROUPS = 200
_MAX_WINDOWS = 5
_MIN_WINDOW_SENTENCES = 3
# Added to every pair's score, which offsets the length cost of an ordinary translation.
_PAIR_BONUS = 0.5


def without_chance_pairs(
    source: EmbeddedDocument, target: EmbeddedDocument, groups: Sequence[AlignedGroup]
) -> Iterator[AlignedGroup]:
    """Undoes the alignment of two unrelated documents, which a permutation test detects.

    The documents are related if most of one is paired at a high cosine, or if their sentences match
    significantly better in their own order than shuffled.

    Yields:
        The groups unchanged, if the documents are related. Otherwise only pairs with a very high
        cosine remain, and the sentences of the others come as unaligned.
    """
    baseline = min(baseline_cosine(source, target), MAX_BASELINE)
    similarities = (np.array([group.cosine for group in groups]) - baseline) / (1 - baseline)
    if _is_mostly_well_paired(groups, similarities) or order_matters(source, target, groups):
        yield from groups
        return
    for group, similarity in zip(groups, similarities, strict=True):
        if not group.is_pair or similarity >= _SURE_PAIR_SIMILARITY:
            yield group
        else:
            yield from unaligned_groups(group.source, group.target)


def _is_mostly_well_paired(groups: Sequence[AlignedGroup], similarities: np.ndarray) -> bool:
    """Tells whether most sentences of one document are paired, at a high mean similarity."""
    sizes = np.array([(len(group.source), len(group.target)) for group in groups])
    is_pair = sizes.all(axis=1)
    if not is_pair.any():
        return False
    paired_fraction = (sizes[is_pair].sum(axis=0) / sizes.sum(axis=0)).max()
    mean_similarity = similarities[is_pair].mean()
    return bool(paired_fraction >= _MOSTLY_PAIRED and mean_similarity >= _RELATED_MEAN_SIMILARITY)


def order_matters(
    source: EmbeddedDocument, target: EmbeddedDocument, groups: Sequence[AlignedGroup]
) -> bool:
    """Tells whether sentence order passes the permutation test in any of the path's best windows.

    The best windows are those with the highest total cosine.
    """
    starts = range(0, len(groups), _WINDOW_GROUPS)
    windows = [groups[start : start + _WINDOW_GROUPS] for start in starts]
    windows.sort(key=lambda window: -np.nansum([group.cosine for group in window]))
    for window in windows[:_MAX_WINDOWS]:
        sources = [sentence for group in window for sentence in group.source]
        targets = [sentence for group in window for sentence in group.target]
        if min(len(sources), len(targets)) >= _MIN_WINDOW_SENTENCES:
            scores = _pair_scores(source, target, sources, targets)
            if _z_score_of_order(scores) >= _SIGNIFICANT_Z_SCORE:
                return True
    return False


def _pair_scores(
    source: EmbeddedDocument, target: EmbeddedDocument, sources: list[int], targets: list[int]
) -> np.ndarray:
    """Scores each 1-1 pair as its standardised cosine minus its Gale-Church length cost.

    Returns:
        [sources, targets], for the sentences with those indices.
    """
    cosines = source.vectors[sources] @ target.vectors[targets].T
    # Double centring, because some sentences (hubs) are close to all others.
    cosines = cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean()
    source_lengths, target_lengths = source.lengths[sources], target.lengths[targets]
    scale = np.sqrt(target_lengths.mean() / source_lengths.mean())
    length_cost = pairwise_length_cost(source_lengths, target_lengths, scale)
    return cosines / (cosines.std() + 1e-6) - length_cost + _PAIR_BONUS


def _z_score_of_order(scores: np.ndarray) -> float:
    """Computes the z-score of the best monotone matching, against those with shuffled targets.

    Args:
        scores: The score of each 1-1 pair, [sources, targets].
    """
    random = np.random.default_rng(0)
    target_count = scores.shape[1]
    shuffles = [random.permutation(target_count) for _ in range(_SHUFFLES)]
    orders = np.array([np.arange(target_count), *shuffles])
    # The dynamic programme of the weighted longest common subsequence, for all orders at once.
    totals = np.zeros((len(orders), target_count + 1))
    for row in scores:
        extended = np.maximum(totals[:, 1:], totals[:, :-1] + row[orders])
        totals[:, 1:] = np.maximum.accumulate(extended, axis=1)
    in_true_order = totals[0, -1]
    shuffled = totals[1:, -1]
    return float((in_true_order - shuffled.mean()) / (shuffled.std() + 1e-6))
