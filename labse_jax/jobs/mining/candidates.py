"""Proposes pairs: with one model, or with a student that chooses what its teacher encodes."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.screened_mining import Shortlist, inclusion_probabilities
from labse_jax.errors import require
from labse_jax.formats import vector_files
from labse_jax.formats.vector_files import Part
from labse_jax.jobs.bitext.deduplication import DistinctSentences
from labse_jax.jobs.bitext.embedding import plan_embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.neighbours import Neighbours, Search
from labse_jax.jobs.bitext.screening import TIMED_TEXTS, student_workspace, teacher_share
from labse_jax.jobs.bitext.sentence_store import in_batches
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.mining.ranked_pairs import RankedPairs
from labse_jax.jobs.mining.retrieval import MarginRule, retrieve_candidates

# A side's vectors, if the user has brought them.
GivenVectors = list[Part] | None
# Set by judgement: several times the share of BUCC's sentences that have a translation.
_DEFAULT_TEACHER_SHARE = 0.1
# The teacher's margins need some neighbours, however small its share.
_MIN_SHORTLIST = 150


class Candidates(NamedTuple):
    """The pairs that mining proposes, before any threshold.

    Attributes:
        pairs: Numbers of distinct sentences, best first.
        decoys: A sample of pairs that are known to be false, for estimating the threshold.
        is_exact: Whether the search was by brute force.
        shortlist: Under `--screen`, the student's proposals that the teacher checked.
    """

    pairs: RankedPairs
    decoys: MinedPairs | None
    is_exact: bool
    shortlist: Shortlist | None = None


def _embed_and_search(
    texts: Sequence[Iterator[str]],
    settings: MineSettings,
    workspace: Workspace,
    given: Sequence[GivenVectors] = (None, None),
) -> Candidates:
    """Embeds each side that has no `given` vectors, searches both ways, and retrieves by margin."""
    to_embed = [iter(()) if vectors else side for side, vectors in zip(texts, given, strict=True)]
    embedded, embedding = plan_embedding(to_embed, workspace)
    sides = [vectors or parts for vectors, parts in zip(given, embedded, strict=True)]
    widths = [side[0].dimension for side in sides]
    require(
        widths[0] == widths[1],
        f"the source's vectors are {widths[0]} wide and the target's {widths[1]}; "
        "both must come from one model",
    )
    directions: tuple[str, ...] = ("forward", "backward")
    # Any other margin needs the neighbours of both sentences.
    if settings.margin == "absolute" and settings.retrieval in ("fwd", "bwd"):
        directions = ("forward",) if settings.retrieval == "fwd" else ("backward",)
    search = Search(settings.search, settings.neighbours + 1, settings.probes)
    neighbours = Neighbours(sides, search, workspace.folder, directions)
    workspace.run([embedding, *neighbours.stages])
    rule = MarginRule(settings.margin, settings.retrieval, not all(given), search.k)
    pairs, decoys = retrieve_candidates(neighbours, rule, workspace, settings.estimates_threshold)
    return Candidates(pairs, decoys, neighbours.is_exact)


def _stream_texts(side: DistinctSentences, sentences: np.ndarray) -> Iterator[str]:
    """Yields the texts of these sentences, reading a part at a time."""
    for batch in in_batches(sentences, vector_files.PART_ROWS):
        yield from side.texts(batch)


def _draw_shortlist(proposed: RankedPairs, budget: int) -> Shortlist:
    """Draws about `budget` of the student's proposals, each with its inclusion probability."""
    random, of_drawn = np.random.default_rng(0), []

    def is_drawn(_: MinedPairs, ranks: np.ndarray) -> np.ndarray:
        probabilities = inclusion_probabilities(ranks, proposed.size, budget)
        drawn = random.random(len(ranks)) < probabilities
        of_drawn.append(probabilities[drawn])
        return drawn

    return Shortlist(proposed.select(is_drawn), np.concatenate(of_drawn))


def _screen(
    sides: Sequence[DistinctSentences], settings: MineSettings, workspace: Workspace
) -> Candidates | None:
    """Mines everything with the student, and then its best proposals again with the teacher.

    Returns:
        None if screening would save nothing, so that the teacher should mine it all.
    """
    generous = dataclasses.replace(settings, margin="distance", retrieval="max")
    student = student_workspace(settings, workspace, [side.all_texts() for side in sides])
    proposed = _embed_and_search([side.all_texts() for side in sides], generous, student)

    total = sum(map(len, sides))
    sample = [x for side in sides for x in itertools.islice(side.all_texts(), TIMED_TEXTS // 2)]
    share = teacher_share(settings, _DEFAULT_TEACHER_SHARE, workspace, sample, total)
    budget = max(round(share * total / 2), _MIN_SHORTLIST)
    if 2 * budget >= total or not proposed.pairs.size:
        return None

    shortlist = _draw_shortlist(proposed.pairs, budget)
    texts = list(map(_stream_texts, sides, (shortlist.pairs.source, shortlist.pairs.target)))
    checked = _embed_and_search(texts, settings, workspace)
    pairs = shortlist.to_sentence_numbers(MinedPairs.joined(list(checked.pairs.bands())))
    decoys = checked.decoys and shortlist.to_sentence_numbers(checked.decoys)
    return Candidates(RankedPairs.in_memory(pairs), decoys, proposed.is_exact, shortlist)


def find_candidates(
    sides: Sequence[DistinctSentences],
    settings: MineSettings,
    workspace: Workspace,
    given: Sequence[GivenVectors] = (None, None),
) -> Candidates:
    """Finds each sentence's best match on the other side, by nearest neighbours and margins."""
    require(
        settings.margin == "absolute" or max(map(len, sides)) > 1,
        "each side has one distinct sentence, which leaves a margin nothing to compare with; "
        "use --margin absolute",
    )
    if settings.screen:
        require(not any(given), "--screen takes text, not ready vectors")
        if screened := _screen(sides, settings, workspace):
            return screened
    return _embed_and_search([side.all_texts() for side in sides], settings, workspace, given)
