"""The statistics of `mine --screen`: which proposals the teacher checks, and what is missed."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import stdtr, zeta

from labse_jax.bitext.margins import MinedPairs

# Set by judgement: the share of the budget that audits lower ranks, and the exponent of the power
# law by which a rank's probability of being audited falls.
_AUDIT_SHARE, _AUDIT_EXPONENT = 0.12, 1.5
# A student fails on some translations altogether, so its scores of them are heavy-tailed. This lies
# between the degrees of freedom that fitted development sets with planted translations.
_DEGREES_OF_FREEDOM = 1.5
_MIN_FITTED, _MAX_FITTED = 20, 10_000


def inclusion_probabilities(ranks: np.ndarray, proposals: int, budget: int) -> np.ndarray:
    """Returns the probability that the teacher checks the proposal at each rank.

    The best proposals are all checked. The rest of the budget audits the others by Poisson
    sampling, with probabilities that fall with rank as a power law.

    Args:
        ranks: From 0, for the student's best proposal.
        proposals: How many there are in all.
        budget: The expected number that the teacher checks.
    """
    certain = round(budget * (1 - _AUDIT_SHARE)) if budget < proposals else proposals
    # Hurwitz's zeta function sums the power law over the remaining ranks.
    end = max(proposals, certain + 1)
    total = zeta(_AUDIT_EXPONENT, certain + 1) - zeta(_AUDIT_EXPONENT, end + 1)
    audited = (budget - certain) * (ranks + 1.0) ** -_AUDIT_EXPONENT / total
    return np.where(ranks < certain, 1, audited.clip(max=1))


class ScreeningLoss(NamedTuple):
    """Two estimates of the number of translations that screening lost.

    Attributes:
        lower_bound: The Horvitz-Thompson estimate from the audit. It cannot see a translation
            that the student never proposed.
        estimate: From the tail of the student's scores, which includes those.
    """

    lower_bound: float
    estimate: float


class Shortlist(NamedTuple):
    """The student's proposals that the teacher checks, with their inclusion probabilities."""

    pairs: MinedPairs
    probabilities: np.ndarray

    def to_sentence_numbers(self, pairs: MinedPairs) -> MinedPairs:
        """Renumbers pairs that were mined from this list, from its positions to its sentences."""
        sources, targets = self.pairs.source[pairs.source], self.pairs.target[pairs.target]
        return MinedPairs(sources, targets, pairs.score)

    def estimate_loss(self, accepted: MinedPairs) -> ScreeningLoss:
        """Estimates how many translations lie outside the list, from the pairs `accepted` in it."""
        partners = np.full(self.pairs.source.max() + 1, -1)
        partners[accepted.source] = accepted.target
        is_confirmed = partners[self.pairs.source] == self.pairs.target
        is_certain = self.probabilities == 1
        lower_bound = float((1 / self.probabilities[is_confirmed] - 1).sum())
        cutoff = self.pairs.score[is_certain].min()
        below_cutoff = count_below_cutoff(self.pairs.score[is_confirmed & is_certain] - cutoff)
        found_by_audit = int((is_confirmed & ~is_certain).sum())
        return ScreeningLoss(lower_bound, max(lower_bound, below_cutoff - found_by_audit))


def count_below_cutoff(excesses: np.ndarray) -> float:
    """Estimates the count below a cutoff from a truncated Student-t fit to the values above it.

    The location and scale maximise the likelihood of the truncated distribution. If it leaves the
    mass p above the cutoff, n values imply n (1 / p - 1) below.

    Args:
        excesses: How far each observed value lies above the cutoff.
    """
    if len(excesses) < _MIN_FITTED or not excesses.any():
        return 0
    values = excesses[:: len(excesses) // _MAX_FITTED + 1] / excesses.mean()
    degrees = _DEGREES_OF_FREEDOM

    def negative_log_likelihood(parameters: np.ndarray) -> float:
        location, scale = parameters
        kernel = (degrees + 1) / 2 * np.log1p(((values - location) / scale) ** 2 / degrees)
        return float(kernel.mean() + np.log(scale * stdtr(degrees, location / scale)))

    bounds = [(-1, 3), (0.01, 3)]
    location, scale = scipy.optimize.minimize(negative_log_likelihood, [1, 0.3], bounds=bounds).x
    return float(len(excesses) * (1 / stdtr(degrees, location / scale) - 1))
