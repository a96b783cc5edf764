"""The statistics of `filter --screen`: uncertainty sampling under a budget of tokens.

The student's logit for a row is taken to differ from the teacher's by Gaussian noise, as in a
probit model. A row's distance from the threshold then gives the probability that the teacher would
decide it otherwise, and the teacher scores the rows where that is highest for their cost.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import log_ndtr, logit, ndtr

# The histogram that ranks rows by the log of their cost over their value: its size, and its bins
# for each unit of that log.
_BINS, _BINS_PER_UNIT = 10_000, 200
# Two pseudo-observations, which keep the noise's estimate within reason while few rows are known.
_PRIOR_MARGINS = (-0.5, 1.5)


def clipped_logit(probabilities: np.ndarray | float) -> np.ndarray:
    """Returns logits, bounded so that a few very sure rows do not dominate a least-squares fit."""
    return np.asarray(logit(np.clip(probabilities, 0.005, 0.995)))


def fit_noise(student_logits: np.ndarray, teacher_keeps: np.ndarray, threshold: float) -> float:
    """Estimates the deviation of the student's error, by maximum likelihood in a probit model.

    Args:
        student_logits: For rows that the teacher has scored, by a fit that did not see them.
        teacher_keeps: Whether the teacher's score of each reaches the threshold.
        threshold: As a probability.
    """
    distances = student_logits - clipped_logit(threshold)
    margins = np.append(_PRIOR_MARGINS, np.where(teacher_keeps, distances, -distances))
    candidates = np.geomspace(0.05, 20, 100)
    return float(max(candidates, key=lambda deviation: log_ndtr(margins / deviation).sum()))


def z_scores(student_scores: np.ndarray, threshold: float, noise: float) -> np.ndarray:
    """Returns each row's distance from the threshold, in deviations of the student's error."""
    return abs(clipped_logit(student_scores) - clipped_logit(threshold)) / noise


def log_disagreement(distances: np.ndarray) -> np.ndarray:
    """Returns the log probability that the teacher would overturn rows with these `z_scores`."""
    return np.asarray(log_ndtr(-distances))


def expected_disagreements(distances: np.ndarray) -> float:
    """Returns how many of the rows with these `z_scores` the teacher would overturn."""
    return float(ndtr(-distances).sum())


def best_value_for_cost(
    batches: Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]], budget: float
) -> Iterator[np.ndarray]:
    """Solves a knapsack greedily, in two streaming passes over a histogram of value for cost.

    Args:
        batches: Called once for each pass. Yields the logs of the rows' values, which are at most
            0, and their costs. A row that costs 0 is never chosen.
        budget: The most that the chosen rows may cost.

    Returns:
        For each batch, the positions of its chosen rows.
    """

    def binned_batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for log_values, costs in batches():
            bins = _BINS_PER_UNIT * (np.log1p(costs) - log_values)
            yield bins.clip(0, _BINS - 1).astype(int), costs

    totals = np.zeros(_BINS)
    for bins, costs in binned_batches():
        totals += np.bincount(bins, costs, _BINS)
    affordable = (totals.cumsum() <= budget * (1 + 1e-6)).sum()
    return (np.flatnonzero((bins < affordable) & (costs > 0)) for bins, costs in binned_batches())
