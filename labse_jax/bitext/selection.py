"""Chooses among scored pairs: by a threshold, by a budget, or by a user's ratings.

`mine`, `score`, `filter` and `align` all choose through these functions, so that they agree on
what a copy is, on how scores compare with a threshold, and on how ties are broken.
"""

import math
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import regex

from labse_jax.errors import UserError

# What changes a text's meaning: letters, digits, symbols (C++, $5, 5%), a mark between two digits
# (1.5, 1-2, 1/2, 1:30), and a minus sign or decimal point before one.
_WORDING = regex.compile(
    r"[\p{L}\p{M}\p{N}\p{Sm}\p{Sc}%‰#&@°]+|(?<=\d)[.,:/-](?=\d)|(?<![\w.-])[.-](?=\d)"
)
_DASHES = regex.compile(r"[\p{Pd}−]")


def wording(text: str) -> str:
    """Normalises a text for comparison, by dropping its case, spacing and punctuation."""
    folded = _DASHES.sub("-", unicodedata.normalize("NFKC", text).casefold())
    return "".join(_WORDING.findall(folded))


def is_copy(source: str, target: str) -> bool:
    """Returns whether a pair is an untranslated copy: both sides have the same `wording`."""
    return wording(source) == wording(target)


def as_written(scores: np.ndarray) -> np.ndarray:
    """Rounds scores to the six decimals of our outputs.

    Thresholds are compared with these, so a score that is copied from an output keeps its own row.
    """
    return scores.astype(np.float64).round(6)


class Budget(NamedTuple):
    """The most rows, and the most words on their first side, that may be kept."""

    rows: float = math.inf
    words: float = math.inf

    @classmethod
    def of(
        cls,
        all_rows: int,
        top_fraction: float | None = None,
        max_rows: int | None = None,
        max_words: int | None = None,
    ) -> "Budget":
        """Combines the flags that limit an output. `top_fraction` is of `all_rows`, rounded up."""
        rows = max_rows or math.inf
        if top_fraction is not None:
            rows = min(rows, math.ceil(round(top_fraction * all_rows, 6)))
        return cls(rows, max_words or math.inf)


class BudgetCut:
    """Keeps the best rows that fit a budget, without sorting the corpus or holding it in memory.

    A first pass builds a histogram of the scores, which tells the score at which the budget runs
    out. In a second pass, `admit` accepts all rows above that score, and of those that are tied
    with it, the earliest that still fit.

    Attributes:
        score: Where the budget runs out, or minus infinity if it never does.
    """

    def __init__(self, batches: Iterable[tuple[np.ndarray, np.ndarray]], budget: Budget) -> None:
        """Makes the first pass.

        Args:
            batches: The scores and word counts of the rows that are eligible.
            budget: The limits.
        """
        self.score, self._room = -math.inf, np.array(budget)
        if budget == Budget():
            return
        scores, costs = _costs_by_score(batches)
        spent = costs.cumsum(axis=0)
        exceeding = np.flatnonzero((spent > self._room).any(axis=1))
        if len(exceeding):
            first = exceeding[0]
            self.score = float(scores[first])
            self._room = self._room - (spent[first] - costs[first])

    def admit(self, scores: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Returns which rows of the next batch fit. Give it the batches of the first pass again."""
        scores = as_written(scores)
        fits, tied = scores > self.score, np.flatnonzero(scores == self.score)
        costs = np.column_stack([np.ones(len(tied)), words[tied]])
        fits[tied] = (costs.cumsum(axis=0) <= self._room).all(axis=1)
        self._room = self._room - costs.sum(axis=0)
        return fits


def _costs_by_score(
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct scores, falling, and `[scores, 2]` sums of their rows and words."""
    parts = [np.zeros((0, 3))]
    waiting = 0
    for scores, words in batches:
        parts.append(np.column_stack([as_written(scores), np.ones(len(scores)), words]))
        waiting += len(scores)
        # Merging only when the new rows outnumber the merged ones keeps the time near linear.
        if waiting > len(parts[0]):
            parts, waiting = [_sum_equal_scores(parts)], 0
    table = _sum_equal_scores(parts)[::-1]
    return table[:, 0], table[:, 1:]


def _sum_equal_scores(parts: list[np.ndarray]) -> np.ndarray:
    """Merges tables of a score, rows and words into one with a line for each score, rising."""
    table = np.concatenate(parts)
    scores, groups = np.unique(table[:, 0], return_inverse=True)
    sums = [np.bincount(groups, column, len(scores)) for column in table[:, 1:].T]
    return np.column_stack([scores, *sums])


def keep_best(
    scores: np.ndarray, eligible: np.ndarray, threshold: float | None, budget: Budget
) -> np.ndarray:
    """Returns which rows are `eligible`, reach the threshold, and are among the best that fit."""
    kept = eligible.copy()
    if threshold is not None:
        kept &= as_written(scores) >= threshold
    batch = scores[kept], np.zeros(kept.sum())
    kept[kept] = BudgetCut([batch], budget).admit(*batch)
    return kept


class Curve(NamedTuple):
    """A precision-recall curve, with an entry for each distinct score, falling.

    Attributes:
        thresholds: The scores.
        kept: How many pairs reach each.
        hits: How many of those are good.
    """

    thresholds: np.ndarray
    kept: np.ndarray
    hits: np.ndarray


def precision_recall_curve(
    scores: np.ndarray, good: np.ndarray, weights: np.ndarray | None = None
) -> Curve:
    """Counts the pairs above each threshold. The arguments are those of `choose_threshold`."""
    weights = np.ones(len(scores), int) if weights is None else weights
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    ends = np.flatnonzero(np.append(ranked[1:] < ranked[:-1], True))
    return Curve(
        ranked[ends], np.cumsum(weights[order])[ends], np.cumsum((weights * good)[order])[ends]
    )


def choose_threshold(
    scores: np.ndarray,
    good: np.ndarray,
    target_precision: float | None = None,
    weights: np.ndarray | None = None,
) -> float:
    """Returns the threshold with the best F1, or the lowest that reaches a target precision.

    Args:
        scores: Those of some pairs.
        good: Whether each is a good pair, or the probability that it is.
        target_precision: The share of the kept pairs that must be good, if any.
        weights: How many pairs each stands for, if they are an uneven sample.

    Raises:
        UserError: If no threshold reaches the target.
    """
    thresholds, kept, hits = precision_recall_curve(as_written(scores), good, weights)
    if not target_precision:
        # Half of F1. Of thresholds that are as good but for rounding, the highest is taken.
        f1 = hits / (kept + hits[-1])
        return float(thresholds[(f1 >= f1.max() - 1e-12).argmax()])
    reached = np.flatnonzero(hits / kept >= target_precision - 1e-9)
    if not len(reached):
        raise UserError(
            f"no threshold gives a precision of {target_precision:.0%} on the rated pairs; "
            f"the best is {(hits / kept).max():.0%}"
        )
    return float(thresholds[reached[-1]])


class RatedScores(NamedTuple):
    """The pairs that a user has rated, as one run has scored them.

    Attributes:
        scores: Their scores.
        good: Their ratings.
        eligible: Whether each could be kept at all. One that breaks a rule cannot.
        weights: How many pairs of the corpus each stands for.
    """

    scores: np.ndarray
    good: np.ndarray
    eligible: np.ndarray
    weights: np.ndarray

    def threshold(self, target_precision: float | None) -> float:
        """Applies `choose_threshold` to the eligible pairs."""
        scores, good = self.scores[self.eligible], self.good[self.eligible]
        return choose_threshold(scores, good, target_precision, self.weights[self.eligible])

    def precision_and_recall(self, cut: float) -> tuple[float, float]:
        """Measures what keeping the eligible pairs that reach `cut` does to the rated ones."""
        kept = self.eligible & (as_written(self.scores) >= cut)
        hits = float(self.weights[kept & self.good].sum())
        if not hits:
            return 0.0, 0.0
        return hits / self.weights[kept].sum(), hits / self.weights[self.good].sum()
