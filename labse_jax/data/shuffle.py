"""An external-memory shuffle, for more examples than memory holds.

The input is cut into runs, and each run is shuffled in memory and spilled to disk. Every shard then
takes an equal slice of every run and is shuffled again, so even sorted input ends up evenly mixed.
"""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from labse_jax.data.ragged import Columns, Ragged, join_columns, row_count, take_rows

# The size of a run and of a shard. They bound memory, and were set by judgement.
RUN_BYTES = 64 << 20
SHARD_BYTES = 16 << 20


def shuffle_into_shards(
    chunks: Iterable[Columns],
    max_rows: int | None,
    min_shards: int,
    seed: int,
    scratch: str | None = None,
) -> Iterator[Columns]:
    """Yields the examples in random order, as shards of nearly equal size. None is empty.

    Args:
        chunks: The examples.
        max_rows: If there are more examples, only a uniform sample of this size is yielded.
        min_shards: The fewest shards, unless there are fewer examples than that.
        seed: Seeds the shuffle.
        scratch: The local folder to spill to; by default the system's temporary folder.
    """
    random = np.random.default_rng(seed)
    with contextlib.ExitStack() as open_files:
        spilled: dict[str, _SpilledColumn] = {}
        run_bounds = [0]
        total_bytes = 0
        for run in _shuffled_runs(chunks, random):
            for name, column in run.items():
                if name not in spilled:
                    values = open_files.enter_context(tempfile.TemporaryFile(dir=scratch))
                    splits = open_files.enter_context(tempfile.TemporaryFile(dir=scratch))
                    spilled[name] = _SpilledColumn(values, splits, column.values.dtype)
                spilled[name].append(column)
            run_bounds.append(run_bounds[-1] + row_count(run))
            total_bytes += _size_in_bytes(run)
        total_rows = run_bounds[-1]
        if not total_rows:
            return
        kept_rows = min(total_rows, max_rows or total_rows)
        # In integers, rounded up: a float would not hold the product exactly.
        shards_for_size = -(-total_bytes * kept_rows // total_rows // SHARD_BYTES)
        shards = min(kept_rows, max(min_shards, shards_for_size))
        for slices in _slices_by_shard(run_bounds, kept_rows, shards):
            parts = [
                {name: column.read(start, stop) for name, column in spilled.items()}
                for start, stop in slices
            ]
            yield _join_and_shuffle(parts, random)


def _slices_by_shard(
    run_bounds: list[int], kept_rows: int, shards: int
) -> Iterator[list[tuple[int, int]]]:
    """Yields, for each shard, the (start, stop) of the rows that it takes from each run.

    Each run keeps rows in proportion to its size, and kept row k counts for shard `k % shards`.
    A run is already in random order, so it can give each shard that many rows as one slice.
    """
    kept_before = np.array([bound * kept_rows // run_bounds[-1] for bound in run_bounds])
    starts = np.array(run_bounds[:-1])
    for shard in range(shards):
        counts = np.diff((kept_before + shards - 1 - shard) // shards)
        yield [
            (start, start + count)
            for start, count in zip(starts.tolist(), counts.tolist(), strict=True)
            if count
        ]
        starts += counts


def _shuffled_runs(chunks: Iterable[Columns], random: np.random.Generator) -> Iterator[Columns]:
    """Joins consecutive chunks into runs of about `RUN_BYTES`, and shuffles each."""
    parts = []
    size = 0
    for chunk in chunks:
        parts.append(chunk)
        size += _size_in_bytes(chunk)
        if size >= RUN_BYTES:
            yield _join_and_shuffle(parts, random)
            parts = []
            size = 0
    if parts:
        yield _join_and_shuffle(parts, random)


def _join_and_shuffle(parts: list[Columns], random: np.random.Generator) -> Columns:
    columns = join_columns(parts)
    return take_rows(columns, random.permutation(row_count(columns)))


def _size_in_bytes(columns: Columns) -> int:
    return sum(column.values.nbytes + column.splits.nbytes for column in columns.values())


class _SpilledColumn:
    """One column of all runs, in two temporary files: its values and its row splits.

    All rows are appended before the first is read.
    """

    def __init__(self, values: IO[bytes], splits: IO[bytes], dtype: np.dtype) -> None:
        self._values = values
        self._splits = splits
        self._dtype = dtype
        self._value_count = 0
        self._splits.write(np.zeros(1, np.int64).tobytes())

    def append(self, column: Ragged) -> None:
        """Writes the rows of one run."""
        self._values.write(column.values.tobytes())
        self._splits.write((column.splits[1:] + self._value_count).tobytes())
        self._value_count += len(column.values)

    def read(self, start: int, stop: int) -> Ragged:
        """Reads the rows from `start` up to, but not including, `stop`."""
        splits = _read_items(self._splits, np.dtype(np.int64), start, stop + 1)
        values = _read_items(self._values, self._dtype, splits[0], splits[-1])
        return Ragged(values, splits - splits[0])


def _read_items(file: IO[bytes], dtype: np.dtype, start: int, stop: int) -> np.ndarray:
    """Reads a slice of a file that holds one flat array."""
    file.seek(start * dtype.itemsize)
    return np.frombuffer(file.read((stop - start) * dtype.itemsize), dtype)
