"""Chooses which sentences `mine` takes on from a low layer to the last one.

Mining by early embeddings leaves three kinds of sentence. Those of sure pairs stop. The others are
queued by their best margin, and finished in rounds while that finds pairs. Those that are then
still in the queue match nothing better than by chance, and stop too. Pairs are retrieved by `max`,
with the distance margin.

The constants were chosen on BUCC's zh-en sample, NTREX in six languages, and German news.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext import margins
from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.mixed_depth_search import BothWays, MixedDepthSearch
from labse_jax.bitext.threshold import gumbel_scale

# Distances from the threshold, in units of the spread of false matches: a pair is sure this far
# above it, and in doubt this near to it.
_SURE_DISTANCE, _DOUBTFUL_DISTANCE = 2.5, 1.5
# Sure pairs stop only if they hold this share of the sentences. Fewer would save too little.
_MIN_SURE_SHARE = 0.25
# So many sure pairs are finished as a check, of which this share must be accepted.
_CHECKED_PAIRS, _MIN_CONFIRMED = 64, 0.97
# The first round takes this share of the queue, or this many sentences. Each later one takes the
# finished part to this many times its size.
_FIRST_SHARE, _MIN_FIRST, _GROWTH = 0.25, 2000, 1.5
# A round that would take more than this share takes all, since exact scores then cost little.
_MAX_SHARE = 0.8
# The rounds end when their second half gave at most this share of the pairs. Too few pairs cannot
# show that the early embeddings are of any use.
_NEGLIGIBLE_YIELD, _MIN_PAIRS = 0.005, 50

# Computes the final embeddings of some sentences of each side.
Finish = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
# Estimates the threshold from the candidates and the decoys.
EstimateThreshold = Callable[[MinedPairs, MinedPairs], float]


class _Mined(NamedTuple):
    """The outcome of mining once. `spread` is the scale of the scores of false matches."""

    neighbours: BothWays
    pairs: MinedPairs
    threshold: float
    spread: float

    def score_at(self, distance: float) -> float:
        """Returns the score that is so many spreads above the threshold."""
        return self.threshold + distance * self.spread

    def above(self, distance: float = 0) -> MinedPairs:
        """Selects the pairs that reach `score_at(distance)`. By default, the accepted ones."""
        return self.pairs.take(self.pairs.score >= self.score_at(distance))


class EarlyExitMiner:
    """Runs the rounds. It numbers the sentences of both sides together, the sources first."""

    def __init__(
        self, search: MixedDepthSearch, finish: Finish, estimate_threshold: EstimateThreshold
    ) -> None:
        self._search, self._finish_sides, self._estimate = search, finish, estimate_threshold
        self._sources = len(search.is_finished[0])
        self._best_margins = _best_margins(search.early_neighbours)
        self._is_readable = np.isfinite(self._best_margins)

    def run(self) -> BothWays:
        """Finishes the sentences that need it, and returns all sentences' neighbours."""
        early = self._mine(self._search.early_neighbours)
        sure = self._sure_pairs(early)
        checked = sure.take(slice(None, None, len(sure.score) // _CHECKED_PAIRS + 1))
        # With the best pair, both sides have a finished sentence, whatever the queue holds.
        first = MinedPairs.joined([early.pairs.take(slice(1)), checked])
        mined = self._finish_in_rounds(self._queue(self._members(sure)), self._members(first))
        if _count_shared(checked, mined.above()) < _MIN_CONFIRMED * len(checked.score):
            self._finish(self._members(sure))
        else:
            self._finish(self._needed_by_doubtful_pairs(mined, sure))
        return self._search.neighbours()

    def _mine(self, neighbours: BothWays) -> _Mined:
        """Retrieves the candidates from these neighbours, and estimates their threshold."""
        pairs, decoys = margins.with_decoys(*neighbours, "distance", "max")
        return _Mined(neighbours, pairs, self._estimate(pairs, decoys), gumbel_scale(decoys.score))

    def _members(self, pairs: MinedPairs) -> np.ndarray:
        """Lists the pairs' sources, and then their targets."""
        return np.concatenate([pairs.source, self._sources + pairs.target])

    def _finish(self, sentences: np.ndarray) -> None:
        """Computes and adds the final embeddings of any that are readable and still lack one."""
        is_open = self._is_readable & ~np.concatenate(self._search.is_finished)
        new = np.unique(sentences[is_open[sentences]])
        if not len(new):
            return
        by_side = new[new < self._sources], new[new >= self._sources] - self._sources
        for side, final in enumerate(self._finish_sides(by_side)):
            self._search.add(side, by_side[side], final)

    def _sure_pairs(self, early: _Mined) -> MinedPairs:
        """Selects the pairs far above the threshold, or none if they are too few to stop."""
        sure = early.above(_SURE_DISTANCE)
        are_enough = 2 * len(sure.score) >= _MIN_SURE_SHARE * len(self._best_margins)
        return sure if are_enough else sure.take(slice(0))

    def _queue(self, without: np.ndarray) -> np.ndarray:
        """Orders the readable sentences by their best early margin, highest first."""
        order = np.argsort(-self._best_margins, kind="stable")
        return order[self._is_readable[order] & ~np.isin(order, without)]

    def _finish_in_rounds(self, queue: np.ndarray, first: np.ndarray) -> _Mined:
        """Finishes `first`, and more and more of the queue until it yields no pairs or is empty."""
        count = max(round(_FIRST_SHARE * len(queue)), _MIN_FIRST)
        while True:
            if count > _MAX_SHARE * len(queue):
                count = len(queue)
            self._finish(np.concatenate([first, queue[:count]]))
            mined = self._mine(self._search.neighbours())
            if count == len(queue) or self._has_dried_up(mined.above(), queue[count // 2 :]):
                return mined
            count = round(_GROWTH * count)

    def _has_dried_up(self, accepted: MinedPairs, late: np.ndarray) -> bool:
        """Tells whether hardly any accepted pair has a sentence that is `late` in the queue."""
        is_late = np.isin(accepted.source, late) | np.isin(self._sources + accepted.target, late)
        return len(is_late) >= _MIN_PAIRS and bool(is_late.mean() <= _NEGLIGIBLE_YIELD)

    def _needed_by_doubtful_pairs(self, mined: _Mined, sure: MinedPairs) -> np.ndarray:
        """Lists the sentences of accepted pairs that were not sure, and what close calls need.

        A close call needs its sentences' neighbours too, since its margin depends on them.
        """
        near = mined.above(-_DOUBTFUL_DISTANCE)
        close = near.take(near.score < mined.score_at(_DOUBTFUL_DISTANCE))
        forward, backward = mined.neighbours
        needed = [
            np.setdiff1d(self._members(near), self._members(sure)),
            self._members(close),
            self._sources + forward.nearest[close.source].ravel(),
            backward.nearest[close.target].ravel(),
        ]
        return np.concatenate(needed)


def _best_margins(neighbours: BothWays) -> np.ndarray:
    """Computes the distance margin of each source's best match, and then of each target's."""
    forward, backward = (margins.considered(matches, for_decoys=False) for matches in neighbours)
    best = margins.best_both_ways(forward, backward, "distance")
    return np.concatenate([scores for _, scores in best])


def _count_shared(pairs: MinedPairs, others: MinedPairs) -> int:
    """Counts the pairs that are in both sets."""
    own = set(zip(pairs.source.tolist(), pairs.target.tolist(), strict=True))
    return len(own.intersection(zip(others.source.tolist(), others.target.tolist(), strict=True)))
