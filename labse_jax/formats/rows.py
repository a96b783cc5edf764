"""The types that the readers, writers and copiers of all formats share."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

from labse_jax.formats.reading import Reading

# One file, or two parallel ones.
Part = tuple[str, ...]


@dataclass(frozen=True)
class Wanted:
    """What a reader is asked for: one text or two from each row.

    Attributes:
        languages: The canonical code of each side, or `und`.
        tags: The language codes as the user wrote them, with any region.
        columns: Positions from 0, or names in a header or in JSON.
        spare_columns: How many cells may follow the texts in a table without a header.
    """

    languages: tuple[str, ...]
    tags: tuple[str, ...] = ()
    columns: tuple[int | str, ...] = ()
    spare_columns: int = 0


class Cells(NamedTuple):
    """One row, as a reader gives it.

    Attributes:
        line: The line on which the row begins.
        cells: A text for each language, and then the row's other cells.
        names: The names of those other cells, if the file has any.
        languages: The language tag of each text, if the file declares them.
        unit: In a translation memory, the number of the row's unit, from 0.
        segment: Which segment of that unit, if it may have several.
    """

    line: int
    cells: list[str]
    names: Sequence[str] = ()
    languages: tuple[str, ...] = ()
    unit: int = 0
    segment: str = ""


RowReader = Callable[[str, Wanted, Reading], Iterator[Cells]]


class ScoredPair(NamedTuple):
    """One row to write. `languages` are its sides' codes, as the user wrote them."""

    score: float
    source: str
    target: str
    languages: tuple[str, ...]
    others: Sequence[str] = ()


@dataclass(frozen=True)
class OutputColumns:
    """The columns of a table that we compose: perhaps the score, the two texts, then `others`.

    With `text_names`, such as two language codes, the table is one that every command reads as it
    is: the texts come first under those names, and TSV has a header too.
    """

    others: Sequence[str] = ()
    has_score: bool = True
    text_names: Sequence[str] = ()

    @property
    def score_column(self) -> int:
        """The position of the score, if there is one."""
        return 2 if self.text_names else 0

    @property
    def names(self) -> list[str]:
        """All names, made distinct: a table that was scored before already has a `score`."""
        names = list(self.text_names or ("source", "target"))
        if self.has_score:
            names.insert(self.score_column, "score")
        for name in self.others:
            name = name or f"column_{len(names) + 1}"
            while name in names:
                name += "_"
            names.append(name)
        return names

    def values(self, pair: ScoredPair) -> list[float | str]:
        """A value for each name. Cells that the row lacks are empty."""
        cells: list[float | str] = [pair.source, pair.target, *pair.others]
        cells += [""] * (len(self.others) - len(pair.others))
        if self.has_score:
            cells.insert(self.score_column, round(pair.score, 6))
        return cells


class PairWriter(NamedTuple):
    """Composes a file from pairs.

    Attributes:
        write: Takes the open file, the pairs and their columns.
        unfit: Characters that the format cannot hold. Each is written as a space, with a warning.
        unfit_name: What that warning calls them.
        is_memory: Whether the format labels each side with its language, and so needs both.
    """

    write: Callable[[IO[bytes], Iterable[ScoredPair], OutputColumns], None]
    unfit: re.Pattern[str] = re.compile("\0")
    unfit_name: str = "A NUL character"
    is_memory: bool = False


class Decision(NamedTuple):
    """A row's place, as in `Cells`, and why it was rejected. A kept row has no reason."""

    line: int
    unit: int
    segment: str
    reason: str


# Each input, with a decision for each of its rows, in order.
Decided = Iterable[tuple[Part, Iterable[Decision]]]
CopyRows = Callable[[Decided, Sequence[IO[bytes]], Reading], None]


class RowCopier(NamedTuple):
    """Copies rows, as they were written, to a file of their own format.

    Attributes:
        layout: Describes an input. Inputs can share an output only if their layouts are equal,
            and one whose layout is None cannot be copied.
        copy_kept: Writes the kept rows.
        copy_rejected: Writes the others with their reasons, if the format has a place for those.
    """

    layout: Callable[[str, Wanted, Reading], Hashable]
    copy_kept: CopyRows
    copy_rejected: CopyRows | None = None
