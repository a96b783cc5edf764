"""Where a list of mined pairs is cut: as the user says, by their ratings, or by an estimate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.defaults import THRESHOLDS
from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.selection import RatedScores, as_written, choose_threshold
from labse_jax.bitext.threshold import (
    MIN_CANDIDATES,
    Sample,
    screened_probabilities,
    translation_probabilities,
)
from labse_jax.errors import require
from labse_jax.jobs.bitext.deduplication import DistinctSentences
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.bitext.ratings import RatedPairs, rating_facts
from labse_jax.jobs.bitext.sentence_store import in_batches
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.mining.ranked_pairs import RankedPairs

# Gives one side's sentences by their numbers.
TextLookup = Callable[[np.ndarray], Sequence[str]]
_TEXTS_AT_ONCE = 32768
# Added to each length, since the ratios of very short texts vary most.
_LENGTH_SMOOTHING = 2


class Cut(NamedTuple):
    """A threshold, the facts and any warning to print, and the precision down to each pair."""

    threshold: float
    facts: Facts
    precisions: np.ndarray | None = None
    warning: str = ""


def _with_length_ratios(pairs: MinedPairs, lookups: Sequence[TextLookup]) -> Sample:
    """Adds the log ratio of each pair's lengths in characters, or zeros if there is no text."""
    if not lookups:
        return Sample(pairs.score, np.zeros(len(pairs.score)))
    log_lengths = []
    for lookup, sentences in zip(lookups, (pairs.source, pairs.target), strict=True):
        texts = (text for batch in in_batches(sentences, _TEXTS_AT_ONCE) for text in lookup(batch))
        log_lengths.append(np.log([len(text) + _LENGTH_SMOOTHING for text in texts]))
    return Sample(pairs.score, log_lengths[0] - log_lengths[1])


def threshold_without_ratings(
    pairs: MinedPairs,
    decoys: MinedPairs | None,
    settings: MineSettings,
    lookups: Sequence[TextLookup] = (),
    searched_share: float = 1,
    is_interim: bool = False,
) -> Cut:
    """Takes the given or the fixed threshold, or estimates one with `bitext.threshold`.

    The estimate maximises the expected F1, or meets `--target_precision`.

    Args:
        pairs: The candidates, or an even sample of them, best first.
        decoys: A sample of the decoys, if they were mined.
        settings: The flags.
        lookups: For each side, unless there are only vectors.
        searched_share: Below 1 if the pairs are of only the sentences that a student chose.
        is_interim: As for `screened_probabilities`.
    """
    if isinstance(settings.threshold, float):
        return Cut(settings.threshold, {})
    fixed = Cut(THRESHOLDS[settings.margin], {})
    if decoys is None or not settings.estimates_threshold:
        return fixed
    if min(len(pairs.score), 2 * len(decoys.score)) < MIN_CANDIDATES:
        if settings.threshold or settings.target_precision:
            warning = "There are too few sentences for an estimate, so the threshold is fixed"
            return fixed._replace(warning=warning)
        return fixed
    if searched_share < 1:
        probabilities = screened_probabilities(
            pairs.score, decoys.score, searched_share, is_interim
        )
    else:
        samples = _with_length_ratios(pairs, lookups), _with_length_ratios(decoys, lookups)
        probabilities = translation_probabilities(*samples)
    precisions = probabilities.cumsum() / np.arange(1, len(probabilities) + 1)
    if precisions[0] < (settings.target_precision or 0.5):
        warning = (
            "No pairs stand out enough from false matches. The report shows the best ones, "
            "and a number as --threshold writes them"
        )
        return Cut(round(float(pairs.score[0]) + 1e-5, 6), {}, precisions, warning)
    threshold = choose_threshold(pairs.score, probabilities, settings.target_precision)
    precision = precisions[(as_written(pairs.score) >= threshold).sum() - 1]
    return Cut(threshold, {"Estimated precision": f"{precision:.0%}"}, precisions)


def _sentence_numbers(side: DistinctSentences, texts: set[str]) -> dict[str, int]:
    """Finds the numbers of these texts, in one pass over a side."""
    return {text: number for number, text in enumerate(side.all_texts()) if text in texts}


def threshold_from_ratings(
    candidates: RankedPairs,
    sides: Sequence[DistinctSentences],
    rated: RatedPairs,
    target_precision: float | None,
) -> Cut:
    """Chooses the threshold from the rated pairs that this run proposes. No others have a score."""
    sources = _sentence_numbers(sides[0], {source for source, _ in rated.pairs})
    targets = _sentence_numbers(sides[1], {target for _, target in rated.pairs})
    proposed = candidates.select(lambda band, _: np.isin(band.source, list(sources.values())))
    numbers = zip(proposed.source.tolist(), proposed.target.tolist(), strict=True)
    score_of = dict(zip(numbers, proposed.score.tolist(), strict=True))
    keys = [(sources.get(source), targets.get(target)) for source, target in rated.pairs]
    is_proposed = np.array([key in score_of for key in keys])
    good = rated.good[is_proposed]
    require(good.any(), "no pair that --rated calls good is among this run's candidates")
    scores = np.array([score_of[key] for key in keys if key in score_of])
    scored = RatedScores(scores, good, np.ones(len(good), bool), rated.weights[is_proposed])
    threshold = scored.threshold(target_precision)
    unused = {"Rated pairs that are no candidates": int((~is_proposed).sum())}
    return Cut(threshold, {**unused, **rating_facts(scored, threshold)})
