"""Whether a table starts with a header, and what stands above it."""

import re
from dataclasses import replace
from typing import NamedTuple

from labse_jax.errors import require
from labse_jax.formats.columns import Contradiction, are_names, find_columns
from labse_jax.formats.rows import Wanted
from labse_jax.languages import UNKNOWN

SplitLine = tuple[int, list[str]]
# How many filled rows are searched for a header.
HEADER_ROWS = 10


class Header(NamedTuple):
    at: int
    columns: tuple[int, ...]


def filled_cells(cells: list[str]) -> list[str]:
    """Less the empty cells that spreadsheets leave at the end of a row."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def find_header(path: str, rows: list[SplitLine], wanted: Wanted) -> Header | None:
    """Only titles may stand above a header."""
    chosen = [column for column in wanted.columns if isinstance(column, int)]
    for at, (number, cells) in enumerate(rows):
        # Other columns may hold language codes in every row, so only the chosen ones can tell.
        labels = [cells[column] for column in chosen if column < len(cells)] if chosen else cells
        above, width = [row for _, row in rows[:at]], len(filled_cells(cells))
        is_titled = all(width > 1 and _is_title(row, width) for row in above)
        if not is_titled and at > 1:
            break
        try:
            columns = find_columns(filled_cells(labels), wanted)
        except Contradiction as error:
            require(not is_titled, f"{path}, line {number}: {error}")
            continue
        if columns and chosen:
            require(
                columns == tuple(sorted(columns)) or not _names_languages(labels, wanted),
                f"{path}, line {number}: the header has the chosen columns the other way round",
            )
        if is_titled and (columns or (chosen and _is_header_around(cells, chosen, rows[at + 1 :]))):
            return Header(at, columns or ())
        require(
            not (columns and len(columns) == 2),
            f"{path}, line {number}: this looks like a header, but a full row stands above it; "
            "remove that row if it is a title, or else start the file with a header",
        )
    return None


def _is_title(cells: list[str], width: int) -> bool:
    used = [cell for cell in cells if cell]
    is_note = any(cell.endswith(":") or re.search(r"\d[-./]\d+[-./]\d", cell) for cell in used)
    return len(used) < width or is_note or not all(re.search(r"[^\W\d]", cell) for cell in used)


def _names_languages(labels: list[str], wanted: Wanted) -> bool:
    """Whether the languages decided, and not such words as source and target."""
    turned = replace(wanted, languages=wanted.languages[::-1], tags=wanted.tags[::-1])
    return find_columns(labels, turned) != find_columns(labels, wanted)


def _is_header_around(cells: list[str], chosen: list[int], below: list[SplitLine]) -> bool:
    """Chosen columns may have any names: the rest of the row shows that it is a header."""
    if (
        len(cells) <= max(chosen)
        or not below
        or not all(re.fullmatch(r"[^\W\d][\w ()-]{0,40}|", x) for x in cells)
    ):
        return False
    over_numbers = any(
        all(re.fullmatch(r"[-+\d.,e]*\d|\w+://\S+", "".join(row[at : at + 1])) for _, row in below)
        for at in range(len(cells))
        if at not in chosen
    )
    if over_numbers or are_names(cells):
        return True
    found = find_columns(cells, Wanted((UNKNOWN, UNKNOWN))) or ()
    return set(chosen) <= set(found)


def refuse_unknown_header(path: str, rows: list[SplitLine], wanted: Wanted) -> None:
    number, cells = rows[0][0], filled_cells(rows[0][1])
    shown = ", ".join(cell[:30] for cell in cells[:10])
    named = [column for column in wanted.columns if isinstance(column, str)]
    require(not named, f"{path}, line {number}: no header has {' and '.join(named)}; found {shown}")
    is_odd = are_names(cells) and not any(are_names(filled_cells(row)) for _, row in rows[1:])
    require(
        not (is_odd and len(cells) == len(wanted.languages) and not wanted.columns),
        f"{path}, line {number}: this looks like a header, but does not say which side is which; "
        f"name the columns in the languages' order, as FILE:{','.join(cells)}",
    )
