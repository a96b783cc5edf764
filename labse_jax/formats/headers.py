"""Finds a table's header row, which may stand below a few rows of titles."""

import re
from dataclasses import replace
from typing import NamedTuple

from labse_jax.errors import UserError, require
from labse_jax.formats.columns import LanguageMismatch, find_columns, look_like_identifiers
from labse_jax.formats.rows import Wanted
from labse_jax.languages import UNKNOWN

# A line's number, and its cells.
SplitLine = tuple[int, list[str]]
# How many non-empty rows are searched for a header.
HEADER_ROWS = 10

_DATE = re.compile(r"\d[-./]\d+[-./]\d")
_LETTER = re.compile(r"[^\W\d]")
_SHORT_NAME_OR_EMPTY = re.compile(r"[^\W\d][\w ()-]{0,40}|")
_NUMBER_OR_ADDRESS = re.compile(r"[-+\d.,e]*\d|\w+://\S+")


class Header(NamedTuple):
    """A table's header.

    Attributes:
        at: Its index among the rows that were searched.
        columns: The column of each wanted side, or none if its names do not tell.
    """

    at: int
    columns: tuple[int, ...]


def filled_cells(cells: list[str]) -> list[str]:
    """Drops the empty cells that spreadsheets leave at the end of a row."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def find_header(path: str, rows: list[SplitLine], wanted: Wanted) -> Header | None:
    """Finds the first row that names the wanted columns, and has only titles above it.

    Args:
        path: The table's file, for error messages.
        rows: Its first non-empty rows.
        wanted: The languages, and any columns that the user has chosen.

    Raises:
        UserError: If a header contradicts what is wanted, or has a row of text above it.
    """
    chosen = [column for column in wanted.columns if isinstance(column, int)]
    for index, (line, cells) in enumerate(rows):
        place = f"{path}, line {line}"
        width = len(filled_cells(cells))
        only_titles_above = all(width > 1 and _is_title(row, width) for _, row in rows[:index])
        # The second row is still examined, so that a header there is not taken for text.
        if not only_titles_above and index > 1:
            break
        try:
            columns = _columns_named_by(cells, chosen, wanted, place)
        except LanguageMismatch as error:
            if only_titles_above:
                raise UserError(f"{place}: {error}") from None
            continue
        if only_titles_above:
            if columns or (chosen and _is_header_by_other_cells(cells, chosen, rows[index + 1 :])):
                return Header(index, columns)
        elif len(columns) == 2:
            raise UserError(
                f"{place}: this looks like a header, but a full row stands above it; "
                "remove that row if it is a title, or else start the file with a header"
            )
    return None


def refuse_unknown_header(path: str, rows: list[SplitLine], wanted: Wanted) -> None:
    """Checks that a table in which `find_header` found nothing can be read without a header.

    Raises:
        UserError: If columns were chosen by name, or the first row alone looks like column names.
    """
    line, first_row = rows[0]
    cells = filled_cells(first_row)
    chosen_names = [column for column in wanted.columns if isinstance(column, str)]
    if chosen_names:
        found = ", ".join(cell[:30] for cell in cells[:10])
        raise UserError(
            f"{path}, line {line}: no header has {' and '.join(chosen_names)}; found {found}"
        )
    if wanted.columns or len(cells) != len(wanted.languages) or not look_like_identifiers(cells):
        return
    require(
        any(look_like_identifiers(filled_cells(row)) for _, row in rows[1:]),
        f"{path}, line {line}: this looks like a header, but does not say which side is which; "
        f"name the columns in the languages' order, as FILE:{','.join(cells)}",
    )


def _columns_named_by(
    cells: list[str], chosen: list[int], wanted: Wanted, place: str
) -> tuple[int, ...]:
    """Finds the wanted columns that a row names, and refuses `chosen` ones in the wrong order."""
    if not chosen:
        return find_columns(filled_cells(cells), wanted) or ()
    # Other columns may hold language codes in every row, so only the chosen ones can tell.
    names = [cells[column] for column in chosen if column < len(cells)]
    columns = find_columns(filled_cells(names), wanted) or ()
    if columns != tuple(sorted(columns)) and _is_decided_by_languages(names, wanted):
        raise UserError(f"{place}: the header has the chosen columns the other way round")
    return columns


def _is_title(cells: list[str], header_width: int) -> bool:
    """Tells whether a row is a title or a note: it is narrow, or has a label, date or number."""
    used = [cell for cell in cells if cell]
    if len(used) < header_width:
        return True
    return any(
        cell.endswith(":") or _DATE.search(cell) or not _LETTER.search(cell) for cell in used
    )


def _is_decided_by_languages(names: list[str], wanted: Wanted) -> bool:
    """Tells whether columns were found by their languages, and not by `source` and `target`."""
    swapped = replace(wanted, languages=wanted.languages[::-1], tags=wanted.tags[::-1])
    return find_columns(names, swapped) != find_columns(names, wanted)


def _is_header_by_other_cells(cells: list[str], chosen: list[int], below: list[SplitLine]) -> bool:
    """Tells from the whole row whether it is a header, as chosen columns may have any names."""
    if len(cells) <= max(chosen) or not below:
        return False
    if not all(_SHORT_NAME_OR_EMPTY.fullmatch(cell) for cell in cells):
        return False
    other_columns = (column for column in range(len(cells)) if column not in chosen)
    if any(_holds_only_numbers(column, below) for column in other_columns):
        return True
    if look_like_identifiers(cells):
        return True
    text_columns = find_columns(cells, Wanted((UNKNOWN, UNKNOWN))) or ()
    return set(chosen) <= set(text_columns)


def _holds_only_numbers(column: int, rows: list[SplitLine]) -> bool:
    """Tells whether every row has a number or a web address in one column."""
    return all(column < len(row) and _NUMBER_OR_ADDRESS.fullmatch(row[column]) for _, row in rows)
