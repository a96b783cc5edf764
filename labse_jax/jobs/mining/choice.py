"""The tasks that turn both sides' neighbours into candidate pairs, best first."""

import itertools
from collections.abc import Callable, Iterator, Sequence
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
from labse_jax.tasks.outputs import is_whole_file
from labse_jax.tasks.stages import Advance, Stage, key_of, names_of

_SAMPLES_PER_BAND = 64


class Ranked(NamedTuple):
    """Pairs, best first, which are read a band of scores at a time."""

    size: int
    bands: Callable[[], Iterator[MinedPairs]]

    @classmethod
    def of(cls, pairs: MinedPairs) -> "Ranked":
        return cls(len(pairs.score), lambda: iter([pairs]))

    def where(self, wanted: Callable[[MinedPairs, np.ndarray], np.ndarray]) -> MinedPairs:
        """`wanted` gets each band and its ranks."""
        chosen, start = [], 0
        for band in self.bands():
            chosen.append(band.take(wanted(band, start + np.arange(len(band.score)))))
            start += len(band.score)
        return MinedPairs.joined(chosen)

    @property
    def stride(self) -> int:
        return max(-(-self.size // (4 * vector_files.PART_ROWS)), 1)

    def sample(self) -> MinedPairs:
        """The best pair, and one in every `stride` after it."""
        return self.where(lambda _, ranks: ranks % self.stride == 0)


class MarginRule(NamedTuple):
    """What is unreadable has a vector of zeros, unless the user has brought the vectors."""

    margin: str
    retrieval: str
    zeros_are_unreadable: bool
    searched: int

    def applied(self, matches: Matches) -> Matches:
        if missing := self.searched - matches.cosine.shape[1]:
            none = Matches.none(len(matches.cosine), missing)
            matches = Matches(*map(np.hstack, zip(matches, none, strict=True)))
        unreadable = (matches.cosine == 0) & self.zeros_are_unreadable
        return matches._replace(cosine=np.where(unreadable, -np.inf, matches.cosine))


def _read(path: str, start: int = 0, stop: int | None = None) -> MinedPairs:
    file = ArrayFile(path)
    return MinedPairs(*(file.read(name, start, stop) for name in MinedPairs._fields))


def _files(tasks: Sequence["_Around | _Propose"]) -> ArrayFiles:
    return ArrayFiles([task.output for task in tasks], [task.size for task in tasks])


@dataclass(frozen=True)
class _Around:
    """The neighbourhoods of the sentences of one tile, which begins with the sentence `start`."""

    merge: Merge
    start: int
    rule: MarginRule
    for_decoys: bool

    @property
    def size(self) -> int:
        return self.merge.size

    @property
    def output(self) -> str:
        key = key_of(
            names_of([self.merge.output]),
            self.for_decoys,
            self.rule.zeros_are_unreadable,
            self.rule.searched,
        )
        return f"{self.merge.folder}/neighbourhoods/{key}.safetensors"

    def blocks(self) -> Iterator[Matches]:
        for start in range(0, self.size, vector_files.PART_ROWS):
            found = self.rule.applied(self.merge.result(start, start + vector_files.PART_ROWS))
            yield margins.considered(found, self.for_decoys)

    def run(self, advance: Advance) -> None:
        means = [margins.neighbourhood(block) for block in self.blocks()]
        write_arrays(self.output, {"mean": np.concatenate(means)})
        advance(self.size)


@dataclass(frozen=True)
class _Propose:
    """Each sentence's `best` match, and those pairs sorted. `mutual` holds the other side's."""

    own: _Around
    others: ArrayFiles
    is_forward: bool
    mutual: ArrayFiles | None

    @property
    def size(self) -> int:
        return self.own.size

    @property
    def output(self) -> str:
        paths = [self.own.output, *self.others.paths, *(self.mutual.paths if self.mutual else ())]
        key = key_of(names_of(paths), self.own.start, self.own.rule, self.is_forward)
        return f"{self.own.merge.folder}/proposals/{key}.safetensors"

    def run(self, advance: Advance) -> None:
        margin, blocks = self.own.rule.margin, []
        for block in self.own.blocks():
            around = block.cosine
            if margin != "absolute":
                around = self.others.take("mean", block.nearest.ravel()).reshape(around.shape)
            blocks.append(margins.best_of_each(margin, block, around))
        best, scores = map(np.concatenate, zip(*blocks, strict=True))
        own = self.own.start + np.arange(self.size)
        pairs = MinedPairs(own, best, scores) if self.is_forward else MinedPairs(best, own, scores)
        if self.mutual:
            pairs = pairs.take(self.mutual.take("best", best) == own)
        write_arrays(self.output, {"best": best, **pairs.best_first()._asdict()})
        advance(self.size)


@dataclass(frozen=True)
class _Choose:
    """Merges sorted proposals into bands. It holds one band, and a bit for each sentence."""

    proposals: tuple[str, ...]
    sentences: tuple[int, ...]
    is_one_to_one: bool
    output: str

    @property
    def size(self) -> int:
        return sum(self.sentences)

    def _band(self, number: int) -> str:
        return f"{self.output.removesuffix('.json')}-{number}.safetensors"

    def _bounds(self) -> np.ndarray:
        """Where each band begins in each file. Equal scores share a band, to keep their order."""
        step = max(vector_files.PART_ROWS // _SAMPLES_PER_BAND, 1)
        samples = [-ArrayFile(path).read("score")[::step] for path in self.proposals]
        cuts = np.unique(np.sort(np.concatenate(samples))[::_SAMPLES_PER_BAND])
        cuts = np.concatenate([[-np.inf], cuts[1:], [np.inf]], dtype=np.float32)
        scores = (-ArrayFile(path).read("score") for path in self.proposals)
        return np.stack([np.searchsorted(own, cuts) for own in scores], axis=1)

    def run(self, advance: Advance) -> None:
        unused, bounds, sizes = margins.OneToOne(*self.sentences), self._bounds(), []
        for number, (starts, stops) in enumerate(itertools.pairwise(bounds)):
            band = MinedPairs.joined(list(map(_read, self.proposals, starts, stops))).best_first()
            band = unused.first_uses(band) if self.is_one_to_one else band
            write_arrays(self._band(number), band._asdict())
            sizes.append(len(band.score))
            advance(self.size / (len(bounds) - 1))
        storage.write_json(self.output, sizes)

    def is_whole(self) -> bool:
        return all(is_whole_file(self._band(n)) for n in range(len(storage.read_json(self.output))))

    def result(self) -> Ranked:
        sizes = storage.read_json(self.output)
        return Ranked(sum(sizes), lambda: (_read(self._band(n)) for n in range(len(sizes))))


def _plan(neighbours: Neighbours, rule: MarginRule, for_decoys: bool, folder: str) -> list[list]:
    """The tasks of each stage."""
    sources, targets = (
        [
            _Around(merge, start, rule, for_decoys)
            for merge, start in zip(
                merges, itertools.accumulate((x.size for x in merges), initial=0), strict=False
            )
        ]
        for merges in neighbours.merges.values()
    )
    of_sources, of_targets = _files(sources), _files(targets)
    back = [_Propose(x, of_sources, False, None) for x in targets if rule.retrieval != "fwd"]
    mutual = _files(back) if rule.retrieval == "intersect" else None
    ahead = [_Propose(x, of_targets, True, mutual) for x in sources if rule.retrieval != "bwd"]
    proposals = tuple(task.output for task in (ahead if mutual else ahead + back))
    output = f"{folder}/candidates/{key_of(names_of(proposals))}.json"
    choose = _Choose(proposals, neighbours.rows, rule.retrieval == "max", output)
    return [sources + targets if rule.margin != "absolute" else [], back, ahead, [choose]]


def ranked_with_decoys(
    neighbours: Neighbours, rule: MarginRule, job: Workspace, needs_decoys: bool
) -> tuple[Ranked, MinedPairs | None]:
    """The candidates, and a sample of the decoys."""
    if sum(neighbours.rows) <= 2 * vector_files.PART_ROWS:
        forward, backward = map(rule.applied, neighbours.results())
        pairs, found = margins.with_decoys(forward, backward, rule.margin, rule.retrieval)
        return Ranked.of(pairs), found
    real = _plan(neighbours, rule, False, job.folder)
    decoys = _plan(neighbours, rule, True, job.folder) if needs_decoys else [[]] * len(real)
    names = "Averaging neighbours", "Matching targets", "Matching sources", "Choosing pairs"
    job.run([Stage(x, " sentences", a + b) for x, a, b in zip(names, real, decoys, strict=True)])
    return real[-1][0].result(), decoys[-1][0].result().sample() if needs_decoys else None
