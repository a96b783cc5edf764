"""Reads what a student learns from: token ids into memory, and the teacher's outputs onto disk."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from labse_jax.config.settings import Corpus, Distilling
from labse_jax.data.groups import Group
from labse_jax.data.shards import in_chunks
from labse_jax.data.splitting import is_held_out
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.array_files import write_arrays
from labse_jax.formats.source_rows import Texts
from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.inference.static import token_counts
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_features import encode_and_sum_states
from labse_jax.recipes.corpus_reading import evenly_spaced_rows
from labse_jax.recipes.embedding_cache import cache_embeddings
from labse_jax.tasks.stages import key_of

# The rows in one cached file of the teacher's embeddings. Another value would miss the cache.
_CHUNK_ROWS = 4096
# About the most held-out rows of a group, since the slow teacher encodes them. Set by judgement.
_MAX_HELD_OUT = 500

log = logging.getLogger(__name__)


class StudentText(NamedTuple):
    """The training text of one language or language pair.

    Attributes:
        group: Its name and languages.
        sides: For each side, a sparse [examples, vocab_size] matrix whose indices are each text's
            token ids in order. Monolingual text has one side.
        teacher_embeddings: The teacher's embedding of each monolingual text; empty for pairs.
        held_out: The rows that are not trained on.
        state_files: The files with the sums of the teacher's hidden states, by token.
    """

    group: Group
    sides: list[scipy.sparse.csr_array]
    teacher_embeddings: Vectors
    held_out: list[Texts]
    state_files: list[str]

    @property
    def size(self) -> int:
        """The number of training examples."""
        return int(self.sides[0].shape[0])


@dataclass(frozen=True)
class CachedTeacher:
    """Has the teacher encode texts into files that are named by a hash of the texts.

    Attributes:
        embedder: The teacher.
        folder: Where the files lie.
        with_states: Whether the sums of the tokens' hidden states are stored too.
    """

    embedder: TextEmbedder
    folder: str
    with_states: bool

    def encode(self, texts: Sequence[str], progress: Any) -> Part:
        """Has the teacher encode `texts` into a file unless it exists, and returns that file."""
        if self.with_states:
            key = key_of(json.dumps(texts), "in context")
        else:
            key = key_of(json.dumps(texts))
        part = Part(f"{self.folder}/{key}.raw", len(texts), self.embedder.dimension)

        def compute() -> np.ndarray:
            """Returns the texts' embeddings, after writing the sums of their states if wanted."""
            if not self.with_states:
                return self.embedder.embed(texts, progress.update)[0]
            layer = self.embedder.model.config.layers - 1
            embeddings, statistics = encode_and_sum_states(
                texts, self.embedder, layer, progress.update
            )
            write_arrays(_state_file_of(part), statistics)
            return embeddings

        cache_embeddings(part.path, compute, len(texts), progress)
        return part


def read_student_text(
    group: Group, corpus: Corpus, settings: Distilling, teacher: CachedTeacher
) -> StudentText:
    """Tokenises a group's training rows, and has the teacher encode what the student needs of them.

    That is all monolingual text, whose embeddings are the targets. Of pairs it is only an evenly
    spaced sample of about `Distilling.studied_pairs`, for its hidden states.
    """
    count, rows = evenly_spaced_rows(group, corpus)
    log.info("%s: %s %s", group.name, f"{count:,}", "pairs" if group.is_parallel else "sentences")
    held_out_fraction = min(corpus.held_out_fraction, _MAX_HELD_OUT / max(count, 1))
    sample_stride = max(1, count // max(settings.studied_pairs, 1))
    model = teacher.embedder.model
    tokenizer = model.tokenizer.changed(prompt="")

    held_out: list[Texts] = []
    sampled_pairs: list[Texts] = []
    training_count = 0
    blocks_by_side: list[list[scipy.sparse.csr_array]] = [[] for _ in group.languages]
    teacher_parts = []
    with progress_bar(count, " rows") as progress:
        for chunk in in_chunks(rows, _CHUNK_ROWS):
            held_out += [row for row in chunk if is_held_out(row, held_out_fraction)]
            training = [row for row in chunk if not is_held_out(row, held_out_fraction)]
            for blocks, texts in zip(blocks_by_side, zip(*training, strict=True), strict=False):
                ids = tokenizer.first_ids(texts, settings.length)
                blocks.append(token_counts(ids, model.config.vocab_size))
            rows_done = progress.n + len(chunk)
            if group.is_parallel and teacher.with_states:
                sampled_pairs += training[-training_count % sample_stride :: sample_stride]
            elif not group.is_parallel and training:
                teacher_parts.append(teacher.encode([text for (text,) in training], progress))
            training_count += len(training)
            progress.update(rows_done - progress.n)
    require(training_count, f"{group.name}: there is no text to train on")

    state_files = []
    if teacher.with_states:
        parts = teacher_parts or _encode_sampled_pairs(group.name, sampled_pairs, teacher)
        state_files = [_state_file_of(part) for part in parts]
    sides = [scipy.sparse.vstack(blocks, "csr") for blocks in blocks_by_side]
    return StudentText(group, sides, Vectors(teacher_parts), held_out, state_files)


def _encode_sampled_pairs(name: str, pairs: list[Texts], teacher: CachedTeacher) -> list[Part]:
    """Has the teacher encode each side of the pairs apart, so that each is centred by itself."""
    log.info("%s: the teacher encodes %s of them", name, f"{len(pairs):,}")
    with progress_bar(2 * len(pairs), " sentences") as progress:
        return [teacher.encode(side, progress) for side in zip(*pairs, strict=True)]


def _state_file_of(embeddings: Part) -> str:
    """Returns the path of the summed hidden states that lie beside a file of embeddings."""
    return f"{embeddings.path.removesuffix('.raw')}.safetensors"
