"""Draws one host's examples from a seqio mixture, at a position that any hosts can resume from.

The position counts the batches, and the examples taken from each shard over all epochs. Each host
reads whole shards. A run on another number of hosts therefore assigns the shards anew, and each
goes on from its count. If a task has fewer shard files than there are hosts, every file is cut
into strided slices that count as shards, so that each host can keep the mixture's rates.
"""

import collections
import math
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from labse_jax.data.ragged import Columns, join_columns, row_count, take_rows
from labse_jax.data.shards import PreparedGroup
from labse_jax.training.interfaces import Position

# These trade memory for speed, change no batch, and were set by judgement.
# A mixture of up to this many examples stays in memory between epochs.
_MAX_CACHED_EXAMPLES = 2_000_000
# The next shard starts to load when this share of the last one is left.
_PREFETCH_SHARE = 0.5
_LOADING_THREADS = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))


@dataclass(frozen=True)
class MixtureSpec:
    """Says which part of a mixture one host reads.

    Attributes:
        mixture: A `seqio.Mixture` of `tasks.ShardTask`.
        length: The tokens that an example is truncated to.
        seed: Seeds the choice of tasks, and the order of shards and examples.
        host: The index of this host.
        hosts: The number of hosts.
        split: "train" or "validation".
    """

    mixture: Any
    length: int
    seed: int
    host: int = 0
    hosts: int = 1
    split: str = "train"

    def rates(self) -> dict[Any, float]:
        """Returns the sampling probability of each task that has examples in this split."""
        tasks = [task for task in self.mixture.tasks if task.source.shards[self.split]]
        total = sum(map(self.mixture.get_rate, tasks))
        return {task: self.mixture.get_rate(task) / total for task in tasks}

    def group_shares(self) -> list[tuple[PreparedGroup, float]]:
        """Returns the first group that each task reads, with the task's sampling probability."""
        return [(task.source.groups[0], rate) for task, rate in self.rates().items()]


class MixtureReader:
    """Reads examples in two steps, since only packing shows how many fit into a batch.

    `peek` returns the next examples, and `advance` consumes the first of them. The others are
    offered again for the next batch.
    """

    def __init__(self, spec: MixtureSpec, position: Position) -> None:
        self._spec = spec
        self._batches = int(position["batches"][0]) if position else 0
        rates = spec.rates()
        examples = sum(task.source.num_input_examples(spec.split) for task in rates)
        use_cache = examples <= _MAX_CACHED_EXAMPLES
        self._cursors = {
            task.name: _TaskCursor(task, spec, position.get(task.name), use_cache) for task in rates
        }
        self._probabilities = list(rates.values())

    def peek(self, count: int) -> Columns:
        """Returns the next `count` examples without consuming them."""
        tasks = self._draw_tasks(count)
        parts = []
        for cursor, drawn in zip(self._cursors.values(), np.bincount(tasks).tolist(), strict=False):
            parts += cursor.peek(drawn)
        by_task = join_columns(parts)
        if len(self._cursors) == 1:
            return by_task
        # Undoes the grouping by task, so that the examples come in the order of the draws.
        return take_rows(by_task, tasks.argsort(kind="stable").argsort())

    def advance(self, count: int) -> Position:
        """Ends the batch after its first `count` examples, and returns the new position."""
        counts = np.bincount(self._draw_tasks(count)).tolist()
        for cursor, drawn in zip(self._cursors.values(), counts, strict=False):
            cursor.advance(drawn)
        self._batches += 1
        taken = {name: cursor.counts.copy() for name, cursor in self._cursors.items()}
        return {"batches": np.array([self._batches]), **taken}

    def _draw_tasks(self, count: int) -> np.ndarray:
        """Draws the task of each of this batch's examples. A shorter draw is a prefix of it."""
        random = np.random.default_rng([self._spec.seed, self._spec.host, self._batches + 1])
        return random.choice(len(self._probabilities), count, p=self._probabilities)


class _Visit(NamedTuple):
    """One pass over a shard. After a restart, it skips the examples that were already taken."""

    shard: int
    epoch: int
    skipped: int


class _OpenShard(NamedTuple):
    """A visit's shuffled examples, and the count that its shard has reached when they are used."""

    shard: int
    final_count: int
    examples: Future[Columns]


class _TaskCursor:
    """Reads a host's shards of one task: each once an epoch, in a new order and newly shuffled.

    Attributes:
        counts: [shards], the examples taken from each shard, over all epochs.
    """

    def __init__(
        self, task: Any, spec: MixtureSpec, counts: np.ndarray | None, use_cache: bool
    ) -> None:
        self._task = task
        self._spec = spec
        self._seed = (spec.seed, zlib.crc32(task.name.encode()))
        self._files = task.source.shards[spec.split]
        if counts is None:
            counts = np.zeros(len(self._files), np.int64)
        counts = _counts_by_slice(counts, len(self._files), spec.hosts)
        self.counts = counts.reshape(-1)
        self._slices_per_file = counts.shape[1]
        self._sizes = np.array([len(self._rows_of(shard)) for shard in range(len(self.counts))])
        self._use_cache = use_cache
        self._cache: dict[int, Columns] = {}
        self._visits = self._plan_visits(self.counts.copy())
        self._open: collections.deque[_OpenShard] = collections.deque()
        self._buffered_examples = 0
        self._open_next_shard()

    def peek(self, count: int) -> list[Columns]:
        """Returns the next `count` examples, as one part for each shard that they come from."""
        while self._buffered_examples < count + _PREFETCH_SHARE * self._sizes[self._open[-1].shard]:
            self._open_next_shard()
        parts = []
        for index, opened in enumerate(self._open):
            if count <= 0:
                break
            columns = opened.examples.result()
            size = row_count(columns)
            start = 0
            if index == 0:
                start = size - (opened.final_count - self.counts[opened.shard])
            parts.append({name: x.slice(start, start + count) for name, x in columns.items()})
            count -= size - start
        return parts

    def advance(self, count: int) -> None:
        """Consumes `count` examples, and closes the shards that are used up."""
        self._buffered_examples -= count
        while count:
            shard, final_count, _ = self._open[0]
            taken = min(count, final_count - self.counts[shard])
            self.counts[shard] += taken
            count -= taken
            if self.counts[shard] == final_count:
                self._open.popleft()

    def _rows_of(self, shard: int) -> range:
        """Returns the rows of its file that a shard covers. No shard is empty."""
        file, offset = divmod(shard, self._slices_per_file)
        size = self._files[file].size
        return range(offset % size, size, self._slices_per_file)

    def _plan_visits(self, counts: np.ndarray) -> Iterator[_Visit]:
        """Yields this host's visits for ever: earliest epoch first, and at random within one."""
        shards = np.arange(self._spec.host, len(counts), self._spec.hosts)
        while True:
            epochs, taken = np.divmod(counts[shards], self._sizes[shards])
            epoch = int(epochs.min())
            sort_keys = np.random.default_rng([*self._seed, epoch]).random(len(counts))[shards]
            first = np.lexsort((sort_keys, epochs))[0]
            shard = int(shards[first])
            counts[shard] += self._sizes[shard] - taken[first]
            yield _Visit(shard, epoch, int(taken[first]))

    def _open_next_shard(self) -> None:
        """Starts loading the next visit's examples in a background thread."""
        visit = next(self._visits)
        size = self._sizes[visit.shard]
        examples = _LOADING_THREADS.submit(self._load, visit)
        self._open.append(_OpenShard(visit.shard, (visit.epoch + 1) * size, examples))
        self._buffered_examples += size - visit.skipped

    def _load(self, visit: _Visit) -> Columns:
        """Reads and preprocesses a visit's examples, in the order of its epoch."""
        file = visit.shard // self._slices_per_file
        columns = self._cache.get(file)
        if columns is None:
            columns = self._task.read_columns(self._files[file], self._spec.length)
        if self._use_cache:
            self._cache[file] = columns
        rows = self._rows_of(visit.shard)
        random = np.random.default_rng([*self._seed, visit.epoch, visit.shard + 1])
        order = random.permutation(len(rows))[visit.skipped :]
        return take_rows(columns, rows.start + rows.step * order)


def _counts_by_slice(counts: np.ndarray, files: int, hosts: int) -> np.ndarray:
    """Reshapes a task's counts to [files, slices], with at least one slice for each host.

    If the files need more slices than before, each file's total is spread evenly over them. Some
    examples of that epoch are then repeated, and others skipped.
    """
    counts = counts.reshape(files, -1)
    slices = math.ceil(hosts / files)
    if counts.shape[1] >= slices:
        return counts.copy()
    return np.repeat(counts.sum(axis=1, keepdims=True) // slices, slices, axis=1)
