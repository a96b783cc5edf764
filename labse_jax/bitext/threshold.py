"""Estimates without labels which mined pairs are translations, by a mixture model.

A sentence without a translation still has a best match. Its score is the maximum of many, and so
follows a generalised extreme value (GEV) distribution. Decoys, which are mined after removing every
sentence's nearest neighbour, locate that distribution, as in the target-decoy searches of
proteomics (Elias and Gygi, 2007). The scores of translations are taken to be Gaussian, and a
translation becomes a candidate only if it beats the best false match:

    p(false match at s) = gev(s) * (1 - share + share * Gaussian_cdf(s))
    p(translation at s) = share * gaussian(s) * GEV_cdf(s)

Where the two overlap, length ratios tell how many there are of each: those of translations follow a
narrow logistic distribution, and those of false matches follow the decoys'. The parameters are the
maximum a posteriori estimate from a histogram of scores by length ratios.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import expit, ndtr

# With fewer candidates, the two components cannot be told apart by their scores.
MIN_CANDIDATES = 100
_SCORE_BINS, _RATIO_BINS = 120, 10
# No model fits exactly, so the likelihood counts for at most this many pairs against the prior.
_MAX_EFFECTIVE_PAIRS = 20_000
# The median and the interquartile range of the standard Gumbel distribution.
_GUMBEL_MEDIAN, _GUMBEL_IQR = 0.367, 1.573


class _Parameters(NamedTuple):
    """Scores are standardised so that the decoys' follow the standard Gumbel distribution."""

    gev_location: float
    gev_log_scale: float
    gev_shape: float
    share_logit: float
    gaussian_mean: float
    gaussian_log_deviation: float
    # The logistic distribution of translations' log length ratios, relative to the decoys' median.
    ratio_location: float
    ratio_log_scale: float


# An independent Gaussian prior for each parameter. These and the constants below were set by
# judgement, with LaBSE's results on the planted translations of `benchmarks/threshold.py` in view.
_PRIOR_MEAN = np.array(_Parameters(-0.05, 0.06, 0.01, -1.5, 6.0, 0.95, 0.0, -2.3))
_PRIOR_DEVIATION = np.array(_Parameters(0.2, 0.1, 0.05, 3.0, 4.0, 0.3, 0.2, 0.3))
# Mixture weights of the length-ratio model: the share of translations whose ratio is like a
# decoy's, and the share of false matches above `_HIGH_SCORE` whose ratio is like a translation's.
_FREE_TRANSLATIONS, _FITTING_FALSE_MATCHES, _HIGH_SCORE = 0.05, 0.3, 4
# By how much the mixture must beat the model without translations, in log posterior.
_MIN_LOG_BAYES_FACTOR = 3.0
# The false matches that screening left out are drawn from the decoys below this quantile. Chosen on
# BUCC's zh-en sample and NTREX, as about the lowest at which text without translations gives none.
_IMPUTED_QUANTILE = 0.985


class Sample(NamedTuple):
    """Pairs' scores, and the logs of their sides' length ratios. Without text, those are all 0."""

    scores: np.ndarray
    ratios: np.ndarray


class _Histogram(NamedTuple):
    """The candidates, counted by score and by length ratio. The outer bins are open-ended.

    Attributes:
        counts: `[score bins, ratio bins]`.
        score_edges: In standardised scores.
        ratio_edges: Relative to the decoys' median.
        decoy_ratios: The share of the decoys in each ratio bin.
    """

    counts: np.ndarray
    score_edges: np.ndarray
    ratio_edges: np.ndarray
    decoy_ratios: np.ndarray


def _histogram(scores: np.ndarray, ratios: np.ndarray, decoy_ratios: np.ndarray) -> _Histogram:
    """Bins standardised scores evenly, and length ratios at the deciles of the decoys'."""
    score_edges = np.linspace(0, max(scores[0], _HIGH_SCORE) + 1e-3, _SCORE_BINS)
    ratio_edges = np.unique(np.quantile(decoy_ratios, np.arange(1, _RATIO_BINS) / _RATIO_BINS))
    # Decoys that all have one ratio say nothing about lengths.
    if len(ratio_edges) == 1:
        ratio_edges = np.zeros(0)
    decoy_bins = np.searchsorted(ratio_edges, decoy_ratios)
    smoothed = np.bincount(decoy_bins, minlength=len(ratio_edges) + 1) + 1
    counts = np.zeros((_SCORE_BINS + 1, len(smoothed)))
    bins = np.searchsorted(score_edges, scores), np.searchsorted(ratio_edges, ratios)
    np.add.at(counts, bins, min(1, _MAX_EFFECTIVE_PAIRS / len(scores)))
    centred_edges = ratio_edges - np.median(decoy_ratios)
    return _Histogram(counts, score_edges, centred_edges, smoothed / smoothed.sum())


def _discretise(cdf_at_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a distribution's mass in each bin, and its CDF at each bin's middle."""
    cdf = np.concatenate([[0], cdf_at_edges, [1]])
    return np.diff(cdf), (cdf[1:] + cdf[:-1]) / 2


def _score_masses(model: _Parameters, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each score bin, the mass of the false matches and that of the translations."""
    share, shape = expit(model.share_logit), model.gev_shape or 1e-9
    # The more sentences are taken by their translations, the worse the matches left for the rest.
    standardised = (edges - model.gev_location + share) / np.exp(model.gev_log_scale)
    gumbel = np.log(np.maximum(1 + shape * standardised, 1e-9)) / shape
    gev, gev_cdf = _discretise(np.exp(-np.exp(-gumbel.clip(-5, 50))))
    deviations = (edges - model.gaussian_mean) / np.exp(model.gaussian_log_deviation)
    gaussian, gaussian_cdf = _discretise(ndtr(deviations))
    return gev * (1 - share + share * gaussian_cdf) + 1e-12, share * gaussian * gev_cdf


def _parameters(offsets: np.ndarray, has_translations: bool) -> _Parameters:
    """Converts offsets from the prior mean, in prior deviations, to parameters.

    The null model has no translations, and priors that are twice as wide, so that the mixture wins
    only on clear evidence.
    """
    if has_translations:
        return _Parameters(*(_PRIOR_MEAN + offsets * _PRIOR_DEVIATION))
    model = _Parameters(*(_PRIOR_MEAN + offsets * _PRIOR_DEVIATION * 2))
    return model._replace(share_logit=-np.inf)


def _negative_log_posterior(offsets: np.ndarray, data: _Histogram, has_translations: bool) -> float:
    """Sums the Gaussian prior and the multinomial likelihood of the histogram."""
    model = _parameters(offsets, has_translations)
    false_matches, translations = _score_masses(model, data.score_edges)
    deviations = (data.ratio_edges - model.ratio_location) / np.exp(model.ratio_log_scale)
    narrow, _ = _discretise(expit(deviations))
    true_ratios = narrow + _FREE_TRANSLATIONS * (data.decoy_ratios - narrow)
    bin_scores = np.append(data.score_edges, data.score_edges[-1])
    fitting = _FITTING_FALSE_MATCHES * expit(bin_scores - _HIGH_SCORE)[:, None]
    false_ratios = data.decoy_ratios + fitting * (true_ratios - data.decoy_ratios)
    masses = false_matches[:, None] * false_ratios + translations[:, None] * true_ratios
    return float(offsets @ offsets / 2 - (data.counts * np.log(masses)).sum())


def _fit(
    data: _Histogram, has_translations: bool, share_offset: float = 0, mean_offset: float = 0
) -> scipy.optimize.OptimizeResult:
    """Maximises the posterior by L-BFGS-B, from the prior mean moved by the two offsets."""
    start = _Parameters(*np.zeros(len(_PRIOR_MEAN)))
    start = start._replace(share_logit=share_offset, gaussian_mean=mean_offset)
    bounds = [(-10, 10)] * len(start)
    arguments = data, has_translations
    return scipy.optimize.minimize(_negative_log_posterior, start, arguments, bounds=bounds)


def gumbel_scale(scores: np.ndarray) -> float:
    """Estimates the scale of a Gumbel distribution from the interquartile range of its draws."""
    low, high = np.quantile(scores, [0.25, 0.75])
    return max(float(high - low) / _GUMBEL_IQR, 1e-6)


def translation_probabilities(pairs: Sample, decoys: Sample) -> np.ndarray:
    """Returns the posterior probability that each candidate is a translation, given its score.

    Args:
        pairs: The candidates, best first.
        decoys: Pairs that were mined without each sentence's nearest neighbour.

    Returns:
        Probabilities that never rise along the candidates. All are 0 if the scores show no
        translations.
    """
    median = np.median(decoys.scores.astype(np.float64))
    scores = (pairs.scores - median) / gumbel_scale(decoys.scores) + _GUMBEL_MEDIAN
    data = _histogram(scores, pairs.ratios, decoys.ratios)
    # The posterior can have two modes: few translations far from the false matches, or many near.
    best = min(_fit(data, True, -0.6, 0.7), _fit(data, True, 0.6, -0.3), key=lambda x: x.fun)
    if _fit(data, has_translations=False).fun - best.fun < _MIN_LOG_BAYES_FACTOR:
        return np.zeros(len(scores))
    edges = data.score_edges
    false_matches, translations = _score_masses(_parameters(best.x, True), edges)
    centres = np.append(edges, edges[-1] + edges[1]) - edges[1] / 2
    # The first bin holds all scores below 0, which lie about here in a Gumbel distribution.
    centres[0] = -0.7
    posterior = np.maximum.accumulate(translations / (false_matches + translations))
    return np.interp(scores, centres, posterior)


def screened_probabilities(
    scores: np.ndarray, decoys: np.ndarray, share: float, is_interim: bool = False
) -> np.ndarray:
    """Does as `translation_probabilities`, for candidates among sentences that a student chose.

    A student chooses the best false matches too, which alone would pass for translations. So the
    candidates of the other sentences are imputed, as draws from the decoys without their top tail.
    It also chooses by length, so length ratios are no evidence.

    Args:
        scores: The candidates', best first.
        decoys: The decoys' scores.
        share: Of the sentences, the share that it chose.
        is_interim: Whether the doubtful pairs still lack their neighbours. The margins of false
            matches are then too high, and the decoys keep their top tail to make up for it.
    """
    shuffled = np.random.default_rng(0).permutation(decoys)
    if not is_interim:
        shuffled = shuffled[shuffled <= np.quantile(decoys, _IMPUTED_QUANTILE)]
    imputed = np.resize(shuffled, round(len(scores) * (1 / share - 1)))
    pooled = np.concatenate([scores, imputed])
    order = np.argsort(-pooled, kind="stable")
    probabilities = translation_probabilities(
        Sample(pooled[order], np.zeros(len(pooled))), Sample(decoys, np.zeros(len(decoys)))
    )
    return np.asarray(probabilities[order < len(scores)])
