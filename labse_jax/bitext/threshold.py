"""Which mined pairs are translations, estimated from their scores and lengths, without labels.

A sentence without a translation still has a best match, whose score is the largest of many and so
follows an extreme-value law. Decoys, which are mined after taking away every sentence's nearest
neighbour, tell about where that law lies. The scores of translations form a bell, and one is
proposed if it beats chance. Where the two kinds overlap, lengths tell how many there are of each:
the sides of a translation keep a ratio, and those of a decoy hardly do.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import expit, ndtr

# With fewer candidates, the two kinds cannot be told apart by their scores.
FEWEST = 100
_SCORE_BINS, _RATIO_BINS = 120, 10
_MOST = 20_000
# Usual values and spreads, with scores in the decoys' units.
_USUAL, _SPREAD = np.transpose(
    [
        (-0.05, 0.2),  # The law's place,
        (0.06, 0.1),  # its log scale
        (0.01, 0.05),  # and its tail.
        (-1.5, 3.0),  # The log odds that a sentence has a translation.
        (6.0, 4.0),  # The bell's place
        (0.95, 0.3),  # and its log width.
        (0.0, 0.2),  # The log length ratio of translations, less that of decoys,
        (-2.3, 0.3),  # and its log scale.
    ]
)
_ODDS, _BELL = 3, 4
# So many translations have any length, and so many high-scoring chance matches a fitting one.
_FREE, _ALIKE, _HIGH = 0.05, 0.3, 4
# How much better, in log likelihood, a bell must explain the pairs to be believed.
_EVIDENCE = 3.0


class Sample(NamedTuple):
    """Pairs, with the logs of their sides' length ratios. These are all 0 if there is no text."""

    scores: np.ndarray
    ratios: np.ndarray


def _between(below_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a distribution, the share in each bin, and that under the bin's middle."""
    ends = np.concatenate([[0], below_edges, [1]])
    return np.diff(ends), (ends[1:] + ends[:-1]) / 2


def _by_score(fit: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of all candidates, those in each bin that are chance matches, and that are translations."""
    place, scale, tail, odds, middle, width = fit[:6]
    share, tail = expit(odds), tail or 1e-9
    # The more sentences are taken by their translations, the worse the matches left for the rest.
    reduced = (edges - place + share) / np.exp(scale)
    reduced = np.log(np.maximum(1 + tail * reduced, 1e-9)) / tail
    chance, under_chance = _between(np.exp(-np.exp(-reduced.clip(-5, 50))))
    bell, under_bell = _between(ndtr((edges - middle) / np.exp(width)))
    return chance * (1 - share + share * under_bell) + 1e-12, share * bell * under_chance


def translation_chances(pairs: Sample, decoys: Sample) -> np.ndarray:
    """For candidates that come best first. A better one never has a lower chance."""
    low, middle, high = np.quantile(decoys.scores, [0.25, 0.5, 0.75])
    # In units in which a Gumbel law with those quartiles is the standard one.
    units = (pairs.scores - middle) / max((high - low) / 1.573, 1e-6) + 0.367
    edges = np.linspace(0, max(units[0], _HIGH) + 1e-3, _SCORE_BINS)
    ratio_edges = np.unique(np.quantile(decoys.ratios, np.arange(1, _RATIO_BINS) / _RATIO_BINS))
    # Decoys of one ratio say nothing about lengths.
    if len(ratio_edges) == 1:
        ratio_edges = np.zeros(0)
    loose = np.bincount(np.searchsorted(ratio_edges, decoys.ratios), None, len(ratio_edges) + 1) + 1
    loose, from_usual = loose / loose.sum(), ratio_edges - np.median(decoys.ratios)
    counts = np.zeros((_SCORE_BINS + 1, len(loose)))
    bins = np.searchsorted(edges, units), np.searchsorted(ratio_edges, pairs.ratios)
    # No law fits exactly, so millions of scores must not outvote what is usual.
    np.add.at(counts, bins, min(1, _MOST / len(units)))
    alike = _ALIKE * expit(np.append(edges, edges[-1]) - _HIGH)[:, None]

    def loss(steps: np.ndarray, has_bell: bool) -> float:
        # Before a bell is believed, chance alone gets twice the room to explain the scores.
        fit = _USUAL + steps * _SPREAD * (1 if has_bell else 2)
        fit[_ODDS] = fit[_ODDS] if has_bell else -np.inf
        chance, bell = _by_score(fit, edges)
        tight = _between(expit((from_usual - fit[-2]) / np.exp(fit[-1])))[0]
        tight = tight + _FREE * (loose - tight)
        shares = chance[:, None] * (loose + alike * (tight - loose)) + bell[:, None] * tight
        return float(steps @ steps / 2 - (counts * np.log(shares)).sum())

    def fitted(odds: float, bell: float, has_bell: bool = True) -> scipy.optimize.OptimizeResult:
        start = np.zeros(len(_USUAL))
        start[[_ODDS, _BELL]] = odds, bell
        return scipy.optimize.minimize(loss, start, (has_bell,), bounds=[(-10, 10)] * len(start))

    best = min(fitted(-0.6, 0.7), fitted(0.6, -0.3), key=lambda x: x.fun)
    if fitted(0, 0, has_bell=False).fun - best.fun < _EVIDENCE:
        return np.zeros(len(units))
    chance, bell = _by_score(_USUAL + best.x * _SPREAD, edges)
    middles = np.append(edges, edges[-1] + edges[1]) - edges[1] / 2
    # The first bin holds all that is under the first edge.
    middles[0] = -0.7
    return np.interp(units, middles, np.maximum.accumulate(bell / (chance + bell)))
