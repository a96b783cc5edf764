"""Aligns two documents, or pairs up and aligns those of two folders."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from labse_jax.bitext.alignment.documents import own_weights, pair_documents
from labse_jax.bitext.selection import as_written, is_copy
from labse_jax.formats.pair_output import UNPAIRED, PairOutput
from labse_jax.formats.rows import ScoredPair
from labse_jax.formats.sources import parse_source
from labse_jax.formats.vector_files import Vectors
from labse_jax.jobs.alignment.options import Aligning, AlignOptions
from labse_jax.jobs.alignment.sides import Side
from labse_jax.jobs.alignment.task import AlignDocuments
from labse_jax.jobs.bitext.embedding import embedded, embedding_stage
from labse_jax.jobs.bitext.job import Workspace, started
from labse_jax.jobs.bitext.options import Facts, WrittenPairs
from labse_jax.jobs.bitext.report import ScoreReport
from labse_jax.tasks.stages import Stage

_NAMED_UNPAIRED = 5
_DOUBTFUL = 0.8
_REVIEWED = 20_000

log = logging.getLogger(__name__)


class _Groups(NamedTuple):
    """`bounds` are rows of the two sides: start and stop of the source, then of the target."""

    bounds: np.ndarray
    cosines: np.ndarray
    confidences: np.ndarray

    @classmethod
    def of(cls, found: np.ndarray, origin: tuple[int, int]) -> "_Groups":
        sizes = found[:, :2].astype(np.int64)
        stops = origin + sizes.cumsum(axis=0)
        return cls(np.stack([stops - sizes, stops], axis=-1).reshape(-1, 4), *found[:, 2:].T)

    @classmethod
    def alone(cls, side: int, rows: range) -> "_Groups":
        found = np.tile([1 - side, side, UNPAIRED, 1], (len(rows), 1))
        return cls.of(found, (rows.start, rows.start))

    @property
    def sizes(self) -> np.ndarray:
        return self.bounds[:, 1::2] - self.bounds[:, ::2]

    def members(self, at: int) -> tuple[range, range]:
        return range(*self.bounds[at, :2]), range(*self.bounds[at, 2:])


def _partners(sides: list[Side]) -> tuple[dict[int, int], Facts]:
    if not any(side.is_many for side in sides):
        return {0: 0} if all(len(side.sentences) for side in sides) else {}, {}
    weights = [own_weights([*map(side.distinct, range(len(side.paths)))]) for side in sides]
    partners = dict(pair_documents(sides[0].document, sides[1].document, weights))
    facts: Facts = {"Pairs of documents": len(partners)}
    paired = set(partners), set(partners.values())
    for name, side, taken in zip(("Source", "Target"), sides, paired, strict=True):
        lonely = [path for number, path in enumerate(side.paths) if number not in taken]
        facts[f"{name} documents left over"] = len(lonely)
        for path in lonely[:_NAMED_UNPAIRED]:
            log.warning("No translation was found of %s", path)
    return partners, facts


def _aligned(sides: list[Side], how: Aligning, job: Workspace) -> tuple[_Groups, Facts]:
    """In the order of the source's documents, and then the target's that have no partner."""
    source, target = sides
    made = [embedded(side.sentences.distinct_texts(), job.encoder, job.folder) for side in sides]
    source.vectors, target.vectors = (Vectors(parts) for parts, _ in made)
    job.run([embedding_stage([task for _, tasks in made for task in tasks])])
    partners, facts = _partners(sides)
    tasks = {
        a: AlignDocuments.of([(source, a), (target, b)], job.encoder, how.max_group, job.folder)
        for a, b in partners.items()
    }
    job.run([Stage("Aligning", " sentences", list(tasks.values()))])
    results = [
        _Groups.of(tasks[n].result(), (source.rows(n).start, target.rows(partners[n]).start))
        if n in partners
        else _Groups.alone(0, source.rows(n))
        for n in range(len(source.paths))
    ]
    lonely = sorted(set(range(len(target.paths))) - set(partners.values()))
    results += [_Groups.alone(1, target.rows(number)) for number in lonely]
    return _Groups(*map(np.concatenate, zip(*results, strict=True))), facts


def _texts(sides: list[Side], groups: _Groups, at: int) -> tuple[str, str]:
    rows, columns = groups.members(at)
    return sides[0].text(rows), sides[1].text(columns)


def _chosen(sides: list[Side], groups: _Groups, how: Aligning) -> tuple[np.ndarray, np.ndarray]:
    """Which groups are written, and which are untranslated copies."""
    is_pair = groups.sizes.min(axis=1) > 0
    copies, kept = is_pair.copy(), np.ones_like(is_pair)
    copies[is_pair] = [
        is_copy(*_texts(sides, groups, at)) for at in np.flatnonzero(is_pair).tolist()
    ]
    for values, least in (
        (groups.cosines, how.threshold),
        (groups.confidences, how.min_confidence),
    ):
        if least is not None:
            kept &= is_pair & (as_written(values) >= least)
    return kept & ~(copies & (how.copies == "drop")), copies


def _review(sides: list[Side], groups: _Groups, kept: np.ndarray) -> list[dict[str, Any]]:
    rows = []
    for at in range(min(len(kept), _REVIEWED)):
        texts, confidence = _texts(sides, groups, at), groups.confidences[at]
        kind = "unaligned" if not all(texts) else "doubtful" if confidence < _DOUBTFUL else "sure"
        places = [side.place(own) for side, own in zip(sides, groups.members(at), strict=True)]
        cells = list(zip(texts, places, strict=True))
        rows.append({"cells": cells, "kind": kind, "confidence": confidence, "kept": kept[at]})
    return rows


def align(how: AlignOptions) -> WrittenPairs:
    sources = [parse_source(spec, 1, folders=True) for spec in (how.source, how.target)]
    languages = tuple(source.tags[0] for source in sources)
    paths = [path for source in sources for path in source.paths]
    names = ["source_lines", "target_lines"] * how.ids + ["confidence"] * how.confidence
    names += ["copy"] * (how.copies == "flag")
    output = PairOutput.parse(how.output, [languages], bool(names))
    with started(how, how, paths) as job:
        sides = [Side.read(source, job, how.split, how.unwrap) for source in sources]
        groups, facts = _aligned(sides, how, job)
        kept, copies = _chosen(sides, groups, how)

        def rows() -> Iterator[ScoredPair]:
            for at in np.flatnonzero(kept).tolist():
                members = zip(sides, groups.members(at), strict=True)
                others = [side.place(own) for side, own in members if how.ids]
                others += [f"{groups.confidences[at]:.3f}"] * how.confidence
                others += ["copy" * bool(copies[at])] * (how.copies == "flag")
                texts = _texts(sides, groups, at)
                yield ScoredPair(float(groups.cosines[at]), *texts, languages, others)

        sizes = groups.sizes
        pairs = np.flatnonzero(sizes.all(axis=1))
        shapes, counts = np.unique(sizes[pairs], axis=0, return_counts=True)
        if unreadable := sum(side.unreadable for side in sides):
            facts["Unreadable files"] = unreadable
        facts |= {
            "Source sentences": len(sides[0].sentences),
            "Target sentences": len(sides[1].sentences),
            **{f"{m}-{n} groups": int(c) for (m, n), c in zip(shapes, counts, strict=True)},
            "Doubtful groups": int((groups.confidences[pairs] < _DOUBTFUL).sum()),
            "Untranslated copies": int(copies.sum()),
            "Unaligned source sentences": int((sizes[:, 1] == 0).sum()),
            "Unaligned target sentences": int((sizes[:, 0] == 0).sum()),
            "Rows written": int(kept.sum()),
        }
        report = ScoreReport(
            "Alignment of {} and {}".format(*(_name(side.paths) for side in sides)),
            facts,
            "cosine",
            groups.cosines[pairs],
            kept[pairs],
            lambda at: _texts(sides, groups, pairs[at]),
            how.threshold,
            "alignment.html",
            {"review": _review(sides, groups, kept), "groups": len(kept), "doubtful": _DOUBTFUL},
        )
        return job.finish(output, rows(), report, names)


def _name(paths: list[str]) -> str:
    return paths[0] if len(paths) == 1 else f"{len(paths):,} documents"


def align_texts(
    sources: Iterable[str], targets: Iterable[str], how: Aligning, job: Workspace
) -> Iterator[tuple[float, tuple[int, ...], tuple[int, ...], float]]:
    sides, places = [Side(job.sentences()), Side(job.sentences())], []
    for side, name, texts in zip(sides, ("sources", "targets"), (sources, targets), strict=True):
        lines = ["", *texts]
        filled = [(text, at, not lines[at]) for at, text in enumerate(lines[1:]) if text]
        side.add(name, filled)
        places.append(tuple(at for _, at, _ in filled))
    groups, _ = _aligned(sides, how, job)
    for at in np.flatnonzero(_chosen(sides, groups, how)[0]).tolist():
        rows, columns = groups.members(at)
        members = places[0][rows.start : rows.stop], places[1][columns.start : columns.stop]
        yield float(groups.cosines[at]), *members, float(groups.confidences[at])
