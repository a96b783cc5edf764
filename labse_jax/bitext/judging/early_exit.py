"""Tells from LaBSE's lower layers that two sides are unrelated, so that they need no others.

Only such pairs stop early. One whose meaning has changed looks like a sound one in those layers.
The limits were chosen on ParaCrawl's rated pairs and NTREX, with some of their targets exchanged.
"""

import numpy as np

# Under this, hardly any pair has a full-depth score that reaches a default threshold.
_LOWEST_COVER = 0.45
# A short sentence is often translated freely, and costs little.
_MIN_TOKENS = 8
# Unrelated sides and translations look alike in a language that LaBSE knows less well than this.
_LOWEST_FAMILIARITY = 0.7
# About so many of a batch's rows go through all layers first, to show its languages' familiarity.
_SAMPLE_ROWS = 128


def sample_of(rows: np.ndarray) -> np.ndarray:
    """Takes the evenly spaced rows that never stop early, which in a small batch are all."""
    return rows[:: len(rows) // _SAMPLE_ROWS + 1]


def knows_languages(familiarity: np.ndarray) -> bool:
    """Tells whether LaBSE knows the languages of three quarters of the sampled rows well."""
    return bool(np.quantile(familiarity, 0.25) >= _LOWEST_FAMILIARITY)


def are_unrelated(left: np.ndarray, right: np.ndarray) -> bool:
    """Tells whether two sides' tokens match by chance alone, from [tokens, width] unit states.

    The measure is the mean of BERTScore's precision and recall (Zhang et al., 2020).
    """
    if min(len(left), len(right)) < _MIN_TOKENS:
        return False
    cosines = left @ right.T
    cover = (cosines.max(axis=0).mean() + cosines.max(axis=1).mean()) / 2
    return bool(cover < _LOWEST_COVER)
