"""The frozen encoder's vectors of all pairs, in a cache on disk, and batches of them."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from labse_jax import storage
from labse_jax.data.groups import Group, lot
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.source_rows import Texts
from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.hardware.processors import resolve_precision
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.model import Model
from labse_jax.recipes.context import Context
from labse_jax.recipes.preparation import evenly_spaced, reading_of
from labse_jax.sharding import hosts
from labse_jax.tasks.stages import key_of
from labse_jax.training.interfaces import Position

PAIRS_IN_A_FILE = 8192

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counted:
    """What a model card says of one language pair."""

    name: str
    languages: tuple[str, ...]
    size: int


class PairVectors:
    """A row of the files holds both sides of a pair. Only the languages are kept in memory."""

    def __init__(self, parts: Sequence[tuple[Part, tuple[int, ...]]]) -> None:
        self.vectors = Vectors([part for part, _ in parts])
        sides = np.array([sides for _, sides in parts], np.int16).reshape(-1, 2)
        self.languages = np.repeat(sides, [part.rows for part, _ in parts], axis=0)

    def __len__(self) -> int:
        return len(self.languages)

    def batch(self, rows: np.ndarray, size: int, random: np.random.Generator) -> dict[str, Any]:
        """This host's share of the global batch of `rows`, padded to `size`."""
        languages = self.languages[rows].astype(np.int32)
        everyone = np.zeros(len(rows), int)
        whole = {
            "languages": languages,
            "partners": another_of_its_kind(languages.ravel(), random).reshape(-1, 2),
            "strangers": np.stack(
                [2 * another_of_its_kind(everyone, random) + side for side in range(2)], axis=1
            ),
            "is_real": np.ones(len(rows), bool),
        }
        share = size // jax.process_count()
        own = slice(share * jax.process_index(), share * (jax.process_index() + 1))
        batch = {name: values[own] for name, values in whole.items()}
        vectors = self.vectors.take(rows[own])
        batch["vectors"] = vectors.reshape(len(vectors), 2, vectors.shape[1] // 2)
        return {
            name: np.pad(values, [(0, share - len(values))] + [(0, 0)] * (values.ndim - 1))
            for name, values in batch.items()
        }

    def one_pass(self, size: int, seed: Sequence[int], skip: int = 0) -> Iterator[dict[str, Any]]:
        """The same seed gives the same batches, with the same partners."""
        order = np.random.default_rng(seed).permutation(len(self))
        for start in range(skip * size, len(self), size):
            random = np.random.default_rng([*seed, start + 1])
            yield self.batch(order[start : start + size], size, random)


def another_of_its_kind(kinds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each item, a random other of the same kind; itself if there is none."""
    shuffled = random.permutation(len(kinds))
    order = shuffled[np.argsort(kinds[shuffled], kind="stable")]
    others = np.empty(len(kinds), np.int32)
    for members in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        others[members] = np.roll(members, 1)
    return others


@dataclass(frozen=True)
class Epochs:
    pairs: PairVectors
    batch_size: int
    seed: int

    @property
    def steps_each(self) -> int:
        return -(-len(self.pairs) // self.batch_size)

    def batches(self, position: Position) -> Iterator[tuple[Any, Position]]:
        done = int(position["batches"][0]) if position else 0
        while True:
            epoch, skip = divmod(done, self.steps_each)
            for batch in self.pairs.one_pass(self.batch_size, (self.seed, epoch + 1), skip):
                done += 1
                yield batch, {"batches": np.array([done])}


class PairCache:
    """Embeds what the cache lacks. A file is named by the model and by its text."""

    def __init__(self, model: Model, context: Context, folder: str) -> None:
        self._model, self._corpus, self._folder = model, context.corpus, folder
        self._precision = resolve_precision(context.run.precision)
        self._key = key_of(model.fingerprint(), model.config.head, self._precision)
        self._embedder: TextEmbedder | None = None
        self.languages = sorted({code for group in context.groups for code in group.languages})
        parts: dict[bool, list[tuple[Part, tuple[int, ...]]]] = {False: [], True: []}
        self.groups = []
        for group in context.groups:
            sides, trained = tuple(map(self.languages.index, group.languages)), 0
            for is_held_out, part in self._parts(group):
                parts[is_held_out].append((part, sides))
                trained += 0 if is_held_out else part.rows
            self.groups.append(Counted(group.name, group.languages, trained))
            log.info("%s: %s pairs to train on", group.name, f"{trained:,}")
        self._embedder = None
        self.training, self.validation = PairVectors(parts[False]), PairVectors(parts[True])
        require(
            len(self.training) and len(self.validation),
            "there are too few pairs to hold some out and train on the rest; "
            "see Corpus.held_out_fraction",
        )

    def _parts(self, group: Group) -> Iterator[tuple[bool, Part]]:
        corpus = self._corpus
        kept, chosen = evenly_spaced(group, reading_of(corpus), corpus.max_pairs)
        waiting: dict[bool, list[Texts]] = {False: [], True: []}
        with progress_bar(2 * kept, " sentences") as bar:
            for row in chosen:
                rows = waiting[is_held_out := lot(row[0]) < corpus.held_out_fraction]
                rows.append(row)
                if len(rows) == PAIRS_IN_A_FILE:
                    yield is_held_out, self._part(rows, bar)
                    rows.clear()
            yield from ((name, self._part(rows, bar)) for name, rows in waiting.items() if rows)

    def _part(self, rows: list[Texts], bar: Any) -> Part:
        path = f"{self._folder}/{key_of(self._key, json.dumps(rows))}.raw"
        goal = bar.n + 2 * len(rows)

        def make() -> None:
            self._embedder = self._embedder or TextEmbedder(self._model, self._precision)
            vectors, _ = self._embedder.embed([text for row in rows for text in row], bar.update)
            storage.write_bytes(path, vectors.astype("<f4").tobytes())

        hosts.once(path, make)
        bar.update(goal - bar.n)
        return Part(path, len(rows), 2 * self._model.config.dimension)
