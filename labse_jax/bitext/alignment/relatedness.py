"""Whether two documents translate each other at all.

The aligner adapts its scale to each pair of documents, so that it works for any encoder and for
free translations. Between unrelated texts it therefore pairs the best chance matches, about a
third of all sentences. This module tells the two situations apart, by a permutation test.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from labse_jax.bitext.alignment.evidence import misfits
from labse_jax.bitext.alignment.rough import AlignedGroup, EmbeddedDocument, baseline_of, unaligned

# The two levels are cosines, rescaled so that unrelated sentences have 0 and equal ones 1. They
# were chosen with LaBSE on related and unrelated samples of Tatoeba and NTREX in eight languages.
# A pair above the first level is a translation even if nothing around it is.
_SURE_PAIR = 0.7
# Documents that align throughout, at this mean level, are related however short they are.
_RELATED_THROUGHOUT = 0.42
_THROUGHOUT = 0.7
# How many standard deviations the true order must gain over shuffled ones.
_SIGNIFICANT = 3.0
_SHUFFLES = 64
# The test looks at up to this many groups at a time, in up to this many places.
_WINDOW, _WINDOWS = 200, 5


def without_chance_pairs(
    source: EmbeddedDocument, target: EmbeddedDocument, groups: Sequence[AlignedGroup]
) -> Iterator[AlignedGroup]:
    """Yields the groups as they are, or, if the documents are unrelated, only the sure pairs.

    The sentences of the other pairs then come as unaligned.
    """
    baseline = min(baseline_of(source, target), 0.99)
    levels = (np.array([group.cosine for group in groups]) - baseline) / (1 - baseline)
    if _aligns_throughout(groups, levels) or _order_matters(source, target, groups):
        yield from groups
        return
    for group, level in zip(groups, levels, strict=True):
        if level >= _SURE_PAIR or not (group.source and group.target):
            yield group
        else:
            yield from unaligned(group.source, group.target)


def _aligns_throughout(groups: Sequence[AlignedGroup], levels: np.ndarray) -> bool:
    """Whether most of one document is paired, and well."""
    sizes = np.array([(len(group.source), len(group.target)) for group in groups])
    is_pair = sizes.all(axis=1)
    if not is_pair.any():
        return False
    paired_share = (sizes[is_pair].sum(axis=0) / sizes.sum(axis=0)).max()
    return bool(paired_share >= _THROUGHOUT and levels[is_pair].mean() >= _RELATED_THROUGHOUT)


def _order_matters(
    source: EmbeddedDocument, target: EmbeddedDocument, groups: Sequence[AlignedGroup]
) -> bool:
    """Runs the permutation test along the path, in the windows whose cosines are highest."""
    windows = [groups[start : start + _WINDOW] for start in range(0, len(groups), _WINDOW)]
    windows.sort(key=lambda window: -np.nansum([group.cosine for group in window]))
    for window in windows[:_WINDOWS]:
        rows = [row for group in window for row in group.source]
        columns = [column for group in window for column in group.target]
        if min(len(rows), len(columns)) > 2:
            gains = _gains(source, target, rows, columns)
            if _z_score_of_order(gains) >= _SIGNIFICANT:
                return True
    return False


def _gains(
    source: EmbeddedDocument, target: EmbeddedDocument, rows: list[int], columns: list[int]
) -> np.ndarray:
    """What each 1-1 pair adds to a path: its standardised cosine, less its misfit in length."""
    cosines = source.vectors[rows] @ target.vectors[columns].T
    # Double centring, because some sentences are close to all others.
    cosines = cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean()
    left, right = source.lengths[rows], target.lengths[columns]
    scale = np.sqrt(right.mean() / left.mean())
    length_misfit = np.log1p(misfits(left[:, None] * scale, right / scale))
    return cosines / (cosines.std() + 1e-6) - length_misfit + 0.5


def _z_score_of_order(gains: np.ndarray) -> float:
    """The best monotone matching's total, against those with the target's sentences shuffled."""
    random, count = np.random.default_rng(0), gains.shape[1]
    orders = np.array([np.arange(count), *(random.permutation(count) for _ in range(_SHUFFLES))])
    # The dynamic programme of the longest common subsequence, for all orders at once.
    totals = np.zeros((len(orders), count + 1))
    for row in gains:
        extended = np.maximum(totals[:, 1:], totals[:, :-1] + row[orders])
        totals[:, 1:] = np.maximum.accumulate(extended, axis=1)
    true, shuffled = totals[0, -1], totals[1:, -1]
    return float((true - shuffled.mean()) / (shuffled.std() + 1e-6))
