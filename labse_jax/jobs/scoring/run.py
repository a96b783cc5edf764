"""Scores the pairs of a corpus, and filters it."""

import array
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from labse_jax.bitext.selection import Selection, is_copy, threshold_for_precision
from labse_jax.errors import require
from labse_jax.formats.pair_output import UNPAIRED, PairOutput
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import ScoredPair
from labse_jax.formats.source_rows import OtherColumns, read_rows, with_declared_languages
from labse_jax.formats.sources import Source, parse_source
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.bitext.job import Workspace, started
from labse_jax.jobs.bitext.options import Facts, WorkOptions, WrittenPairs
from labse_jax.jobs.bitext.ratings import read_rated
from labse_jax.jobs.bitext.report import ScoreReport
from labse_jax.jobs.scoring.options import TARGET_PRECISION, Keeping, Similarity

log = logging.getLogger(__name__)


class ScoredRows:
    """The rows of one language pair. Rated rows come last, and are scored but not written."""

    def __init__(self, languages: tuple[str, ...], job: Workspace) -> None:
        self.languages = languages
        self.sides = job.sentences(), job.sentences()
        self.rows = 0
        self.ratings: list[bool] = []
        self._complete, self._copies = array.array("b"), array.array("b")
        self.scores = np.empty(0, np.float32)

    def add(self, texts: Sequence[str], others: Sequence[str] = ()) -> None:
        complete = all(texts)
        for side, text, labels in zip(self.sides, texts, (others, ()), strict=True):
            # Half a pair needs no vector, and is nobody's neighbour.
            side.add(text, labels, None if complete else b"")
        self._complete.append(complete)
        self._copies.append(complete and is_copy(*texts))

    @property
    def complete(self) -> np.ndarray:
        return np.frombuffer(self._complete, bool)

    @property
    def copies(self) -> np.ndarray:
        return np.frombuffer(self._copies, bool)

    def texts(self, row: int) -> tuple[str, str]:
        return self.sides[0].text(row), self.sides[1].text(row)

    def pairs(self, rows: np.ndarray) -> list[tuple[str, str]]:
        return [self.texts(row) for row in rows]

    def in_batches(self) -> list[np.ndarray]:
        return embedding.in_runs(np.flatnonzero(self.complete), embedding.PAIRS_AT_ONCE)

    def set_scores(self, batches: Sequence[np.ndarray]) -> None:
        self.scores = np.full(len(self.complete), UNPAIRED, np.float32)
        if batches:
            self.scores[self.complete] = np.concatenate(batches)


class RowScorer(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self, corpora: Sequence[ScoredRows], job: Workspace) -> None:
        """Sets each corpus's scores."""


def _add_rated(
    rated: Source, corpora: dict[tuple[str, ...], ScoredRows], reading: Reading
) -> ScoredRows:
    """Among the rows of its own language pair, which a margin compares it with."""
    corpus = corpora.get(rated.languages) or next(iter(corpora.values()))
    pairs, corpus.ratings = read_rated(rated, corpus.languages, reading)
    for pair in pairs:
        corpus.add(pair)
    return corpus


def _calibrate(corpus: ScoredRows, usable: np.ndarray, precision: float) -> tuple[float, Facts]:
    """On the rated pairs that a filter could keep."""
    usable, good = usable[corpus.rows :], np.array(corpus.ratings)
    require(usable.any(), "every rated pair is a copy or lacks a side")
    scores = corpus.scores[corpus.rows :]
    threshold = threshold_for_precision(scores[usable], good[usable], precision)
    kept = Selection(threshold).kept(scores, usable)
    return threshold, {
        "Rated pairs": len(good),
        "Precision on them": f"{good[kept].mean():.1%}",
        "Recall on them": f"{good[kept].sum() / good.sum():.1%}",
    }


def score(
    how: Keeping, work: WorkOptions, scorer: RowScorer, also_read: Sequence[str] = ()
) -> WrittenPairs:
    sources = [parse_source(spec, 2) for spec in how.pairs]
    labelled = parse_source(how.rated, 2) if how.rated else None
    others = [parse_source(spec, 2) for spec in also_read]
    paths = [path for source in (*sources, *others, labelled) if source for path in source.paths]
    sources = [file for x in sources for file in with_declared_languages(x, how.reading())]
    has_others = how.keep_columns or how.copies == "flag"
    output = PairOutput.parse(how.output, [source.tags for source in sources], has_others)
    selection = Selection(how.threshold, how.top_fraction, how.max_per_language)
    filters = bool(labelled) or selection != Selection()
    drops_copies = how.copies == "drop" or (how.copies is None and filters)
    with started(work, how, paths) as job:
        corpora: dict[tuple[str, ...], ScoredRows] = {}
        # Each input's corpus, its rows there, whether its sides are turned there, and its tags.
        spans: list[tuple[ScoredRows, range, bool, tuple[str, ...]]] = []
        columns = OtherColumns()
        for source in sources:
            turned = source.languages not in corpora and source.languages[::-1] in corpora
            # A word match depends on which side is the translation.
            turned &= not (isinstance(work, Similarity) and work.match_words)
            pair = source.languages[::-1] if turned else source.languages
            corpus = corpora[pair] = corpora.get(pair) or ScoredRows(pair, job)
            for row in read_rows(source, job.reading):
                corpus.add(
                    row.texts[:: -1 if turned else 1],
                    columns.placed(row) if how.keep_columns else (),
                )
            spans.append((corpus, range(corpus.rows, len(corpus.sides[0])), turned, source.tags))
            corpus.rows = len(corpus.sides[0])
        require(any(c.complete.any() for c in corpora.values()), f"{paths[0]} holds no pairs")
        rated = labelled and _add_rated(labelled, corpora, job.reading)

        scorer(list(corpora.values()), job)

        usable = {c: c.complete & ~(c.copies & drops_copies) for c in corpora.values()}
        calibration = Facts()
        if rated:
            precision = how.target_precision or TARGET_PRECISION
            threshold, calibration = _calibrate(rated, usable[rated], precision)
            selection = replace(selection, threshold=threshold)
        kept = {
            c: selection.kept(c.scores[: c.rows], usable[c][: c.rows])
            if filters
            else ~(c.copies & drops_copies)[: c.rows]
            for c in corpora.values()
        }

        def rows() -> Iterator[ScoredPair]:
            for corpus, span, turned, tags in spans:
                step = -1 if turned else 1
                for row in (row for row in span if kept[corpus][row]):
                    left, right = corpus.texts(row)[::step]
                    flag = ["copy" * bool(corpus.copies[row])] * (how.copies == "flag")
                    others = flag + corpus.sides[0].labels(row)
                    value = float(corpus.scores[row])
                    yield ScoredPair(value, left, right, tags, others)

        report = _report(kept, paths[0], scorer.name, selection.threshold, calibration)
        written = job.finish(
            output, rows(), report, ["copy"] * (how.copies == "flag") + columns.names
        )
        if not how.copies and not drops_copies and report.facts["Untranslated copies"]:
            log.warning("Untranslated copies score highest; --copies flag marks them")
    return written


def _report(
    kept: dict[ScoredRows, np.ndarray], path: str, name: str, threshold: float | None, more: Facts
) -> ScoreReport:
    corpora = list(kept)
    complete = np.concatenate([c.complete[: c.rows] for c in corpora])
    written = np.concatenate(list(kept.values()))
    starts, rows = np.cumsum([0, *(c.rows for c in corpora)]), np.flatnonzero(complete)

    def texts(at: int) -> tuple[str, str]:
        number = int(np.searchsorted(starts, rows[at], "right")) - 1
        return corpora[number].texts(rows[at] - starts[number])

    facts: Facts = {
        "Rows": len(complete),
        "With an empty side": int((~complete).sum()),
        "Untranslated copies": sum(int(c.copies[: c.rows].sum()) for c in corpora),
        **more,
        **({} if threshold is None else {"Threshold": f"{threshold:.6f}".rstrip("0").rstrip(".")}),
        "Rows written": int(written.sum()),
        **{f"Of {'-'.join(c.languages)}": int(kept[c].sum()) for c in corpora if corpora[1:]},
    }
    scores = np.concatenate([c.scores[: c.rows] for c in corpora])[complete]
    return ScoreReport(
        f"Scores of {path}", facts, name, scores, written[complete], texts, threshold
    )
