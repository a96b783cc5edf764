"""Pairs that a user has rated as good or bad."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.selection import RatedScores
from labse_jax.errors import require
from labse_jax.formats.pair_output import is_turned
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import OtherColumns, Row, Texts, read_rows
from labse_jax.formats.sources import Source
from labse_jax.jobs.bitext.options import Facts
from labse_jax.languages import UNKNOWN

_RATINGS = {
    **dict.fromkeys(("good", "1", "yes", "true"), True),
    **dict.fromkeys(("bad", "0", "no", "false"), False),
}
# Names of a rating's column, the surest first.
_NAMES = ("rating", "rated", "label", "verdict", "judgement", "judgment", "quality", "good")
WEIGHT_COLUMN = "sampling_weight"


def _word(cell: str) -> str:
    """Normalises a rating or a column's name, as people type them."""
    return unicodedata.normalize("NFKC", cell).strip().lower().removesuffix(".")


def _rating_column(path: str, names: Sequence[str], cells: Sequence[Sequence[str]]) -> int:
    """Finds the column that the header calls the rating, or else the only one with ratings."""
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
    """Parses each row's rating: from the header's column, or else from its last filled cell."""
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


def _weight(row: Row) -> float:
    """Parses a row's sampling weight, which a spreadsheet may have given a decimal comma."""
    cell = dict(zip(map(_word, row.names), row.others, strict=False)).get(WEIGHT_COLUMN, "")
    number = cell.strip().replace(",", ".")
    require(
        re.fullmatch(r"\d{1,15}(\.\d*)?", number) and float(number),
        f"{row.files[0]}, line {row.line}: "
        f"{WEIGHT_COLUMN} must be a number above 0, not {cell[:40]!r}",
    )
    return float(number)


class RatedPairs(NamedTuple):
    """The pairs of `--rated`.

    Attributes:
        pairs: Their texts.
        good: Their ratings.
        weights: How many pairs each stands for: 1, unless the file says otherwise.
        is_from_report: Whether the file has those weights, as one that a report exports does.
    """

    pairs: list[Texts]
    good: np.ndarray
    weights: np.ndarray
    is_from_report: bool


def read_rated(rated: Source, languages: tuple[str, ...], reading: Reading) -> RatedPairs:
    """Reads a file of rated pairs, turning their sides into the order of `languages`."""
    rows = [row for row in read_rows(replace(rated, spare_columns=1), reading) if any(row.texts)]
    require(rows, f"{rated.paths[0]} holds no rated pairs")
    tags = rows[0].languages if UNKNOWN in rated.languages and rows[0].languages else rated.tags
    step = -1 if is_turned(tags, languages) else 1
    has_weights = WEIGHT_COLUMN in map(_word, rows[0].names)
    weights = np.array([_weight(row) if has_weights else 1.0 for row in rows])
    pairs = [row.texts[::step] for row in rows]
    return RatedPairs(pairs, np.array(_ratings(rows)), weights, has_weights)


def rating_facts(rated: RatedScores, cut: float) -> Facts:
    """Reports precision and recall on the rated pairs, at the `cut` that made the output."""
    precision, recall = rated.precision_and_recall(cut)
    return {
        "Rated pairs": len(rated.good),
        "Precision on them": f"{precision:.1%}",
        "Recall on them": f"{recall:.1%}",
    }
