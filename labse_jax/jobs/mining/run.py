"""Finds the translations in two collections of sentences."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.selection import as_written, is_copy
from labse_jax.errors import require
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.rows import ScoredPair
from labse_jax.formats.sources import parse_source
from labse_jax.formats.vector_files import Part
from labse_jax.jobs.bitext.deduplication import DistinctSentences, deduplicate
from labse_jax.jobs.bitext.embedding import parts_of_given_vectors
from labse_jax.jobs.bitext.folders import choose_files
from labse_jax.jobs.bitext.job import Job, Workspace, start_job
from labse_jax.jobs.bitext.options import Facts, WrittenPairs
from labse_jax.jobs.bitext.rating_sample import CUT_FLAGS, rating_sample
from labse_jax.jobs.bitext.ratings import RatedPairs, read_rated
from labse_jax.jobs.bitext.report import ScoreReport, score_name
from labse_jax.jobs.bitext.sentence_store import RowWriter, StoredRows
from labse_jax.jobs.flags import command_line
from labse_jax.jobs.mining.candidates import Candidates, GivenVectors, embed_and_search
from labse_jax.jobs.mining.early_exit import can_exit_early, mine_with_early_exit
from labse_jax.jobs.mining.inputs import (
    MiningInput,
    identity_for_mining,
    parse_side,
    store_row_numbers,
)
from labse_jax.jobs.mining.options import MineOptions, MineSettings
from labse_jax.jobs.mining.screening import screen
from labse_jax.jobs.mining.thresholds import Cut, threshold_from_ratings, threshold_without_ratings

_COPIES, _WRITTEN = "Untranslated copies above the threshold", "Pairs written"

log = logging.getLogger(__name__)


class Match(NamedTuple):
    """A mined pair: its score, and the positions of its two sentences in the inputs."""

    score: float
    source: int
    target: int


class FlaggedMatch(NamedTuple):
    """A `Match` with the column that `copies="flag"` adds: whether both sides are the same text."""

    score: float
    source: int
    target: int
    copy: bool


@dataclass(frozen=True)
class _Mined:
    """The candidates of a run and their threshold. `sample` is an even sample of them."""

    sides: Sequence[DistinctSentences]
    candidates: Candidates
    sample: MinedPairs
    cut: Cut
    has_text: bool

    def texts(self, pairs: MinedPairs) -> list[tuple[str, str]]:
        """Looks up the two sentences of each pair."""
        sources, targets = self.sides[0].texts(pairs.source), self.sides[1].texts(pairs.target)
        return list(zip(sources, targets, strict=True))

    def are_copies(self, texts: Sequence[tuple[str, str]]) -> np.ndarray:
        """Tells which pairs are untranslated copies. Row numbers that stand for text are none."""
        return np.array([self.has_text and is_copy(*pair) for pair in texts], bool)

    def accepted(self) -> Iterator[MinedPairs]:
        """Streams the candidates that reach the threshold, a band at a time."""
        return self.candidates.pairs.bands_above(self.cut.threshold)


def _mine_sides(
    sides: Sequence[DistinctSentences],
    settings: MineSettings,
    workspace: Workspace,
    given: Sequence[GivenVectors] = (None, None),
    rated: RatedPairs | None = None,
    has_text: bool = True,
) -> _Mined:
    """Finds the candidates, and chooses their threshold."""
    require(
        settings.margin == "absolute" or max(map(len, sides)) > 1,
        "each side has one distinct sentence, which leaves a margin nothing to compare with; "
        "use --margin absolute",
    )
    require(not (settings.screen and any(given)), "--screen takes text, not ready vectors")
    candidates = None
    if settings.screen:
        candidates = screen(sides, settings, workspace)
    elif not (rated or any(given)) and can_exit_early(sides, settings, workspace):
        candidates = mine_with_early_exit(sides, settings, workspace)
    candidates = candidates or embed_and_search(sides, settings, workspace, given)
    sample = candidates.pairs.sample()
    if rated:
        cut = threshold_from_ratings(candidates.pairs, sides, rated, settings.target_precision)
    else:
        lookups = [side.texts for side in sides] if has_text else []
        cut = threshold_without_ratings(
            sample, candidates.decoys, settings, lookups, candidates.searched_share
        )
    if cut.warning:
        log.warning("%s", cut.warning)
    return _Mined(sides, candidates, sample, cut, has_text)


def _read_sides(
    inputs: Sequence[MiningInput], keeps_ids: bool, job: Job
) -> tuple[list[DistinctSentences], list[GivenVectors]]:
    """Stores and deduplicates both inputs, and selects the distinct rows of any given vectors."""
    stored, files = zip(*(side.store(keeps_ids, job) for side in inputs), strict=True)
    sides = deduplicate(stored, job, joins_labels=keeps_ids)
    given = []
    for named, side, file in zip(inputs, sides, files, strict=True):
        require(len(side), f"{named.name} holds no sentences")
        given.append(file and parts_of_given_vectors(side.first_rows_by_part(), file, job.folder))
    return sides, given


def _facts(mined: _Mined, retrieval: str) -> Facts:
    """Gathers the counts that are known before the pairs are written."""
    (source, target), candidates = mined.sides, mined.candidates
    return {
        "Source lines": len(source.stored),
        "Distinct source sentences": len(source),
        "Target lines": len(target.stored),
        "Distinct target sentences": len(target),
        "Search": "exact" if candidates.is_exact else "approximate",
        "Retrieval": retrieval,
        "Candidate pairs": candidates.pairs.size,
        "Threshold": f"{mined.cut.threshold:g}",
        **mined.cut.facts,
        **(candidates.facts or {}),
    }


def _rows(
    mined: _Mined, tags: tuple[str, ...], options: MineOptions, facts: Facts
) -> Iterator[ScoredPair]:
    """Yields the output's rows, best first. Once all are out, adds their counts to `facts`."""
    copies = written = 0
    for band in mined.accepted():
        texts = mined.texts(band)
        are_copies = mined.are_copies(texts)
        copies += int(are_copies.sum())
        columns = []
        if options.ids:
            columns.append(mined.sides[0].joined_labels(band.source))
            columns.append(mined.sides[1].joined_labels(band.target))
        if options.copies == "flag":
            columns.append(["copy" if copy else "" for copy in are_copies])
        for at, pair in enumerate(texts):
            if not (are_copies[at] and options.copies == "drop"):
                written += 1
                yield ScoredPair(float(band.score[at]), *pair, tags, [x[at] for x in columns])
    facts.update({_COPIES: copies, _WRITTEN: written})


def _report(mined: _Mined, title: str, facts: Facts, options: MineOptions) -> ScoreReport:
    """Describes the HTML report, which is drawn from the sample of the candidates."""
    sample = mined.sample
    kept = as_written(sample.score) >= mined.cut.threshold
    if options.copies == "drop":
        kept[kept] = ~mined.are_copies(mined.texts(sample.take(kept)))

    def texts(at: int) -> tuple[str, str]:
        return mined.texts(sample.take(slice(at, at + 1)))[0]

    command = command_line("mine", options, CUT_FLAGS)
    to_rate = mined.has_text and rating_sample(sample.score, texts, mined.cut.threshold, command)
    return ScoreReport(
        title,
        facts,
        score_name(options.margin),
        sample.score,
        kept,
        texts,
        mined.cut.threshold,
        template_values={"sample": to_rate},
        precisions=mined.cut.precisions,
        stride=mined.candidates.pairs.stride,
    )


def mine(options: MineOptions) -> WrittenPairs:
    """Runs the `mine` command: reads both sides, mines them, and writes the pairs and a report."""
    sources = [parse_side(options.source), parse_side(options.target)]
    vectors = options.source_vectors, options.target_vectors
    rated_source = parse_source(options.rated, 2) if options.rated else None
    paths = [path for path in (*sources[0].paths, *sources[1].paths, *vectors) if path]
    if rated_source:
        paths += rated_source.paths
    tags = tuple(source.tags[0] for source in sources)
    column_names = ["source_id", "target_id"] if options.ids else []
    if options.copies == "flag":
        column_names.append("copy")
    output = PairOutput.parse(options.output, [tags], bool(column_names))

    with start_job(options, options, paths) as job:
        chosen = choose_files(sources, job.reading, keeps_copies=False)
        inputs = [
            MiningInput(source, own, options.dimension, options.dtype)
            for source, own in zip(chosen, vectors, strict=True)
        ]
        sides, given = _read_sides(inputs, options.ids, job)
        rated = read_rated(rated_source, tags, job.reading) if rated_source else None
        has_text = all(side.has_text for side in inputs)
        mined = _mine_sides(sides, options, job, given, rated, has_text)
        facts = _facts(mined, options.retrieval)
        title = f"Pairs mined from {inputs[0].name} and {inputs[1].name}"
        rows, report = _rows(mined, tags, options, facts), _report(mined, title, facts, options)
        return job.write_results(output, rows, report, column_names)


def _store_in_memory(
    side: Iterable[str] | np.ndarray, folder: str
) -> tuple[StoredRows, Part | None]:
    """Copies texts, or a matrix of vectors, to the work directory."""
    writer = RowWriter(folder, has_labels=False)
    if not isinstance(side, np.ndarray):
        for text in side:
            writer.add(text, identity=identity_for_mining(text))
        return writer.flush(), None
    content = side.astype("<f4").tobytes()
    vectors = Part(f"{folder}/vectors/{hashlib.sha256(content).hexdigest()[:32]}.raw", *side.shape)
    storage.write_bytes(vectors.path, content)
    store_row_numbers(vectors, writer)
    return writer.flush(), vectors


def mine_in_memory(
    inputs: Sequence[Iterable[str] | np.ndarray], settings: MineSettings, workspace: Workspace
) -> Iterator[FlaggedMatch]:
    """Mines two collections of texts or vectors. A repeat has the position of its first row."""
    stored, files = zip(*(_store_in_memory(side, workspace.folder) for side in inputs), strict=True)
    sides = deduplicate(stored, workspace)
    if not all(map(len, sides)):
        return
    given = [
        file and parts_of_given_vectors(side.first_rows_by_part(), file, workspace.folder)
        for side, file in zip(sides, files, strict=True)
    ]
    mined = _mine_sides(sides, settings, workspace, given, has_text=not any(files))
    for band in mined.accepted():
        sources, targets = sides[0].first_rows(band.source), sides[1].first_rows(band.target)
        columns = band.score, sources, targets, mined.are_copies(mined.texts(band))
        for match in map(FlaggedMatch, *(column.tolist() for column in columns)):
            if not (match.copy and settings.copies == "drop"):
                yield match
