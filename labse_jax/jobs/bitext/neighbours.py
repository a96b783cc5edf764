"""The tasks that find both sides' nearest neighbours: index, search and merge."""

import copy
import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.bitext.search import Matches, nearest_both_ways
from labse_jax.errors import UserError
from labse_jax.formats import vector_files
from labse_jax.formats.array_files import ArrayFile, write_arrays
from labse_jax.formats.vector_files import PART_ROWS, Part, Vectors
from labse_jax.jobs.bitext.options import SearchOptions
from labse_jax.tasks.stages import Advance, Stage, key_of

# Exact search is used up to this many cosines, and when a side is too small to repay an index.
# The limits lie about where `benchmarks/search.py` has the two take the same time.
EXACT_PRODUCTS = 10**10
EXACT_SIDE = 50_000
SMALLEST_INDEX = 1000
# How many parts of each side a task takes.
EXACT_PARTS, INDEX_PARTS, QUERY_PARTS = 2, 256, 16
_DIRECTIONS = ("forward", "backward")
_INDEX_END = b"end of the index"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Search:
    """The method (auto, exact or approximate), the k of k-NN, and the lists to probe."""

    method: str
    k: int
    probes: int

    @classmethod
    def of(cls, options: SearchOptions) -> "Search":
        """Takes the values of the flags."""
        return cls(options.search, options.neighbours, options.probes)

    def is_exact(self, sources: int, targets: int) -> bool:
        """Decides between brute force and an index, for sides of these sizes."""
        if self.method == "auto":
            return sources * targets <= EXACT_PRODUCTS or min(sources, targets) <= EXACT_SIDE
        if self.method == "approximate" and min(sources, targets) < SMALLEST_INDEX:
            log.info("A side has under %d distinct sentences: searching exactly", SMALLEST_INDEX)
            return True
        return self.method == "exact"


class _Tile(NamedTuple):
    """Some of a side's parts, the first of which begins at its row `start`."""

    start: int
    parts: tuple[Part, ...]

    @property
    def rows(self) -> int:
        """The number of vectors in the tile."""
        return sum(part.rows for part in self.parts)

    @property
    def key(self) -> str:
        """A hash of the tile's content, for naming the results of searches."""
        return key_of(*(part.key for part in self.parts))


def _tiles(parts: Sequence[Part], max_parts: int) -> list[_Tile]:
    """Groups parts into tiles of about equal size, so that no index has too few training rows."""
    # Parts can be far smaller than usual, as those of `mine --screen` are.
    full_parts = -(-sum(part.rows for part in parts) // vector_files.PART_ROWS)
    count = -(-min(len(parts), full_parts) // max_parts)
    bounds = [len(parts) * number // count for number in range(count + 1)]
    starts = [0, *itertools.accumulate(part.rows for part in parts)]
    return [_Tile(starts[a], tuple(parts[a:b])) for a, b in itertools.pairwise(bounds)]


def _save(path: str, **found: Matches) -> None:
    """Writes tables of neighbours to one file, each under its keyword."""
    arrays = {f"{name}.{k}": v for name in found for k, v in found[name]._asdict().items()}
    write_arrays(path, arrays)


def _load(path: str, name: str, start: int = 0, stop: int | None = None) -> Matches:
    """Reads a range of queries from the table of neighbours that was saved under `name`."""
    file = ArrayFile(path)
    return Matches(*(file.read(f"{name}.{field}", start, stop) for field in Matches._fields))


@dataclass(frozen=True)
class _Exact:
    """Searches two tiles by brute force. One matrix multiplication serves both directions."""

    left: _Tile
    right: _Tile
    k: int
    output: str

    @property
    def size(self) -> int:
        """The number of cosines to compute."""
        return self.left.rows * self.right.rows

    def run(self, advance: Advance) -> None:
        """Writes the k nearest neighbours in both directions."""
        sides = Vectors(self.left.parts), Vectors(self.right.parts)
        forward, backward = nearest_both_ways(*sides, self.k, advance=advance)
        _save(self.output, forward=forward, backward=backward)


@dataclass(frozen=True)
class _Index:
    """Trains and fills the FAISS index of one tile."""

    tile: _Tile
    output: str

    @property
    def size(self) -> int:
        """The number of vectors to index."""
        return self.tile.rows

    def run(self, advance: Advance) -> None:
        """Builds the index, and writes it with a mark at its end."""
        from labse_jax.bitext import approximate

        index = approximate.build_index(Vectors(self.tile.parts), advance)
        # FAISS reads no further than the index, so a mark after it can show that it is whole.
        storage.write_bytes(self.output, approximate.index_bytes(index) + _INDEX_END)

    def is_whole(self) -> bool:
        """Checks for the mark that is written after the index."""
        files = storage.filesystem(self.output)
        mark_start = max(files.size(self.output) - len(_INDEX_END), 0)
        return bool(files.cat_file(self.output, mark_start) == _INDEX_END)

    def read(self) -> Any:
        """Loads the finished index."""
        from labse_jax.bitext import approximate

        try:
            return approximate.index_from_bytes(storage.read_bytes(self.output))
        except RuntimeError:
            raise UserError(f"{self.output} is damaged; delete it to have it made again") from None


@dataclass(frozen=True)
class _Query:
    """Searches one index for a tile of queries, and reranks the hits by their exact cosines."""

    queries: _Tile
    index: _Index
    search: Search
    output: str

    @property
    def size(self) -> int:
        """The number of queries."""
        return self.queries.rows

    def run(self, advance: Advance) -> None:
        """Writes the k nearest neighbours of each query."""
        from labse_jax.bitext import approximate

        sides = Vectors(self.index.tile.parts), Vectors(self.queries.parts)
        found = approximate.approximate_nearest(
            self.index.read(), *sides, self.search.k, self.search.probes, advance
        )
        _save(self.output, forward=found)


@dataclass(frozen=True)
class Merge:
    """Merges the neighbours that one tile of queries has in each tile of the other side.

    Attributes:
        found: For each of those tiles: a file, the table's name in it, and the tile's first row.
    """

    size: int
    k: int
    found: tuple[tuple[str, str, int], ...]
    folder: str

    @property
    def output(self) -> str:
        """The path of the merged neighbours, named by a hash of the searches behind them."""
        names = [(path.rpartition("/")[2], *rest) for path, *rest in self.found]
        return f"{self.folder}/neighbours/{key_of(names)}.safetensors"

    def run(self, advance: Advance) -> None:
        """Keeps the k best of each query over all tiles, reading a part at a time."""
        best = Matches.none(self.size, self.k)
        firsts = range(0, self.size, PART_ROWS)
        for (path, name, start), first in itertools.product(self.found, firsts):
            best.absorb(first, _load(path, name, first, first + PART_ROWS), start)
        self.write(best)
        advance(self.size)

    def write(self, merged: Matches) -> None:
        """Stores the task's result."""
        _save(self.output, merged=merged)

    def result(self, start: int = 0, stop: int | None = None) -> Matches:
        """Reads the merged neighbours of a range of the tile's queries."""
        return _load(self.output, "merged", start, stop)


class Neighbours:
    """Plans the k-nearest-neighbour search of two sides, in both directions.

    Each side is cut into tiles. Tasks search one tile in another, exactly or through a FAISS index,
    and a last stage merges each tile's results.

    Attributes:
        rows: The number of sentences on each side.
        is_exact: Whether the search is by brute force.
        stages: Must run before `results` is called or a merge is read.
        merges: For each direction, the task that holds the neighbours of each tile of queries.
    """

    def __init__(
        self,
        sides: Sequence[Sequence[Part]],
        search: Search,
        folder: str,
        wanted: Sequence[str] = _DIRECTIONS,
    ) -> None:
        """An approximate search leaves out the directions that are not `wanted`."""
        self._search, self._folder = search, folder
        self.rows = tuple(sum(part.rows for part in side) for side in sides)
        self.merges: dict[str, list[Merge]] = {direction: [] for direction in _DIRECTIONS}
        self.is_exact = search.is_exact(*self.rows)
        self.stages = (
            self._plan_exact(sides) if self.is_exact else self._plan_approximate(sides, wanted)
        )
        merges = [merge for direction in _DIRECTIONS for merge in self.merges[direction]]
        self.stages.append(Stage("Merging", " sentences", merges))

    def _path(self, *key: object) -> str:
        """Names the output of a search by k and by what else decides it."""
        return f"{self._folder}/searches/{key_of(self._search.k, *key)}.safetensors"

    def _plan_merge(
        self, direction: str, queries: _Tile, found: list[tuple[str, str, int]]
    ) -> None:
        """Adds the task that merges the results of one tile of queries."""
        merge = Merge(queries.rows, self._search.k, tuple(found), self._folder)
        self.merges[direction].append(merge)

    def _plan_exact(self, sides: Sequence[Sequence[Part]]) -> list[Stage]:
        """Plans a brute-force task for every pair of tiles."""
        lefts, rights = (_tiles(side, EXACT_PARTS) for side in sides)
        grid = [
            [_Exact(a, b, self._search.k, self._path("exact", a.key, b.key)) for b in rights]
            for a in lefts
        ]
        for left, row in zip(lefts, grid, strict=True):
            self._plan_merge("forward", left, [(t.output, "forward", t.right.start) for t in row])
        for right, column in zip(rights, zip(*grid, strict=True), strict=True):
            self._plan_merge(
                "backward", right, [(t.output, "backward", t.left.start) for t in column]
            )
        return [Stage("Searching exactly", " cosines", [task for row in grid for task in row])]

    def _plan_approximate(
        self, sides: Sequence[Sequence[Part]], wanted: Sequence[str]
    ) -> list[Stage]:
        """Plans, for each direction, the other side's indexes and a query of each by every tile."""
        all_indexes, all_queries = [], []
        for direction, (own, other) in zip(_DIRECTIONS, (sides, sides[::-1]), strict=True):
            if direction not in wanted:
                continue
            indexes = [
                _Index(tile, f"{self._folder}/indexes/{tile.key}.faiss")
                for tile in _tiles(other, INDEX_PARTS)
            ]
            all_indexes += indexes
            for tile in _tiles(own, QUERY_PARTS):
                queries = [
                    _Query(
                        tile,
                        index,
                        self._search,
                        self._path(self._search.probes, tile.key, index.tile.key),
                    )
                    for index in indexes
                ]
                all_queries += queries
                self._plan_merge(
                    direction, tile, [(q.output, "forward", q.index.tile.start) for q in queries]
                )
        return [
            Stage("Indexing", " sentences", all_indexes),
            Stage("Searching the indexes", " queries", all_queries),
        ]

    def with_merges(self, merges: dict[str, list[Merge]]) -> "Neighbours":
        """Returns a copy whose results are those of other tasks, for the same tiles."""
        changed = copy.copy(self)
        changed.merges = merges
        return changed

    def nearest_to(self, queries: np.ndarray, direction: str) -> np.ndarray:
        """Looks up the [queries, k] neighbours of some sentences, reading a tile at a time."""
        nearest, start = np.zeros((len(queries), self._search.k), np.int64), 0
        for merge in self.merges[direction]:
            is_inside = (queries >= start) & (queries < start + merge.size)
            if is_inside.any():
                nearest[is_inside] = merge.result().nearest[queries[is_inside] - start]
            start += merge.size
        return nearest

    def results(self) -> tuple[Matches, Matches]:
        """Loads the neighbours of all sources, and those of all targets, into memory."""
        forward, backward = (Matches.none(rows, self._search.k) for rows in self.rows)
        for matches, direction in zip((forward, backward), _DIRECTIONS, strict=True):
            start = 0
            for merge in self.merges[direction]:
                matches.absorb(start, merge.result())
                start += merge.size
        return forward, backward
