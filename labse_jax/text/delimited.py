"""TSV, which has no quoting, and CSV, which has."""

import contextlib
import csv
import itertools
import logging
from collections.abc import Iterable, Iterator

from labse_jax.errors import UserError
from labse_jax.text.columns import find_columns
from labse_jax.text.lines import MAX_LINE_BYTES, BadRows, extension, numbered_lines

Line = tuple[int, str]
Cells = tuple[int, list[str]]
_SAMPLE_LINES = 100
_HEADER_ROWS = 10

log = logging.getLogger(__name__)


def read_delimited(
    path: str, languages: tuple[str, ...], bad_rows: BadRows
) -> Iterator[tuple[int, list[str]]]:
    """Yields a line number and one cell for each language."""
    lines = ((number, text or "") for number, text in numbered_lines(path, bad_rows))
    filled = itertools.dropwhile(lambda line: not line[1].strip(), lines)
    sample = list(itertools.islice(filled, _SAMPLE_LINES))
    if not sample:
        return
    if sample[0][1][:-1].lower() == "sep=":
        separator = sample.pop(0)[1][-1]
    else:
        separator = _choose_separator(path, sample, languages)
    rows = _split(path, itertools.chain(sample, lines), separator)
    first_rows = list(itertools.islice(rows, _HEADER_ROWS))
    header, columns = None, tuple(range(len(languages)))
    if found := _find_header(first_rows, languages):
        at, columns = found
        (number, header), first_rows = first_rows[at], first_rows[at + 1 :]
        log.debug("%s, line %d is the header", path, number)
    width = len(header or columns)
    for number, cells in itertools.chain(first_rows, rows):
        if cells == header:
            continue
        if max(columns) < len(cells) and len(cells) <= width:
            yield number, [cells[column] for column in columns]
            continue
        advice = (
            "; name the columns to use in a header" if not header and len(cells) > width else ""
        )
        cause = f"expected {width} filled columns separated by {separator!r}, found {len(cells)}"
        bad_rows.report(path, number, cause + advice)


def _split(path: str, lines: Iterable[Line], separator: str) -> Iterator[Cells]:
    """Rows that are not blank, less the empty cells that spreadsheets leave at their end."""
    quoted = separator != " ||| " and (separator != "\t" or extension(path) == ".csv")
    rows = (
        _csv_rows(path, lines, separator) if quoted else ((n, t.split(separator)) for n, t in lines)
    )
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _csv_rows(path: str, lines: Iterable[Line], separator: str) -> Iterator[Cells]:
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, text in lines:
            numbers.append(number)
            yield text + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    try:
        for cells in csv.reader(texts(), delimiter=separator, strict=True, skipinitialspace=True):
            yield numbers[0], cells
            numbers.clear()
    except csv.Error as error:
        # Never skipped: an open quote may have swallowed any number of rows.
        raise UserError(f"{path}, line {numbers[0]}: broken CSV quoting ({error})") from None


def _find_header(
    rows: list[Cells], languages: tuple[str, ...]
) -> tuple[int, tuple[int, ...]] | None:
    """The header's place and columns. Only titles, of one cell each, may stand above it."""
    for at, (_, cells) in enumerate(rows):
        if columns := find_columns(cells, languages):
            return at, columns
        if sum(map(bool, cells)) > 1 or len(languages) == 1:
            break
    return None


def _choose_separator(path: str, sample: list[Line], languages: tuple[str, ...]) -> str:
    is_csv = extension(path) == ".csv"
    usual = "," if is_csv else "\t"
    if not is_csv and (len(languages) == 1 or any("\t" in text for _, text in sample)):
        return usual
    fitting = {}
    for separator in (",", ";", "\t", " ||| ", "|"):
        rows: list[Cells] = []
        # The sample may end inside a quoted cell; the rows before it still tell.
        with contextlib.suppress(UserError):
            rows.extend(_split(path, sample, separator))
        header = _find_header(rows[:_HEADER_ROWS], languages)
        if header and len(rows[header[0]][1]) > 1:
            return separator
        share = sum(len(cells) == 2 for _, cells in rows) / max(len(rows), 1)
        if len(languages) == 2 and share > (0.5 if is_csv else 0.9):
            fitting[separator] = share
    best = [separator for separator, share in fitting.items() if share == max(fitting.values())]
    if len(best) > 1:
        raise UserError(
            f"{path}, line {sample[0][0]}: columns could be separated by {best[0]!r} or "
            f"{best[1]!r}; add a header such as source{best[0]}target"
        )
    return best[0] if best else usual
