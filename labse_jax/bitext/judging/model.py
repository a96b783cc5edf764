"""From a pair's features to the chance that a person would call it valid, and to a reason.

One linear score is for pairs that are wrong (misaligned, or in another language), and one for those
that are flawed (mistranslated, machine-made or badly tokenised).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.optimize
from scipy.special import expit, logit, logsumexp, softmax

from labse_jax.bitext.weights import Features, Weights

# People who clean a corpus mind a flawed pair less than a wrong one.
_FLAW = np.log([1, 0.4])
KINDS = ("wrong", "flawed")


def fit_logistic(values: np.ndarray, classes: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Weights as [columns, classes after the first], whose own score is 0."""
    wanted = np.eye(classes.max() + 1)[classes]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(values.shape[1], -1)
        scores = np.pad(values @ weights.astype(values.dtype), ((0, 0), (1, 0))).astype(float)
        errors = (softmax(scores, axis=1) - wanted)[:, 1:].astype(values.dtype)
        pull = penalty[:, None] * weights
        total = logsumexp(scores, axis=1).sum() - (scores * wanted).sum()
        return total + (pull * weights).sum() / 2, (values.T @ errors + pull).ravel()

    start = np.zeros(values.shape[1] * classes.max())
    best = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}
    )
    return best.x.reshape(values.shape[1], -1)


@dataclass(frozen=True)
class PairModel:
    """Columns are features less their means in valid pairs. A name begins with its reason."""

    names: list[str]
    means: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    settings: Weights
    # What a user's ratings add: weights for 1, the log odds, and each column in its scale.
    refit: np.ndarray | None = None

    @classmethod
    def of(cls, parts: Mapping[str, Weights], name: str) -> "PairModel":
        means, scales, *weights = (
            np.array([*parts[f"{name}/{part}"].values()]) for part in ("means", "scales", *KINDS)
        )
        return cls([*parts[f"{name}/means"]], means, scales, np.stack(weights, 1), parts[name])

    def columns(self, features: Features) -> np.ndarray:
        return np.stack([features[name] for name in self.names], axis=1) - self.means

    def _scores(self, columns: np.ndarray) -> np.ndarray:
        return columns @ self.weights + [self.settings[kind] for kind in KINDS] + _FLAW

    def risks(self, columns: np.ndarray) -> np.ndarray:
        return logsumexp(self._scores(columns), axis=1)

    def refit_columns(self, columns: np.ndarray) -> np.ndarray:
        odds = self.settings["slope"] * self.risks(columns) + self.settings["offset"]
        return np.column_stack([np.ones(len(odds)), odds, columns / self.scales])

    def chances(self, columns: np.ndarray) -> np.ndarray:
        values = self.refit_columns(columns)
        return expit(values[:, 1] if self.refit is None else values @ self.refit)

    def reasons(self, columns: np.ndarray) -> np.ndarray:
        """The kind of evidence that counts most against each pair."""
        against = columns * (softmax(self._scores(columns), axis=1) @ self.weights.T)
        if self.refit is not None:
            against = -self.refit[1] * self.settings["slope"] * against
            against -= columns / self.scales * self.refit[2:]
        owners = np.array([name.partition("/")[0] for name in self.names])
        kinds = np.setdiff1d(owners, [""])
        return kinds[(against @ (owners[:, None] == kinds)).argmax(axis=1)]


def is_junk(scores: np.ndarray, passes: np.ndarray) -> np.ndarray:
    return (scores < 0.05) | ~passes


def threshold_for(usual: float, junk: int, rows: int) -> float:
    """In a corpus with hardly any junk, a middling score is more often a free translation than a
    fault. A crawl has over a tenth of it, and a few rows are taken to come from one."""
    return round(usual * float(np.clip((junk + 2) / (rows + 20) / 0.05, 0.4, 1)), 2)


def refitted(model: PairModel, columns: np.ndarray, good: np.ndarray) -> tuple[np.ndarray, ...]:
    """`refit` for these ratings, and each pair's chance by a fit that did not see it."""
    values = model.refit_columns(columns)
    penalty = np.array([0.1, 0.1, *[20] * len(model.names)])
    # Two imagined pairs keep the fit finite, and its order right, when the ratings are few.
    imagined = np.zeros((2, values.shape[1]))
    imagined[:, 0], imagined[:, 1] = 1, logit([0.02, 0.98])

    def fit(rows: np.ndarray) -> np.ndarray:
        classes = np.append([0, 1], good[rows])
        return fit_logistic(np.vstack([imagined, values[rows]]), classes, penalty)[:, 0]

    folds, unseen = np.arange(len(good)) % 5, np.empty(len(good))
    for fold in np.unique(folds):
        unseen[folds == fold] = expit(values[folds == fold] @ fit(folds != fold))
    return fit(folds >= 0), unseen


def imitating(model: PairModel, columns: np.ndarray, odds: np.ndarray) -> tuple[np.ndarray, ...]:
    """`refit` for these log odds, and how far each pair has pulled its own fitted odds."""
    values, penalty = model.refit_columns(columns), np.diag([1, 3, *[40] * len(model.names)])
    solver = np.linalg.solve(values.T @ values + penalty, values.T)
    refit = np.eye(len(solver))[1] + solver @ (odds - values[:, 1])
    leverage = (values * solver.T).sum(axis=1)
    return refit, (odds - values @ refit) * leverage / (1 - leverage)
