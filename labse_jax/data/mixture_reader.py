"""Draws one host's examples from a seqio mixture, at a position that any hosts can resume.

The position counts the examples taken from each shard, over all epochs. Hosts own whole shards, so
a run on other hosts deals the shards out anew and each goes on from its count. A task with fewer
shards than hosts has each cut into slices, which count as its shards, so that every host keeps the
mixture's rates.
"""

import collections
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from labse_jax.data.ragged import Columns, join_columns, row_count
from labse_jax.data.shards import Prepared
from labse_jax.training.interfaces import Position

_CACHED_EXAMPLES = 2_000_000
# The next shard is opened once this share of the open one is left.
_AHEAD = 0.5
_OPENERS = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))


@dataclass(frozen=True)
class MixtureSpec:
    """Who reads what, cut to which length."""

    mixture: Any
    length: int
    seed: int
    host: int = 0
    hosts: int = 1
    split: str = "train"

    def rates(self) -> dict[Any, float]:
        """The share of each task that has something in this split."""
        tasks = [task for task in self.mixture.tasks if task.source.shards[self.split]]
        total = sum(map(self.mixture.get_rate, tasks))
        return {task: self.mixture.get_rate(task) / total for task in tasks}

    def group_shares(self) -> list[tuple[Prepared, float]]:
        """For tasks that each read one group."""
        return [(task.source.groups[0], rate) for task, rate in self.rates().items()]


def _sliced(counts: np.ndarray, shards: int, hosts: int) -> np.ndarray:
    """[shards, slices]. Counts that must be cut anew are spread evenly, which is not exact."""
    counts, slices = counts.reshape(shards, -1), -(-hosts // shards)
    if counts.shape[1] >= slices:
        return counts.copy()
    return np.repeat(counts.sum(axis=1, keepdims=True) // slices, slices, axis=1)


class _Cursor:
    """Walks through a host's shards of one task: all once, in a new order, in each epoch."""

    def __init__(
        self, task: Any, reading: MixtureSpec, counts: np.ndarray | None, cache: bool
    ) -> None:
        self._task, self._reading, self._cache = task, reading, cache
        self._seed = (reading.seed, zlib.crc32(task.name.encode()))
        self._shards = task.source.shards[reading.split]
        counts = np.zeros(len(self._shards), np.int64) if counts is None else counts
        counts = _sliced(counts, len(self._shards), reading.hosts)
        self.counts, self._slices = counts.reshape(-1), counts.shape[1]
        self._sizes = np.array([len(self._rows(shard)) for shard in range(len(self.counts))])
        self._loaded: dict[int, Columns] = {}
        self._turns = self._plan(self.counts.copy())
        # Each is a shard, the count at which its turn ends, and the rows of that turn.
        self._open: collections.deque[tuple[int, int, Future[Columns]]] = collections.deque()
        self._waiting = 0
        self._open_next()

    def _rows(self, shard: int) -> range:
        file, offset = divmod(shard, self._slices)
        return range(offset % self._shards[file].size, self._shards[file].size, self._slices)

    def _plan(self, counts: np.ndarray) -> Iterator[tuple[int, int, int]]:
        """Each turn's shard and epoch, and how many of its rows have been taken."""
        owned = np.arange(self._reading.host, len(counts), self._reading.hosts)
        while True:
            epochs, done = np.divmod(counts[owned], self._sizes[owned])
            epoch = int(epochs.min())
            turns = np.random.default_rng([*self._seed, epoch]).random(len(counts))[owned]
            at = np.lexsort((turns, epochs))[0]
            counts[owned[at]] += self._sizes[owned[at]] - done[at]
            yield int(owned[at]), epoch, int(done[at])

    def _open_next(self) -> None:
        shard, epoch, done = next(self._turns)
        rows = _OPENERS.submit(self._read, shard, epoch, done)
        self._open.append((shard, (epoch + 1) * self._sizes[shard], rows))
        self._waiting += self._sizes[shard] - done

    def _read(self, shard: int, epoch: int, done: int) -> Columns:
        file, own = shard // self._slices, self._rows(shard)
        whole = self._loaded.get(file) or self._task.columns(
            self._shards[file], self._reading.length
        )
        if self._cache:
            self._loaded[file] = whole
        order = np.random.default_rng([*self._seed, epoch, shard + 1]).permutation(len(own))[done:]
        return {name: column.take(own.start + own.step * order) for name, column in whole.items()}

    def peek(self, count: int) -> list[Columns]:
        while self._waiting < count + _AHEAD * self._sizes[self._open[-1][0]]:
            self._open_next()
        parts = []
        for at, (shard, end, rows) in enumerate(self._open):
            if count <= 0:
                break
            size = row_count(columns := rows.result())
            start = 0 if at else size - (end - self.counts[shard])
            parts.append({name: x.between(start, start + count) for name, x in columns.items()})
            count -= size - start
        return parts

    def advance(self, count: int) -> None:
        self._waiting -= count
        while count:
            shard, end, _ = self._open[0]
            taken = min(count, end - self.counts[shard])
            self.counts[shard] += taken
            count -= taken
            if self.counts[shard] == end:
                self._open.popleft()


class MixtureReader:
    """`peek` shows a batch's candidates and `advance` takes the first of them. The others wait."""

    def __init__(self, reading: MixtureSpec, position: Position) -> None:
        self._reading = reading
        self._batches = int(position["batches"][0]) if position else 0
        rates = reading.rates()
        small = (
            sum(task.source.num_input_examples(reading.split) for task in rates) <= _CACHED_EXAMPLES
        )
        self._cursors = {t.name: _Cursor(t, reading, position.get(t.name), small) for t in rates}
        self._shares = list(rates.values())

    def _draws(self, count: int) -> np.ndarray:
        """The tasks of the next batch's examples, which follow from nothing but the position."""
        random = np.random.default_rng([self._reading.seed, self._reading.host, self._batches + 1])
        return random.choice(len(self._shares), count, p=self._shares)

    def peek(self, count: int) -> Columns:
        tasks = self._draws(count)
        counts = zip(self._cursors.values(), np.bincount(tasks).tolist(), strict=False)
        joined = join_columns([part for cursor, own in counts for part in cursor.peek(own)])
        if len(self._cursors) == 1:
            return joined
        order = tasks.argsort(kind="stable").argsort()
        return {name: column.take(order) for name, column in joined.items()}

    def advance(self, count: int) -> Position:
        """Ends the batch, and gives the position after it."""
        counts = np.bincount(self._draws(count)).tolist()
        for cursor, own in zip(self._cursors.values(), counts, strict=False):
            cursor.advance(own)
        self._batches += 1
        taken = {name: cursor.counts.copy() for name, cursor in self._cursors.items()}
        return {"batches": np.array([self._batches]), **taken}
