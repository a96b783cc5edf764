"""Splits the lines of a table into cells: which separator it has, and whether it is quoted."""

import contextlib
import csv
import itertools
import re
from collections.abc import Container, Iterable, Iterator

from labse_jax.errors import UserError
from labse_jax.formats.files import extension
from labse_jax.formats.headers import HEADER_ROWS, SplitLine, filled_cells, find_header
from labse_jax.formats.lines import MAX_LINE_LENGTH, numbered_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Wanted

Line = tuple[int, str]
_SEPARATORS = (",", ";", "\t", " ||| ", "|")
# A cell of TSV as spreadsheets and pandas write one: quoted whole, or free of quotation marks.
_CELL = r'(?:"(?:[^"\t]|"")*+"|[^"\t\n]*+)'
_SPREADSHEET_ROW = re.compile(rf"{_CELL}(?:\t{_CELL})*+")
_NUMBER = re.compile(r"[-+\d.,eE]*")
# A quoted cell with more line breaks than this is taken for a stray quotation mark.
_MAX_LINES_IN_A_CELL = 100
# Fewer quoted cells than this may be speech that happens to hold a comma.
_MIN_QUOTED_FOR_COMMAS = 3


def split_lines(
    path: str, lines: Iterable[Line], separator: str, reading: Reading
) -> Iterator[SplitLine]:
    """Yields each row's first line number and its stripped cells. A blank row has no cells."""
    if separator == " ||| ":
        rows: Iterable[SplitLine] = ((number, text.split(separator)) for number, text in lines)
    elif separator == "\t" and extension(path) != ".csv":
        rows = _tsv_rows(path, iter(lines), reading)
    else:
        rows = _csv_rows(path, lines, separator)
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        yield number, cells if any(cells) else []


def _tsv_rows(path: str, lines: Iterator[Line], reading: Reading) -> Iterator[SplitLine]:
    """Quoting matters only from the first quotation mark on, so that is when it is looked into."""
    for number, text in lines:
        if '"' in text:
            rest = itertools.chain([(number, text)], lines)
            if is_quoted_tsv(path, reading):
                yield from _csv_rows(path, rest, "\t")
            else:
                yield from ((number, text.split("\t")) for number, text in rest)
            return
        yield number, text.split("\t")


def is_quoted_tsv(path: str, reading: Reading) -> bool:
    """Whether a spreadsheet quoted this file, where a corpus's quotation marks would be text.

    Every mark in the file must fit the quoting of RFC 4180, and something must show that a program
    put it there: a doubled mark or a line break inside a cell, quotes around all text, or quotes
    around exactly the cells with a comma, as Excel writes them.
    """
    has_escapes = False
    widths: set[int] = set()
    rows = quoted = quoted_with_comma = bare = bare_with_comma = 0
    for row in _logical_rows(path, reading):
        if '"' in row and not _SPREADSHEET_ROW.fullmatch(row):
            return False
        cells = row.split("\t")
        rows += 1
        widths.add(len(cells))
        for cell in cells:
            if cell.startswith('"'):
                has_escapes |= '"' in cell[1:-1] or "\n" in cell
                quoted += 1
                quoted_with_comma += "," in cell
            elif not _NUMBER.fullmatch(cell):
                bare += 1
                bare_with_comma += "," in cell
    # One column may as well be lines of prose, where a quotation can span lines.
    if widths == {1}:
        return False
    is_all_quoted = rows > 1 and quoted > 0 and not bare
    is_quoted_for_commas = quoted == quoted_with_comma >= _MIN_QUOTED_FOR_COMMAS
    return has_escapes or is_all_quoted or (is_quoted_for_commas and not bare_with_comma)


def _logical_rows(path: str, reading: Reading) -> Iterator[str]:
    """The filled lines, each joined with the next ones while it has a quotation mark open."""
    lines = (text or "" for _, text in numbered_lines(path, reading.again()))
    for row in filter(str.strip, lines):
        if row.count('"') % 2:
            for line in itertools.islice(lines, _MAX_LINES_IN_A_CELL):
                row += "\n" + line
                if line.count('"') % 2:
                    break
        yield row


def _csv_rows(path: str, lines: Iterable[Line], separator: str) -> Iterator[SplitLine]:
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, text in lines:
            numbers.append(number)
            yield text + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    try:
        for cells in csv.reader(texts(), delimiter=separator, strict=True, skipinitialspace=True):
            yield numbers[0], cells
            numbers.clear()
    except csv.Error as error:
        # Never skipped: an open quote may have swallowed any number of rows.
        raise UserError(f"{path}, line {numbers[0]}: broken CSV quoting ({error})") from None


def choose_separator(
    path: str, sample: list[Line], wanted: Wanted, widths: Container[int], reading: Reading
) -> str:
    """The separator that reveals a header, or else gives most rows one of the expected `widths`."""
    is_csv = extension(path) == ".csv"
    if not is_csv and any("\t" in text for _, text in sample):
        return "\t"
    may_be_lines = len(wanted.languages) == 1 and not wanted.columns and not is_csv
    shares = {}
    for separator in _SEPARATORS:
        rows: list[SplitLine] = []
        # The sample may end inside a quoted cell; the rows before it still tell.
        with contextlib.suppress(UserError):
            rows.extend(row for row in split_lines(path, sample, separator, reading) if row[1])
        # Lines of prose have commas too, but not equally many.
        is_table = len(rows) > 1 and len({len(cells) for _, cells in rows}) == 1
        if may_be_lines and not is_table:
            continue
        header = find_header(path, rows[: 1 if may_be_lines else HEADER_ROWS], wanted)
        if header and len(filled_cells(rows[header.at][1])) > 1:
            return separator
        if not is_csv and separator in ",;" and _is_punctuation(separator, sample):
            continue
        share = sum(len(filled_cells(cells)) in widths for _, cells in rows) / max(len(rows), 1)
        if 1 not in widths and share > (0.5 if is_csv else 0.9):
            shares[separator] = share
    best = [separator for separator, share in shares.items() if share == max(shares.values())]
    if len(best) > 1:
        raise UserError(
            f"{path}, line {sample[0][0]}: columns could be separated by {best[0]!r} or "
            f"{best[1]!r}; add a header such as source{best[0]}target"
        )
    if best:
        return best[0]
    return "," if is_csv else "\t"


def _is_punctuation(mark: str, sample: list[Line]) -> bool:
    """In prose a space follows a comma or semicolon, and in a number a digit."""
    between_cells = re.compile(r'"{0}|{0}[^\s\d]|\D{0}\d'.format(re.escape(mark)))
    return 2 * sum(bool(between_cells.search(text)) for _, text in sample) <= len(sample)
