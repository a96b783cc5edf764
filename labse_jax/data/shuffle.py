"""Shuffles more examples than memory holds.

The input is cut into runs, each shuffled in memory and spilled to disk. A shard then takes an
equal slice of every run and is shuffled again, so even sorted input ends up evenly mixed.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from labse_jax.data.ragged import Columns, Ragged, join_columns, row_count

RUN_BYTES = 64 << 20
SHARD_BYTES = 16 << 20


def _size(columns: Columns) -> int:
    return sum(column.values.nbytes + column.splits.nbytes for column in columns.values())


def _shuffled(parts: list[Columns], random: np.random.Generator) -> Columns:
    columns = join_columns(parts)
    order = random.permutation(row_count(columns))
    return {name: column.take(order) for name, column in columns.items()}


def _runs(chunks: Iterable[Columns], random: np.random.Generator) -> Iterator[Columns]:
    parts, size = [], 0
    for chunk in chunks:
        parts.append(chunk)
        size += _size(chunk)
        if size >= RUN_BYTES:
            yield _shuffled(parts, random)
            parts, size = [], 0
    if parts:
        yield _shuffled(parts, random)


class _Spill:
    """One column of all runs, in nameless files that vanish with the process."""

    def __init__(self, values: IO[bytes], splits: IO[bytes], dtype: np.dtype) -> None:
        self._values, self._splits = values, splits
        self._dtype, self._written = dtype, 0
        self._splits.write(np.zeros(1, np.int64).tobytes())

    def append(self, column: Ragged) -> None:
        self._values.write(column.values.tobytes())
        self._splits.write((column.splits[1:] + self._written).tobytes())
        self._written += len(column.values)
        self._values.flush()
        self._splits.flush()

    def read(self, start: int, stop: int) -> Ragged:
        splits = np.frombuffer(
            os.pread(self._splits.fileno(), 8 * (stop - start + 1), 8 * start), np.int64
        )
        first, last = splits[[0, -1]] * self._dtype.itemsize
        values = np.frombuffer(os.pread(self._values.fileno(), last - first, first), self._dtype)
        return Ragged(values, splits - splits[0])


def shuffled_shards(
    chunks: Iterable[Columns],
    cap: int | None,
    min_shards: int,
    seed: int,
    scratch: str | None = None,
) -> Iterator[Columns]:
    """Every example once, or a uniform sample of `cap` of them. No shard is empty."""
    random = np.random.default_rng(seed)
    with contextlib.ExitStack() as stack:
        spills: dict[str, _Spill] = {}
        ends, size = [0], 0
        for run in _runs(chunks, random):
            for name, column in run.items():
                if name not in spills:
                    values = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                    splits = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                    spills[name] = _Spill(values, splits, column.values.dtype)
                spills[name].append(column)
            ends.append(ends[-1] + row_count(run))
            size += _size(run)
        total = ends[-1]
        if not total:
            return
        kept = min(total, cap or total)
        shards = min(kept, max(min_shards, -(-size * kept // total // SHARD_BYTES)))
        # Kept example k belongs to shard k % shards. A run is already in random order, so it
        # can give each shard its due as one slice.
        quotas = np.array([end * kept // total for end in ends])
        cursors = np.array(ends[:-1])
        for shard in range(shards):
            due = np.diff((quotas + shards - 1 - shard) // shards)
            parts = [
                {name: spill.read(start, start + count) for name, spill in spills.items()}
                for start, count in zip(cursors.tolist(), due.tolist(), strict=True)
                if count
            ]
            cursors += due
            yield _shuffled(parts, random)
