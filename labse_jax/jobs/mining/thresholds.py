"""Where a list of mined pairs is cut: as the user says, by their ratings, or by an estimate."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.defaults import MARGIN, THRESHOLDS
from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.selection import as_written, threshold_for_best_f, threshold_for_precision
from labse_jax.bitext.threshold import FEWEST, Sample, translation_chances
from labse_jax.errors import require
from labse_jax.formats.source_rows import Texts
from labse_jax.jobs.bitext.embedding import in_runs
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.mining.choice import Ranked
from labse_jax.jobs.mining.options import Matching
from labse_jax.jobs.mining.sides import DistinctSentences

TextsOf = Callable[[np.ndarray], Sequence[str]]
_TEXTS_AT_ONCE = 32768

log = logging.getLogger(__name__)


class Cut(NamedTuple):
    """`precisions` are estimated, for the candidates down to each one."""

    threshold: float
    facts: Facts
    precisions: np.ndarray | None = None


def is_estimated(how: Matching) -> bool:
    is_asked_for = bool(how.threshold or how.target_precision)
    return not isinstance(how.threshold, float) and (is_asked_for or how.margin == MARGIN)


def _with_ratios(pairs: MinedPairs, texts: Sequence[TextsOf]) -> Sample:
    """A few characters are added, since the ratios of very short texts vary most."""
    logs = [
        np.log([len(x) + 2 for some in in_runs(side, _TEXTS_AT_ONCE) for x in texts_of(some)])
        for texts_of, side in zip(texts, pairs, strict=False)
    ]
    return Sample(pairs.score, logs[0] - logs[1] if logs else np.zeros(len(pairs.score)))


def estimated(
    pairs: MinedPairs, decoys: MinedPairs | None, how: Matching, texts: Sequence[TextsOf] = ()
) -> Cut:
    """`texts` gives each side's sentences by their numbers, unless there are only vectors."""
    scores = pairs.score
    if decoys is None or not is_estimated(how):
        return Cut(
            how.threshold if isinstance(how.threshold, float) else THRESHOLDS[how.margin], {}
        )
    if min(len(scores), 2 * len(decoys.score)) < FEWEST:
        if how.threshold or how.target_precision:
            log.warning("There are too few sentences for an estimate, so the threshold is fixed")
        return Cut(THRESHOLDS[how.margin], {})
    chances = translation_chances(_with_ratios(pairs, texts), _with_ratios(decoys, texts))
    precisions = chances.cumsum() / np.arange(1, len(chances) + 1)
    if precisions[0] < (how.target_precision or 0.5):
        log.warning(
            "No pairs stand out enough from chance matches. The report shows the best ones, "
            "and a number as --threshold writes them"
        )
        return Cut(round(float(scores[0]) + 1e-5, 6), {}, precisions)
    threshold = _threshold(scores, chances, how)
    precision = precisions[(as_written(scores) >= threshold).sum() - 1]
    return Cut(threshold, {"Estimated precision": f"{precision:.0%}"}, precisions)


def _threshold(scores: np.ndarray, good: np.ndarray, how: Matching) -> float:
    if how.target_precision:
        return threshold_for_precision(scores, good, how.target_precision)
    return threshold_for_best_f(scores, good)


def by_ratings(
    candidates: Ranked,
    sides: Sequence[DistinctSentences],
    rated: tuple[list[Texts], list[bool]],
    how: Matching,
) -> Cut:
    """Only a pair that this run proposes has a score."""
    lefts, rights = (
        {text: number for number, text in enumerate(side.distinct_texts()) if text in wanted}
        for side, wanted in zip(sides, map(set, zip(*rated[0], strict=True)), strict=True)
    )
    pairs = candidates.where(lambda band, _: np.isin(band.source, list(lefts.values())))
    places, ratings = [], []
    for (left, right), is_good in zip(*rated, strict=True):
        numbers = lefts.get(left, -1), rights.get(right, -1)
        for at in np.flatnonzero((pairs.source == numbers[0]) & (pairs.target == numbers[1])):
            places.append(at)
            ratings.append(is_good)
    require(any(ratings), "no pair that --rated calls good is among this run's candidates")
    scores, good = pairs.score[places], np.array(ratings)
    threshold = _threshold(scores, good, how)
    kept = as_written(scores) >= threshold
    facts: Facts = {
        "Rated pairs": len(rated[1]),
        "Of them, among the candidates": len(good),
        "Precision on those": f"{good[kept].mean():.1%}",
        "Recall on those": f"{good[kept].sum() / good.sum():.1%}",
    }
    return Cut(threshold, facts)
