"""Draws a meaning head's batches from the frozen encoder's embeddings of pairs, on disk."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.training.interfaces import Position


class PairFile(NamedTuple):
    """A file whose rows each hold both embeddings of a pair, and the numbers of its languages."""

    part: Part
    languages: tuple[int, ...]


class EmbeddedPairs:
    """The embeddings of many pairs. Only their languages are kept in memory.

    Attributes:
        vectors: [pairs, 2 * width], on disk: the source's embedding, and then the target's.
        languages: [pairs, 2], the number of each side's language.
    """

    def __init__(self, files: Sequence[PairFile]) -> None:
        """Joins the rows of the files, in their order, without reading them."""
        self.vectors = Vectors([file.part for file in files])
        languages = np.array([file.languages for file in files], np.int16).reshape(-1, 2)
        self.languages = np.repeat(languages, [file.part.rows for file in files], axis=0)

    def __len__(self) -> int:
        """Returns the number of pairs."""
        return len(self.languages)

    def epoch_batches(
        self, batch_size: int, seed: Sequence[int], skip: int = 0
    ) -> Iterator[dict[str, Any]]:
        """Yields this host's share of one shuffled pass over the pairs, after `skip` batches.

        The same seed gives the same batches, with the same random partners.
        """
        order = np.random.default_rng(seed).permutation(len(self))
        for start in range(skip * batch_size, len(self), batch_size):
            random = np.random.default_rng([*seed, start + 1])
            yield self._build_batch(order[start : start + batch_size], batch_size, random)

    def _build_batch(
        self, rows: np.ndarray, batch_size: int, random: np.random.Generator
    ) -> dict[str, Any]:
        """Builds this host's share of a global batch of these pairs, padded with zeros.

        Returns:
            `vectors`, [pairs, 2, width]; `is_real`, [pairs], false for padding; and three arrays of
            [pairs, 2]. `languages` has each sentence's language. `partners` has a random other
            sentence of that language, and `strangers` the same side of a random other pair, both as
            indices among the global batch's flattened sentences.
        """
        languages = self.languages[rows].astype(np.int32)
        partners = another_of_its_kind(languages.ravel(), random).reshape(-1, 2)
        all_alike = np.zeros(len(rows), int)
        strangers = [2 * another_of_its_kind(all_alike, random) + side for side in range(2)]
        host_size = batch_size // jax.process_count()
        host_share = slice(host_size * jax.process_index(), host_size * (jax.process_index() + 1))
        vectors = self.vectors.take(rows[host_share])
        batch = {
            "languages": languages[host_share],
            "partners": partners[host_share],
            "strangers": np.stack(strangers, axis=1)[host_share],
            "is_real": np.ones(len(vectors), bool),
            "vectors": vectors.reshape(len(vectors), 2, vectors.shape[1] // 2),
        }
        return {name: _pad_to(values, host_size) for name, values in batch.items()}


def _pad_to(values: np.ndarray, size: int) -> np.ndarray:
    """Appends zeros along the first axis, until it has this size."""
    padded = np.zeros((size, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded


def another_of_its_kind(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draws for each item the index of a random other with the same label, or its own if none.

    The items of each label are shuffled into a cycle, and each gets its predecessor.
    """
    shuffled = random.permutation(len(labels))
    by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    label_starts = np.flatnonzero(np.diff(labels[by_label])) + 1
    others = np.empty(len(labels), np.int32)
    for members in np.split(by_label, label_starts):
        others[members] = np.roll(members, 1)
    return others


@dataclass(frozen=True)
class EpochStream:
    """Endless shuffled epochs over the pairs, whose position is the number of batches so far."""

    pairs: EmbeddedPairs
    batch_size: int
    seed: int

    @property
    def steps_per_epoch(self) -> int:
        """The batches in one pass over the pairs, of which the last may be padded."""
        return math.ceil(len(self.pairs) / self.batch_size)

    def batches(self, position: Position) -> Iterator[tuple[Any, Position]]:
        """Yields batches of embedded pairs from `position` on, each with the position after it."""
        done = int(position["batches"][0]) if position else 0
        while True:
            epoch, skip = divmod(done, self.steps_per_epoch)
            for batch in self.pairs.epoch_batches(self.batch_size, (self.seed, epoch + 1), skip):
                done += 1
                yield batch, {"batches": np.array([done])}
