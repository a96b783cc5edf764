"""The records that pass between the steps of reading a PDF.

Lengths are in points, in the frame in which the text stands upright: x runs to the right along
the line, and y runs down from one line to the next. An em is one font size.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

# The text of a glyph whose font does not say which character it draws.
UNKNOWN = "\ufffd"
# The same in a font of symbols or icons, where it is no sign that words are garbled.
UNKNOWN_SYMBOL = "\ufffc"


class Direction(IntEnum):
    """Where a baseline points on the page, in clockwise quarter turns."""

    RIGHT = 0
    DOWN = 1
    LEFT = 2
    UP = 3


def upright(x: float, y: float, direction: Direction) -> tuple[float, float]:
    """Turns a point of the page into the frame of text that runs in `direction`."""
    if direction == Direction.RIGHT:
        return x, y
    if direction == Direction.DOWN:
        return y, -x
    if direction == Direction.LEFT:
        return -x, -y
    return -y, x


class Tag(NamedTuple):
    """What a tagged PDF says about a piece of its text.

    Attributes:
        block: Identifies the paragraph, heading, list item or table cell that holds it.
        cell: Identifies the table cell that holds it.
        is_ruby: Whether it is a pronunciation printed beside other text.
        is_artifact: Whether it is declared to be no part of the content, as a header is.
    """

    block: int | None = None
    cell: int | None = None
    is_ruby: bool = False
    is_artifact: bool = False


class Style(NamedTuple):
    """What the glyphs of one text operator have in common.

    Attributes:
        is_invisible: As the text layer over a scan is, whose sizes and baselines are guesses.
    """

    size: float
    direction: Direction
    is_bold: bool
    is_monospaced: bool
    is_invisible: bool
    tag: Tag


@dataclass(slots=True)
class Glyph:
    """One glyph, or several that stand for one piece of text.

    Attributes:
        text: In logical order. It is empty if a neighbouring glyph holds this one's text.
        order: Its place in the order of drawing, which is our evidence of reading order.
    """

    text: str
    left: float
    right: float
    baseline: float
    style: Style
    order: int = 0

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2


class Rule(NamedTuple):
    """A vertical line, such as a table has between its columns."""

    x: float
    top: float
    bottom: float


@dataclass(slots=True, eq=False)
class Line:
    """A printed line of one column or one table cell.

    Attributes:
        text: In logical order.
        bold: The share of its glyphs that are bold.
        monospaced: The share of its glyphs that are monospaced.
        ends_in_space: Whether the PDF draws a space after its last word.
        visual: Its clusters from left to right, on a page that has right-to-left text.
        is_right_to_left: The base direction under which `text` was derived from `visual`.
        begins_item: Whether it is the first line of a list item or a footnote.
        has_list_mark: Whether `text` begins with an item's bullet or number.
    """

    text: str
    page: int
    left: float
    right: float
    baseline: float
    size: float
    bold: float
    monospaced: float
    tag: Tag
    ends_in_space: bool = False
    visual: tuple[str, ...] = ()
    is_right_to_left: bool = False
    begins_item: bool = False
    has_list_mark: bool = False

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def start(self) -> float:
        """Where the line begins, on an axis that grows in the direction of reading."""
        return -self.right if self.is_right_to_left else self.left


class Page(NamedTuple):
    """The lines of one page that run in one direction, in reading order."""

    lines: list[Line]
    top: float
    bottom: float
