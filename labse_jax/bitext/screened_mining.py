"""The arithmetic of `mine --screen`: the student's score of a pair, and the teacher's schedule."""

from typing import NamedTuple

import numpy as np

from labse_jax.models.unit_vectors import unit_rows

# Fills a row of token ids after the sentence's end.
NO_TOKEN = -1
# The constants were chosen on BUCC's zh-en sample, with NTREX's planted pairs in view.
_COSINE_WEIGHT, _LENGTH_WEIGHT = 0.3, 0.1
# A round checks this many proposals, or this share of those before it, or this share of the number
# of sentences, whichever is most.
_MIN_ROUND, _ROUND_GROWTH, _MIN_ROUND_SHARE = 150, 0.25, 0.005
# The yield is not judged before this many proposals, or this share of the number of sentences.
MIN_CHECKED, _MIN_CHECKED_SHARE = 900, 0.015
# The teacher stops when the second half of its proposals gave at most this share of all pairs,
# plus the few that any round finds by chance.
_NEGLIGIBLE_GAIN, _STRAY_PAIRS = 0.01, 2
# The pairs in doubt are this share of the accepted ones, or at least this many. Most are the
# lowest of those, and this share of them lies below the threshold.
_DOUBTFUL_SHARE, _MIN_DOUBTFUL, _DOUBTFUL_BELOW = 0.2, 40, 0.25


class TokenMatcher:
    """Scores pairs by greedy matching of static token embeddings, as BERTScore does.

    A mean of token embeddings puts two sentences close if they share a few rare words, such as
    names. Matching asks that every token has a counterpart (Zhang et al., 2020).
    """

    def __init__(self, embeddings: np.ndarray) -> None:
        """Takes [tokens, width] embeddings. A token's weight is the length of its embedding."""
        # `NO_TOKEN` indexes the last row, which matches nothing.
        embeddings = np.vstack([embeddings, np.zeros_like(embeddings[:1])])
        self._directions = unit_rows(embeddings)
        self._weights = np.linalg.norm(embeddings, axis=1).clip(min=1e-9)

    def __call__(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Averages, over both sides, the weighted mean of each token's best cosine on the other.

        Args:
            queries: [queries, length] rows of the embedding matrix, padded with `NO_TOKEN`.
            candidates: [queries, k, length], likewise.

        Returns:
            The [queries, k] scores.
        """
        query_lengths, lengths = token_lengths(queries), token_lengths(candidates)
        flat = candidates[np.arange(candidates.shape[-1]) < lengths[..., None]]
        bounds = np.concatenate([[0], lengths.cumsum()])
        starts = bounds[:-1].reshape(lengths.shape)
        ends = starts[:, -1] + lengths[:, -1]

        recall = np.empty(lengths.shape, np.float32)
        best_of_flat = np.empty(len(flat), np.float32)
        for number, length in enumerate(query_lengths):
            query, own = queries[number, :length], slice(starts[number, 0], ends[number])
            cosines = self._directions[query] @ self._directions[flat[own]].T
            best_of_flat[own] = cosines.max(axis=0)
            best_of_query = np.maximum.reduceat(cosines, starts[number] - own.start, axis=1)
            weights = self._weights[query]
            recall[number] = weights @ best_of_query / weights.sum()
        weights = self._weights[flat]
        matched = np.add.reduceat(weights * best_of_flat, bounds[:-1])
        precision = matched / np.add.reduceat(weights, bounds[:-1])
        return np.asarray((recall + precision.reshape(recall.shape)) / 2)


def token_lengths(tokens: np.ndarray) -> np.ndarray:
    """Counts the tokens in each padded row. An empty row counts as one token."""
    return np.asarray(np.count_nonzero(tokens != NO_TOKEN, axis=-1).clip(min=1))


def proposal_scores(matches: np.ndarray, cosines: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """Combines pairs' token matches, cosines and log length ratios, less the usual ratio."""
    scores = matches + _COSINE_WEIGHT * cosines - _LENGTH_WEIGHT * np.abs(log_ratios)
    return np.asarray(scores, np.float32)


class Yield(NamedTuple):
    """What the teacher's rounds have found so far.

    Attributes:
        checked: For each round, the number of proposals that the teacher checked.
        found: For each round, the number of the accepted pairs that it completed.
    """

    checked: np.ndarray
    found: np.ndarray

    @property
    def found_in_second_half(self) -> int:
        """The pairs from the later half of the proposals, interpolated within a round."""
        checked, found = np.cumsum([0, *self.checked]), np.cumsum([0, *self.found])
        return round(found[-1] - np.interp(checked[-1] / 2, checked, found))

    def has_dried_up(self, sentences: int) -> bool:
        """Tells whether doubling the work found few more pairs, in an input of this size."""
        if self.checked.sum() < max(MIN_CHECKED, _MIN_CHECKED_SHARE * sentences):
            return False
        return bool(self.found_in_second_half <= _NEGLIGIBLE_GAIN * self.found.sum() + _STRAY_PAIRS)

    def next_round(self, sentences: int) -> int:
        """Returns how many proposals to check next. The rounds grow, so that they are few."""
        return int(
            max(_MIN_ROUND, _ROUND_GROWTH * self.checked.sum(), _MIN_ROUND_SHARE * sentences)
        )


def doubtful_ranks(accepted: int) -> range:
    """Returns the ranks of the candidates around the threshold, given how many reach it."""
    count = max(_MIN_DOUBTFUL, round(_DOUBTFUL_SHARE * accepted))
    stop = accepted + round(_DOUBTFUL_BELOW * count)
    return range(max(stop - count, 0), stop)
