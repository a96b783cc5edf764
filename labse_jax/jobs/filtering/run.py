"""The `filter` command: reads the rows, takes them through `steps`, and writes the outputs."""

import itertools
import logging
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from labse_jax.bitext.judging.scorer import Languages, Scorer
from labse_jax.errors import require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import (
    OtherColumns,
    SkippedRow,
    read_rows_and_skipped,
    with_declared_languages,
)
from labse_jax.formats.sources import Source, parse_either, parse_source
from labse_jax.jobs.bitext.exclusion import ExcludedText
from labse_jax.jobs.bitext.job import Job, start_job
from labse_jax.jobs.bitext.options import Facts, WrittenPairs
from labse_jax.jobs.bitext.rating_sample import CUT_FLAGS, rating_sample
from labse_jax.jobs.bitext.ratings import RatedPairs, rating_facts, read_rated
from labse_jax.jobs.filtering import steps
from labse_jax.jobs.filtering.options import FilterOptions
from labse_jax.jobs.filtering.outputs import FilterOutputs, shown_texts
from labse_jax.jobs.filtering.report import Reservoir, VerdictTally, precision_recall_points
from labse_jax.jobs.filtering.tasks import InputPair
from labse_jax.jobs.flags import command_line
from labse_jax.jobs.pages import write_page

# Below this trust, most misaligned pairs are kept.
_WEAK_TRUST = 0.4
# The rows to rate are drawn from a uniform sample of this many.
_RATABLE_ROWS = 20_000

log = logging.getLogger(__name__)


def _read_pairs(file: Source, reading: Reading, columns: OtherColumns) -> Iterator[InputPair]:
    """Yields each row's pair, and notes its other columns. A skipped row is "unreadable"."""
    for row in read_rows_and_skipped(file, reading):
        if isinstance(row, SkippedRow):
            yield InputPair("", "", "unreadable")
        else:
            columns.placed(row)
            yield InputPair(*row.texts)


def _read_ratings(
    rated: Source, files: Sequence[Source], reading: Reading
) -> tuple[Languages, RatedPairs]:
    """Reads `--rated` as pairs of the input that has its languages, or else of the first input."""
    matching = (file for file in files if {*file.languages} == {*rated.languages})
    languages = next(matching, files[0]).languages
    return languages, read_rated(rated, languages, reading)


def _rating_sample(
    corpus: steps.ScoredCorpus, threshold: float, options: FilterOptions
) -> dict[str, Any] | None:
    """Draws rows to rate, from those of the first language pair that the score decides."""
    cut, reservoir = corpus.cut(threshold), Reservoir[Any](_RATABLE_ROWS, random.Random(0))
    for task, (_, batch) in zip(corpus.batches, corpus.without_duplicates(cut), strict=True):
        if task.languages == corpus.batches[0].languages:
            for row in itertools.compress(
                zip(batch.scores, task.pairs(), strict=True), batch.passes
            ):
                reservoir.add(row)
    scores = np.array([score for score, _ in reservoir.items])
    command = command_line("filter", options, CUT_FLAGS)
    return rating_sample(scores, lambda at: reservoir.items[at][1][:2], cut, command)


def _evidence_facts(scorer: Scorer) -> Facts:
    """Says what each language pair was judged by, and warns where the encoder is of little use."""
    facts: Facts = {}
    by_encoder = "token matches" if scorer.model.encoder_digest else "cosine"
    for languages, statistics in scorer.statistics.items():
        name = "-".join(languages)
        facts[f"Evidence for {name}"] = f"rules, text, {by_encoder} at {statistics.trust:.0%}"
        if statistics.trust < _WEAK_TRUST:
            log.warning(
                "The encoder tells little about %s, so misaligned pairs of like length are kept. "
                "Add the language to it, or give --rated",
                name,
            )
    return facts


def _facts(
    corpus: steps.ScoredCorpus, calibration: steps.Calibration, tally: VerdictTally, job: Job
) -> Facts:
    """Gathers the counts that the command prints."""
    facts: Facts = {"Rows": tally.counts.total()}
    for reason, count in tally.counts.most_common():
        if reason:
            facts[f"Rejected: {reason}"] = count
    facts.update(job.reading.facts())
    facts.update(_evidence_facts(corpus.main_scorer))
    if calibration.rated:
        facts.update(rating_facts(calibration.rated, corpus.cut(calibration.threshold)))
    if corpus.screening:
        facts.update(corpus.screening.facts(corpus.cut(calibration.threshold)))
    return {**facts, "Threshold": f"{calibration.threshold:g}", "Rows written": tally.counts[""]}


def _curve(corpus: steps.ScoredCorpus, calibration: steps.Calibration) -> dict[str, Any]:
    """Returns what the report needs to draw precision against recall, if there are ratings."""
    if not calibration.rated:
        return {}
    precision, recall = calibration.rated.precision_and_recall(corpus.cut(calibration.threshold))
    return {"curve": precision_recall_points(calibration.rated), "chosen": (recall, precision)}


def filter_files(options: FilterOptions) -> WrittenPairs:
    """Runs the `filter` command."""
    sources = [parse_source(spec, 2) for spec in options.pairs]
    rated = parse_source(options.rated, 2) if options.rated else None
    tests = [parse_either(spec) for spec in options.exclude]
    paths = [path for source in (*sources, *tests, rated) if source for path in source.paths]
    files = [file for x in sources for file in with_declared_languages(x, options.reading())]
    outputs = FilterOutputs(options, files)

    with start_job(options, options, paths, [options.rejected, options.scores]) as job:
        columns = OtherColumns()
        ratings = _read_ratings(rated, files, job.reading) if rated else None
        corpora = ((file.languages, _read_pairs(file, job.reading, columns)) for file in files)
        excluded = ExcludedText(tests, job.reading, job) if tests else None
        corpus = steps.score_rows(corpora, options, job, excluded)
        require(corpus.batches, f"{paths[0]} holds no pairs")
        calibration = steps.calibrate(corpus, options, job, ratings, options.target_precision)
        steps.screen(corpus, calibration.threshold)
        outputs.write(lambda: steps.decide(corpus, calibration.threshold), columns)

        tally = VerdictTally()
        for _, row, verdict in outputs.judged_rows(steps.decide(corpus, calibration.threshold)):
            tally.add(verdict, shown_texts(row))
        facts = _facts(corpus, calibration, tally, job)
        if job.report_path:
            write_page(
                job.report_path,
                "filter.html",
                title=f"Filtering of {paths[0]}",
                facts=facts,
                command=command_line("filter", options),
                sample=None if rated else _rating_sample(corpus, calibration.threshold, options),
                model=job.encoder.name,
                **tally.examples(),
                **_curve(corpus, calibration),
            )
        return job.result(tally.counts[""], facts)
