"""Measures, with a linear probe, how well a sentence's language can be told from its embedding."""

from collections.abc import Mapping, Sequence

import numpy as np

from labse_jax.evaluation.report import TableRow
from labse_jax.models.unit_vectors import unit_rows

# Both are set by judgement.
_MAX_SENTENCES_PER_LANGUAGE = 1000
# The ridge penalty, as a fraction of the data's total scatter.
_RIDGE_PENALTY = 1e-3


def balanced_sample(texts: Sequence[str], languages: Sequence[str]) -> np.ndarray:
    """Samples equally many distinct sentences of each language, as indices sorted by language."""
    index_of_text = {text: index for index, text in enumerate(texts)}
    by_language: dict[str, list[int]] = {}
    for index in index_of_text.values():
        by_language.setdefault(languages[index], []).append(index)
    size = min(_MAX_SENTENCES_PER_LANGUAGE, *map(len, by_language.values()))
    random = np.random.default_rng(0)
    samples = [random.permutation(by_language[language])[:size] for language in sorted(by_language)]
    return np.concatenate(samples)


def probe_accuracy(vectors: np.ndarray, languages: np.ndarray) -> float:
    """Computes a ridge classifier's accuracy at naming the language, by two-fold cross-validation.

    Args:
        vectors: Sentence embeddings, [sentences, dimension]. Even and odd rows are the two folds.
        languages: Each sentence's language, [sentences].

    Returns:
        The accuracy in percent.
    """
    inputs = unit_rows(vectors).astype(np.float64)
    classes = np.unique(languages)
    even, odd = slice(0, None, 2), slice(1, None, 2)
    correct = 0
    for train, test in ((even, odd), (odd, even)):
        mean = inputs[train].mean(axis=0)
        one_hot = languages[train, None] == classes
        weights = _fit_ridge(inputs[train] - mean, one_hot)
        predicted = classes[((inputs[test] - mean) @ weights).argmax(axis=1)]
        correct += int(np.count_nonzero(predicted == languages[test]))
    return 100 * correct / len(inputs)


def _fit_ridge(centred: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Solves ridge regression in closed form: (X^T X + penalty * I)^-1 X^T Y."""
    scatter = centred.T @ centred
    penalty = _RIDGE_PENALTY * np.trace(scatter) + 1e-12
    return np.linalg.solve(scatter + penalty * np.eye(len(scatter)), centred.T @ targets)


def probe_table(embeddings: Mapping[str, np.ndarray], languages: np.ndarray) -> list[TableRow]:
    """Makes a row for each kind of embedding, with the probe's accuracy and that of guessing."""
    chance = 100 / len(np.unique(languages))
    return [
        {"vectors": name, "accuracy": probe_accuracy(vectors, languages), "chance": chance}
        for name, vectors in embeddings.items()
    ]


def principal_components(vectors: np.ndarray) -> np.ndarray:
    """Projects normalised embeddings on their first two principal components, [sentences, 2]."""
    centred = unit_rows(vectors)
    centred -= centred.mean(axis=0)
    # The eigenvalues come in ascending order.
    _, eigenvectors = np.linalg.eigh(centred.T @ centred)
    return centred @ eigenvectors[:, ::-1][:, :2]
