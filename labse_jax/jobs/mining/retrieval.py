"""Turns both sides' nearest neighbours into candidate pairs, by margin scores.

A small job does this in memory, with `bitext.margins`. A large one runs the same steps as tasks:
each sentence's mean cosine to its neighbours, each sentence's best match, and an external merge
sort of those matches that also makes them one-to-one.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.bitext import margins
from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.search import Matches
from labse_jax.formats import vector_files
from labse_jax.formats.array_files import ArrayFile, ArrayFiles, write_arrays
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.neighbours import Merge, Neighbours
from labse_jax.jobs.mining.ranked_pairs import RankedPairs
from labse_jax.tasks.outputs import is_whole_file
from labse_jax.tasks.stages import Advance, Stage, Task, key_of, names_of

# The merge sort finds its bands' edges from this many sampled scores for each band.
_SAMPLES_PER_BAND = 64


class MarginRule(NamedTuple):
    """How candidates are scored and retrieved.

    Attributes:
        margin: As `--margin`.
        retrieval: As `--retrieval`.
        zeros_are_unreadable: Whether a cosine of exactly 0 is no match. It is so unless the user
            has brought the vectors, because sentences of unknown characters are embedded as zeros.
        searched: The neighbours that were searched for: one more than a margin uses, for decoys.
    """

    margin: str
    retrieval: str
    zeros_are_unreadable: bool
    searched: int

    def without_unreadable(self, matches: Matches) -> Matches:
        """Marks the matches of unreadable sentences as missing, with a cosine of minus infinity."""
        return margins.without_zero_cosines(matches) if self.zeros_are_unreadable else matches


def _read_pairs(path: str, start: int = 0, stop: int | None = None) -> MinedPairs:
    """Reads a range of the pairs in a file of proposals, or in a band."""
    file = ArrayFile(path)
    return MinedPairs(*(file.read(name, start, stop) for name in MinedPairs._fields))


def _as_one_table(tasks: Sequence[Task]) -> ArrayFiles:
    """Opens the outputs of one side's tasks, which have a row for each sentence, as one table."""
    return ArrayFiles([task.output for task in tasks], [task.size for task in tasks])


@dataclass(frozen=True)
class _AverageNeighbours:
    """Computes the mean neighbour cosine of each sentence in a tile, which begins at `start`."""

    merge: Merge
    start: int
    rule: MarginRule
    for_decoys: bool

    @property
    def size(self) -> int:
        """The number of sentences in the tile."""
        return self.merge.size

    @property
    def output(self) -> str:
        """The path of the means, named by a hash of the neighbours and the settings."""
        settings = self.for_decoys, self.rule.zeros_are_unreadable, self.rule.searched
        key = key_of(names_of([self.merge.output]), *settings)
        return f"{self.merge.folder}/neighbourhoods/{key}.safetensors"

    def neighbours(self) -> Iterator[Matches]:
        """Streams the k neighbours that a margin uses. For decoys, those are after the nearest."""
        for start in range(0, self.size, vector_files.PART_ROWS):
            found = self.merge.result(start, start + vector_files.PART_ROWS)
            yield margins.considered(self.rule.without_unreadable(found), self.for_decoys)

    def run(self, advance: Advance) -> None:
        """Writes the means."""
        means = [margins.neighbourhood(block) for block in self.neighbours()]
        write_arrays(self.output, {"mean": np.concatenate(means)})
        advance(self.size)


@dataclass(frozen=True)
class _Propose:
    """Finds the match with the best margin for each sentence in a tile.

    Attributes:
        tile: The sentences, with their neighbours.
        other_means: The mean neighbour cosines of the other side.
        is_forward: Whether the tile is of the source side.
        other_best: The other side's best matches, if only mutual ones are wanted.
    """

    tile: _AverageNeighbours
    other_means: ArrayFiles
    is_forward: bool
    other_best: ArrayFiles | None

    @property
    def size(self) -> int:
        """The number of sentences in the tile."""
        return self.tile.size

    @property
    def output(self) -> str:
        """The path of the best matches, named by a hash of the inputs, the rule and the side."""
        paths = [self.tile.output, *self.other_means.paths]
        if self.other_best:
            paths += self.other_best.paths
        key = key_of(names_of(paths), self.tile.start, self.tile.rule, self.is_forward)
        return f"{self.tile.merge.folder}/proposals/{key}.safetensors"

    def run(self, advance: Advance) -> None:
        """Writes each sentence's `best` match, and the same pairs sorted by score."""
        margin, blocks = self.tile.rule.margin, []
        for block in self.tile.neighbours():
            means = block.cosine
            if margin != "absolute":
                means = self.other_means.take("mean", block.nearest.ravel()).reshape(means.shape)
            blocks.append(margins.best_of_each(margin, block, means))
        best, scores = map(np.concatenate, zip(*blocks, strict=True))
        own = self.tile.start + np.arange(self.size)
        pairs = MinedPairs(own, best, scores) if self.is_forward else MinedPairs(best, own, scores)
        if self.other_best:
            pairs = pairs.take(self.other_best.take("best", best) == own)
        write_arrays(self.output, {"best": best, **pairs.best_first()._asdict()})
        advance(self.size)


@dataclass(frozen=True)
class _MergeProposals:
    """Merges sorted proposals into bands of scores. It holds one band, and a bit per sentence."""

    proposals: tuple[str, ...]
    sentences: tuple[int, ...]
    is_one_to_one: bool
    output: str

    @property
    def size(self) -> int:
        """The number of sentences on both sides."""
        return sum(self.sentences)

    def _band_path(self, number: int) -> str:
        """Names the file of one band of scores, beside the task's record."""
        return f"{self.output.removesuffix('.json')}-{number}.safetensors"

    def _band_bounds(self) -> np.ndarray:
        """Finds where each band begins in each file, as `[bands + 1, files]`.

        The edges are quantiles of a sample. Equal scores share a band, which keeps their order.
        """
        step = max(vector_files.PART_ROWS // _SAMPLES_PER_BAND, 1)
        samples = [-ArrayFile(path).read("score")[::step] for path in self.proposals]
        edges = np.unique(np.sort(np.concatenate(samples))[::_SAMPLES_PER_BAND])
        edges = np.concatenate([[-np.inf], edges[1:], [np.inf]], dtype=np.float32)
        scores = (-ArrayFile(path).read("score") for path in self.proposals)
        return np.stack([np.searchsorted(own, edges) for own in scores], axis=1)

    def run(self, advance: Advance) -> None:
        """Writes each band, greedily made one-to-one if asked, and last the list of their sizes."""
        matching, bounds, sizes = margins.OneToOne(*self.sentences), self._band_bounds(), []
        for number, (starts, stops) in enumerate(itertools.pairwise(bounds)):
            pieces = list(map(_read_pairs, self.proposals, starts, stops))
            band = MinedPairs.joined(pieces).best_first()
            if self.is_one_to_one:
                band = matching.first_uses(band)
            write_arrays(self._band_path(number), band._asdict())
            sizes.append(len(band.score))
            advance(self.size / (len(bounds) - 1))
        storage.write_json(self.output, sizes)

    def is_whole(self) -> bool:
        """Checks that every band that the output lists is whole."""
        bands = range(len(storage.read_json(self.output)))
        return all(is_whole_file(self._band_path(number)) for number in bands)

    def result(self) -> RankedPairs:
        """Opens the bands of the finished task."""
        sizes = storage.read_json(self.output)
        paths = [self._band_path(number) for number in range(len(sizes))]
        return RankedPairs(sum(sizes), lambda: map(_read_pairs, paths))


class _Plan(NamedTuple):
    """The tasks of each stage, in the order in which they run."""

    averages: list[_AverageNeighbours]
    backward: list[_Propose]
    forward: list[_Propose]
    merge: list[_MergeProposals]


def _plan(neighbours: Neighbours, rule: MarginRule, for_decoys: bool, folder: str) -> _Plan:
    """Plans the tasks that retrieve the candidates, or else the decoys."""
    sides = []
    for merges in neighbours.merges.values():
        starts = itertools.accumulate((merge.size for merge in merges), initial=0)
        tiles = zip(merges, starts, strict=False)
        sides.append([_AverageNeighbours(merge, start, rule, for_decoys) for merge, start in tiles])
    sources, targets = sides

    backward, forward = [], []
    if rule.retrieval != "fwd":
        backward = [_Propose(tile, _as_one_table(sources), False, None) for tile in targets]
    other_best = _as_one_table(backward) if rule.retrieval == "intersect" else None
    if rule.retrieval != "bwd":
        forward = [_Propose(tile, _as_one_table(targets), True, other_best) for tile in sources]

    proposals = tuple(task.output for task in (forward if other_best else forward + backward))
    output = f"{folder}/candidates/{key_of(names_of(proposals))}.json"
    merge = _MergeProposals(proposals, neighbours.rows, rule.retrieval == "max", output)
    averages = [] if rule.margin == "absolute" else sources + targets
    return _Plan(averages, backward, forward, [merge])


def retrieve_candidates(
    neighbours: Neighbours, rule: MarginRule, workspace: Workspace, needs_decoys: bool
) -> tuple[RankedPairs, MinedPairs | None]:
    """Retrieves the candidate pairs from a finished search, and a sample of decoys if needed.

    Decoys are retrieved in the same way, but without each sentence's nearest neighbour.
    """
    if sum(neighbours.rows) <= 2 * vector_files.PART_ROWS:
        forward, backward = map(rule.without_unreadable, neighbours.results())
        pairs, decoys = margins.with_decoys(forward, backward, rule.margin, rule.retrieval)
        return RankedPairs.in_memory(pairs), decoys
    plans = [_plan(neighbours, rule, False, workspace.folder)]
    if needs_decoys:
        plans.append(_plan(neighbours, rule, True, workspace.folder))
    names = "Averaging neighbours", "Matching targets", "Matching sources", "Choosing pairs"
    stages = []
    for number, name in enumerate(names):
        stages.append(Stage(name, " sentences", [task for plan in plans for task in plan[number]]))
    workspace.run(stages)
    sampled_decoys = plans[1].merge[0].result().sample() if needs_decoys else None
    return plans[0].merge[0].result(), sampled_decoys
