"""Nearest neighbours among sentences of which only some have been through all layers.

Every sentence has an early embedding, from a low layer. Those that are finished also have their
final one. The two kinds cannot be compared, so each kind is searched by itself. Two finished
sentences have their exact cosine, and any other two an estimate from their early cosine.
"""

from collections.abc import Sequence

import numpy as np

from labse_jax.bitext.margins import without_zero_cosines
from labse_jax.bitext.search import Matches, nearest_both_ways
from labse_jax.tasks.stages import Advance

# The neighbours of each source among the targets, and those of each target among the sources.
BothWays = tuple[Matches, Matches]
# Cosines are calibrated at these quantiles, from the neighbours of about so many sentences a side.
_QUANTILES, _CALIBRATION_QUERIES = np.linspace(0, 1, 41)[1:-1], 2048


class MixedDepthSearch:
    """Searches by early embeddings, and then puts exact cosines in as sentences are finished.

    Side 0 is the sources, and side 1 the targets.

    Attributes:
        early_neighbours: The result of the first search.
        is_finished: For each side, which of its sentences have their final embedding.
    """

    def __init__(self, early: Sequence[np.ndarray], k: int, advance: Advance) -> None:
        """Searches both sides' early embeddings, in which an unreadable sentence has zeros."""
        self._early, self._k = early, k
        self.early_neighbours = self._search(early[0], early[1], advance)
        self.is_finished = [np.zeros(len(side), bool) for side in early]
        self._final = [np.zeros(side.shape, np.float32) for side in early]
        # Each finished sentence's neighbours among the finished ones.
        self._exact = [Matches.none(len(side), k) for side in early]

    def add(self, side: int, sentences: np.ndarray, final: np.ndarray) -> None:
        """Takes the final embeddings of some unfinished sentences, and searches for them."""
        self.is_finished[side][sentences] = True
        self._final[side][sentences] = final
        others = np.flatnonzero(self.is_finished[1 - side])
        if len(sentences) and len(others):
            of_new, of_others = self._search(final, self._final[1 - side][others])
            _absorb_at(self._exact[side], sentences, of_new, others)
            _absorb_at(self._exact[1 - side], others, of_others, sentences)

    def neighbours(self) -> BothWays:
        """Merges the exact neighbours among finished sentences with the other early ones."""
        early_scale, exact_scale = self._calibration()
        merged = []
        for side, (nearest, cosine) in enumerate(self.early_neighbours):
            is_exact = self.is_finished[side][:, None] & self.is_finished[1 - side][nearest]
            estimates = np.interp(cosine, early_scale, exact_scale).astype(np.float32)
            estimates[is_exact | np.isinf(cosine)] = -np.inf
            best = Matches(*map(np.copy, self._exact[side]))
            best.absorb(0, Matches(nearest, estimates))
            merged.append(best)
        return merged[0], merged[1]

    def _calibration(self) -> tuple[np.ndarray, np.ndarray]:
        """Fits a quantile mapping from early cosines to exact ones, among finished neighbours.

        Regression would shrink the estimates towards their mean. Matching quantiles keeps the
        spread of the margins, from which the threshold is estimated.
        """
        finished = [np.flatnonzero(side) for side in self.is_finished]
        early, exact = [], []
        for side, own in enumerate(finished):
            queries = own[:: len(own) // _CALIBRATION_QUERIES + 1]
            corpus = self._early[1 - side][finished[1 - side]]
            early.append(self._search(self._early[side][queries], corpus)[0].cosine)
            exact.append(self._exact[side].cosine[queries])
        return _quantiles(np.concatenate(early)), _quantiles(np.concatenate(exact))

    def _search(
        self, left: np.ndarray, right: np.ndarray, advance: Advance = lambda _: None
    ) -> BothWays:
        """Searches exactly in both directions, with no match for a vector of zeros."""
        forward, backward = nearest_both_ways(left, right, self._k, advance=advance)
        return without_zero_cosines(forward), without_zero_cosines(backward)


def _absorb_at(table: Matches, queries: np.ndarray, found: Matches, corpus: np.ndarray) -> None:
    """Merges into a whole side's `table` what some of its `queries` found in some of the other."""
    best = Matches(table.nearest[queries], table.cosine[queries])
    best.absorb(0, Matches(corpus[found.nearest], found.cosine))
    table.nearest[queries], table.cosine[queries] = best


def _quantiles(cosines: np.ndarray) -> np.ndarray:
    """Returns `_QUANTILES` of the finite cosines, between the limits of a cosine."""
    return np.concatenate([[-1], np.quantile(cosines[np.isfinite(cosines)], _QUANTILES), [1]])
