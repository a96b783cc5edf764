"""Encodes a meaning head's pairs with the frozen encoder, into a cache on disk."""

import functools
import json
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from labse_jax.config.settings import Corpus
from labse_jax.data.groups import Group
from labse_jax.data.splitting import is_held_out
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.source_rows import Texts
from labse_jax.formats.vector_files import Part
from labse_jax.hardware.processors import resolve_precision
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.model import Model
from labse_jax.recipes.context import Context
from labse_jax.recipes.corpus_reading import evenly_spaced_rows
from labse_jax.recipes.disentangle.pair_vectors import EmbeddedPairs, PairFile
from labse_jax.recipes.embedding_cache import cache_embeddings
from labse_jax.recipes.outcome import GroupSummary
from labse_jax.tasks.stages import key_of

# A killed run loses at most one such file's work. Another value would miss the cache.
PAIRS_PER_FILE = 8192

log = logging.getLogger(__name__)


class HeadText(NamedTuple):
    """The embeddings that a meaning head learns from.

    Attributes:
        training: Those of the pairs to train on.
        validation: Those of the held-out pairs.
        languages: The sorted language codes, which the embeddings' language numbers index.
        groups: The size of each language pair, for the model card.
    """

    training: EmbeddedPairs
    validation: EmbeddedPairs
    languages: list[str]
    groups: list[GroupSummary]


def encode_pairs(context: Context, encoder: Model, folder: str) -> HeadText:
    """Splits the run's pairs into training and held-out ones, and encodes what `folder` lacks."""
    cache = _PairCache(encoder, resolve_precision(context.run.precision), folder)
    languages = sorted({language for group in context.groups for language in group.languages})
    files: dict[str, list[PairFile]] = {"train": [], "validation": []}
    summaries = []
    for group in context.groups:
        language_numbers = tuple(languages.index(language) for language in group.languages)
        training_pairs = 0
        for split, part in _encode_group(group, context.corpus, cache):
            files[split].append(PairFile(part, language_numbers))
            if split == "train":
                training_pairs += part.rows
        summaries.append(GroupSummary(group.name, group.languages, training_pairs))
        log.info("%s: %s pairs to train on", group.name, f"{training_pairs:,}")
    require(
        files["train"] and files["validation"],
        "there are too few pairs to hold some out and train on the rest; "
        "see Corpus.held_out_fraction",
    )
    training = EmbeddedPairs(files["train"])
    validation = EmbeddedPairs(files["validation"])
    return HeadText(training, validation, languages, summaries)


class _PairCache:
    """Files of pairs' embeddings, each named by a hash of the model, the precision and the text."""

    def __init__(self, model: Model, precision: str, folder: str) -> None:
        """Hashes the model, which is loaded for inference only once a file is missing."""
        self._model = model
        self._precision = precision
        self._folder = folder
        self._model_key = key_of(model.fingerprint(), model.config.head, precision)

    @functools.cached_property
    def _embedder(self) -> TextEmbedder:
        """The frozen encoder, which is loaded at the first use."""
        return TextEmbedder(self._model, self._precision)

    def encode(self, pairs: list[Texts], progress: Any) -> Part:
        """Encodes pairs into a [pairs, 2 * dimension] file unless it exists, and returns it."""
        path = f"{self._folder}/{key_of(self._model_key, json.dumps(pairs))}.raw"
        sentences = [text for pair in pairs for text in pair]

        def compute() -> np.ndarray:
            """Encodes the sentences, in which sources and targets alternate."""
            return self._embedder.embed(sentences, progress.update)[0]

        cache_embeddings(path, compute, len(sentences), progress)
        return Part(path, len(pairs), 2 * self._model.config.dimension)


def _encode_group(group: Group, corpus: Corpus, cache: _PairCache) -> Iterator[tuple[str, Part]]:
    """Encodes a language pair into files, and yields each with its split, train or validation."""
    count, pairs = evenly_spaced_rows(group, corpus)
    pending: dict[str, list[Texts]] = {"train": [], "validation": []}
    with progress_bar(2 * count, " sentences") as progress:
        for pair in pairs:
            split = "validation" if is_held_out(pair, corpus.held_out_fraction) else "train"
            pending[split].append(pair)
            if len(pending[split]) == PAIRS_PER_FILE:
                yield split, cache.encode(pending[split], progress)
                pending[split] = []
        for split, rest in pending.items():
            if rest:
                yield split, cache.encode(rest, progress)
