"""Turns measured pairs into scores and reasons, a batch at a time, so that memory stays flat."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.bitext.judging.duplicates import SeenPairs
from labse_jax.bitext.judging.model import is_junk, threshold_for
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.bitext.screening import TIMED_TEXTS, students_workspace, teachers_share
from labse_jax.jobs.filtering.options import Judging
from labse_jax.jobs.filtering.scorer import Scored, Scorer
from labse_jax.jobs.filtering.screening import ROUNDS, SecondOpinions
from labse_jax.jobs.filtering.tasks import Measure, Pair, batches
from labse_jax.languages import UNKNOWN
from labse_jax.tasks.stages import Stage

# Scores are written with six decimals.
STEPS = 10**6
_SHARE = 0.27

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    """`score` is the chance that a person would call the pair valid. A kept one has no `reason`."""

    score: float
    keep: bool
    reason: str


class Judgement:
    """Of corpora that each come with their languages."""

    def __init__(
        self,
        corpora: Iterable[tuple[tuple[str, ...], Iterable[Pair]]],
        how: Judging,
        job: Workspace,
    ) -> None:
        self._how, self._job = how, job
        first = students_workspace(how, job) if how.screen else job
        seen = None if "duplicate" in how.without else SeenPairs()
        self.tasks = [
            self._task(batch, languages, first)
            for languages, pairs in corpora
            for batch in batches(pairs, seen)
        ]
        if any(UNKNOWN in task.languages for task in self.tasks):
            log.warning("Languages are checked only if they are named, as en-de=FILE")
        job.run([Stage("Judging", " pairs", self.tasks)])
        self._first = self.scorer = Scorer(first.encoder, self.tasks)
        self._second = self._sampled() if how.screen and self.tasks else None
        has_budget = how.top_fraction is not None or how.max_words
        if how.threshold is None:
            self.threshold = 0 if has_budget else self._usual_threshold()
        else:
            self.threshold = how.threshold
        if self._second:
            for part in ROUNDS:
                self._second.ask_about_close_calls(self._line(), part)

    def _task(self, pairs: Sequence[Pair], languages: tuple[str, ...], job: Workspace) -> Measure:
        return Measure.of(pairs, languages, self._how.without, job.encoder, job.folder)

    def _usual_threshold(self) -> float:
        junk = rows = 0
        for scores, reasons, passes, _ in self.scored():
            counted = ~np.isin(reasons, ["duplicate", "empty"])
            junk, rows = junk + is_junk(scores, passes)[counted].sum(), rows + counted.sum()
        return threshold_for(self.scorer.model.settings["threshold"], junk, rows)

    def _sampled(self) -> SecondOpinions:
        first = (x for x in storage.read_json(self.tasks[0].text) if not isinstance(x, str))
        sample = [text for pair in first for text in pair][:TIMED_TEXTS] or ["."]
        texts = 2 * sum(task.size for task in self.tasks)
        share = teachers_share(self._how, _SHARE, self._job, sample, texts)
        second = SecondOpinions(self.tasks, self._first, self._job, share)
        self.scorer = second.teacher
        return second

    def _line(self) -> float:
        return max(self.threshold, self._cut()[0])

    def audit(self) -> Facts:
        return {**self._second.audit(self._line())} if self._second else {}

    def refit(
        self, pairs: Sequence[Pair], good: np.ndarray, languages: tuple[str, ...]
    ) -> np.ndarray:
        models = {self.scorer: self._job}
        if self._first is not self.scorer:
            models = {self._first: students_workspace(self._how, self._job), **models}
        for scorer, job in models.items():
            task = self._task(pairs, languages, job)
            job.run([Stage("Judging the rated pairs", " pairs", [task])])
            scores = scorer.refit(task.result(), good)
        return scores

    def scored(self) -> Iterator[Scored]:
        for at, task in enumerate(self.tasks):
            batch = self._first(task.result())
            yield self._second.corrected(at, batch) if self._second else batch

    def _cut(self) -> tuple[float, np.ndarray]:
        """The score at which the budget ends, and the rows and words left for that score."""
        share, rows = self._how.top_fraction, sum(task.size for task in self.tasks)
        if share is None and not self._how.max_words:
            return -1, np.zeros(2)
        most = np.inf if share is None else math.ceil(round(share * rows, 6))
        room, used = np.array([most, self._how.max_words or np.inf]), np.zeros((STEPS + 1, 2))
        for scores, _, passes, words in self.scored():
            steps = np.rint(scores[passes] * STEPS).astype(int)
            np.add.at(used, steps, np.column_stack([np.ones(len(steps)), words[passes]]))
        from_best = used[::-1].cumsum(axis=0)[::-1]
        step = np.flatnonzero((from_best > room).any(axis=1)).max(initial=0)
        return round(step / STEPS, 6), room - from_best[step] + used[step]

    def verdicts(self) -> Iterator[Verdict]:
        """Of equal scores at the end of a budget, the earlier row is kept."""
        last, room = self._cut()
        for scores, reasons, passes, words in self.scored():
            is_good = passes & (scores >= self.threshold)
            fits, tied = scores > last, np.flatnonzero(is_good & (scores == last))
            costs = np.column_stack([np.ones(len(tied)), words[tied]])
            fits[tied], room = (costs.cumsum(axis=0) <= room).all(axis=1), room - costs.sum(axis=0)
            reasons = np.where(is_good, np.where(fits, "", "over_budget"), reasons)
            yield from map(Verdict, scores.tolist(), (reasons == "").tolist(), reasons.tolist())
