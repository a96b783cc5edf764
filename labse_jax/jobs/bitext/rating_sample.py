"""Draws the pairs that a report offers for rating, as a sample that is stratified by score.

The strata are narrow near the threshold and wide far from it, and each gives as many pairs. A rated
pair then stands for its stratum's size over the number that were rated there, which keeps the
estimated precision unbiased (Horvitz and Thompson, 1952). `--rated` reads those weights.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labse_jax.bitext.selection import as_written
from labse_jax.jobs.bitext.ratings import WEIGHT_COLUMN
from labse_jax.jobs.pages import with_key

# The flags that place a cut, which the ratings are to replace.
CUT_FLAGS = ("threshold", "rated", "target_precision", "top_fraction", "max_words")
# The strata's bounds, as ranks over the number of pairs that reach the threshold. With the ends,
# they make ten strata. Set by judgement, as are the two sizes.
_BOUNDS = (0.4, 0.7, 0.87, 0.95, 1, 1.05, 1.15, 1.4, 2.5)
_PAIRS_FROM_EACH = 40
# If fewer pairs reach the threshold, the strata are laid as if this many did.
_MIN_KEPT = 40


def rating_sample(
    scores: np.ndarray,
    texts: Callable[[int], Sequence[str]],
    threshold: float,
    command: str,
) -> dict[str, Any] | None:
    """Builds the data of the page's rating panel, or returns None if there are no pairs.

    Args:
        scores: Those of all pairs that could be kept, or of an even sample of them.
        texts: Gives the two sides of the pair that has `scores[i]`.
        threshold: The run's own.
        command: The command that repeats the run, to which the page adds `--rated`.

    Returns:
        The `sizes` of the strata, and `pairs` that take turns among those. So whoever stops early
        has rated a stratified sample too.
    """
    if not len(scores):
        return None
    scores = as_written(scores)
    best_first = np.argsort(-scores, kind="stable")
    kept = max(int((scores >= threshold).sum()), _MIN_KEPT)
    bounds = np.round(kept * np.array(_BOUNDS)).astype(int)
    strata = [rows for rows in np.split(best_first, bounds) if len(rows)]
    random = np.random.default_rng(0)
    drawn = [
        [
            {"texts": list(texts(at)), "score": float(scores[at]), "stratum": number}
            for at in random.choice(rows, min(len(rows), _PAIRS_FROM_EACH), replace=False).tolist()
        ]
        for number, rows in enumerate(strata)
    ]
    # Each turn is shuffled, so that a pair's position tells the rater nothing about its score.
    turns = (random.permutation(np.array(turn)) for turn in itertools.zip_longest(*drawn))
    pairs = [pair for turn in turns for pair in turn if pair]
    drawn_scores = [pair["score"] for pair in pairs]
    return with_key({"pairs": pairs, "sizes": list(map(len, strata))}) | {
        "range": [min(drawn_scores), max(drawn_scores)],
        "header": ["source", "target", "rating", WEIGHT_COLUMN],
        "command": command,
    }
