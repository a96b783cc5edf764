"""Chooses the dev and test rows in a few passes, with memory that grows with their number alone.

Rows that must stay together form a group: a document, or else a row with its near duplicates.

1. The groups with the lowest seeded hashes are candidates, which is a bottom-k sample.
2. Without documents, a pass adds each candidate's near duplicates to its group.
3. A pass marks the rows that still have a near duplicate outside their group as leaking.
4. Groups are dealt to the parts by their hashes. Those with leaking or faulty rows come last, and
   lose those rows.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from labse_jax.bitext.judging.duplicates import pair_hash
from labse_jax.bitext.near_duplicates import NearDuplicateIndex, Template
from labse_jax.jobs.splitting.rows import CorpusRow

# Each call begins a new pass over the rows that may be used.
ReadRows = Callable[[], Iterable[CorpusRow]]
# The constants are set by judgement.
# The candidates have this many times the rows that are needed. If that leaves a part short, as in
# a noisy or repetitive corpus, the next factor is tried.
_OVERSAMPLING = (3, 30)
_MIN_GROUPS = 200
# The most rows that a candidate takes in as its near duplicates.
_MAX_NEAR_DUPLICATES = 100
# A group with more than this share of a part's rows in one template would dominate its scores.
_DOMINANT_SHARE = 0.05
_LEAKING = "near duplicate of a row in another part"


@dataclass(eq=False)
class Group:
    """Rows that go to one part.

    Attributes:
        rank: A seeded hash of its document or template, which orders the candidates.
        rows: Its rows, by their numbers.
        faults: Why some of those cannot be held out, by their numbers.
    """

    rank: int
    rows: dict[int, CorpusRow] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)

    def sound_rows(self) -> list[CorpusRow]:
        """Returns the rows that have no fault."""
        return [row for number, row in self.rows.items() if number not in self.faults]


class _Candidates:
    """One language pair's groups with the lowest ranks, as many as hold `size` rows."""

    def __init__(self, size: int, largest: int) -> None:
        self.groups: dict[int, Group] = {}
        self._size, self._largest, self._rows = size, largest, 0
        self._highest_first: list[int] = []
        self._too_large: set[int] = set()
        self._limit = 2**64

    def offer(self, rank: int, row: CorpusRow) -> None:
        """Adds a row to its group, if that is among the lowest, and evicts the highest groups."""
        if rank >= self._limit or rank in self._too_large:
            return
        if rank not in self.groups:
            self.groups[rank] = Group(rank)
            heapq.heappush(self._highest_first, -rank)
        self.groups[rank].rows[row.number] = row
        self._rows += 1
        if len(self.groups[rank].rows) > self._largest:
            self._too_large.add(rank)
            self._rows -= len(self.groups.pop(rank).rows)
        while self._rows > self._size and len(self.groups) > _MIN_GROUPS:
            self._limit = -heapq.heappop(self._highest_first)
            if self._limit in self.groups:
                self._rows -= len(self.groups.pop(self._limit).rows)


def _sample_groups(
    read: ReadRows, directions: Collection[int], size: int, largest: int, seed: int
) -> list[Group]:
    """Step 1. A document's rows, or those whose first sides have one template, are a group."""
    samples = {direction: _Candidates(size, largest) for direction in directions}
    for row in read():
        if row.direction in samples:
            name = f"in {row.document}" if row.document else Template.of(row.texts[0]).text
            samples[row.direction].offer(pair_hash([str(seed), name]), row)
    groups: dict[int, Group] = {}
    for sample in samples.values():
        for rank, group in sample.groups.items():
            groups.setdefault(rank, Group(rank)).rows.update(group.rows)
    return list(groups.values())


def near_duplicates_of(
    rows: Iterable[CorpusRow], held: Sequence[CorpusRow]
) -> Iterator[tuple[CorpusRow, set[int]]]:
    """Yields each row with the numbers of the `held` rows that it nearly repeats on either side."""
    index = NearDuplicateIndex(Template.of(text) for row in held for text in row.texts)
    for row in rows:
        near = (at for text in row.texts for at in index.near(Template.of(text)))
        yield row, {held[at // 2].number for at in near}


def _gather(read: ReadRows, groups: list[Group], directions: Collection[int]) -> list[Group]:
    """Step 2. Adds the other rows of each document, or else the near duplicates of each row.

    Groups that are linked by a row are merged.
    """
    group_of = {number: group for group in groups for number in group.rows}
    held = [row for group in groups for row in group.rows.values()]
    by_document = {row.document: group_of[row.number] for row in held if row.document}
    loose = [row for row in held if not row.document]
    usable = (row for row in read() if row.direction in directions)
    for row, near in near_duplicates_of(usable, loose):
        if row.document:
            linked = {by_document[row.document]} if row.document in by_document else set()
        else:
            linked = {group_of[number] for number in (*near, row.number) if number in group_of}
        if not linked:
            continue
        first, *others = sorted(linked, key=lambda group: group.rank)
        if row.document or sum(len(group.rows) for group in linked) < _MAX_NEAR_DUPLICATES:
            for other in others:
                first.rows.update(other.rows)
                group_of.update(dict.fromkeys(other.rows, first))
            first.rows[row.number] = row
            group_of[row.number] = first
    return list(dict.fromkeys(group_of.values()))


def _mark_leaking(read: ReadRows, groups: Sequence[Group]) -> None:
    """Step 3. Marks each row that has a near duplicate outside its group."""
    group_of = {number: group for group in groups for number in group.rows}
    held = [row for group in groups for row in group.rows.values()]
    for row, near in near_duplicates_of(read(), held):
        for number in near:
            if group_of[number] is not group_of.get(row.number):
                group_of[number].faults[number] = _LEAKING


def _deal(
    groups: Sequence[Group], directions: Sequence[int], sizes: Mapping[str, int]
) -> dict[str, list[Group]]:
    """Step 4. Fills each part for each language pair in turn, with whole groups that fit."""
    dominant = max(_DOMINANT_SHARE * max(sizes.values()), 2) * len(directions)

    def preference(group: Group) -> tuple[bool, bool, int]:
        is_document = any(row.document for row in group.rows.values())
        return bool(group.faults), len(group.rows) > dominant and not is_document, group.rank

    counts = {group: Counter(row.direction for row in group.sound_rows()) for group in groups}
    parts: dict[str, list[Group]] = {name: [] for name in sizes}
    filled = {name: Counter[int]() for name in sizes}
    for direction in directions:
        for group in sorted(counts, key=preference):
            rows = counts[group][direction]
            fitting = [name for name in sizes if filled[name][direction] + rows <= sizes[name]]
            if rows and fitting:
                emptiest = min(fitting, key=lambda name: filled[name][direction] / sizes[name])
                parts[emptiest].append(group)
                filled[emptiest] += counts.pop(group)
    return parts


def choose_held_out(
    read: ReadRows,
    directions: Sequence[int],
    sizes: Mapping[str, int],
    seed: int,
    fault_of: Callable[[CorpusRow], str],
) -> dict[str, list[Group]]:
    """Chooses the groups of each held-out part.

    Args:
        read: Reads the corpus.
        directions: The language pairs to choose for, the smallest first. A group may bring rows
            of the later ones with it. Rows of other language pairs are never held out.
        sizes: The rows that each part should have for each language pair, by its name.
        seed: Decides the sample.
        fault_of: Names what is wrong with a row, or returns "" for a well-formed one.
    """
    wanted = sum(sizes.values())
    for factor in _OVERSAMPLING:
        sample = _sample_groups(read, directions, factor * wanted, max(sizes.values()), seed)
        groups = _gather(read, sample, directions)
        _mark_leaking(read, groups)
        for group in groups:
            for number, row in group.rows.items():
                if fault := fault_of(row):
                    group.faults[number] = fault
        parts = _deal(groups, directions, sizes)
        dealt = (row for own in parts.values() for group in own for row in group.sound_rows())
        counts = Counter(row.direction for row in dealt)
        if all(counts[direction] >= wanted for direction in directions):
            break
    return parts
