"""Pairs that a user has rated as good or bad."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from labse_jax.errors import require
from labse_jax.formats.pair_output import is_turned
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import OtherColumns, Row, Texts, read_rows
from labse_jax.formats.sources import Source
from labse_jax.languages import UNKNOWN

_RATINGS = {
    **dict.fromkeys(("good", "1", "yes", "true"), True),
    **dict.fromkeys(("bad", "0", "no", "false"), False),
}
# Names of a rating's column, the surest first.
_NAMES = ("rating", "rated", "label", "verdict", "judgement", "judgment", "quality", "good")


def _word(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().lower().removesuffix(".")


def _rating_column(path: str, names: Sequence[str], cells: Sequence[Sequence[str]]) -> int:
    """The column that the header calls the rating, or else the only one that holds ratings."""
    for wanted in _NAMES:
        exact = [at for at, name in enumerate(names) if _word(name) == wanted]
        partly = [at for at, x in enumerate(names) if _word(re.split(r"[\s_-]", x)[-1]) == wanted]
        if len(named := exact or partly) == 1:
            return named[0]
    holding = [at for at in range(len(names)) if all(_word(x[at]) in _RATINGS for x in cells)]
    require(
        len(holding) < 2,
        f"{path}: the columns {' and '.join(names[at] for at in holding)} could each be the "
        "rating; call the right one rating",
    )
    return holding[0] if holding else len(names) - 1


def _ratings(rows: Sequence[Row]) -> list[bool]:
    """Without a header, a row's rating is its last filled cell."""
    columns = OtherColumns()
    for row in rows:
        columns.placed(row)
    if any(columns.names):
        cells = list(map(columns.placed, rows))
        column = _rating_column(rows[0].files[0], columns.names, cells)
        where, given = f"the column {columns.names[column]!r}", [row[column] for row in cells]
    else:
        where = "the last column"
        given = [next(filter(None, reversed(row.others)), "") for row in rows]
    for row, cell in zip(rows, given, strict=True):
        require(
            _word(cell) in _RATINGS,
            f"{row.files[0]}, line {row.line}: {where} must be a rating, good or bad "
            f"(or 1 or 0), not {cell[:40]!r}",
        )
    return [_RATINGS[_word(cell)] for cell in given]


def read_rated(
    rated: Source, languages: tuple[str, ...], reading: Reading
) -> tuple[list[Texts], list[bool]]:
    """Each pair with its sides in the order of `languages`, and whether it is good."""
    rows = [x for x in read_rows(replace(rated, spare_columns=1), reading) if any(x.texts)]
    require(rows, f"{rated.paths[0]} holds no rated pairs")
    tags = rows[0].languages if UNKNOWN in rated.languages and rows[0].languages else rated.tags
    step = -1 if is_turned(tags, languages) else 1
    return [row.texts[::step] for row in rows], _ratings(rows)
