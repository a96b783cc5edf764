"""What a student learns from: each group's tokens in memory, and the teacher's vectors on disk."""

import itertools
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from labse_jax import storage
from labse_jax.config.settings import Corpus, Distilling
from labse_jax.data.groups import Group, lot
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.array_files import write_arrays
from labse_jax.formats.source_rows import Texts
from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.inference.static import token_counts
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.recipes.distil.piece_rows import read_in_context
from labse_jax.recipes.preparation import evenly_spaced, reading_of
from labse_jax.sharding import hosts
from labse_jax.tasks.stages import key_of
from labse_jax.training.interfaces import Position

_AT_ONCE = 4096
_RUN = 8
_MOST_HELD_OUT = 500

log = logging.getLogger(__name__)


class Lesson(NamedTuple):
    """One language pair with two `sides`, or one language with one and the `teacher`'s vectors.

    `studied` names the files with its pieces' states.
    """

    name: str
    languages: tuple[str, ...]
    size: int
    sides: list[scipy.sparse.csr_array]
    teacher: Vectors
    held_out: list[Texts]
    studied: list[str]


def _taught(
    texts: Sequence[str], teacher: TextEmbedder, in_context: bool, folder: str, bar: Any
) -> Part:
    """The teacher's vectors. With `in_context`, its pieces' states lie beside them."""
    key = key_of(json.dumps(texts), *["in context"] * in_context)
    path, goal = f"{folder}/{key}.raw", bar.n + len(texts)

    def make() -> None:
        if in_context:
            vectors, states = read_in_context(texts, teacher, bar.update)
            write_arrays(_states_beside(path), states)
        else:
            vectors = teacher.embed(texts, bar.update)[0]
        storage.write_bytes(path, vectors.tobytes())

    hosts.once(path, make)
    bar.update(goal - bar.n)
    return Part(path, len(texts), teacher.dimension)


def _states_beside(vectors: str) -> str:
    return f"{vectors.removesuffix('.raw')}.safetensors"


def lesson_of(
    group: Group, corpus: Corpus, teacher: TextEmbedder, settings: Distilling, folder: str
) -> Lesson:
    is_plain, model = len(group.languages) == 1, teacher.model
    in_context = bool(settings.studied_pairs) and model.config.layers > 1
    limit = corpus.max_sentences if is_plain else corpus.max_pairs
    count, rows = evenly_spaced(group, reading_of(corpus), limit)
    log.info("%s: %s %s", group.name, f"{count:,}", "sentences" if is_plain else "pairs")
    held_out, studied, blocks, parts = list[Texts](), list[Texts](), [], []
    tokenizer = model.tokenizer.changed(prompt="")
    share = min(corpus.held_out_fraction, _MOST_HELD_OUT / max(count, 1))
    turns = itertools.cycle(range(count // max(settings.studied_pairs, 1) or 1))
    with progress_bar(count, " rows") as bar:
        while read := list(itertools.islice(rows, _AT_ONCE)):
            held_out += [row for row in read if lot(row[0]) < share]
            kept = [row for row in read if lot(row[0]) >= share]
            studied += [row for row in kept if in_context and not is_plain and not next(turns)]
            sides = list(zip(*kept, strict=True))
            ids = (tokenizer.first_ids(side, settings.length) for side in sides)
            blocks += [[token_counts(x, model.config.vocab_size) for x in ids]] * bool(sides)
            parts += [_taught(side, teacher, in_context, folder, bar) for side in sides if is_plain]
            bar.update(len(read) - len(kept) * is_plain)
    require(blocks, f"{group.name}: there is no text to train on")
    read_parts = parts * in_context
    if studied:
        log.info("%s: the teacher reads %s of them", group.name, f"{len(studied):,}")
        with progress_bar(2 * len(studied), " sentences") as bar:
            read_parts = [
                _taught(x, teacher, True, folder, bar) for x in zip(*studied, strict=True)
            ]
    whole = [scipy.sparse.vstack(side, "csr") for side in zip(*blocks, strict=True)]
    states = [_states_beside(part.path) for part in read_parts]
    return Lesson(
        group.name, group.languages, whole[0].shape[0], whole, Vectors(parts), held_out, states
    )


@dataclass(frozen=True)
class Batches:
    """Each is of one lesson, so that languages are no help in ranking, and follows from its step.

    `places` numbers the pieces that occur, and `rows` and `weights` are theirs.
    """

    lessons: Sequence[Lesson]
    places: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    settings: Distilling
    teacher_dimension: int
    temperature: float
    seed: int

    def _batch(self, step: int) -> dict[str, np.ndarray]:
        random, size = np.random.default_rng([self.seed, step]), self.settings.batch_size
        rates = np.array([lesson.size for lesson in self.lessons]) ** (1 / self.temperature)
        lesson = self.lessons[random.choice(len(rates), p=rates / rates.sum())]
        # Neighbours are often of one document, and so the hardest to tell apart.
        runs = random.integers(lesson.size, size=size)[np.arange(size) // _RUN]
        examples = ((runs + np.arange(size) % _RUN) % lesson.size).astype(np.int32)
        is_kept = random.random((size, 2, self.settings.length)) >= self.settings.token_dropout
        own = np.array_split(np.arange(size), jax.process_count())[jax.process_index()]
        examples, is_kept = examples[own], is_kept[own]
        tokens, weights = np.zeros(is_kept.shape, np.int32), np.zeros(is_kept.shape, np.float32)
        for number, side in enumerate(lesson.sides):
            starts, stops = side.indptr[examples, None], side.indptr[examples + 1, None]
            at = starts + np.arange(self.settings.length)
            tokens[:, number] = self.places[side.indices.take(at, mode="clip")]
            weights[:, number] = self.weights[tokens[:, number]] * (at < stops) * is_kept[:, number]
        texts = np.arange(0, tokens.size + 1, self.settings.length)
        shape = 2 * len(own), len(self.rows)
        counts = scipy.sparse.csr_array((weights.flatten(), tokens.flatten(), texts), shape=shape)
        counts.eliminate_zeros()
        teacher = np.zeros((len(own), self.teacher_dimension), np.float32)
        return {
            "tokens": tokens,
            "weights": weights,
            "sums": (counts @ self.rows).reshape(len(own), 2, -1),
            "teacher": lesson.teacher.take(examples) if len(lesson.teacher) else teacher,
            "examples": examples,
        }

    def batches(self, position: Position) -> Iterator[tuple[Any, Position]]:
        for step in itertools.count(int(position["batches"][0]) if position else 0):
            yield self._batch(step), {"batches": np.array([step + 1])}
