"""Finds running headers, running footers and page numbers: what pages repeat at their edges.

A row at the edge of a page is dropped only on evidence: its words recur at that place on other
pages, or it holds a number that counts the pages, or the PDF tags it as an artifact.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from labse_jax.formats.documents.flow import is_closed, surely_runs_on
from labse_jax.formats.documents.pdf.records import Line, Page

_NUMBER = re.compile(r"(?<!\d)\d{1,4}(?!\d)|\b(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})\b(?<=[ivx])")
_ROMAN_VALUES = {"i": 1, "v": 5, "x": 10}
# With each number replaced by #: "- 3 -", "3/12", "Page 3 of 12".
_BARE_NUMBER = re.compile(r"\W*#\W*")
_NUMBER_OF_TOTAL = re.compile(r"\W*(?:[^\d#]{1,10})?# ?(?:/|[^\d#]{1,6}) ?#[^\d#]{0,3}")
_PAGE_WORD = re.compile(
    r"p[aá]g\w*\.?|[ps]\.|seite|sid[ae]n?|sivu|str\w*\.?|стр\w*\.?|стор\w*\.?|σελ\w*\.?|sayfa|oldal"
    r"|halaman|trang|(?:ال)?صفح[ةهہ]|עמוד|पृष्ठ|পৃষ্ঠা|หน้า|페이지|ページ|第|页|頁"
)
# A header has up to three rows, within this share of the page's height from its edge.
_MAX_ROWS, _EDGE = 3, 0.2
# More than fit across a page in the smallest legible type.
_MAX_CHARACTERS = 400
# In characters. No line inside a paragraph is as short.
_MAX_SPILL = 4
# The outer 19 mm of an A4 page, where office programs put no body text by default.
_MARGIN = 0.065
# In points: rows at the same place on two pages differ by less.
_SLOT_HEIGHT = 3
# In ems: a larger step than line spacing makes, and one that is larger than double spacing.
_APART, _FAR_APART = 1.7, 2.6
# Type that is this much larger than the body's is a heading's.
_HEADING_SIZE = 1.15


@dataclass(eq=False)
class _EdgeRow:
    """The lines at one height near the top or the bottom of a page.

    Attributes:
        slot: The distance from the edge in steps of `_SLOT_HEIGHT`, negative at the bottom.
        is_apart: Whether white space separates it from the rest of the page.
    """

    lines: list[Line]
    text: str
    slot: int
    is_apart: bool
    is_in_margin: bool

    @property
    def page(self) -> int:
        return self.lines[0].page

    @property
    def size(self) -> float:
        return self.lines[0].size

    def numberings(self) -> set[tuple[int, str]]:
        """For each number, its offset from the page's index, and the text around it."""
        return {
            (
                _value(number[0]) - self.page,
                f"{self.text[: number.start()]}#{self.text[number.end() :]}",
            )
            for number in _NUMBER.finditer(self.text)
        }


def without_furniture(
    pages: Sequence[Page], body_size: float, left_out: Counter[str]
) -> list[Line]:
    """Returns the lines of all pages, less their running headers, footers and page numbers."""
    pages = [_without_spill(*pair) for pair in itertools.zip_longest(pages, pages[1:])]
    edges = [list(_edge_rows(page, at_top)) for page in pages for at_top in (True, False)]
    evidence = _Evidence([row for edge in edges for row in edge], len(pages), body_size)
    furniture: set[Line] = set()
    for edge in edges:
        for row in edge:
            if not evidence.is_furniture(row):
                break
            furniture.update(row.lines)

    lines = [line for page in pages for line in page.lines]
    artifacts = [line for line in lines if line.tag.is_artifact]
    # Some programs tag as an artifact all that they were not told about.
    if 2 * len(artifacts) < len(lines):
        furniture.update(artifacts)
    if furniture:
        left_out["running headers and page numbers"] += len(furniture)
    return [line for line in lines if line not in furniture]


def _without_spill(page: Page, next_page: Page | None) -> Page:
    """Drops the tall letters of the next page's first line that Chromium also draws, clipped."""
    tagged = [line for line in next_page.lines if line.tag.block is not None] if next_page else []
    if not tagged:
        return page
    first = tagged[0]

    def is_spill(line: Line) -> bool:
        return (
            line.tag.block == first.tag.block
            and page.bottom - line.baseline < _EDGE * (page.bottom - page.top)
            and len(line.text) <= _MAX_SPILL < len(first.text)
            and set(line.text) <= set(first.text)
        )

    return page._replace(lines=[line for line in page.lines if not is_spill(line)])


class _Evidence:
    """What recurs at the edges of a document's pages."""

    def __init__(self, rows: list[_EdgeRow], page_count: int, body_size: float) -> None:
        self._page_count = page_count
        self._body_size = body_size
        self._texts = Counter((row.slot, row.text) for row in rows)
        self._first_pages = {row.text: row.page for row in reversed(rows)}
        self._numbered_texts = Counter((row.slot, x) for row in rows for x in row.numberings())
        self._offsets = Counter(
            (row.slot, offset) for row in rows for offset in {x for x, _ in row.numberings()}
        )
        self._slots = Counter(row.slot for row in rows)
        self._repeating_slots = Counter(
            row.slot for row in rows if _near(self._texts, row.slot, row.text) > 1
        )
        self._running = {row for row in rows if self._is_running(row)}
        self._running_slots = Counter(row.slot for row in self._running)

    def is_furniture(self, row: _EdgeRow) -> bool:
        if row in self._running:
            return True
        if not row.is_apart or is_closed(row.text):
            return False
        # A header that names a short chapter occurs once, at the place of those that recur.
        running = self._running_slots[row.slot]
        if running > max(2, self._slots[row.slot] / 2):
            return row.size <= _HEADING_SIZE * self._body_size
        # One or two pages cannot show repetition. Small type in the margin is what browsers add.
        return self._page_count < 3 and row.is_in_margin and row.size < self._body_size

    def _is_running(self, row: _EdgeRow) -> bool:
        repeats = _near(self._texts, row.slot, row.text)
        on_most_pages = repeats > max(1, self._page_count / 2)
        if row.size > _HEADING_SIZE * self._body_size:
            # The title on the first page is content, even if each later page repeats it.
            return on_most_pages and row.page > self._first_pages[row.text]
        if not row.is_apart:
            # So are the column heads of a long table.
            is_repeat = on_most_pages and repeats > 2 and row.page > self._first_pages[row.text]
            is_set_off = row.is_in_margin or _is_only_a_number(row.text)
            return is_repeat or (is_set_off and self._has_page_number(row))
        if is_closed(row.text) and row.size >= self._body_size and not row.is_in_margin:
            return on_most_pages and repeats > 2
        # Two pages of a book may begin alike by chance. Where a header stands, most rows recur.
        is_place_of_header = 2 * self._repeating_slots[row.slot] > self._slots[row.slot]
        return (repeats > 1 and is_place_of_header) or self._has_page_number(row)

    def _has_page_number(self, row: _EdgeRow) -> bool:
        # "Step 3" or "Question 3" may open page 3. A header is set off from the body's type.
        may_be_content = row.slot > 0 and row.size >= self._body_size and not row.is_in_margin
        for offset, around in row.numberings():
            counting_pages = _near(self._offsets, row.slot, offset)
            if _is_only_a_number(row.text):
                if (offset == 0 and row.is_apart) or counting_pages > 1 or row.is_in_margin:
                    return True
            elif may_be_content and len(row.lines) == 1 and _begins_as_a_label(around):
                continue
            else:
                is_at_an_end = around.startswith("#") or around.endswith("#")
                with_same_words = _near(self._numbered_texts, row.slot, (offset, around))
                if with_same_words > 1 or (is_at_an_end and counting_pages > 2):
                    return True
        return False


def _is_only_a_number(text: str) -> bool:
    shape = _NUMBER.sub("#", text)
    return bool(_BARE_NUMBER.fullmatch(shape) or _NUMBER_OF_TOTAL.fullmatch(shape))


def _begins_as_a_label(text: str) -> bool:
    """Whether the number follows one word at the start, and that word does not mean "page"."""
    label = re.match(r"([^\s#]+) ?#", text)
    return label is not None and not _PAGE_WORD.fullmatch(label[1])


def _near(counts: Counter, slot: int, key: object) -> int:
    return sum(counts[slot + shift, key] for shift in (-1, 0, 1))


def _value(number: str) -> int:
    if number.isdigit():
        return int(number)
    values = [_ROMAN_VALUES[letter] for letter in number]
    following = [*values[1:], 0]
    return sum(-x if x < after else x for x, after in zip(values, following, strict=True))


def _edge_rows(page: Page, at_top: bool) -> Iterator[_EdgeRow]:
    """The rows near one edge of a page, from that edge inwards."""
    rows: list[list[Line]] = []
    for line in sorted(page.lines, key=lambda line: line.baseline, reverse=not at_top):
        if rows and abs(line.baseline - rows[-1][0].baseline) < line.size / 2:
            rows[-1].append(line)
        else:
            rows.append([line])

    def is_gap_after(index: int) -> bool:
        if index + 1 >= len(rows):
            return True
        outer, inner = rows[index][0], rows[index + 1][0]
        step = abs(outer.baseline - inner.baseline) / max(outer.size, inner.size)
        upper, lower = (outer, inner) if at_top else (inner, outer)
        runs_on = outer.size == inner.size and surely_runs_on(upper.text, lower.text)
        return step > (_FAR_APART if runs_on else _APART)

    height = page.bottom - page.top
    for index, row in enumerate(rows[:_MAX_ROWS]):
        distance = row[0].baseline - (page.top if at_top else page.bottom)
        if abs(distance) > _EDGE * height:
            return
        row.sort(key=lambda line: line.left)
        text = " ".join(line.text for line in row).lower()
        if len(text) > _MAX_CHARACTERS:
            return
        yield _EdgeRow(
            lines=row,
            text=text,
            slot=round(distance / _SLOT_HEIGHT),
            # The first row of a header that has two is apart if the second is.
            is_apart=is_gap_after(index) or (index == 0 and is_gap_after(1)),
            is_in_margin=abs(distance) < _MARGIN * height,
        )
