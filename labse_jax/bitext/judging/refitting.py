"""Linear corrections of the classifier's logit: from a user's ratings, or from a teacher's scores.

Both take a design matrix whose columns are 1, the logit, and the standardised features.
"""

import numpy as np
import scipy.optimize
from scipy.special import expit, logit

_FOLDS = 5
# L2 penalties on the intercept, on the logit and on each feature. Set by judgement.
_RATING_PENALTIES, _TEACHER_PENALTIES = (0.1, 0.1, 20), (1, 3, 40)


def design_matrix(logits: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Puts a column of ones and the classifier's logits before its standardised inputs."""
    return np.column_stack([np.ones(len(logits)), logits, inputs])


def _penalties(design: np.ndarray, penalties: tuple[float, float, float]) -> np.ndarray:
    """Expands the penalties of the intercept, the logit and the features to one for each column."""
    return np.repeat(penalties, [1, 1, design.shape[1] - 2])


def logistic_regression(
    design: np.ndarray, labels: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Fits binary logistic regression by L-BFGS, with an L2 penalty for each column."""

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights
        loss = (np.logaddexp(0, logits) - labels * logits).sum() + penalties @ weights**2 / 2
        return loss, design.T @ (expit(logits) - labels) + penalties * weights

    start, options = np.zeros(design.shape[1]), {"maxiter": 200}
    fit = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(fit.x)


def fit_to_ratings(design: np.ndarray, good: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits the correction to rated pairs, by logistic regression.

    Returns:
        Its weights, and each pair's probability by five-fold cross-validation.
    """
    # Two pseudo-observations keep the fit finite, and its direction right, when ratings are few.
    pseudo = np.zeros((2, design.shape[1]))
    pseudo[:, 0], pseudo[:, 1] = 1, logit([0.02, 0.98])

    def fit(rows: np.ndarray) -> np.ndarray:
        values, labels = np.vstack([pseudo, design[rows]]), np.append([0, 1], good[rows])
        return logistic_regression(values, labels, _penalties(design, _RATING_PENALTIES))

    folds, held_out = np.arange(len(good)) % _FOLDS, np.empty(len(good))
    for fold in np.unique(folds):
        held_out[folds == fold] = expit(design[folds == fold] @ fit(folds != fold))
    return fit(np.arange(len(good))), held_out


def fit_to_teacher(design: np.ndarray, teacher_logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits the correction to a teacher's logits, by ridge regression towards no correction.

    Returns:
        Its weights, and by how much each row has pulled its own fitted logit. Subtracting that
        gives the leave-one-out prediction.
    """
    penalty = np.diag(_penalties(design, _TEACHER_PENALTIES))
    solver = np.linalg.solve(design.T @ design + penalty, design.T)
    weights = np.eye(len(solver))[1] + solver @ (teacher_logits - design[:, 1])
    leverage = (design * solver.T).sum(axis=1)
    return weights, (teacher_logits - design @ weights) * leverage / (1 - leverage)
