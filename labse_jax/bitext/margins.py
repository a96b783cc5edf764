"""Margin scores and retrieval (Artetxe and Schwenk, 2019), from both sides' nearest neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.search import Matches


class MinedPairs(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    score: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "MinedPairs":
        return MinedPairs(*(column[rows] for column in self))

    @classmethod
    def joined(cls, pieces: Sequence["MinedPairs"]) -> "MinedPairs":
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def best_first(self) -> "MinedPairs":
        """Without those of sentences that have no match."""
        found = self.take(np.isfinite(self.score))
        return found.take(np.argsort(-found.score, kind="stable"))


def neighbourhood(matches: Matches) -> np.ndarray:
    """Each query's mean cosine to the neighbours that it has."""
    found = np.isfinite(matches.cosine)
    total = np.where(found, matches.cosine, 0).sum(axis=1)
    return total / np.maximum(found.sum(axis=1), 1).astype(np.float32)


def margin_score(
    margin: str, cosine: np.ndarray, around_source: np.ndarray, around_target: np.ndarray
) -> np.ndarray:
    if margin == "absolute":
        return cosine
    around = (around_source + around_target) / 2
    # Among very few sentences the mean can be zero or below, where a ratio would turn over.
    return cosine - around if margin == "distance" else cosine / np.maximum(around, 0.01)


def best_of_each(margin: str, matches: Matches, around: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each query's best match and its score. `around` has the neighbourhood of every match."""
    scores = margin_score(margin, matches.cosine, neighbourhood(matches)[:, None], around)
    queries, best = np.arange(len(scores)), scores.argmax(axis=1)
    return matches.nearest[queries, best], scores[queries, best]


class OneToOne:
    """Remembers which sentences are in a pair, in a bit each."""

    def __init__(self, sources: int, targets: int) -> None:
        self._used = bytearray(sources // 8 + 1), bytearray(targets // 8 + 1)

    def first_uses(self, pairs: MinedPairs) -> MinedPairs:
        """Those that come before any other kept pair that shares a sentence with them."""
        (sources, targets), kept = self._used, np.zeros(len(pairs.score), bool)
        both = zip(pairs.source.tolist(), pairs.target.tolist(), strict=True)
        for at, (left, right) in enumerate(both):
            if not (sources[left >> 3] >> (left & 7) | targets[right >> 3] >> (right & 7)) & 1:
                sources[left >> 3] |= 1 << (left & 7)
                targets[right >> 3] |= 1 << (right & 7)
                kept[at] = True
        return pairs.take(kept)


def retrieve(forward: Matches, backward: Matches, margin: str, retrieval: str) -> MinedPairs:
    """Every candidate pair, best first."""
    (target, ahead_score), (source, back_score) = (
        best_of_each(margin, own, neighbourhood(other)[own.nearest])
        for own, other in ((forward, backward), (backward, forward))
    )
    ahead = MinedPairs(np.arange(len(target)), target, ahead_score)
    back = MinedPairs(source, np.arange(len(source)), back_score)
    if retrieval == "max":
        pairs = MinedPairs.joined([ahead, back]).best_first()
        return OneToOne(len(target), len(source)).first_uses(pairs)
    if retrieval == "intersect":
        return ahead.take(source[target] == ahead.source).best_first()
    return {"fwd": ahead, "bwd": back}[retrieval].best_first()


def considered(matches: Matches, for_decoys: bool) -> Matches:
    """Of one neighbour more than a margin looks at, decoys are mined without the nearest."""
    return Matches(*(x[:, 1:] if for_decoys else x[:, :-1] for x in matches))


def with_decoys(
    forward: Matches, backward: Matches, margin: str, retrieval: str
) -> tuple[MinedPairs, MinedPairs]:
    """The candidates, and the decoys."""
    pairs, decoys = (
        retrieve(considered(forward, kind), considered(backward, kind), margin, retrieval)
        for kind in (False, True)
    )
    return pairs, decoys
