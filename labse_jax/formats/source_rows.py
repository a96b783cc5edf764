"""Reads the rows of a source, in any format. Every command reads its text through here."""

import collections
import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from labse_jax.errors import require
from labse_jax.formats import bucc_ids
from labse_jax.formats.lines import numbered_lines
from labse_jax.formats.parallel_files import read_parallel
from labse_jax.formats.reading import Reading, place_of
from labse_jax.formats.registry import TSV, format_of, holds_lines
from labse_jax.formats.rows import Cells, Part, Wanted
from labse_jax.formats.sources import Source, parse_source
from labse_jax.languages import UNKNOWN, language_or_none

Texts = tuple[str, ...]


class Row(NamedTuple):
    """A text for each language, stripped and perhaps empty, and whatever else the row holds.

    `names`, `languages`, `unit` and `segment` are as in `Cells`.
    """

    files: Part
    line: int
    texts: Texts
    others: list[str]
    names: Sequence[str] = ()
    languages: tuple[str, ...] = ()
    unit: int = 0
    segment: str = ""


class SkippedRow(NamedTuple):
    """A row that `--skip_bad_rows` passed over: where and why, and its text as far as it reads."""

    line: int
    message: str
    text: str


class OtherColumns:
    """Keeps each named cell in one column, though records may lack keys or order them anew."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, int], int] = {}

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._places]

    def placed(self, row: Row) -> list[str]:
        seen, cells = collections.Counter[str](), {}
        for name, cell in itertools.zip_longest(row.names, row.others, fillvalue=""):
            cells[self._places.setdefault((name, seen[name]), len(self._places))] = cell
            seen[name] += 1
        return [cells.get(at, "") for at in range(len(self._places))]


def _read_part(part: Part, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    for name in part:
        require(format_of(name).read_rows, f"{name}: is {format_of(name).refusal}")
    path, entry = part[0], format_of(part[0])
    has_columns = len(part) == 1 and not entry.is_memory
    require(has_columns or not wanted.columns, f"{path} has no columns to choose from")
    if len(part) == 2:
        return read_parallel(part[0], part[1], wanted, reading)
    if len(wanted.languages) == 2 and bucc_ids.sides_of(path) and not wanted.columns:
        return bucc_ids.read_gold(path, wanted.languages)
    is_lines = len(wanted.languages) == 1 and not wanted.columns and holds_lines(path)
    if is_lines and (entry is not TSV or bucc_ids.has_ids(path, reading)):
        lines = numbered_lines(path, reading)
        return (Cells(number, bucc_ids.split_id(text or "")) for number, text in lines)
    assert entry.read_rows
    return entry.read_rows(path, wanted, reading)


def read_rows(source: Source, reading: Reading) -> Iterator[Row]:
    """Every row, also one with an empty side, and the blank lines of files that are not tables."""
    require(not source.task, "only train and vocab read seqio tasks")
    sides = len(source.languages)
    for part in source.parts():
        for line, cells, names, languages, unit, segment in _read_part(part, source, reading):
            texts = tuple(map(str.strip, cells[:sides]))
            yield Row(part, line, texts, cells[sides:], names, languages, unit, segment)


def read_source(source: Source, reading: Reading) -> Iterator[Texts]:
    """Streams one stripped, non-empty text per language. Wholly blank rows are passed over."""
    for files, line, texts, *_ in read_rows(source, reading):
        if all(texts):
            yield texts
        elif any(texts):
            empty = texts.index("")
            side = ("first", "second")[empty]
            reading.bad_row(files[empty % len(files)], line, f"the {side} side is empty")


def read_in_place(spec: str, encodings: Sequence[str] = ()) -> Iterator[str]:
    """One text for every line of a file, blank ones included, or for every row of a table."""
    rows = read_rows(parse_source(spec, 1), Reading(encodings=encodings))
    return (row.texts[0] for row in rows)


class _SkipRecorder(Reading):
    """Passes each bad row on to another `Reading`, and keeps those that it skips, by line."""

    def __init__(self, reading: Reading) -> None:
        super().__init__(**vars(reading))
        self._reading, self.rows = reading, list[SkippedRow]()

    def bad_row(self, path: str, line: int, cause: str, text: str = "") -> None:
        self._reading.bad_row(path, line, cause, text)
        heapq.heappush(self.rows, SkippedRow(line, f"{place_of(path, line)}: {cause}", text))


def read_rows_and_skipped(file: Source, reading: Reading) -> Iterator[Row | SkippedRow]:
    """Every row of one file or of two parallel ones, with each skipped row in its place."""
    recorder, last_skipped = _SkipRecorder(reading), 0
    for row in itertools.chain(read_rows(file, recorder), [None]):
        # A reader looks ahead, so it may report a bad row before it yields an earlier good one.
        while recorder.rows and (row is None or recorder.rows[0].line <= row.line):
            skipped = heapq.heappop(recorder.rows)
            if skipped.line != last_skipped:
                last_skipped = skipped.line
                yield skipped
        # Some formats leave a blank row where one was skipped.
        if row and (row.line != last_skipped or any(row.texts)):
            yield row


def with_declared_languages(source: Source, reading: Reading) -> list[Source]:
    """Each file as a source of its own. If the user named no languages, those that it declares.

    A memory declares them, and so does a header such as `en,de`, or the names `a.en,a.de`.
    """
    files = [source.only(part) for part in source.parts()]
    if UNKNOWN not in source.languages:
        return files or [source]
    for number, file in enumerate(files):
        first = next((row for row in read_rows(file, reading.again()) if any(row.texts)), None)
        tags = first.languages if first else ()
        languages = tuple(language_or_none(tag) or UNKNOWN for tag in tags)
        if tags and UNKNOWN not in languages:
            files[number] = replace(file, languages=languages, tags=tags)
    return files or [source]
