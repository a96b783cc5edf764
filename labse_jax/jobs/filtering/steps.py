"""The four steps of filtering: score, calibrate, screen, decide.

Calibration comes before screening, so that the teacher spends its budget around the threshold that
will be used. Every step streams over batches of features on disk, so memory stays flat.
"""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.judging.duplicates import ExactRepeats, FirstVerdicts, HashSet
from labse_jax.bitext.judging.features import model_for
from labse_jax.bitext.judging.scorer import Languages, ScoredBatch, Scorer, default_threshold
from labse_jax.bitext.near_duplicates import DistinctPairs
from labse_jax.bitext.selection import Budget, BudgetCut, RatedScores
from labse_jax.bitext.weights import Features
from labse_jax.errors import require
from labse_jax.jobs.bitext.auto_student import COUNTED_TEXTS, STUDIED_TEXTS
from labse_jax.jobs.bitext.exclusion import ExcludedText, Leak
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.ratings import RatedPairs
from labse_jax.jobs.bitext.screening import TIMED_TEXTS, student_workspace, teacher_share
from labse_jax.jobs.filtering.options import FilterSettings
from labse_jax.jobs.filtering.screening import ROUNDS, Screening
from labse_jax.jobs.filtering.tasks import ExtractFeatures, InputPair, batches_with_repeats_marked
from labse_jax.jobs.filtering.verdicts import Verdict, fragments_at
from labse_jax.languages import UNKNOWN
from labse_jax.tasks.stages import Stage

# Chosen on ParaCrawl's rated German rows, as about the least at which 94% of the verdicts are the
# teacher's.
_DEFAULT_TEACHER_SHARE = 0.27

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredCorpus:
    """The result of the first step.

    Attributes:
        batches: The finished tasks with all rows' features. Under `--screen`, the student's.
        scorer: Turns those features into scores.
        screening: Under `--screen`, the teacher's share of the work.
        budget: The limits of `--top_fraction` and `--max_words`.
        repeated: The sorted hashes of the pairs that are repeated exactly, or None if duplicates
            are to be kept.
        leaks: For each batch, the rows that match `--exclude`.
        drops_near_duplicates: Whether only the first row of each template is kept.
    """

    batches: list[ExtractFeatures]
    scorer: Scorer
    screening: Screening | None
    budget: Budget
    repeated: np.ndarray | None
    leaks: list[dict[int, Leak]]
    drops_near_duplicates: bool

    @property
    def main_scorer(self) -> Scorer:
        """The scorer of `--model`, whose judgement counts."""
        return self.screening.teacher if self.screening else self.scorer

    def __iter__(self) -> Iterator[tuple[Features, ScoredBatch]]:
        """Scores each batch anew, with the teacher's scores where there are any."""
        for number, task in enumerate(self.batches):
            table = self.scorer.in_context(task.result(), task.languages)
            batch = self.scorer(table)
            if self.screening:
                self.screening.apply_teacher_scores(number, batch)
            batch.reject(np.fromiter(self.leaks[number], int), "excluded")
            yield table, batch

    def without_duplicates(self, cut: float) -> Iterator[tuple[Features, ScoredBatch]]:
        """Yields the batches, rejecting each row that has the wording of an earlier kept one.

        Args:
            cut: The score from which a row is kept.
        """
        kept, distinct = HashSet(), DistinctPairs()
        for task, (table, batch) in zip(self.batches, self, strict=True):
            if self.repeated is not None:
                rows = np.flatnonzero(batch.passes & (batch.scores >= cut))
                batch.reject(rows[kept.add(table["wording_hash"][rows])], "duplicate")
            if self.drops_near_duplicates:
                rows, pairs = np.flatnonzero(batch.passes & (batch.scores >= cut)), task.pairs()
                is_first = np.array([distinct.add(*pairs[row][:2]) for row in rows], bool)
                batch.reject(rows[~is_first], "near_duplicate")
            yield table, batch

    def budget_cut(self, threshold: float) -> tuple[float, BudgetCut]:
        """Returns the lowest score that is written, and the `BudgetCut` of the rows from there.

        The duplicates depend on that score, and it on them, so this iterates to a fixed point.
        """
        lowest = threshold
        while True:
            batches = self.without_duplicates(lowest)
            eligible = ((x.scores[x.passes], table["words"][x.passes]) for table, x in batches)
            cut = BudgetCut(eligible, self.budget)
            if cut.score <= lowest:
                return lowest, cut
            lowest = cut.score

    def cut(self, threshold: float) -> float:
        """Returns the lowest score that is written: the threshold, or the end of the budget."""
        return self.budget_cut(threshold)[0]


class Calibration(NamedTuple):
    """The result of the second step: the threshold, and any rated pairs' cross-validated scores."""

    threshold: float
    rated: RatedScores | None = None


def score_rows(
    corpora: Iterable[tuple[Languages, Iterable[InputPair]]],
    settings: FilterSettings,
    workspace: Workspace,
    excluded: ExcludedText | None = None,
) -> ScoredCorpus:
    """Step 1. Applies the rules to all rows, and computes the features of those that pass.

    Under `--screen` the student does that, and the teacher encodes a random sample.
    """
    samples: list[list[str]] = []
    is_screened = bool(settings.screen)
    if settings.makes_student:
        corpora, samples = _with_samples(corpora)
        has_budget = settings.screen_share is not None or settings.screen_minutes is not None
        is_screened = has_budget or _repays_a_student(samples)
    first = student_workspace(settings, workspace, samples) if is_screened else workspace
    repeats = None if "duplicate" in settings.without else ExactRepeats()
    batches = [
        ExtractFeatures.for_pairs(
            batch, languages, settings.without, first, full_depth=settings.full_depth
        )
        for languages, pairs in corpora
        for batch in batches_with_repeats_marked(pairs, repeats)
    ]
    if any(UNKNOWN in task.languages for task in batches):
        log.warning("Languages are checked only if they are named, as en-de=FILE")
    workspace.run([Stage("Scoring", " pairs", batches)])
    tables = ((task.languages, task.result()) for task in batches)
    scorer = Scorer(model_for(first.encoder.embedder()), tables, len(batches))
    rows = sum(task.size for task in batches)
    screening = None
    if is_screened and batches:
        texts = [text for pair in batches[0].pairs() if not pair.rule for text in pair[:2]]
        sample = texts[:TIMED_TEXTS] or ["."]
        share = teacher_share(settings, _DEFAULT_TEACHER_SHARE, workspace, sample, 2 * rows)
        screening = Screening(batches, scorer, workspace, share)
    budget = Budget.of(rows, settings.top_fraction, max_words=settings.max_words)
    repeated = repeats.repeated.sorted() if repeats else None
    leaks = _find_leaks(batches, excluded, workspace)
    return ScoredCorpus(
        batches, scorer, screening, budget, repeated, leaks, settings.drop_near_duplicates
    )


def _with_samples(
    corpora: Iterable[tuple[Languages, Iterable[InputPair]]],
) -> tuple[list[tuple[Languages, Iterable[InputPair]]], list[list[str]]]:
    """Reads ahead. Returns the whole corpora, and each side of each language pair's first rows."""
    whole: list[tuple[Languages, Iterable[InputPair]]] = []
    first_rows: dict[Languages, list[InputPair]] = {}
    for languages, pairs in corpora:
        rest, own = iter(pairs), first_rows.setdefault(languages, [])
        first = list(itertools.islice(rest, COUNTED_TEXTS - len(own)))
        own += first
        whole.append((languages, itertools.chain(first, rest)))
    return whole, [[pair[side] for pair in own] for own in first_rows.values() for side in (0, 1)]


def _repays_a_student(samples: Sequence[Sequence[str]]) -> bool:
    """Tells whether the teacher would encode at most a quarter of this text to make a student."""
    studied = sum(min(len(texts), STUDIED_TEXTS) for texts in samples)
    if 4 * studied <= sum(map(len, samples)):
        return True
    log.info("So few rows would not repay making a student, so the model encodes them all")
    return False


def _find_leaks(
    batches: Sequence[ExtractFeatures], excluded: ExcludedText | None, workspace: Workspace
) -> list[dict[int, Leak]]:
    """Finds each batch's rows that match the text to exclude, if there is any."""
    if not excluded:
        return [{} for _ in batches]
    tasks = [excluded.plan([pair[:2] for pair in batch.pairs()]) for batch in batches]
    workspace.run([Stage("Looking for the text to exclude", " pairs", tasks)])
    return [task.result() for task in tasks]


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
        rated = _score_ratings(corpus.main_scorer, *ratings, settings, workspace)
    if corpus.screening:
        corpus.screening.fit_student()

    if rated and target_precision:
        return Calibration(rated.threshold(target_precision), rated)
    if settings.threshold is not None:
        return Calibration(settings.threshold, rated)
    # A budget asks for the best rows, however good they are.
    if corpus.budget != Budget():
        return Calibration(0, rated)
    if rated:
        return Calibration(rated.threshold(None), rated)
    model = corpus.main_scorer.model
    if corpus.screening:
        # A student's scores are less extreme than its teacher's, and would show too little junk.
        return Calibration(
            default_threshold(model, corpus.screening.scored_sample(), is_sample=True)
        )
    return Calibration(default_threshold(model, (batch for _, batch in corpus)))


def _score_ratings(
    scorer: Scorer,
    languages: Languages,
    ratings: RatedPairs,
    settings: FilterSettings,
    workspace: Workspace,
) -> RatedScores:
    """Scores the rated pairs, after refitting the scorer to them unless they come from a report.

    A report has shown its user a threshold on the scores as they are, which must then hold.
    """
    inputs = [InputPair(*pair) for pair in ratings.pairs]
    task = ExtractFeatures.for_pairs(
        inputs, languages, settings.without, workspace, full_depth=True
    )
    workspace.run([Stage("Scoring the rated pairs", " pairs", [task])])
    table = scorer.in_context(task.result(), languages)
    if not ratings.is_from_report:
        return scorer.refit(table, ratings.good)
    scored = scorer(table)
    require((scored.passes & ratings.good).any(), "--rated has no good pair that breaks no rule")
    return RatedScores(scored.scores, ratings.good, scored.passes, ratings.weights)


def screen(corpus: ScoredCorpus, threshold: float) -> None:
    """Step 3. Under `--screen`, spends the teacher's budget on the rows nearest to the cut."""
    if corpus.screening:
        for share_of_budget in ROUNDS:
            corpus.screening.run_round(corpus.cut(threshold), share_of_budget)


def decide(corpus: ScoredCorpus, threshold: float) -> Iterator[Verdict]:
    """Step 4. Keeps each row that breaks no rule, reaches the threshold and fits the budget."""
    cut, budget_cut = corpus.budget_cut(threshold)
    first_verdicts = None if corpus.repeated is None else FirstVerdicts(corpus.repeated)
    batches = zip(corpus.batches, corpus.leaks, corpus.without_duplicates(cut), strict=True)
    for task, leaks, (table, batch) in batches:
        scores, reasons, passes, spans = batch
        fits = passes.copy()
        fits[passes] = budget_cut.admit(scores[passes], table["words"][passes])
        is_good = passes & (scores >= threshold)
        reasons[is_good], spans[is_good] = np.where(fits[is_good], "", "over_budget"), 0
        pairs = task.pairs()
        if first_verdicts:
            is_repeat = np.array([pair.rule == "duplicate" for pair in pairs])
            verdicts = scores, reasons, spans
            first_verdicts.pass_on(table["text_hash"], is_repeat, reasons != "", verdicts)
        for row, (score, reason) in enumerate(zip(scores.tolist(), reasons, strict=True)):
            mismatch = fragments_at(spans[row], pairs[row]) if reason else ()
            yield Verdict(score, not reason, reason, mismatch, str(leaks.get(row, "")))


def judge_stream(
    pairs: Iterable[Sequence[str]],
    languages: Languages,
    settings: FilterSettings,
    workspace: Workspace,
) -> Iterator[Verdict]:
    """Runs all four steps on one corpus. The verdicts come as a stream, in its order."""
    corpus = score_rows([(languages, itertools.starmap(InputPair, pairs))], settings, workspace)
    threshold = calibrate(corpus, settings, workspace).threshold
    screen(corpus, threshold)
    return decide(corpus, threshold)
