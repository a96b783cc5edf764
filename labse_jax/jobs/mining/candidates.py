"""Finds candidate pairs with one model: embeds, searches both ways, and retrieves by margin."""

from collections.abc import Sequence
from typing import NamedTuple

from labse_jax.bitext.margins import MinedPairs
from labse_jax.errors import require
from labse_jax.formats import vector_files
from labse_jax.formats.vector_files import Part
from labse_jax.jobs.bitext.deduplication import DistinctSentences
from labse_jax.jobs.bitext.embedding import plan_embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.neighbours import Neighbours, Search
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.mining.ranked_pairs import RankedPairs
from labse_jax.jobs.mining.retrieval import MarginRule, retrieve_candidates
from labse_jax.tasks.stages import Stage

# A side's vectors, if the user has brought them.
GivenVectors = list[Part] | None


class Candidates(NamedTuple):
    """The pairs that mining proposes, before any threshold.

    Attributes:
        pairs: Numbers of distinct sentences, best first.
        decoys: A sample of pairs that are known to be false, for estimating the threshold.
        is_exact: Whether the search was by brute force.
        searched_share: Under `--screen`, about what share of the sentences was searched.
        facts: The counts to print about screening or early exit.
    """

    pairs: RankedPairs
    decoys: MinedPairs | None
    is_exact: bool
    searched_share: float = 1
    facts: Facts | None = None


def search_vectors(
    sides: Sequence[Sequence[Part]],
    settings: MineSettings,
    workspace: Workspace,
    embedding: Stage | None = None,
    are_given: bool = False,
) -> Candidates:
    """Searches two sides' vectors both ways, and retrieves pairs by margin.

    Args:
        sides: The files of each side's vectors.
        settings: The flags.
        workspace: Runs the tasks.
        embedding: The stage that writes the vectors. Without one, a small search runs silently.
        are_given: Whether the user has brought all the vectors.
    """
    directions: tuple[str, ...] = ("forward", "backward")
    # Any other margin needs the neighbours of both sentences.
    if settings.margin == "absolute" and settings.retrieval in ("fwd", "bwd"):
        directions = ("forward",) if settings.retrieval == "fwd" else ("backward",)
    search = Search(settings.search, settings.neighbours + 1, settings.probes)
    neighbours = Neighbours(sides, search, workspace.folder, directions)
    if embedding:
        workspace.run([embedding, *neighbours.stages])
    elif sum(neighbours.rows) > vector_files.PART_ROWS:
        workspace.run(neighbours.stages)
    else:
        workspace.run_here(neighbours.stages)
    rule = MarginRule(settings.margin, settings.retrieval, not are_given, search.k)
    pairs, decoys = retrieve_candidates(neighbours, rule, workspace, settings.estimates_threshold)
    return Candidates(pairs, decoys, neighbours.is_exact)


def embed_and_search(
    sides: Sequence[DistinctSentences],
    settings: MineSettings,
    workspace: Workspace,
    given: Sequence[GivenVectors],
) -> Candidates:
    """Embeds each side that has no `given` vectors, and finds each sentence's best match."""
    to_embed = [iter(()) if x else side.all_texts() for side, x in zip(sides, given, strict=True)]
    embedded, embedding = plan_embedding(to_embed, workspace)
    vectors = [own or parts for own, parts in zip(given, embedded, strict=True)]
    widths = [side[0].dimension for side in vectors]
    require(
        widths[0] == widths[1],
        f"the source's vectors are {widths[0]} wide and the target's {widths[1]}; "
        "both must come from one model",
    )
    return search_vectors(vectors, settings, workspace, embedding, all(given))
