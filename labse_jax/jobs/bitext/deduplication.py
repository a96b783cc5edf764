"""Finds the distinct sentences of a side by external hash partitioning, in two stages of tasks.

The first stage gives each task a range of hashes, in which it finds the first row of every
sentence. The second numbers the sentences in the order of those rows, a part at a time.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax.formats import vector_files
from labse_jax.formats.array_files import ArrayFile, ArrayFiles, packed_strings, write_arrays
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.sentence_store import SLOT_BITS, StoredRows, starts_of_runs
from labse_jax.tasks.stages import Advance, Stage, key_of, names_of

# A bucket of hashes holds about as many rows as this many parts of vectors.
_PARTS_PER_BUCKET = 4


@dataclass(frozen=True)
class _FindRepeats:
    """Groups the rows whose hashes fall in a range of `slots`, which is one bucket."""

    stored: StoredRows
    slots: tuple[int, int]
    size: int
    output: str

    def run(self, advance: Advance) -> None:
        """Writes each `row` beside the `first` row with its sentence, sorted by the latter.

        `bounds` says where each chunk's first rows begin, and `distinct` counts them.
        """
        starts, pieces = self.stored.starts, []
        for file, start in zip(map(ArrayFile, self.stored.paths), starts, strict=False):
            span = file.read("slots", self.slots[0], self.slots[1] + 1)[[0, -1]]
            pieces.append((file.read("digest", *span), file.read("row", *span) + start))
        digests, rows = map(np.concatenate, zip(*pieces, strict=True))
        order = np.lexsort(digests.T[::-1])
        rows, is_first = rows[order], starts_of_runs(digests[order])
        distinct = np.diff(np.searchsorted(np.sort(rows[is_first]), starts))
        if self.stored.has_labels:
            firsts = rows[is_first][np.cumsum(is_first) - 1]
        else:
            firsts = rows = rows[is_first]
        order = np.argsort(firsts, kind="stable")
        bounds = np.searchsorted(firsts[order], starts)
        arrays = {"first": firsts[order], "row": rows[order], "bounds": bounds}
        write_arrays(self.output, arrays | {"distinct": distinct})
        advance(self.size)


@dataclass(frozen=True)
class _NumberSentences:
    """Lists one part of the distinct sentences.

    Attributes:
        buckets: The outputs of `_FindRepeats`.
        chunks: The range of chunks in which the part's sentences first appear.
        skipped: How many sentences of those chunks belong to the part before.
        joins_labels: Whether to store, for each sentence, the labels of all its rows.
    """

    stored: StoredRows
    buckets: tuple[str, ...]
    chunks: tuple[int, int]
    skipped: int
    joins_labels: bool
    size: int
    output: str

    def run(self, advance: Advance) -> None:
        """Merges the buckets' entries for its chunks, and writes each sentence's first row."""
        pieces = []
        for file in map(ArrayFile, self.buckets):
            bounds = file.read("bounds", self.chunks[0], self.chunks[1] + 1)[[0, -1]]
            pieces.append([file.read(name, *bounds) for name in ("first", "row")])
        firsts, rows = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(firsts, kind="stable")
        distinct, starts = np.unique(firsts[order], return_index=True)
        labels = []
        if self.joins_labels:
            starts = np.append(starts, len(rows))[self.skipped :][: self.size + 1]
            of_rows = self.stored.labels(rows[order][starts[0] : starts[-1]])
            spans = itertools.pairwise((starts - starts[0]).tolist())
            labels = [",".join(of_rows[start:stop]).encode() for start, stop in spans]
        arrays = {"first": distinct[self.skipped :][: self.size]}
        write_arrays(self.output, arrays | packed_strings("label", labels))
        advance(self.size)


class DistinctSentences:
    """The distinct sentences of a side, numbered from 0 as they first appear."""

    def __init__(self, stored: StoredRows, parts: Sequence[_NumberSentences]) -> None:
        self.stored, self._parts = stored, parts
        self._files = ArrayFiles([part.output for part in parts], [part.size for part in parts])

    def __len__(self) -> int:
        return sum(part.size for part in self._parts)

    def first_rows(self, sentences: np.ndarray) -> np.ndarray:
        """Looks up the row in which each of these sentences first appears."""
        return self._files.take("first", sentences)

    def texts(self, sentences: np.ndarray) -> list[str]:
        """Looks up the text of each of these sentences."""
        return self.stored.texts(self.first_rows(sentences))

    def joined_labels(self, sentences: np.ndarray) -> list[str]:
        """Looks up, for each sentence, the labels of all its rows, joined by commas."""
        return self._files.strings("label", sentences)

    def first_rows_by_part(self) -> Iterator[np.ndarray]:
        """Yields the first rows of all sentences, in parts of the size of a file of vectors."""
        return (ArrayFile(part.output).read("first") for part in self._parts)

    def all_texts(self) -> Iterator[str]:
        """Streams the text of every sentence, in order."""
        for rows in self.first_rows_by_part():
            yield from self.stored.texts(rows)

    def sentence_of_each_row(self) -> np.ndarray:
        """Maps all rows to their sentences' numbers, or -1. It needs a store that has labels."""
        numbers = np.full(len(self.stored), -1)
        if self._parts:
            first_rows = np.concatenate(list(self.first_rows_by_part()))
            for bucket in map(ArrayFile, self._parts[0].buckets):
                numbers[bucket.read("row")] = np.searchsorted(first_rows, bucket.read("first"))
        return numbers


def _plan_buckets(stored: StoredRows, folder: str) -> list[_FindRepeats]:
    """Divides the slots evenly among as many tasks as keep each one's memory bounded."""
    rows, key = len(stored), key_of(names_of(stored.paths), stored.has_labels)
    count = min(-(-rows // (_PARTS_PER_BUCKET * vector_files.PART_ROWS)), 1 << SLOT_BITS)
    edges = [(number << SLOT_BITS) // max(count, 1) for number in range(count + 1)]
    tasks = []
    for slots in itertools.pairwise(edges):
        output = f"{folder}/repeats/{key_of(key, slots)}.safetensors"
        tasks.append(_FindRepeats(stored, slots, rows // count, output))
    return tasks


def _plan_parts(
    stored: StoredRows, buckets: tuple[str, ...], joins_labels: bool, folder: str
) -> list[_NumberSentences]:
    """Cuts the distinct sentences into equal parts, from the finished buckets' counts by chunk."""
    before_chunk = np.zeros(len(stored.rows) + 1, np.int64)
    for path in buckets:
        before_chunk[1:] += ArrayFile(path).read("distinct").cumsum()
    tasks, total, key = [], int(before_chunk[-1]), key_of(names_of(buckets), joins_labels)
    for start in range(0, total, vector_files.PART_ROWS):
        size = min(vector_files.PART_ROWS, total - start)
        first, end = np.searchsorted(before_chunk, [start, start + size - 1], "right").tolist()
        skipped = start - int(before_chunk[first - 1])
        output = f"{folder}/sentences/{key_of(key, start, size)}.safetensors"
        tasks.append(
            _NumberSentences(stored, buckets, (first - 1, end), skipped, joins_labels, size, output)
        )
    return tasks


def deduplicate(
    sides: Sequence[StoredRows], workspace: Workspace, joins_labels: bool = False
) -> list[DistinctSentences]:
    """Runs both stages for each side. `joins_labels` prepares `joined_labels`."""
    buckets = [_plan_buckets(stored, workspace.folder) for stored in sides]
    run = workspace.run if max(map(len, buckets)) > 1 else workspace.run_here
    run([Stage("Finding repeats", " lines", [task for own in buckets for task in own])])
    parts = [
        _plan_parts(stored, tuple(task.output for task in own), joins_labels, workspace.folder)
        for stored, own in zip(sides, buckets, strict=True)
    ]
    run([Stage("Numbering sentences", " sentences", [task for own in parts for task in own])])
    return list(map(DistinctSentences, sides, parts))
