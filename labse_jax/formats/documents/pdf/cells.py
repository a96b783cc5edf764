"""Cuts rows where they cross from one column or table cell into the next."""

import collections
import itertools
from typing import NamedTuple

import regex

from labse_jax.formats.documents.pdf.records import Glyph, Rule

# All in ems. A narrower gap is kerning.
_LEAST_GAP = 0.125
# Office programs leave at least this much between the texts of two cells.
_LEAST_CELL_GAP = 0.3
# LaTeX leaves 12 points between columns, which is 1.0 in its largest body type.
_GAP_IN_A_TABLE = 0.95
# Wider than the spaces of all but the loosest justified lines, whose spaces are then all wide.
_WIDE_GAP = 1.3
# No justified line has a space as wide as this.
_HUGE_GAP = 4.0
# How far above or below a row its table's other rows are looked for.
_TABLE_REACH = 8.0

_starts_spaced_script = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{Hebrew}\d]").match


class _Gap(NamedTuple):
    """White space before the glyph at `position` of a row."""

    position: int
    left: float
    right: float
    baseline: float
    size: float
    has_space: bool

    @property
    def ems(self) -> float:
        return (self.right - self.left) / self.size


def cells(rows: list[list[Glyph]], rules: list[Rule], draws_spaces: bool) -> list[list[Glyph]]:
    """Returns the parts of all rows, in the order of drawing.

    A row is cut at a rule, between tagged cells, and at a gap that is too wide for a space. A
    narrow gap is cut too where it lines up with such a cut in a row nearby, as the longest entry
    of a table without rules does.

    Args:
        rows: Each from left to right.
        rules: The page's vertical rules.
        draws_spaces: Whether the page has glyphs for its spaces. TeX's pages have none.
    """
    gaps_by_row = [_gaps(row) for row in rows]
    margins = collections.Counter(_extent(row) for row in rows)
    cuts_by_row = []
    for row, gaps in zip(rows, gaps_by_row, strict=True):
        is_justified = margins[_extent(row)] > 1 and _has_stretched_spaces(row, gaps)
        cuts_by_row.append(_clear_cuts(row, gaps, rules, draws_spaces, is_justified))
    landmarks = [cut for cuts in cuts_by_row for cut in cuts]
    if draws_spaces:
        for row, gaps in zip(rows, gaps_by_row, strict=True):
            landmarks += [gap for gap in gaps if _parts_words(row, gap)]
    edges = _ColumnEdges(landmarks, draws_spaces)
    parts = []
    for row, gaps, cuts in zip(rows, gaps_by_row, cuts_by_row, strict=True):
        starts = {cut.position for cut in cuts} | {gap.position for gap in gaps if edges.meet(gap)}
        for start, end in itertools.pairwise([0, *sorted(starts), len(row)]):
            if any(glyph.text.strip() for glyph in row[start:end]):
                parts.append(row[start:end])
    return sorted(parts, key=lambda part: min(x.order for x in part if not x.text.isspace()))


def _gaps(row: list[Glyph]) -> list[_Gap]:
    gaps = []
    reach = None
    has_space = False
    for index, glyph in enumerate(row):
        if glyph.text.isspace():
            has_space = True
            continue
        size = glyph.style.size
        if reach is not None and glyph.left - reach > _LEAST_GAP * size:
            gaps.append(_Gap(index, reach, glyph.left, glyph.baseline, size, has_space))
        if reach is None or glyph.right > reach:
            reach = glyph.right
        has_space = False
    return gaps


def _extent(row: list[Glyph]) -> tuple[int, int]:
    """Where a row's ink begins and ends, to the nearest two points."""
    inked = [glyph for glyph in (*row[:2], *row[-2:]) if not glyph.text.isspace()] or row
    return round(inked[0].left / 2), round(inked[-1].right / 2)


def _has_stretched_spaces(row: list[Glyph], gaps: list[_Gap]) -> bool:
    """Whether all gaps are spaces of one width, as in a justified line of Thai, which has few."""
    if not gaps or not all(gap.has_space for gap in gaps):
        return False
    widths = [gap.right - gap.left for gap in gaps]
    return max(widths) < 1.2 * min(widths) and sum(widths) < 0.4 * (row[-1].right - row[0].left)


def _clear_cuts(
    row: list[Glyph], gaps: list[_Gap], rules: list[Rule], draws_spaces: bool, is_justified: bool
) -> list[_Gap]:
    if not gaps:
        return []
    middle = gaps[0].baseline - gaps[0].size / 3
    crossings = [rule.x for rule in rules if rule.top < middle < rule.bottom]
    narrowest = min(gap.ems for gap in gaps)

    def is_cut(gap: _Gap) -> bool:
        before, after = row[gap.position - 1].style.tag, row[gap.position].style.tag
        if before.cell != after.cell and None not in (before.cell, after.cell):
            return True
        if any(gap.left <= x <= gap.right for x in crossings):
            return True
        if is_justified:
            return False
        if gap.ems > _HUGE_GAP:
            return True
        if gap.ems < _WIDE_GAP or (before.block is not None and before.block == after.block):
            return False
        if draws_spaces and not gap.has_space:
            return True
        if len(gaps) == 1:
            return not gap.has_space or gap.ems > 2 * _WIDE_GAP
        return gap.ems > 2 * narrowest

    cuts = {gap for gap in gaps if is_cut(gap)}
    if not cuts:
        return []
    # The row of a table is not justified, so a gap much wider than its spaces is a cut too.
    least = max(_GAP_IN_A_TABLE, 2 * narrowest)
    return [gap for gap in gaps if gap in cuts or (gap.ems > least and not gap.has_space)]


def _parts_words(row: list[Glyph], gap: _Gap) -> bool:
    """Whether a gap without a space glyph lies between words, and is not their letter spacing."""
    if gap.has_space or gap.ems < _LEAST_CELL_GAP or gap.position + 1 >= len(row):
        return False
    first, second = row[gap.position : gap.position + 2]
    is_letter_spaced = second.left - first.right > _LEAST_GAP * gap.size
    return not is_letter_spaced and bool(_starts_spaced_script(first.text))


class _ColumnEdges:
    """Where the cells beside a page's known cuts begin and end, to the nearest point."""

    def __init__(self, cuts: list[_Gap], draws_spaces: bool) -> None:
        self._draws_spaces = draws_spaces
        self._heights: dict[tuple[str, int], list[float]] = collections.defaultdict(list)
        for cut in cuts:
            for edge in self._edges(cut):
                self._heights[edge].append(cut.baseline)

    def meet(self, gap: _Gap) -> bool:
        if gap.has_space or gap.ems < _LEAST_CELL_GAP:
            return False
        heights = {y for edge in self._edges(gap) for y in self._heights.get(edge, ())}
        near = [y for y in heights if 0 < abs(y - gap.baseline) < _TABLE_REACH * gap.size]
        if self._draws_spaces or gap.ems > 2 * _LEAST_CELL_GAP:
            return bool(near)
        # This may be a word space, of which one in a few hundred meets an edge by chance.
        return len(near) > 1

    @staticmethod
    def _edges(gap: _Gap) -> list[tuple[str, int]]:
        return [("left", round(gap.left)), ("right", round(gap.right))]
