"""Under `--screen`: has the teacher score some rows, and fits the student's scores to those."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext import active_learning
from labse_jax.bitext.judging.features import model_for
from labse_jax.bitext.judging.scorer import ScoredBatch, Scorer, take_rows
from labse_jax.bitext.judging.text_rows import stack_tables
from labse_jax.bitext.weights import Features
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.filtering.tasks import ExtractFeatures, InputPair
from labse_jax.tasks.stages import Stage

# The share of its budget that the teacher has spent after the random sample, and after each round
# of uncertainty sampling. These were chosen on ParaCrawl's rated German rows.
_SAMPLE_SHARE, ROUNDS = 0.08, (0.38, 0.69, 1.0)
_MIN_SAMPLE = 30
# The sample also sets the threshold. For that it gets this many rows, or up to half the budget.
_THRESHOLD_SAMPLE = 500
# The student is fitted to about this many rows of each round at most, which bounds the memory.
_MAX_TRAINING_ROWS = 5000
# The number of one of the student's batches, and some of its rows.
_Selection = tuple[int, np.ndarray]


def _costs(table: Features) -> np.ndarray:
    """Estimates the teacher's time for each row, from its length. Breaking a rule costs none."""
    return np.where(table["rule"] == 0, np.exp(table.get("length", 0)) + 8, 0)


def _read_table(scorer: Scorer, task: ExtractFeatures) -> Features:
    """Reads a finished task's features, and adds those that need the corpus."""
    return scorer.in_context(task.result(), task.languages)


class _TeacherRows(NamedTuple):
    """Some `rows` of one of the student's batches, which lie from `start` in a teacher's `task`."""

    rows: np.ndarray
    task: ExtractFeatures
    start: int


class Screening:
    """Active learning with the teacher as the oracle: a random sample, then the doubtful rows.

    Attributes:
        teacher: Scores the teacher's features. It may be calibrated before `fit_student`.
    """

    def __init__(
        self,
        batches: Sequence[ExtractFeatures],
        student: Scorer,
        workspace: Workspace,
        share: float,
    ) -> None:
        """Has the teacher encode the random sample.

        Args:
            batches: The student's finished tasks.
            student: Scores those.
            workspace: The teacher's.
            share: How much of the text the teacher may encode in all.
        """
        self._batches, self._student, self._workspace = batches, student, workspace
        self._by_teacher: list[list[_TeacherRows]] = [[] for _ in batches]
        self._cached_table = functools.lru_cache(len(ROUNDS) + 1)(_read_table)
        # The student's and the teacher's features of the same rows, which the student is fitted to.
        self._training: list[tuple[Features, Features]] = []
        self._held_out_logits, self._teacher_scores = np.zeros(0), np.zeros(0)
        self._spent = 0.0
        self._budget = share * sum(
            _costs(table).sum(dtype=float) for table in self._student_tables()
        )
        sample, tasks = self._run_teacher("Scoring a sample", self._random_sample(share))
        tables = ((task.languages, task.result()) for task in tasks)
        model = model_for(workspace.encoder.embedder())
        self.teacher = Scorer(model, tables, len(tasks), checks_languages=False)
        self._sample_tasks = tasks
        self._record(sample)

    def scored_sample(self) -> Iterator[ScoredBatch]:
        """Yields the teacher's scores of the random sample."""
        return (self.teacher(_read_table(self.teacher, task)) for task in self._sample_tasks)

    def _student_table(self, number: int) -> Features:
        """Reads one batch of the student's features."""
        return _read_table(self._student, self._batches[number])

    def _student_tables(self) -> Iterator[Features]:
        """Streams the student's features of all batches."""
        return map(self._student_table, range(len(self._batches)))

    def _random_sample(self, share: float) -> Iterator[np.ndarray]:
        """Draws each batch's rows independently, from those that break no rule."""
        rows = sum(batch.size for batch in self._batches)
        least = max(_MIN_SAMPLE / rows, min(_THRESHOLD_SAMPLE / rows, share / 2))
        probability = min(max(_SAMPLE_SHARE * share, least), share)
        random = np.random.default_rng(0)
        for costs in map(_costs, self._student_tables()):
            yield np.flatnonzero((random.random(len(costs)) < probability) & (costs > 0))

    def _run_teacher(
        self, stage: str, chosen: Iterable[np.ndarray]
    ) -> tuple[list[_Selection], list[ExtractFeatures]]:
        """Computes the teacher's features for the `chosen` rows of each batch."""
        selections = [(at, rows.astype(np.uint16)) for at, rows in enumerate(chosen) if len(rows)]
        tasks = self._plan_teacher(selections)
        self._workspace.run([Stage(stage, " pairs", tasks)])
        return selections, tasks

    def _record(self, selections: Sequence[_Selection]) -> None:
        """Charges the teacher's latest rows to its budget, and keeps some to fit the student to."""
        step = sum(len(rows) for _, rows in selections) // _MAX_TRAINING_ROWS + 1
        position = 0
        for at, rows in selections:
            own = take_rows(self._student_table(at), rows)
            self._spent += _costs(own).sum(dtype=float)
            is_training = np.arange(position, position + len(rows)) % step == 0
            position += len(rows)
            if is_training.any():
                teachers = self._teacher_features(self._by_teacher[at][-1])
                both = take_rows(own, is_training), take_rows(teachers, is_training)
                self._training.append(both)

    def _plan_teacher(self, selections: Sequence[_Selection]) -> list[ExtractFeatures]:
        """Packs rows of several batches into each task, since a small one wastes its time."""
        ends = np.cumsum([len(rows) for _, rows in selections], dtype=int)
        keys = [
            (end // embedding.PAIRS_AT_ONCE, self._batches[at].languages)
            for end, (at, _) in zip(ends, selections, strict=True)
        ]
        tasks = []
        for (_, languages), group in itertools.groupby(range(len(keys)), keys.__getitem__):
            members = [selections[number] for number in group]
            pairs: list[InputPair] = []
            for at, rows in members:
                pairs += map(self._batches[at].pairs().__getitem__, rows)
            # The student is fitted to the teacher's logits, which a row that stops early lacks.
            task = ExtractFeatures.for_pairs(
                pairs, languages, self._batches[0].without, self._workspace, full_depth=True
            )
            tasks.append(task)
            start = 0
            for at, rows in members:
                self._by_teacher[at].append(_TeacherRows(rows, task, start))
                start += len(rows)
        return tasks

    def _teacher_features(self, scored: _TeacherRows) -> Features:
        """Reads the teacher's features of some rows from the task that holds them."""
        rows = scored.start + np.arange(len(scored.rows))
        return take_rows(self._cached_table(self.teacher, scored.task), rows)

    def fit_student(self) -> None:
        """Fits the student's logits to the teacher's by ridge regression, on the rows so far."""
        if not self._training:
            return
        own, teachers = map(stack_tables, zip(*self._training, strict=True))
        self._training = [(own, teachers)]
        self._teacher_scores = self.teacher(teachers).scores
        shifts = self._student.imitate(own, active_learning.clipped_logit(self._teacher_scores))
        self._held_out_logits = active_learning.clipped_logit(self._student(own).scores) - shifts

    def _distances(self, cut: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each batch's z-scores from the cut, and its costs, which are 0 once scored."""
        noise = active_learning.fit_noise(self._held_out_logits, self._teacher_scores >= cut, cut)
        for table, by_teacher in zip(self._student_tables(), self._by_teacher, strict=True):
            costs = _costs(table)
            for scored in by_teacher:
                costs[scored.rows] = 0
            yield active_learning.z_scores(self._student(table).scores, cut, noise), costs

    def run_round(self, cut: float, share_of_budget: float) -> None:
        """Has the teacher score the rows that it would most likely move across the `cut`.

        It goes on until that share of its budget is spent, and the student is then fitted again.
        """

        def values_and_costs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for distances, costs in self._distances(cut):
                yield active_learning.log_disagreement(distances), costs

        room = share_of_budget * self._budget - self._spent + 1e-3
        chosen = active_learning.best_value_for_cost(values_and_costs, room)
        selections, _ = self._run_teacher("Scoring the doubtful rows", chosen)
        self._record(selections)
        self.fit_student()

    def apply_teacher_scores(self, number: int, batch: ScoredBatch) -> None:
        """Overwrites rows of a batch with the teacher's judgement, where it has given one."""
        for scored in self._by_teacher[number]:
            teachers = self.teacher(self._teacher_features(scored))
            for column, values in zip(batch, teachers, strict=True):
                column[scored.rows] = values

    def facts(self, cut: float) -> Facts:
        """Counts the teacher's rows, and estimates how many of the others it would overturn."""
        rows = sum(len(scored.rows) for by_teacher in self._by_teacher for scored in by_teacher)
        disagreements = sum(
            active_learning.expected_disagreements(distances[costs > 0])
            for distances, costs in self._distances(cut)
        )
        return {
            "Rows scored by the teacher": rows,
            "Estimated disagreements with the teacher": round(disagreements),
        }
