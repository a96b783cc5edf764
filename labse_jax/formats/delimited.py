"""TSV and CSV."""

import csv
import io
import itertools
import logging
import re
import statistics
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import IO, NamedTuple, TypeVar

from labse_jax.formats.columns import languages_of_columns
from labse_jax.formats.files import extension
from labse_jax.formats.headers import (
    HEADER_ROWS,
    SplitLine,
    filled_cells,
    find_header,
    refuse_unknown_header,
)
from labse_jax.formats.line_copies import copy_kept_lines
from labse_jax.formats.lines import numbered_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Cells, OutputColumns, PairWriter, RowCopier, ScoredPair, Wanted
from labse_jax.formats.separators import Line, choose_separator, is_quoted_tsv, split_lines

AnyLine = TypeVar("AnyLine", Line, SplitLine)
_SAMPLE_LINES = 100
_MAX_CHOSEN_WIDTH = 10_000
_NO_PROSE = re.compile(r"\S*(://|[\d_/@=])\S*|[\W\d]*", re.ASCII)
# What a spreadsheet would run as a formula. An apostrophe before it keeps it text. A cell that
# has such apostrophes of its own gets one more, so that the reader can always take one away.
_FORMULA = re.compile(r"'*[-+=@\t\r]")

log = logging.getLogger(__name__)


class _Layout(NamedTuple):
    """`columns` are the positions of the texts, and `width` is the number of cells in a row."""

    separator: str
    header: tuple[str, ...]
    columns: tuple[int, ...]
    width: int


def _open_table(path: str, wanted: Wanted, reading: Reading) -> tuple[_Layout, Iterator[SplitLine]]:
    """Finds the layout from the first rows, and returns it with the rows below the header."""
    width = len(wanted.languages) + wanted.spare_columns
    chosen = tuple(column for column in wanted.columns if isinstance(column, int))
    lines = ((number, text or "") for number, text in numbered_lines(path, reading))
    sample = _until_filled(lines, _SAMPLE_LINES)
    filled = [line for line in sample if line[1].strip()]
    if filled and filled[0][1][:-1].lower() == "sep=":
        separator = filled[0][1][-1]
        sample.remove(filled[0])
    else:
        widths: Container[int] = range(max(chosen) + 1, _MAX_CHOSEN_WIDTH) if chosen else (width,)
        separator = choose_separator(path, filled, wanted, widths, reading)

    rows = split_lines(path, itertools.chain(sample, lines), separator, reading)
    start = _until_filled(rows, HEADER_ROWS)
    first_rows = [row for row in start if row[1]]
    header, columns = [], tuple(range(len(wanted.languages)))
    if found := find_header(path, first_rows, wanted):
        line, cells = first_rows[found.at]
        if found.at and not reading.is_quiet:
            log.info("%s: the header is on line %d; what is above it is left out", path, line)
        header, columns = filled_cells(cells), found.columns
        start, width = first_rows[found.at + 1 :], len(header)
    elif first_rows:
        refuse_unknown_header(path, first_rows, wanted)
        if chosen:
            # A row wider than the rest has a separator in some cell, and its columns are off.
            width = statistics.mode(len(cells) for _, cells in first_rows)
    columns = chosen or columns
    layout = _Layout(separator, tuple(header), columns, max(width, max(columns) + 1))
    return layout, itertools.chain(start, rows)


def _until_filled(rows: Iterator[AnyLine], count: int) -> list[AnyLine]:
    """Takes rows until `count` of them are not blank."""
    taken = []
    for row in rows:
        taken.append(row)
        if "".join(row[1]).strip():
            count -= 1
        if not count:
            break
    return taken


def read(path: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    """Columns that are neither chosen nor named in a header come first; spare ones may follow."""
    layout, rows = _open_table(path, wanted, reading)
    header, columns, width = list(layout.header), layout.columns, layout.width
    is_guarded = extension(path) == ".csv" and _is_our_header(header)
    names = [name for at, name in enumerate(header) if at not in columns]
    names = list(map(_unguarded, names)) if is_guarded else names
    languages = languages_of_columns(header, columns)
    for number, cells in rows:
        used = filled_cells(cells)
        if not used and width == 1 and not header:
            # A file of lines, whatever its extension.
            yield Cells(number, [""])
        elif not used or used == header:
            continue
        elif max(columns) < len(cells) and len(used) <= width:
            cells = list(map(_unguarded, cells)) if is_guarded else cells
            cells += [""] * (width - len(cells))
            others = [cell for at, cell in enumerate(cells[:width]) if at not in columns]
            yield Cells(number, [cells[column] for column in columns] + others, names, languages)
        else:
            cause = _wrong_width(used, layout, wanted)
            reading.bad_row(path, number, cause, layout.separator.join(cells))


def _wrong_width(cells: list[str], layout: _Layout, wanted: Wanted) -> str:
    cause = (
        f"expected {layout.width} filled columns separated by {layout.separator!r}, "
        f"found {len(cells)}"
    )
    if len(cells) <= layout.width or layout.header or wanted.columns:
        return cause
    prose = [0 if _NO_PROSE.fullmatch(cell) else len(cell.encode()) for cell in cells]
    longest = sorted(range(len(cells)), key=prose.__getitem__)[-len(wanted.languages) :]
    example = ",".join(str(at + 1) for at in sorted(longest))
    return f"{cause}; name the columns to use in a header, or by number as FILE:{example}"


def _is_our_header(header: list[str]) -> bool:
    """Only in a CSV that we composed is an apostrophe before a formula known to be no text."""
    return header[:3] == ["score", "source", "target"] or header[:2] == ["source", "target"]


def _guarded(value: float | str) -> float | str:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _write_tsv(file: IO[bytes], pairs: Iterable[ScoredPair], columns: OutputColumns) -> None:
    """Writes a line for each pair, without quoting, and a header only if the texts are named."""
    if columns.text_names:
        file.write("\t".join(" ".join(name.split()) for name in columns.names).encode() + b"\n")
    for pair in pairs:
        cells = (x if isinstance(x, str) else f"{pair.score:.6f}" for x in columns.values(pair))
        file.write("\t".join(cells).encode() + b"\n")


def _write_csv(file: IO[bytes], pairs: Iterable[ScoredPair], columns: OutputColumns) -> None:
    header: list[float | str] = [*columns.names]
    for values in itertools.chain([header], map(columns.values, pairs)):
        csv.writer(row := io.StringIO()).writerow(map(_guarded, values))
        file.write(row.getvalue().encode())


def _layout_of(path: str, wanted: Wanted, reading: Reading) -> Hashable:
    layout, _ = _open_table(path, wanted, reading)
    is_quoted = extension(path) == ".csv" or is_quoted_tsv(path, reading)
    return layout, is_quoted


TSV_WRITER = PairWriter(_write_tsv, re.compile(r"\r\n|[\t\r\n\0]"), "A tab or line break")
CSV_WRITER = PairWriter(_write_csv)
COPIER = RowCopier(_layout_of, copy_kept_lines)
