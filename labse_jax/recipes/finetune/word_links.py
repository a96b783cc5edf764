"""Which tokens translate each other, by IBM Model 2 in both directions at once."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

_ITERATIONS = 6
_PULL_TO_DIAGONAL = 3.0
_UNLINKED = 0.1


def link_counts(
    left: Sequence[np.ndarray], right: Sequence[np.ndarray], size: int
) -> scipy.sparse.csr_array:
    """[size, size]: how often each id on the left is linked to each on the right, in expectation.

    A link counts only as far as both directions agree on it, or a rare word would collect the
    leftovers of its sentences.
    """
    ids = [np.concatenate(side).astype(np.int64) for side in (left, right)]
    ends, nearness = _candidates(left, right)
    kinds, kind_of = np.unique(ids[0][ends[0]] * size + ids[1][ends[1]], return_inverse=True)
    members = np.divmod(kinds, size)
    priors = [nearness / np.bincount(end, nearness)[end] for end in ends]
    frequencies = [np.bincount(own) / len(own) for own in ids]
    chances = [own[member] for own, member in zip(frequencies, members, strict=True)]
    for _ in range(_ITERATIONS):
        agreed = np.ones(len(kind_of))
        for side, end in enumerate(ends):
            weights = priors[side] * chances[side][kind_of]
            unlinked = _UNLINKED * frequencies[side][ids[side]]
            agreed *= weights / (np.bincount(end, weights, len(unlinked)) + unlinked)[end]
        counts = np.bincount(kind_of, np.sqrt(agreed))
        chances = [counts / (np.bincount(given, counts)[given] + 1) for given in members[::-1]]
    return scipy.sparse.csr_array((counts.astype(np.float32), members), (size, size))


def _candidates(
    left: Sequence[np.ndarray], right: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Every two tokens of a pair, as places in each side's joined text, and how near they lie."""
    heights, widths = (np.array([len(ids) for ids in side]) for side in (left, right))
    areas = heights * widths
    pair = np.repeat(np.arange(len(areas)), areas)
    row, column = np.divmod(np.arange(len(pair)) - (areas.cumsum() - areas)[pair], widths[pair])
    distance = abs((row + 0.5) / heights[pair] - (column + 0.5) / widths[pair])
    ends = [(heights.cumsum() - heights)[pair] + row, (widths.cumsum() - widths)[pair] + column]
    return ends, np.exp(-_PULL_TO_DIAGONAL * distance)
