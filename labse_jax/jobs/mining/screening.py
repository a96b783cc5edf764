"""Under `--screen`: the proposals that the teacher reads, and how many translations it missed."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import stdtr, zeta

from labse_jax.bitext.margins import MinedPairs
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.mining.choice import Ranked

_AUDIT_SHARE, _FALL = 0.12, 1.5
# A student fails on some translations altogether, so its scores follow a heavy-tailed t law.
_DEGREES = 1.5
_FEWEST_FITTED = 20


class Shortlist(NamedTuple):
    """The best proposals and an audit of the rest, with the chance that each had of being read."""

    pairs: MinedPairs
    chances: np.ndarray

    @classmethod
    def of(cls, proposed: Ranked, budget: int) -> "Shortlist":
        surely = round(budget * (1 - _AUDIT_SHARE)) if budget < proposed.size else proposed.size
        # The chances of the rest fall with rank, and add up to what is left of the budget.
        total = zeta(_FALL, surely + 1) - zeta(_FALL, max(proposed.size, surely + 1) + 1)
        random, of_the_read = np.random.default_rng(0), []

        def is_read(_: MinedPairs, ranks: np.ndarray) -> np.ndarray:
            falling = ((budget - surely) * (ranks + 1.0) ** -_FALL / total).clip(max=1)
            chances = np.where(ranks < surely, 1, falling)
            drawn = random.random(len(ranks)) < chances
            of_the_read.append(chances[drawn])
            return drawn

        return cls(proposed.where(is_read), np.concatenate(of_the_read))

    def renumbered(self, pairs: MinedPairs) -> MinedPairs:
        """From places in this list to the numbers of the sentences."""
        return MinedPairs(
            self.pairs.source[pairs.source], self.pairs.target[pairs.target], pairs.score
        )

    def losses(self, accepted: MinedPairs) -> Facts:
        """The audit sees only what the student proposed. The tail of its scores tells the rest."""
        partners = np.full(self.pairs.source.max() + 1, -1)
        partners[accepted.source] = accepted.target
        is_confirmed, is_sure = partners[self.pairs.source] == self.pairs.target, self.chances == 1
        audited = (1 / self.chances[is_confirmed] - 1).sum()
        scores = self.pairs.score[is_confirmed & is_sure] - self.pairs.score[is_sure].min()
        unread = max(audited, _under_zero(scores) - (is_confirmed & ~is_sure).sum())
        return {
            "Lost by screening, at least about": round(audited),
            "Lost by screening, more likely about": round(unread),
        }


def _under_zero(scores: np.ndarray) -> float:
    """How many more there would be, had they not been cut off there."""
    if len(scores) < _FEWEST_FITTED or not scores.any():
        return 0
    units = scores[:: len(scores) // 10_000 + 1] / scores.mean()

    def loss(fit: np.ndarray) -> float:
        middle, scale = fit
        misfits = (_DEGREES + 1) / 2 * np.log1p(((units - middle) / scale) ** 2 / _DEGREES)
        return float(misfits.mean() + np.log(scale * stdtr(_DEGREES, middle / scale)))

    middle, scale = scipy.optimize.minimize(loss, [1, 0.3], bounds=[(-1, 3), (0.01, 3)]).x
    return float(len(scores) * (1 / stdtr(_DEGREES, middle / scale) - 1))
