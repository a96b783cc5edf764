"""Finds the translations in two collections of sentences."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.selection import as_written, is_copy
from labse_jax.display.tables import printable
from labse_jax.errors import require
from labse_jax.formats import vector_files
from labse_jax.formats.files import extension
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.registry import format_of
from labse_jax.formats.rows import ScoredPair
from labse_jax.formats.source_rows import read_rows
from labse_jax.formats.sources import Source, parse_source
from labse_jax.formats.vector_files import Part
from labse_jax.jobs.bitext.documents import read_sentences
from labse_jax.jobs.bitext.embedding import ready_made
from labse_jax.jobs.bitext.job import Job, Workspace, started
from labse_jax.jobs.bitext.options import Facts, WrittenPairs
from labse_jax.jobs.bitext.ratings import read_rated
from labse_jax.jobs.bitext.report import ScoreReport, score_name
from labse_jax.jobs.mining.candidates import candidates
from labse_jax.jobs.mining.choice import Ranked
from labse_jax.jobs.mining.chunks import Chunks, LabelledLine, stored_in_chunks
from labse_jax.jobs.mining.options import Matching, MineOptions
from labse_jax.jobs.mining.sides import DistinctSentences, distinct_sides
from labse_jax.jobs.mining.thresholds import by_ratings, estimated

_COPIES, _WRITTEN = "Untranslated copies at or above it", "Pairs written"
_READ = "Sentences that the teacher read"


@dataclass(frozen=True)
class Input:
    """Text, text with its vectors, or vectors alone. The last two fields describe a raw file."""

    source: Source
    vectors: str | None
    dimension: int | None
    dtype: str | None

    @property
    def has_text(self) -> bool:
        return extension(self.source.paths[0]) not in vector_files.EXTENSIONS

    @property
    def name(self) -> str:
        return ", ".join(self.source.paths[:3]) + ", ..." * (len(self.source.paths) > 3)


def _identity(text: str) -> bytes:
    """A line without letters, such as a row of dashes or a number, translates nothing."""
    return text.encode() if any(map(str.isalpha, text)) else b""


def _named_texts(source: Source, job: Job) -> Iterator[tuple[str, str]]:
    """Each with its id, or else its place."""
    for part in source.files:
        file = source.only(part)
        name = f"{printable(os.path.basename(part[0]))}:" * (len(source.paths) > 1)
        if format_of(part[0]).read_document:
            found = read_sentences(file, job.reading, True, False)
            yield from ((sentence.text, f"{name}{sentence.place}") for sentence in found)
            continue
        for row in read_rows(file, job.reading):
            yield row.texts[0], next(filter(None, row.others), f"{name}{row.line}")


def _vectors_as_lines(whole: Part) -> Iterator[LabelledLine]:
    vectors = (vector for rows in vector_files.checked_rows(whole) for vector in rows)
    for number, vector in enumerate(vectors, 1):
        yield str(number), str(number), vector.tobytes() if vector.any() else b""


def _read(side: Input, has_ids: bool, job: Job) -> tuple[Chunks, Part | None]:
    """The side's lines with their ids, and their vectors if the user has brought them."""
    paths = side.source.paths
    if not side.has_text:
        require(
            len(paths) == 1 and not side.vectors, f"{side.name}: a side has one file of vectors"
        )
        whole = vector_files.describe(paths[0], None, side.dimension, side.dtype)
        return stored_in_chunks(_vectors_as_lines(whole), has_ids, job.folder), whole
    identity = str.encode if side.vectors else _identity
    lines = ((text, name, identity(text)) for text, name in _named_texts(side.source, job))
    chunks = stored_in_chunks(lines, has_ids, job.folder)
    if not side.vectors:
        return chunks, None
    whole = vector_files.describe(side.vectors, sum(chunks.rows), side.dimension, side.dtype)
    for _ in vector_files.checked_rows(whole):
        pass
    return chunks, whole


def _above(pairs: Ranked, threshold: float) -> Iterator[MinedPairs]:
    for band in pairs.bands():
        yield band.take(as_written(band.score) >= threshold)
        if (as_written(band.score[-1:]) < threshold).any():
            return


def _texts(sides: Sequence[DistinctSentences], pairs: MinedPairs) -> list[tuple[str, str]]:
    return list(zip(sides[0].texts(pairs.source), sides[1].texts(pairs.target), strict=True))


def mine(rule: MineOptions) -> WrittenPairs:
    inputs = [
        Input(parse_source(spec, 1), vectors, rule.dimension, rule.dtype)
        for spec, vectors in (
            (rule.source, rule.source_vectors),
            (rule.target, rule.target_vectors),
        )
    ]
    languages = tuple(side.source.tags[0] for side in inputs)
    paths = [path for side in inputs for path in (*side.source.paths, side.vectors) if path]
    rated = parse_source(rule.rated, 2) if rule.rated else None
    paths += rated.paths if rated else []
    output = PairOutput.parse(rule.output, [languages], rule.ids or rule.copies == "flag")
    with started(rule, rule, paths) as job:
        chunks, brought = zip(*(_read(side, rule.ids, job) for side in inputs), strict=True)
        sides, read = distinct_sides(chunks, job), []
        for given, side, whole in zip(inputs, sides, brought, strict=True):
            require(len(side), f"{given.name} holds no sentences")
            read.append((side, whole and ready_made(side.rows_by_part(), whole, job.folder)))
        codes = tuple(side.source.languages[0] for side in inputs)
        ratings = rated and read_rated(rated, codes, job.reading)
        pairs, decoys, is_exact, shortlist = candidates(job, read, rule)
        sample, has_text = pairs.sample(), all(side.has_text for side in inputs)
        threshold, estimates, precisions = (
            by_ratings(pairs, sides, ratings, rule)
            if ratings
            else estimated(sample, decoys, rule, [side.texts for side in sides if has_text])
        )
        counts = {_COPIES: 0, _WRITTEN: 0}
        facts: Facts = {
            "Source lines": sides[0].lines,
            "Distinct source sentences": len(sides[0]),
            "Target lines": sides[1].lines,
            "Distinct target sentences": len(sides[1]),
            "Search": "exact" if is_exact else "approximate",
            "Retrieval": rule.retrieval,
            **({_READ: 2 * len(shortlist.chances)} if shortlist else {}),
            "Candidate pairs": pairs.size,
            "Threshold": f"{threshold:g}",
            **estimates,
        }

        def rows() -> Iterator[ScoredPair]:
            for band in _above(pairs, threshold):
                ids = list(map(DistinctSentences.labels, sides, band)) if rule.ids else []
                for at, texts in enumerate(_texts(sides, band)):
                    copy = has_text and is_copy(*texts)
                    counts[_COPIES] += copy
                    if not (copy and rule.copies == "drop"):
                        counts[_WRITTEN] += 1
                        others = [x[at] for x in ids] + ["copy" * copy] * (rule.copies == "flag")
                        yield ScoredPair(float(band.score[at]), *texts, languages, others)
            facts.update(counts)
            if shortlist:
                facts.update(shortlist.losses(MinedPairs.joined([*_above(pairs, threshold)])))

        kept = as_written(sample.score) >= threshold
        if has_text and rule.copies == "drop":
            kept[kept] = [not is_copy(*texts) for texts in _texts(sides, sample.take(kept))]
        report = ScoreReport(
            f"Pairs mined from {inputs[0].name} and {inputs[1].name}",
            facts,
            score_name(rule.margin),
            sample.score,
            kept,
            lambda at: _texts(sides, sample.take(slice(at, at + 1)))[0],
            threshold,
            precisions=precisions,
            stride=pairs.stride,
        )
        names = ["source_id", "target_id"] * rule.ids + ["copy"] * (rule.copies == "flag")
        return job.finish(output, rows(), report, names)


def mine_texts(
    sources: Iterable[str], targets: Iterable[str], how: Matching, job: Workspace
) -> Iterator[tuple[float, int, int, bool]]:
    """Yields each pair's score, its two positions, and whether it is a copy."""
    lines = (((text, "", _identity(text)) for text in texts) for texts in (sources, targets))
    sides = distinct_sides([stored_in_chunks(x, False, job.folder) for x in lines], job)
    if not all(map(len, sides)):
        return
    pairs, decoys, *_ = candidates(job, [(side, None) for side in sides], how)
    cut = estimated(pairs.sample(), decoys, how, [side.texts for side in sides])
    for band in _above(pairs, cut.threshold):
        lefts, rights = (rows.tolist() for rows in map(DistinctSentences.first_rows, sides, band))
        for at, texts in enumerate(_texts(sides, band)):
            copy = is_copy(*texts)
            if not (copy and how.copies == "drop"):
                yield float(band.score[at]), lefts[at], rights[at], copy
