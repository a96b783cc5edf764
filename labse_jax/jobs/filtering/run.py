"""Filters a corpus: its rows are read once to be judged, and again for each output."""

import dataclasses
import logging
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from labse_jax.bitext.selection import threshold_for_best_f, threshold_for_precision
from labse_jax.errors import require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import (
    OtherColumns,
    SkippedRow,
    read_rows_and_skipped,
    with_declared_languages,
)
from labse_jax.formats.sources import Source, parse_source
from labse_jax.jobs.bitext.job import Job, started
from labse_jax.jobs.bitext.options import Facts, WrittenPairs
from labse_jax.jobs.bitext.ratings import read_rated
from labse_jax.jobs.filtering.options import FilterOptions
from labse_jax.jobs.filtering.outputs import FilterOutputs, shown_texts
from labse_jax.jobs.filtering.report import ReasonCounts, curve
from labse_jax.jobs.filtering.tasks import Pair
from labse_jax.jobs.filtering.verdicts import Judgement
from labse_jax.jobs.pages import write_page

log = logging.getLogger(__name__)


def _pairs(file: Source, reading: Reading, columns: OtherColumns) -> Iterator[Pair]:
    for row in read_rows_and_skipped(file, reading):
        if isinstance(row, SkippedRow):
            yield "unreadable"
        else:
            columns.placed(row)
            yield row.texts


def _refit(
    judgement: Judgement, rated: Source, how: FilterOptions, job: Job
) -> tuple[Facts, dict[str, Any]]:
    known = [task.languages for task in judgement.tasks]
    languages = rated.languages if rated.languages in known else known[0]
    pairs, ratings = read_rated(rated, languages, job.reading)
    good = np.array(ratings)
    scores = judgement.refit(pairs, good, languages).round(6)
    if how.target_precision:
        judgement.threshold = threshold_for_precision(scores, good, how.target_precision)
    elif how.threshold is None and judgement.threshold:
        judgement.threshold = threshold_for_best_f(scores, good)
    kept = (scores >= judgement.threshold) & (scores > 0)
    recall, precision = good[kept].sum() / good.sum(), good[kept].sum() / max(kept.sum(), 1)
    facts: Facts = {
        "Rated pairs": len(good),
        "Precision on them, cross-validated": f"{precision:.1%}",
        "Recall on them, cross-validated": f"{recall:.1%}",
    }
    return facts, {"curve": curve(scores, good), "chosen": (recall, precision)}


def _command(how: FilterOptions) -> str:
    words = ["labse-jax", "filter", *how.pairs]
    for field in dataclasses.fields(how):
        value = getattr(how, field.name)
        if field.name not in ("pairs", "progress") and value not in (field.default, []):
            values = value if isinstance(value, list | tuple) else [value]
            words += [f"--{field.name}" + f"={x}" * (x is not True) for x in values]
    return shlex.join(words)


def filter_files(how: FilterOptions) -> WrittenPairs:
    sources = [parse_source(spec, 2) for spec in how.pairs]
    rated = parse_source(how.rated, 2) if how.rated else None
    paths = [path for source in (*sources, rated) if source for path in source.paths]
    files = [file for x in sources for file in with_declared_languages(x, how.reading())]
    outputs = FilterOutputs(how, files)
    with started(how, how, paths, [how.rejected, how.scores]) as job:
        columns, tally = OtherColumns(), ReasonCounts()
        corpora = ((file.languages, _pairs(file, job.reading, columns)) for file in files)
        judgement = Judgement(corpora, how, job)
        require(judgement.tasks, f"{paths[0]} holds no pairs")
        calibration, drawing = _refit(judgement, rated, how, job) if rated else ({}, {})
        if not judgement.scorer.is_calibrated:
            log.warning(
                "The filter was fitted with LaBSE. This model's cosines are rescaled from the "
                "corpus, so scores are only rough chances; --rated calibrates them"
            )

        outputs.write(judgement.verdicts, columns)
        for _, row, verdict in outputs.judged_rows(judgement.verdicts()):
            tally.add(verdict, shown_texts(row))
        facts: Facts = {
            "Rows": tally.counts.total(),
            **{f"Rejected: {reason}": n for reason, n in tally.counts.most_common() if reason},
            **{k: n for k, n in job.reading.facts().items() if k.startswith("Left out")},
            **calibration,
            **judgement.audit(),
            "Threshold": f"{judgement.threshold:g}",
            "Rows written": tally.counts[""],
        }
        if job.report_path:
            page = {"title": f"Filtering of {paths[0]}", "facts": facts, "command": _command(how)}
            details = {"model": job.encoder.name, **tally.details(), **drawing}
            write_page(job.report_path, "filter.html", **page, **details)
        return job.reported(tally.counts[""], facts)
