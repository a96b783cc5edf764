"""The four steps of filtering: score, calibrate, screen, decide.

Calibration comes before screening, so that the teacher spends its budget around the threshold that
will be used. Every step streams over batches of features on disk, so memory stays flat.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.judging.duplicates import SeenPairs
from labse_jax.bitext.judging.model import is_junk, threshold_for
from labse_jax.bitext.judging.scorer import ScoredBatch, Scorer
from labse_jax.bitext.selection import Budget, BudgetCut, RatedScores
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.ratings import RatedPairs
from labse_jax.jobs.bitext.screening import TIMED_TEXTS, student_workspace, teacher_share
from labse_jax.jobs.filtering.options import FilterSettings
from labse_jax.jobs.filtering.screening import ROUNDS, Screening
from labse_jax.jobs.filtering.tasks import ExtractFeatures, Pair, batches_without_duplicates
from labse_jax.languages import UNKNOWN
from labse_jax.tasks.stages import Stage

# Chosen on ParaCrawl's rated German rows, as about the least at which 95% of the verdicts are the
# teacher's.
_DEFAULT_TEACHER_SHARE = 0.27
Languages = tuple[str, ...]

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    """What `filter` decides about one pair.

    Attributes:
        score: The probability that a person would call the pair valid.
        keep: Whether the pair is kept.
        reason: Why not: a rule, or the strongest evidence against it. Empty if it is kept.
    """

    score: float
    keep: bool
    reason: str


@dataclass(frozen=True)
class ScoredCorpus:
    """The result of the first step.

    Attributes:
        batches: The finished tasks with all rows' features. Under `--screen`, the student's.
        scorer: Turns those features into scores.
        screening: Under `--screen`, the teacher's share of the work.
        budget: The limits of `--top_fraction` and `--max_words`.
    """

    batches: list[ExtractFeatures]
    scorer: Scorer
    screening: Screening | None
    budget: Budget

    @property
    def main_scorer(self) -> Scorer:
        """The scorer of `--model`, whose judgement counts."""
        return self.screening.teacher if self.screening else self.scorer

    def __iter__(self) -> Iterator[ScoredBatch]:
        """Scores each batch anew, with the teacher's scores where there are any."""
        for number, task in enumerate(self.batches):
            batch = self.scorer(task.result())
            yield self.screening.with_teacher_scores(number, batch) if self.screening else batch

    def budget_cut(self) -> BudgetCut:
        """Finds the score at which the budget runs out, among the rows that break no rule."""
        eligible = ((x.scores[x.passes], x.words[x.passes]) for x in self)
        return BudgetCut(eligible, self.budget)

    def cut(self, threshold: float) -> float:
        """Returns the lowest score that is written: the threshold, or the end of the budget."""
        return max(threshold, self.budget_cut().score)


class Calibration(NamedTuple):
    """The result of the second step: the threshold, and any rated pairs' cross-validated scores."""

    threshold: float
    rated: RatedScores | None = None


def score_rows(
    corpora: Iterable[tuple[Languages, Iterable[Pair]]],
    settings: FilterSettings,
    workspace: Workspace,
) -> ScoredCorpus:
    """Step 1. Applies the rules to all rows, and computes the features of those that pass.

    Under `--screen` the student does that, and the teacher encodes a random sample.
    """
    first = student_workspace(settings, workspace) if settings.screen else workspace
    seen = None if "duplicate" in settings.without else SeenPairs()
    batches = [
        ExtractFeatures.for_pairs(batch, languages, settings.without, first)
        for languages, pairs in corpora
        for batch in batches_without_duplicates(pairs, seen)
    ]
    if any(UNKNOWN in task.languages for task in batches):
        log.warning("Languages are checked only if they are named, as en-de=FILE")
    workspace.run([Stage("Scoring", " pairs", batches)])
    scorer = Scorer(first.encoder.embedder(), [task.result for task in batches])
    rows = sum(task.size for task in batches)
    screening = None
    if settings.screen and batches:
        pairs = (pair for pair in batches[0].items() if not isinstance(pair, str))
        sample = [text for pair in pairs for text in pair][:TIMED_TEXTS] or ["."]
        share = teacher_share(settings, _DEFAULT_TEACHER_SHARE, workspace, sample, 2 * rows)
        screening = Screening(batches, scorer, workspace, share)
    budget = Budget.of(rows, settings.top_fraction, max_words=settings.max_words)
    return ScoredCorpus(batches, scorer, screening, budget)


def calibrate(
    corpus: ScoredCorpus,
    settings: FilterSettings,
    workspace: Workspace,
    ratings: tuple[Languages, RatedPairs] | None = None,
    target_precision: float | None = None,
) -> Calibration:
    """Step 2. Refits the model to any ratings, fits a student to it, and chooses the threshold."""
    rated = None
    if ratings:
        languages, (pairs, good) = ratings
        task = ExtractFeatures.for_pairs(pairs, languages, settings.without, workspace)
        workspace.run([Stage("Scoring the rated pairs", " pairs", [task])])
        rated = corpus.main_scorer.refit(task.result(), good)
    if corpus.screening:
        corpus.screening.fit_student()

    if rated and target_precision:
        return Calibration(rated.threshold(target_precision), rated)
    if settings.threshold is not None:
        return Calibration(settings.threshold, rated)
    # A budget asks for the best rows, however good they are.
    if corpus.budget != Budget():
        return Calibration(0, rated)
    return Calibration(rated.threshold(None) if rated else _default_threshold(corpus), rated)


def _default_threshold(corpus: ScoredCorpus) -> float:
    """Takes the model's threshold for a crawl, lowered if the corpus has hardly any junk."""
    junk = rows = 0
    for scores, reasons, passes, _ in corpus:
        counted = ~np.isin(reasons, ["duplicate", "empty"])
        junk += is_junk(scores, passes)[counted].sum()
        rows += counted.sum()
    return threshold_for(corpus.main_scorer.model.settings["threshold"], junk, rows)


def screen(corpus: ScoredCorpus, threshold: float) -> None:
    """Step 3. Under `--screen`, spends the teacher's budget on the rows nearest to the cut."""
    if corpus.screening:
        for share_of_budget in ROUNDS:
            corpus.screening.run_round(corpus.cut(threshold), share_of_budget)


def decide(corpus: ScoredCorpus, threshold: float) -> Iterator[Verdict]:
    """Step 4. Keeps each row that breaks no rule, reaches the threshold and fits the budget."""
    budget_cut = corpus.budget_cut()
    for scores, reasons, passes, words in corpus:
        fits = passes.copy()
        fits[passes] = budget_cut.admit(scores[passes], words[passes])
        is_good = passes & (scores >= threshold)
        reasons = np.where(is_good, np.where(fits, "", "over_budget"), reasons)
        yield from map(Verdict, scores.tolist(), (reasons == "").tolist(), reasons.tolist())


def judge_pairs(
    pairs: Iterable[Pair], languages: Languages, settings: FilterSettings, workspace: Workspace
) -> list[Verdict]:
    """Runs all four steps on pairs in memory."""
    corpus = score_rows([(languages, pairs)], settings, workspace)
    threshold = calibrate(corpus, settings, workspace).threshold
    screen(corpus, threshold)
    return list(decide(corpus, threshold))
