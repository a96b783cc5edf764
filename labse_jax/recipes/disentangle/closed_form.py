"""A meaning head that needs no training, since it follows from each language's mean embedding."""

import numpy as np

from labse_jax.models.encoder import Params
from labse_jax.recipes.disentangle.pair_vectors import EmbeddedPairs

# A bound on memory.
_PAIRS_AT_ONCE = 8192


def closed_form_head(pairs: EmbeddedPairs) -> Params:
    """Computes the affine map that centres embeddings and projects out the span of language means.

    With the languages' means, less their own mean m, as the rows of D, the map is
    `(x - m) @ (I - pinv(D) @ D)`. Afterwards every language has the mean zero.

    Returns:
        Its [width, width] `kernel` and its [width] `bias`.
    """
    means = _language_means(pairs)
    centre = means.mean(axis=0)
    offsets = means - centre
    kernel = np.eye(means.shape[1]) - np.linalg.pinv(offsets, 1e-6) @ offsets
    return {"kernel": np.float32(kernel), "bias": np.float32(-centre @ kernel)}


def _language_means(pairs: EmbeddedPairs) -> np.ndarray:
    """Computes [languages, width]: each language's mean embedding, in one pass over the files."""
    width = pairs.vectors[:1].shape[1] // 2
    languages, counts = np.unique(pairs.languages, return_counts=True)
    sums = np.zeros((len(languages), width))
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        rows = slice(start, start + _PAIRS_AT_ONCE)
        is_in_language = pairs.languages[rows].ravel() == languages[:, None]
        sums += is_in_language @ pairs.vectors[rows].reshape(-1, width)
    return np.asarray(sums / counts[:, None])
