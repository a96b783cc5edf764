"""The conditional random field's features from what the pass before it found around each group.

A free translation often splits sentences and omits none, and a literal one may do the opposite. In
the first a doubtful sentence should join a neighbour, and in the second it should stand alone.
Omissions also come in runs. The constants are set by judgement.
"""

import numpy as np

from labse_jax.bitext.alignment.groups import (
    has_both_sides,
    source_spans,
    span_sizes,
    target_spans,
)
from labse_jax.bitext.weights import Features

# The usual numbers of unaligned sentences, and of joins on one side, for each group. They count as
# this many more groups.
_USUAL_OMISSIONS, _USUAL_JOINS = 0.05, 0.15
_PRIOR_GROUPS = 10
# Distances count the sentences of both sides. A group's own surroundings are left out of the
# section's rates, or a mistake would confirm itself.
_OWN_DISTANCE = 4
_NEAR_DISTANCE = 12
_NEXT_DISTANCE = 3


def context_features(groups: np.ndarray, marginals: np.ndarray) -> Features:
    """Gives each group the expected numbers of omissions and joins around it.

    Args:
        groups: A section's candidate groups, [groups, 4].
        marginals: Their probabilities in the previous pass, [groups].

    Returns:
        `join_rate`: for each join in the group, the log ratio of its side's rate of joins to the
        usual one. Unaligned sentences alone have `omission_rate`, the same for omissions, and
        `omissions_near` and `omissions_next`, which count on their own side.
    """
    is_alone = ~has_both_sides(groups)
    source_sizes, target_sizes = span_sizes(source_spans(groups)), span_sizes(target_spans(groups))
    positions = groups.sum(axis=1) // 2
    end = positions.max() + 1

    def expected(counts: np.ndarray, beyond: int, within: int) -> np.ndarray:
        """Sums a count's expectation over the groups in a range of distances from each group."""
        totals = np.append(0, np.bincount(positions, marginals * counts).cumsum())
        offsets = np.array([-within, -beyond, beyond + 1, within + 1])[:, None]
        far_left, left, right, far_right = totals[(positions + offsets).clip(0, end)]
        return left - far_left + far_right - right

    def log_rate(counts: np.ndarray, usual: float) -> np.ndarray:
        """Compares a count's smoothed mean over the section's groups with its usual value."""
        total = expected(counts, _OWN_DISTANCE, end) + usual * _PRIOR_GROUPS
        group_count = expected(np.ones(len(groups)), _OWN_DISTANCE, end) + _PRIOR_GROUPS
        return np.log(total / group_count / usual)

    def omissions_on_own_side(beyond: int, within: int) -> np.ndarray:
        of_source = expected(target_sizes == 0, beyond, within)
        return np.where(target_sizes == 0, of_source, expected(source_sizes == 0, beyond, within))

    source_joins, target_joins = (source_sizes - 1).clip(0), (target_sizes - 1).clip(0)
    return {
        "join_rate": source_joins * log_rate(source_joins, _USUAL_JOINS)
        + target_joins * log_rate(target_joins, _USUAL_JOINS),
        "omission_rate": is_alone * log_rate(is_alone, _USUAL_OMISSIONS),
        "omissions_near": is_alone * np.log1p(omissions_on_own_side(1, _NEAR_DISTANCE)),
        "omissions_next": is_alone * omissions_on_own_side(0, _NEXT_DISTANCE),
    }
