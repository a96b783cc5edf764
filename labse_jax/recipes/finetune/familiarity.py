"""How well the starting model knows a language pair, and which recipe that calls for."""

import logging

import numpy as np

from labse_jax.data.groups import Group
from labse_jax.formats.reading import Reading
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.recipes.held_out import sample_of

_PAIRS, _FEWEST_PAIRS = 64, 10
_HANDLED, _UNKNOWN = 0.9, 0.5
# Among so few pairs LaBSE also finds Latin or Low German, which new pieces still help. It has
# about 0.8 in the languages that it knows, and up to 0.72 in those.
_FAMILIAR = 0.73

log = logging.getLogger(__name__)


def familiarity(group: Group, reading: Reading, start: TextEmbedder, adds_pieces: bool) -> float:
    """0 if translations are no closer than other sentences, and 1 if they have one vector."""
    pairs = sample_of(group, reading, _PAIRS)
    if len(pairs) < _FEWEST_PAIRS:
        return 0.0 if adds_pieces else 1.0
    vectors = unit_rows(start.embed([text for pair in pairs for text in pair])[0])
    cosines, own = vectors[1::2] @ vectors[::2].T, np.eye(len(pairs), dtype=bool)
    accuracy = float(own[cosines.argmax(axis=1)].diagonal().mean())
    found = f"{accuracy:.0%} of {len(pairs)} translations in {group.name}"
    chance = cosines[~own].mean()
    closeness = float(np.clip((cosines[own].mean() - chance) / max(1 - chance, 1e-6), 0, 1))
    if adds_pieces and accuracy >= _HANDLED and closeness >= _FAMILIAR:
        log.warning(
            "The model already handles this language: it finds %s. New pieces will gain little; "
            "to make it better on this kind of text, use adapt.gin",
            found,
        )
    elif not adds_pieces and accuracy < _UNKNOWN:
        log.warning("The model finds only %s; to add a language, use finetune.gin", found)
    return closeness
