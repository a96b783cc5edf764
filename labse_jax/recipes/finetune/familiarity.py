"""Measures how well the starting model knows a language pair, and says which recipe suits it."""

import logging

import numpy as np

from labse_jax.data.groups import Group
from labse_jax.formats.reading import Reading
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.recipes.held_out import sample_pairs

# The sample's size, and the retrieval accuracies in it that mark a known and an unknown language.
# All set by judgement.
_SAMPLE_PAIRS = 64
_MIN_SAMPLE_PAIRS = 10
_KNOWN_ACCURACY = 0.9
_UNKNOWN_ACCURACY = 0.5
# Among so few pairs LaBSE also retrieves Latin or Low German, which new subwords still help. Its
# familiarity was measured at up to 0.72 in those, and at about 0.8 in languages that it knows.
_KNOWN_FAMILIARITY = 0.73

log = logging.getLogger(__name__)


def measure_familiarity(
    group: Group, reading: Reading, embedder: TextEmbedder, adds_subwords: bool
) -> float:
    """Computes the mean cosine of sampled translations, rescaled so that unrelated pairs have 0.

    It is `(mean true cosine - mean other cosine) / (1 - mean other cosine)`, clipped to [0, 1].
    A warning is logged if the other of `finetune.gin` and `adapt.gin` would suit the pair better.

    Args:
        group: The language pair.
        reading: Says how to read it.
        embedder: The starting model.
        adds_subwords: Whether the run adds a language, rather than adapting to a domain. With too
            few pairs to measure on, the result is 0 for the first and 1 for the second.
    """
    pairs = sample_pairs(group, reading, _SAMPLE_PAIRS)
    if len(pairs) < _MIN_SAMPLE_PAIRS:
        return 0.0 if adds_subwords else 1.0
    embeddings = unit_rows(embedder.embed([text for pair in pairs for text in pair])[0])
    cosines = embeddings[1::2] @ embeddings[0::2].T
    is_translation = np.eye(len(pairs), dtype=bool)
    true_cosine = cosines[is_translation].mean()
    other_cosine = cosines[~is_translation].mean()
    familiarity = float(np.clip((true_cosine - other_cosine) / max(1 - other_cosine, 1e-6), 0, 1))

    accuracy = float(np.mean(cosines.argmax(axis=1) == np.arange(len(pairs))))
    retrieved = f"{accuracy:.0%} of {len(pairs)} translations in {group.name}"
    if adds_subwords and accuracy >= _KNOWN_ACCURACY and familiarity >= _KNOWN_FAMILIARITY:
        log.warning(
            "The model already handles this language: it finds %s. New subwords will gain little; "
            "to make it better on this kind of text, use adapt.gin",
            retrieved,
        )
    elif not adds_subwords and accuracy < _UNKNOWN_ACCURACY:
        log.warning("The model finds only %s; to add a language, use finetune.gin", retrieved)
    return familiarity
