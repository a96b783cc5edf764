"""Measures how well the starting model knows a language pair, and says which recipe suits it."""

import logging
from typing import NamedTuple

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


class _Probe(NamedTuple):
    """How well a model matches a sample of translations.

    Attributes:
        pairs: The size of the sample.
        accuracy: The share of it that is retrieved.
        familiarity: `(mean true cosine - mean other cosine) / (1 - mean other cosine)`, in [0, 1].
    """

    pairs: int
    accuracy: float
    familiarity: float

    @property
    def is_known(self) -> bool:
        return self.accuracy >= _KNOWN_ACCURACY and self.familiarity >= _KNOWN_FAMILIARITY


def _probe(group: Group, reading: Reading, embedder: TextEmbedder) -> _Probe | None:
    """Encodes a sample of the pairs, or returns None if they are too few to tell anything."""
    pairs = sample_pairs(group, reading, _SAMPLE_PAIRS)
    if len(pairs) < _MIN_SAMPLE_PAIRS:
        return None
    embeddings = unit_rows(embedder.embed([text for pair in pairs for text in pair])[0])
    cosines = embeddings[1::2] @ embeddings[0::2].T
    is_translation = np.eye(len(pairs), dtype=bool)
    true_cosine = cosines[is_translation].mean()
    other_cosine = cosines[~is_translation].mean()
    familiarity = np.clip((true_cosine - other_cosine) / max(1 - other_cosine, 1e-6), 0, 1)
    accuracy = np.mean(cosines.argmax(axis=1) == np.arange(len(pairs)))
    return _Probe(len(pairs), float(accuracy), float(familiarity))


def is_known(group: Group, reading: Reading, embedder: TextEmbedder) -> bool:
    """Tells whether the model handles a language pair so well that new subwords gain little."""
    probe = _probe(group, reading, embedder)
    return probe is not None and probe.is_known


def measure_familiarity(
    group: Group, reading: Reading, embedder: TextEmbedder, adds_subwords: bool
) -> float:
    """Computes the mean cosine of sampled translations, rescaled so that unrelated pairs have 0.

    A warning is logged if the other of `finetune.gin` and `adapt.gin` would suit the pair better.

    Args:
        group: The language pair.
        reading: Says how to read it.
        embedder: The starting model.
        adds_subwords: Whether the run adds a language, rather than adapting to a domain. With too
            few pairs to measure on, the result is 0 for the first and 1 for the second.
    """
    probe = _probe(group, reading, embedder)
    if probe is None:
        return 0.0 if adds_subwords else 1.0
    retrieved = f"{probe.accuracy:.0%} of {probe.pairs} translations in {group.name}"
    if adds_subwords and probe.is_known:
        log.warning(
            "The model already handles this language: it finds %s. New subwords will gain little; "
            "to make it better on this kind of text, use adapt.gin",
            retrieved,
        )
    elif not adds_subwords and probe.accuracy < _UNKNOWN_ACCURACY:
        log.warning("The model finds only %s; to add a language, use finetune.gin", retrieved)
    return probe.familiarity
