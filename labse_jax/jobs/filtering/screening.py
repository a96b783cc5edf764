"""Under `--screen`: the rows that the teacher reads, and what the student learns from them."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logit, ndtr

from labse_jax import storage
from labse_jax.bitext.weights import Features
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.filtering.scorer import Scored, Scorer
from labse_jax.jobs.filtering.tasks import Measure, Pair
from labse_jax.tasks.stages import Stage

# How much of its budget the teacher has spent after the random sample, and after each round.
_SAMPLE, ROUNDS = 0.08, (0.38, 0.69, 1.0)
_FEWEST_SAMPLED = 30
# Of each round, the student learns from about so many rows.
_MOST_LEARNT = 5000
_BINS, _BINS_IN_UNIT = 10_000, 200


def _odds(scores: np.ndarray | float) -> np.ndarray:
    return np.asarray(logit(np.clip(scores, 0.005, 0.995)))


def _costs(table: Features) -> np.ndarray:
    """In proportion to the tokens of the rows that break no rule."""
    return np.asarray((np.exp(table.get("/length", 0)) + 8) * (table["rule"] == 0))


def most_worthy(
    batches: Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]], room: float
) -> Iterator[np.ndarray]:
    """Each batch's rows that are worth most for their cost, until `room` is spent.

    `batches` gives the logs of the rows' worths, up to 0, and their costs, or 0 to leave one out.
    """

    def binned() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for worths, costs in batches():
            ranks = _BINS_IN_UNIT * (np.log1p(costs) - worths)
            yield ranks.clip(0, _BINS - 1).astype(int), costs

    totals = sum((np.bincount(*batch, _BINS) for batch in binned()), np.zeros(_BINS))
    fitting = (totals.cumsum() <= room * (1 + 1e-6)).sum()
    return (np.flatnonzero((ranks < fitting) & (costs > 0)) for ranks, costs in binned())


class _Reading(NamedTuple):
    """Some rows of a batch, and where they begin in the teacher's task."""

    rows: np.ndarray
    task: Measure
    start: int


class SecondOpinions:
    """The teacher reads a random sample of the rows in `batches`, and then the close calls.

    After each round the student's scores are fitted to the teacher's, so that it doubts better.
    """

    def __init__(
        self, batches: Sequence[Measure], student: Scorer, job: Workspace, share: float
    ) -> None:
        self._batches, self._student, self._job = batches, student, job
        self._read: list[list[_Reading]] = [[] for _ in batches]
        self._result = functools.lru_cache(len(ROUNDS) + 1)(Measure.result)
        # The student's and the teacher's tables of the same rows.
        self._lessons: list[list[Features]] = []
        self._pulls, self._spent = np.zeros(0), 0.0
        self._budget = share * sum(_costs(batch.result()).sum(dtype=float) for batch in batches)
        few = _FEWEST_SAMPLED / sum(batch.size for batch in batches)
        chance, random = min(max(_SAMPLE * share, few), share), np.random.default_rng(0)
        drawn = (
            np.flatnonzero((random.random(x.size) < chance) & (_costs(x.result()) > 0))
            for x in batches
        )
        self.teacher = Scorer(job.encoder, self._ask("Judging a sample", drawn))
        self._teach()

    def _ask(self, name: str, chosen: Iterable[np.ndarray]) -> list[Measure]:
        """Rows of several batches share a task, since a small one wastes most of its time."""
        found = [(at, rows.astype(np.uint16)) for at, rows in enumerate(chosen) if len(rows)]
        ends = np.cumsum([len(rows) for _, rows in found], dtype=int)
        tasks, job = [], self._job
        for (_, languages), members in itertools.groupby(
            zip(ends // embedding.PAIRS_AT_ONCE, found, strict=True),
            lambda x: (x[0], self._batches[x[1][0]].languages),
        ):
            pairs, places = list[Pair](), []
            for _, (at, rows) in members:
                places.append((at, rows, len(pairs)))
                pairs += map(storage.read_json(self._batches[at].text).__getitem__, rows)
            task = Measure.of(pairs, languages, self._batches[0].without, job.encoder, job.folder)
            tasks.append(task)
            for at, rows, start in places:
                self._read[at].append(_Reading(rows, task, start))
        job.run([Stage(name, " pairs", tasks)])
        step = ends.max(initial=0) // _MOST_LEARNT + 1
        for end, (at, rows) in zip(ends, found, strict=True):
            own = _taken(self._batches[at].result(), rows)
            self._spent += _costs(own).sum(dtype=float)
            if (learnt := np.arange(end - len(rows), end) % step == 0).any():
                both = own, self._table(self._read[at][-1])
                self._lessons.append([_taken(table, learnt) for table in both])
        self._lessons[:] = [[*map(_joined, zip(*self._lessons, strict=True))]] * bool(self._lessons)
        return tasks

    def _table(self, reading: _Reading) -> Features:
        return _taken(self._result(reading.task), reading.start + np.arange(len(reading.rows)))

    def _teach(self) -> None:
        for own, teachers in self._lessons:
            self._pulls = self._student.imitate(own, _odds(self.teacher(teachers).scores))

    def _usual_error(self, line: float) -> float:
        """The one that best explains how often the teacher has put a row across `line`."""
        # Two imagined rows keep it within reason while few have been read.
        margins = np.array([-0.5, 1.5])
        for own, teachers in self._lessons:
            sides = np.where(self.teacher(teachers).scores >= line, 1, -1)
            unseen = _odds(self._student(own).scores) - self._pulls
            margins = np.append(margins, sides * (unseen - _odds(line)))
        return float(max(np.geomspace(0.05, 20, 100), key=lambda x: log_ndtr(margins / x).sum()))

    def _doubts(self, line: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each row's distance from `line`, in the student's usual error, and its cost if unread."""
        usual = self._usual_error(line)
        for at, batch in enumerate(self._batches):
            costs = _costs(table := batch.result())
            for reading in self._read[at]:
                costs[reading.rows] = 0
            yield abs(_odds(self._student(table).scores) - _odds(line)) / usual, costs

    def ask_about_close_calls(self, line: float, part: float) -> None:
        """Until that `part` of the budget is spent."""
        chosen = most_worthy(
            lambda: ((log_ndtr(-distances), costs) for distances, costs in self._doubts(line)),
            part * self._budget - self._spent + 1e-3,
        )
        self._ask("Judging the close calls", chosen)
        self._teach()

    def corrected(self, at: int, batch: Scored) -> Scored:
        for reading in self._read[at]:
            scores, reasons, *_ = self.teacher(self._table(reading))
            batch.scores[reading.rows], batch.reasons[reading.rows] = scores, reasons
        return batch

    def audit(self, line: float) -> dict[str, int]:
        read = sum(len(reading.rows) for readings in self._read for reading in readings)
        changed = sum(ndtr(-distances[costs > 0]).sum() for distances, costs in self._doubts(line))
        return {
            "Rows that the teacher read": read,
            "Others that it would decide otherwise, about": round(changed),
        }


def _taken(table: Features, rows: np.ndarray) -> Features:
    return {name: column[rows] for name, column in table.items()}


def _joined(tables: Sequence[Features]) -> Features:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
