"""Makes a static student from its teacher's hidden states by linear algebra, without training.

A token's embedding is its vector from `TokenFeatures`, reduced by PCA, partly whitened (Su et al.,
2021), and weighted by its rarity. `distil.gin` starts from the same parts, and trains them further.
"""

from collections.abc import Sequence

import numpy as np

from labse_jax.inference.token_features import TokenFeatures, smooth_inverse_frequency
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.static import static_model

# These were chosen on BUCC's zh-en sample, by how early the student proposed the pairs that were
# still missing after two rounds of `mine --screen auto`.
_WIDTH = 192
_WHITENING_POWER = 0.2
_SIF_SMOOTHING = 1e-3
_PRIOR_COUNT, _RIDGE_PENALTY = 2.0, 1.0
_STUDIED_DEPTH = 2 / 3


def studied_layer(teacher: Model) -> int:
    """Returns the layer whose states the student is made from, or 0 if the teacher has none."""
    return int(_STUDIED_DEPTH * teacher.config.layers)


class ClosedFormStudent:
    """A static student of the text whose tokens were counted.

    Attributes:
        used_ids: The sorted ids of the tokens that occur in that text.
        used_embeddings: Their embeddings, [used tokens, width].
    """

    def __init__(self, teacher: Model, counts: np.ndarray, state_files: Sequence[str]) -> None:
        """Fits the student.

        Args:
            teacher: Gives the vocabulary and its embedding matrix.
            counts: [vocab_size], how often each token occurs in the text. At least one does.
            state_files: The teacher's summed states at `studied_layer`, on some of that text.
                Without any, the student knows only what the teacher's embedding matrix does.
        """
        self._teacher = teacher
        self.used_ids = np.flatnonzero(counts)
        self._weights = smooth_inverse_frequency(counts, _SIF_SMOOTHING)
        self._features = TokenFeatures(
            teacher.params["table"], self.used_ids, state_files, _PRIOR_COUNT, _RIDGE_PENALTY
        )
        used, weights = self._features.features_of(self.used_ids), self._weights[self.used_ids]
        self._projection = self._features.principal_axes(used, weights, _WIDTH, _WHITENING_POWER)
        self.used_embeddings = used @ self._projection * weights[:, None]

    def to_model(self) -> Model:
        """Builds an ordinary static model, with an embedding for the whole vocabulary."""
        embeddings = self._features.project_vocabulary(self._projection)
        embeddings *= self._weights[:, None]
        return static_model(embeddings, self._teacher.tokenizer)
