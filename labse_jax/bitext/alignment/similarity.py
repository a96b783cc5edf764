"""How alike two runs of sentences are, by their embeddings and by their lengths.

A run's embedding is the sum of its sentences' embeddings, each weighted by the square root of its
length. Joined text therefore never has to be encoded.
"""

import math

import numpy as np

from labse_jax.bitext.alignment.groups import EmbeddedDocument
from labse_jax.models.unit_vectors import unit_rows

# How many sentences of each side estimate the baseline cosine. Set by judgement.
_BASELINE_SAMPLE = 200
# A usual cosine of unrelated sentences in LaBSE. It counts as one more observation, which matters
# only in very short documents.
_PRIOR_BASELINE = 0.2
# Cosines are rescaled by 1 - baseline, which must stay above zero even if all lines are equal.
MAX_BASELINE = 0.99


def sentence_weights(lengths: np.ndarray) -> np.ndarray:
    """Returns each sentence's weight in the embedding of a run: the square root of its length."""
    return np.sqrt(lengths, dtype=np.float32)


def group_cosine(
    source: EmbeddedDocument, target: EmbeddedDocument, source_run: range, target_run: range
) -> float:
    """Computes the cosine between the length-weighted sums of two runs' sentence embeddings."""
    source_vector = run_embedding(source.vectors[source_run], source.lengths[source_run])
    target_vector = run_embedding(target.vectors[target_run], target.lengths[target_run])
    return float(source_vector @ target_vector)


def run_embedding(vectors: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the length-weighted sum of some sentences' embeddings, scaled to unit length."""
    return unit_rows(sentence_weights(lengths) @ vectors)


def baseline_cosine(source: EmbeddedDocument, target: EmbeddedDocument) -> float:
    """Estimates the cosine of unrelated sentences, as a trimmed mean over sampled pairs.

    The highest cosines are left out, as many as the larger sample has sentences, because those
    pairs may be translations.
    """
    source_sample = _sample_distinct(source.vectors)
    target_sample = _sample_distinct(target.vectors)
    cosines = np.sort((source_sample @ target_sample.T).ravel())
    possible_translations = max(len(source_sample), len(target_sample))
    unrelated = cosines[: len(cosines) - possible_translations]
    return float((unrelated.sum() + _PRIOR_BASELINE) / (len(unrelated) + 1))


def _sample_distinct(vectors: np.ndarray) -> np.ndarray:
    """Takes a bounded sample of evenly spaced rows, and drops the repeats among them."""
    stride = math.ceil(len(vectors) / _BASELINE_SAMPLE)
    distinct = {vector.tobytes(): vector for vector in vectors[::stride]}
    return np.stack(list(distinct.values()))


def length_mismatch(source_lengths: np.ndarray, target_lengths: np.ndarray) -> np.ndarray:
    """Computes the squared Gale-Church length difference, (s - t)^2 / (s + t + 1).

    The variance of the difference between a text's length and its translation's grows in proportion
    to the length (Gale and Church, 1993), so this is comparable between short and long sentences.
    Both lengths must already be on one scale, and their shapes must broadcast.
    """
    return (source_lengths - target_lengths) ** 2 / (source_lengths + target_lengths + 1)


def pairwise_length_cost(
    source_lengths: np.ndarray, target_lengths: np.ndarray, scale: float
) -> np.ndarray:
    """Computes log(1 + Gale-Church mismatch) for every source length with every target length.

    Args:
        source_lengths: [sources].
        target_lengths: [targets].
        scale: The square root of the usual ratio of target to source length. Each side is moved
            by this factor towards the other, so the cost does not depend on which comes first.

    Returns:
        [sources, targets].
    """
    return np.log1p(length_mismatch(source_lengths[:, None] * scale, target_lengths / scale))
