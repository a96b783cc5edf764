"""What every reader of a document returns."""

from collections.abc import Iterable
from typing import NamedTuple


class Unit(NamedTuple):
    """A paragraph, heading, list item or table cell: no sentence runs on past its end.

    Attributes:
        text: Plain text on one line.
        place: Counts from 1: Markdown's line, a PDF's page, a subtitle's cue, or else the unit.
        is_heading: Whether the text stays whole when sentences are split.
    """

    text: str
    place: int
    is_heading: bool = False


def numbered(units: Iterable[Unit]) -> list[Unit]:
    """Gives each unit its own number as its place."""
    return [Unit(unit.text, place, unit.is_heading) for place, unit in enumerate(units, 1)]
