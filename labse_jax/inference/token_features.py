"""Derives from the teacher a fixed feature vector for every token, which a student projects.

A teacher's embedding matrix hardly puts a word near its translations, but its layers do. So a
token's feature is its mean hidden state in the sentences that the teacher has encoded. A linear map
from the embedding matrix, fitted to those means, serves the tokens that are rare there, or absent.
"""

from collections.abc import Sequence

import numpy as np

from labse_jax.formats.array_files import ArrayFile
from labse_jax.inference.static import token_counts
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_states import token_states
from labse_jax.model_folders.weights import release_pages
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.stages import Advance

# Bounds on memory: the texts whose states are held at once, and the tokens whose features are.
_TEXTS_AT_ONCE, _TOKENS_AT_ONCE = 512, 32768
# The values below were set by judgement.
# In the regression, a token with n occurrences weighs n / (n + this).
_HALF_WEIGHT_COUNT = 2
# Whitening adds this share of the largest variance to each, so that it amplifies no noise.
_WHITENING_EPSILON = 1e-4
# Keeps a text of one token, whose centred features are zeros, from a division by zero.
_TINY = 1e-12


def smooth_inverse_frequency(counts: np.ndarray, smoothing: float) -> np.ndarray:
    """Computes each token's SIF weight, `a / (a + relative frequency)` (Arora et al., 2017)."""
    return np.asarray(smoothing / (smoothing + counts / counts.sum()), np.float32)


def encode_and_sum_states(
    texts: Sequence[str], teacher: TextEmbedder, layer: int, advance: Advance
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Encodes texts, and sums each token's L2-normalised hidden states after one layer.

    The mean of all states is subtracted from each, since what they share is the language.

    Args:
        texts: Sentences of one language.
        teacher: The encoder, which needs at least two layers.
        layer: The number of layers after which the states are taken.
        advance: Is told the number of texts as they are done.

    Returns:
        The [texts, dimension] sentence embeddings; and the arrays `pieces`, with the sorted ids of
        the tokens that occur, `counts`, and `sums`, which is [tokens, width].
    """
    config = teacher.model.config
    sequences = teacher.tokenised(texts)[0]
    token_ids, counts = np.unique(np.concatenate(sequences), return_counts=True)
    sums = np.zeros((len(token_ids), config.width), np.float32)
    embeddings = []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        batch = sequences[start : start + _TEXTS_AT_ONCE]
        batch_embeddings, states = token_states(teacher, batch, (layer,), advance)
        embeddings.append(teacher.checked(batch_embeddings))
        rows = np.searchsorted(token_ids, np.concatenate(batch))
        one_hot = token_counts(rows[:, None].tolist(), len(token_ids))
        sums += one_hot.T @ unit_rows(np.concatenate(states, axis=1, dtype=np.float32)[0])
    tokenizer = teacher.model.tokenizer
    is_text = ~np.isin(token_ids, [tokenizer.start_id, tokenizer.end_id])
    counts = counts[is_text]
    sums = sums[is_text]
    sums -= counts[:, None] * sums.sum(axis=0) / max(counts.sum(), 1)
    statistics = {"pieces": token_ids[is_text], "counts": counts, "sums": sums}
    return np.concatenate(embeddings), statistics


class TokenFeatures:
    """Gives any token a unit vector: its summed hidden states, plus a prediction of their mean.

    Without any hidden states, the vector is the token's centred embedding in the teacher.
    """

    def __init__(
        self,
        embedding_matrix: np.ndarray,
        used_tokens: np.ndarray,
        state_files: Sequence[str],
        prior_count: float,
        ridge_penalty: float,
    ) -> None:
        """Adds up the stored hidden states, and fits the map to their means by ridge regression.

        Args:
            embedding_matrix: The teacher's, [vocab_size, width].
            used_tokens: The ids that occur in the text. Their mean embedding is the centre.
            state_files: Files with the arrays that `encode_and_sum_states` returned.
            prior_count: The map's prediction counts as this many occurrences of a token.
            ridge_penalty: That of the regression.
        """
        self._embedding_matrix = embedding_matrix
        self._centre = embedding_matrix[used_tokens].astype(np.float32).mean(axis=0)
        files = [ArrayFile(path) for path in state_files]
        self._seen_tokens = np.unique([x for file in files for x in file.read("pieces").tolist()])
        self._state_sums = np.zeros((len(self._seen_tokens), embedding_matrix.shape[1]), np.float32)
        counts = np.zeros((len(self._seen_tokens), 1), np.float32)
        for file in files:
            rows = np.searchsorted(self._seen_tokens, file.read("pieces"))
            self._state_sums[rows] += file.read("sums")
            counts[rows, 0] += file.read("counts")
        self._prior_map = None
        if len(self._seen_tokens):
            self._prior_map = prior_count * self._fit_map_to_mean_states(counts, ridge_penalty)

    def features_of(self, token_ids: np.ndarray) -> np.ndarray:
        """Computes [tokens, width] unit vectors: mean hidden states, smoothed by the linear map."""
        if self._prior_map is None:
            return self._centred_embeddings(token_ids)
        features = self._centred_embeddings(token_ids) @ self._prior_map
        is_seen = np.isin(token_ids, self._seen_tokens)
        rows = np.searchsorted(self._seen_tokens, token_ids[is_seen])
        features[is_seen] += self._state_sums[rows]
        return unit_rows(features)

    def project_vocabulary(self, projection: np.ndarray) -> np.ndarray:
        """Multiplies the features of every token of the vocabulary by a [width, count] matrix."""
        vocab_size = len(self._embedding_matrix)
        projected = np.empty((vocab_size, projection.shape[1]), np.float32)
        for start in range(0, vocab_size, _TOKENS_AT_ONCE):
            token_ids = np.arange(start, min(start + _TOKENS_AT_ONCE, vocab_size))
            projected[token_ids] = self.features_of(token_ids) @ projection
            release_pages(self._embedding_matrix)
        return projected

    def principal_axes(
        self, features: np.ndarray, weights: np.ndarray, count: int, whitening_power: float = 0.5
    ) -> np.ndarray:
        """Computes the [width, count] projection of a weighted, uncentred PCA of token features.

        A few directions dominate hidden states. So if the features come from those, the projection
        also divides each axis by its variance to the `whitening_power`, of which 0.5 whitens fully,
        and is scaled to give vectors of mean length 1.
        """
        weighted = features * weights[:, None]
        variances, axes = np.linalg.eigh(weighted.T @ weighted)
        variances = variances[::-1][:count]
        axes = axes[:, ::-1][:, :count]
        if self._prior_map is not None:
            axes = axes / (variances + _WHITENING_EPSILON * variances[0] + _TINY) ** whitening_power
            axes /= np.linalg.norm(features @ axes, axis=1).mean() + _TINY
        return np.asarray(axes)

    def _centred_embeddings(self, token_ids: np.ndarray) -> np.ndarray:
        """Returns the teacher's embeddings of these tokens, centred and L2-normalised."""
        return unit_rows(self._embedding_matrix[token_ids] - self._centre)

    def _fit_map_to_mean_states(self, counts: np.ndarray, ridge_penalty: float) -> np.ndarray:
        """Fits a linear map from embeddings to mean hidden states, by weighted ridge regression.

        `counts` is [seen tokens, 1]. Frequent tokens weigh more, since their means are surer.
        """
        inputs = self._centred_embeddings(self._seen_tokens)
        weighted = inputs * (counts / (counts + _HALF_WEIGHT_COUNT))
        gram = weighted.T @ inputs + ridge_penalty * np.eye(inputs.shape[1], dtype=np.float32)
        return np.linalg.solve(gram, weighted.T @ (self._state_sums / counts))
