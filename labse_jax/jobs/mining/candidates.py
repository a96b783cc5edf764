"""Proposes pairs: with one model, or with a student that chooses what its teacher reads."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.margins import MinedPairs
from labse_jax.errors import require
from labse_jax.formats import vector_files
from labse_jax.formats.vector_files import Part
from labse_jax.jobs.bitext.embedding import embedded, embedding_stage, in_runs
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.neighbours import Neighbours, Search
from labse_jax.jobs.bitext.screening import TIMED_TEXTS, students_workspace, teachers_share
from labse_jax.jobs.mining.choice import MarginRule, Ranked, ranked_with_decoys
from labse_jax.jobs.mining.options import Matching
from labse_jax.jobs.mining.screening import Shortlist
from labse_jax.jobs.mining.sides import DistinctSentences
from labse_jax.jobs.mining.thresholds import is_estimated

# Each side's sentences, and their vectors if the user has brought them.
Read = list[tuple[DistinctSentences, list[Part] | None]]
_SHARE = 0.1
# The teacher's margins need some neighbours, however small the share.
_FEWEST = 150


class Candidates(NamedTuple):
    """Pairs of distinct sentences, best first. After screening, they are from a `shortlist`."""

    pairs: Ranked
    decoys: MinedPairs | None
    is_exact: bool
    shortlist: Shortlist | None = None


def _searched(
    job: Workspace, given: Sequence[Iterator[str] | list[Part]], how: Matching
) -> Candidates:
    made = [
        (side, []) if isinstance(side, list) else embedded(side, job.encoder, job.folder)
        for side in given
    ]
    sides = [parts for parts, _ in made]
    widths = [side[0].dimension for side in sides]
    require(
        widths[0] == widths[1],
        f"the source's vectors are {widths[0]} wide and the target's {widths[1]}; "
        "both must come from one model",
    )
    one_way = {"fwd": ("forward",), "bwd": ("backward",)} if how.margin == "absolute" else {}
    directions = one_way.get(how.retrieval, ("forward", "backward"))
    search = Search(how.search, how.neighbours + 1, how.probes)
    neighbours = Neighbours(sides, search, job.folder, directions)
    if not is_estimated(how) and not neighbours.is_done:
        # The first release had no decoys, and kept one neighbour less.
        kept = Neighbours(
            sides, dataclasses.replace(search, k=how.neighbours), job.folder, directions
        )
        neighbours = kept if kept.is_done else neighbours
    job.run([embedding_stage([task for _, tasks in made for task in tasks]), *neighbours.stages])
    rule = MarginRule(
        how.margin, how.retrieval, not all(isinstance(side, list) for side in given), search.k
    )
    pairs, decoys = ranked_with_decoys(neighbours, rule, job, is_estimated(how))
    return Candidates(pairs, decoys, neighbours.is_exact)


def _texts(side: DistinctSentences, sentences: np.ndarray) -> Iterator[str]:
    for some in in_runs(sentences, vector_files.PART_ROWS):
        yield from side.texts(some)


def candidates(job: Workspace, read: Read, how: Matching) -> Candidates:
    sides = [side for side, _ in read]
    require(
        how.margin == "absolute" or max(map(len, sides)) > 1,
        "each side has one distinct sentence, which leaves a margin nothing to compare with; "
        "use --margin absolute",
    )
    whole = [parts or side.distinct_texts() for side, parts in read]
    if not how.screen:
        return _searched(job, whole, how)
    require(not any(parts for _, parts in read), "--screen takes text, not ready vectors")
    rough = dataclasses.replace(how, margin="distance", retrieval="max")
    proposed, _, is_exact, *_ = _searched(
        students_workspace(how, job), [side.distinct_texts() for side in sides], rough
    )
    total = sum(map(len, sides))
    sample = [
        x for side in sides for x in itertools.islice(side.distinct_texts(), TIMED_TEXTS // 2)
    ]
    budget = max(round(teachers_share(how, _SHARE, job, sample, total) * total / 2), _FEWEST)
    if 2 * budget >= total or not proposed.size:
        return _searched(job, whole, how)
    shortlist = Shortlist.of(proposed, budget)
    judged, decoys, *_ = _searched(job, list(map(_texts, sides, shortlist.pairs)), how)
    pairs = shortlist.renumbered(MinedPairs.joined(list(judged.bands())))
    return Candidates(
        Ranked.of(pairs), decoys and shortlist.renumbered(decoys), is_exact, shortlist
    )
