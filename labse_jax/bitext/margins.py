"""Margin-based scoring and retrieval of sentence pairs (Artetxe and Schwenk, 2019).

Some sentences are close to everything, so a cosine is judged against its neighbourhood. With
a = cos(x, y), and b the average of x's and y's mean cosine to their k nearest neighbours, the
`absolute` margin is a, the `distance` margin is a - b, and the `ratio` margin is a / b.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.search import Matches

# Among very few sentences the mean cosine can be zero or below, where a ratio would change sign.
_MIN_RATIO_DENOMINATOR = 0.01


class MinedPairs(NamedTuple):
    """Candidate pairs, as three arrays of shape [pairs]: two sentence indices and a score."""

    source: np.ndarray
    target: np.ndarray
    score: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "MinedPairs":
        """Selects some of the pairs, by indices, a mask or a slice."""
        return MinedPairs(self.source[rows], self.target[rows], self.score[rows])

    @classmethod
    def joined(cls, parts: Sequence["MinedPairs"]) -> "MinedPairs":
        """Concatenates several sets of pairs, in order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def best_first(self) -> "MinedPairs":
        """Sorts the pairs by descending score, stably, and drops those without a finite score."""
        found = self.take(np.isfinite(self.score))
        return found.take(np.argsort(-found.score, kind="stable"))


def without_zero_cosines(matches: Matches) -> Matches:
    """Marks matches with a vector of zeros as missing, with a cosine of minus infinity."""
    return matches._replace(cosine=np.where(matches.cosine == 0, -np.inf, matches.cosine))


def neighbourhood(matches: Matches) -> np.ndarray:
    """Computes each query's mean cosine to its k nearest neighbours, or to as many as it has."""
    exists = np.isfinite(matches.cosine)
    total = np.where(exists, matches.cosine, 0).sum(axis=1)
    return total / np.maximum(np.count_nonzero(exists, axis=1), 1).astype(np.float32)


def margin_score(
    margin: str, cosine: np.ndarray, source_mean: np.ndarray, target_mean: np.ndarray
) -> np.ndarray:
    """Computes the margin score of pairs: their cosine relative to their sentences' neighbours.

    Args:
        margin: `absolute` (the cosine), `distance` (minus the neighbours' mean cosine) or `ratio`
            (divided by it).
        cosine: Each pair's cosine.
        source_mean: Each source's mean cosine to its k nearest neighbours.
        target_mean: The same for each target.
    """
    if margin == "absolute":
        return cosine
    mean = (source_mean + target_mean) / 2
    if margin == "distance":
        return cosine - mean
    return cosine / np.maximum(mean, _MIN_RATIO_DENOMINATOR)


def best_of_each(
    margin: str, matches: Matches, neighbour_means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Picks, among each query's k nearest neighbours, the one with the highest margin score.

    Args:
        margin: As in `margin_score`.
        matches: The queries' nearest neighbours.
        neighbour_means: Each of those neighbours' own mean cosine to its neighbours, [queries, k].

    Returns:
        The chosen neighbour's index and its score, both [queries].
    """
    scores = margin_score(margin, matches.cosine, neighbourhood(matches)[:, None], neighbour_means)
    queries = np.arange(len(scores))
    best = scores.argmax(axis=1)
    return matches.nearest[queries, best], scores[queries, best]


def best_both_ways(
    forward: Matches, backward: Matches, margin: str
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns `best_of_each` for the sources, and then for the targets."""
    return [
        best_of_each(margin, own, neighbourhood(other)[own.nearest])
        for own, other in ((forward, backward), (backward, forward))
    ]


class OneToOne:
    """Greedy one-to-one matching over a stream of pairs. It holds one bit for each sentence."""

    def __init__(self, sources: int, targets: int) -> None:
        """Starts with all of this many source and target sentences unused."""
        self._used_sources = bytearray(sources // 8 + 1)
        self._used_targets = bytearray(targets // 8 + 1)

    def first_uses(self, pairs: MinedPairs) -> MinedPairs:
        """Greedily keeps each pair whose two sentences are still unused, and marks them as used.

        Pairs must come best first, within a call and from one call to the next.
        """
        used_sources, used_targets = self._used_sources, self._used_targets
        is_kept = np.zeros(len(pairs.score), bool)
        indices = zip(pairs.source.tolist(), pairs.target.tolist(), strict=True)
        for position, (source, target) in enumerate(indices):
            # Sentence i is bit i % 8 of byte i // 8.
            source_bit = 1 << (source % 8)
            target_bit = 1 << (target % 8)
            if used_sources[source // 8] & source_bit or used_targets[target // 8] & target_bit:
                continue
            used_sources[source // 8] |= source_bit
            used_targets[target // 8] |= target_bit
            is_kept[position] = True
        return pairs.take(is_kept)


def retrieve(forward: Matches, backward: Matches, margin: str, retrieval: str) -> MinedPairs:
    """Mines candidate pairs from both sides' nearest neighbours by margin score, best first.

    Args:
        forward: Each source sentence's nearest targets.
        backward: Each target sentence's nearest sources.
        margin: As in `margin_score`.
        retrieval: `fwd` takes each source's best target, and `bwd` each target's best source.
            `intersect` takes the mutual best matches. `max` pools both directions, and matches
            greedily one to one by score.
    """
    of_sources, of_targets = best_both_ways(forward, backward, margin)
    best_target, forward_score = of_sources
    best_source, backward_score = of_targets
    sources = np.arange(len(best_target))
    targets = np.arange(len(best_source))
    forward_pairs = MinedPairs(sources, best_target, forward_score)
    backward_pairs = MinedPairs(best_source, targets, backward_score)
    if retrieval == "fwd":
        return forward_pairs.best_first()
    if retrieval == "bwd":
        return backward_pairs.best_first()
    if retrieval == "intersect":
        return forward_pairs.take(best_source[best_target] == sources).best_first()
    pooled = MinedPairs.joined([forward_pairs, backward_pairs]).best_first()
    return OneToOne(len(sources), len(targets)).first_uses(pooled)


def considered(matches: Matches, for_decoys: bool) -> Matches:
    """Selects k of k + 1 neighbours: the nearest k for real pairs, or all but the first for decoys.

    `with_decoys` says what decoys are.
    """
    ranks = slice(1, None) if for_decoys else slice(None, -1)
    return Matches(matches.nearest[:, ranks], matches.cosine[:, ranks])


def with_decoys(
    forward: Matches, backward: Matches, margin: str, retrieval: str
) -> tuple[MinedPairs, MinedPairs]:
    """Mines candidate pairs, and then decoys by mining again without each nearest neighbour.

    A sentence's translation, if it has one, is nearly always its nearest neighbour. The decoys are
    therefore a sample of wrong matches, whose scores estimate the null distribution.

    Args:
        forward: Each source sentence's k + 1 nearest targets.
        backward: Each target sentence's k + 1 nearest sources.
        margin: As in `margin_score`.
        retrieval: As in `retrieve`.

    Returns:
        The candidates and the decoys, each best first.
    """

    def mine(for_decoys: bool) -> MinedPairs:
        """Mines pairs by margin score from the k neighbours for real pairs, or those for decoys."""
        return retrieve(
            considered(forward, for_decoys), considered(backward, for_decoys), margin, retrieval
        )

    return mine(for_decoys=False), mine(for_decoys=True)
