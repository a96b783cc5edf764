"""Scores the pairs of a corpus, and keeps the best if asked. `corpus select` runs this too."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from labse_jax.bitext.selection import Budget, RatedScores, as_written, keep_best
from labse_jax.errors import require
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.rows import ScoredPair
from labse_jax.formats.source_rows import OtherColumns, read_rows, with_declared_languages
from labse_jax.formats.sources import Source, parse_source
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.bitext.job import Job, Workspace, start_job
from labse_jax.jobs.bitext.options import Facts, WorkOptions, WrittenPairs
from labse_jax.jobs.bitext.ratings import RatedPairs, rating_facts, read_rated
from labse_jax.jobs.bitext.report import ScoreReport
from labse_jax.jobs.bitext.sentence_store import in_batches
from labse_jax.jobs.scoring.corpora import PairCorpus
from labse_jax.jobs.scoring.options import TARGET_PRECISION, SelectionOptions

log = logging.getLogger(__name__)


class PairScorer(Protocol):
    """A way of scoring pairs."""

    @property
    def name(self) -> str:
        """What the report calls the score."""

    @property
    def is_directed(self) -> bool:
        """Whether `en-de` and `de-en` must be scored apart."""

    def __call__(self, corpora: Sequence[PairCorpus], workspace: Workspace) -> None:
        """Sets each corpus's scores."""


class _Span(NamedTuple):
    """Where one input's rows lie in a corpus, and the languages of the sides as stored there."""

    corpus: PairCorpus
    rows: slice
    tags: tuple[str, ...]


class _Choice(NamedTuple):
    """Which input rows of each corpus are written, the threshold if any, and facts about it."""

    kept: dict[PairCorpus, np.ndarray]
    threshold: float | None
    facts: Facts


def _read_inputs(
    sources: Sequence[Source], columns: OtherColumns | None, is_directed: bool, job: Job
) -> list[_Span]:
    """Reads each input into the corpus of its language pair, with its other `columns` if given."""
    corpora: dict[tuple[str, ...], PairCorpus] = {}
    spans = []
    for source in sources:
        is_turned = source.languages not in corpora and source.languages[::-1] in corpora
        step = -1 if is_turned and not is_directed else 1
        languages = source.languages[::step]
        if languages not in corpora:
            corpora[languages] = PairCorpus(languages, job.folder)
        corpus = corpora[languages]
        for row in read_rows(source, job.reading):
            corpus.add(row.texts[::step], columns.placed(row) if columns else ())
        corpus.flush()
        spans.append(_Span(corpus, slice(corpus.rows, len(corpus)), source.tags[::step]))
        corpus.rows = len(corpus)
    return spans


def _add_rated(
    source: Source, corpora: Sequence[PairCorpus], job: Job
) -> tuple[PairCorpus, RatedPairs]:
    """Appends the rated pairs to their language pair's corpus, which a margin compares them with.

    Returns:
        That corpus, and the ratings.
    """
    matching = (corpus for corpus in corpora if {*corpus.languages} == {*source.languages})
    corpus = next(matching, corpora[0])
    rated = read_rated(source, corpus.languages, job.reading)
    for pair in rated.pairs:
        corpus.add(pair)
    corpus.flush()
    return corpus, rated


def _choose_rows(
    corpora: Sequence[PairCorpus],
    rated: tuple[PairCorpus, RatedPairs] | None,
    options: SelectionOptions,
) -> _Choice:
    """Applies the threshold, given or from ratings, and then each language pair's budget."""
    eligible = {}
    for corpus in corpora:
        eligible[corpus] = corpus.complete.copy() if options.filters else np.ones(len(corpus), bool)
        if options.drops_copies:
            eligible[corpus] &= ~corpus.copies

    threshold = options.threshold
    if rated:
        rated_corpus, (_, good, weights, _) = rated
        last = slice(rated_corpus.rows, None)
        scored = RatedScores(rated_corpus.scores[last], good, eligible[rated_corpus][last], weights)
        require(scored.eligible.any(), "every rated pair is a copy or lacks a side")
        threshold = scored.threshold(options.target_precision or TARGET_PRECISION)

    kept, facts = {}, Facts()
    for corpus in corpora:
        scores, own = corpus.scores[: corpus.rows], eligible[corpus][: corpus.rows]
        budget = Budget.of(corpus.rows, options.top_fraction, options.max_per_language)
        kept[corpus] = keep_best(scores, own, threshold, budget)
        if rated and threshold is not None and corpus is rated_corpus:
            is_over_budget = (kept[corpus] != keep_best(scores, own, threshold, Budget())).any()
            lowest_kept = float(as_written(scores[kept[corpus]]).min(initial=np.inf))
            facts = rating_facts(scored, lowest_kept if is_over_budget else threshold)
    return _Choice(kept, threshold, facts)


def _rows(spans: Sequence[_Span], choice: _Choice, flags_copies: bool) -> Iterator[ScoredPair]:
    """Yields the kept rows in the order of the inputs."""
    for corpus, span, tags in spans:
        kept = span.start + np.flatnonzero(choice.kept[corpus][span])
        for rows in in_batches(kept, embedding.PAIRS_AT_ONCE):
            cells = zip(rows, corpus.pairs(rows), corpus.other_cells(rows), strict=True)
            for row, (source, target), others in cells:
                if flags_copies:
                    others = ["copy" if corpus.copies[row] else "", *others]
                yield ScoredPair(float(corpus.scores[row]), source, target, tags, others)


def _report(choice: _Choice, title: str, score_name: str) -> ScoreReport:
    """Describes the HTML report, over the rows of all corpora that have both sides."""
    corpora = list(choice.kept)
    complete = np.concatenate([corpus.complete[: corpus.rows] for corpus in corpora])
    scores = np.concatenate([corpus.scores[: corpus.rows] for corpus in corpora])
    written = np.concatenate(list(choice.kept.values()))
    starts, rows = np.cumsum([0, *(corpus.rows for corpus in corpora)]), np.flatnonzero(complete)

    def texts(at: int) -> tuple[str, str]:
        number = int(np.searchsorted(starts, rows[at], "right")) - 1
        return corpora[number].pairs(rows[at : at + 1] - starts[number])[0]

    facts: Facts = {
        "Rows": len(complete),
        "With an empty side": int((~complete).sum()),
        "Untranslated copies": sum(int(corpus.copies[: corpus.rows].sum()) for corpus in corpora),
        **choice.facts,
    }
    if choice.threshold is not None:
        facts["Threshold"] = f"{choice.threshold:.6f}".rstrip("0").rstrip(".")
    facts["Rows written"] = int(written.sum())
    if len(corpora) > 1:
        for corpus, kept in choice.kept.items():
            facts[f"Of {'-'.join(corpus.languages)}"] = int(kept.sum())
    return ScoreReport(
        title, facts, score_name, scores[complete], written[complete], texts, choice.threshold
    )


def score_and_select(
    options: SelectionOptions,
    work_options: WorkOptions,
    scorer: PairScorer,
    other_inputs: Sequence[str] = (),
) -> WrittenPairs:
    """Reads the pairs, scores them, chooses among them, and writes those with a report.

    Args:
        options: The inputs, the output, and which rows to keep.
        work_options: The model and the work directory.
        scorer: Gives the scores.
        other_inputs: Pairs that the scorer reads, and that no output may overwrite.
    """
    named = [parse_source(spec, 2) for spec in options.pairs]
    rated_source = parse_source(options.rated, 2) if options.rated else None
    others = [parse_source(spec, 2) for spec in other_inputs]
    paths = [path for source in (*named, *others, rated_source) if source for path in source.paths]
    sources = [file for x in named for file in with_declared_languages(x, options.reading())]
    flags_copies = options.copies == "flag"
    has_others = options.keep_columns or flags_copies
    output = PairOutput.parse(options.output, [source.tags for source in sources], has_others)

    with start_job(work_options, options, paths) as job:
        columns = OtherColumns()
        kept_columns = columns if options.keep_columns else None
        spans = _read_inputs(sources, kept_columns, scorer.is_directed, job)
        corpora = list(dict.fromkeys(span.corpus for span in spans))
        require(any(corpus.complete.any() for corpus in corpora), f"{paths[0]} holds no pairs")
        rated = _add_rated(rated_source, corpora, job) if rated_source else None
        scorer(corpora, job)
        choice = _choose_rows(corpora, rated, options)
        report = _report(choice, f"Scores of {paths[0]}", scorer.name)
        names = ["copy", *columns.names] if flags_copies else columns.names
        written = job.write_results(output, _rows(spans, choice, flags_copies), report, names)
    if not (options.copies or options.drops_copies) and report.facts["Untranslated copies"]:
        log.warning("Untranslated copies score highest; --copies flag marks them")
    return written
