"""Finds the items of lists. Their bullets and numbers are no text, as in the other formats."""

import re
from collections import Counter
from collections.abc import Sequence

from labse_jax.formats.documents.flow import is_closed
from labse_jax.formats.documents.pdf.records import UNKNOWN, UNKNOWN_SYMBOL, Line

_BULLET = re.compile(rf"[•◦▪▫■□●○‣⁃∙·►▶➢✓∗{UNKNOWN_SYMBOL}]\s*|{UNKNOWN}(?:\s+|\Z)")
# These also begin lines in the middle of a sentence, and sentences that begin with a date.
_DASH_OR_NUMBER = re.compile(
    r"[-–—*](?:\s+|\Z)"
    r"|[(（]?(?P<number>\d{1,3}|[a-zא-תأ-ي]|[ivx]{1,4})[.)．、）](?:\s+|\Z|(?<=\d.)(?=[^\W\d\x00-\u058f]))"
)
# In ems: a larger step between baselines than double spacing makes.
_NEW_BLOCK = 2.6
# How many lines away the next item of a list is looked for.
_LONGEST_ITEM = 40


def with_items_marked(lines: Sequence[Line], left_out: Counter[str]) -> list[Line]:
    """Flags the lines that begin an item, and drops marks that stand apart from their text."""
    kept = []
    list_start = None
    for index, line in enumerate(lines):
        mark = _BULLET.match(line.text) or _DASH_OR_NUMBER.match(line.text)
        if mark and mark.end() == len(line.text):
            item = _line_beside(lines, index)
            if item:
                item.begins_item = True
                left_out["list bullets and numbers"] += 1
                continue
        elif mark and _is_item(lines, index, mark, list_start):
            line.begins_item = line.has_list_mark = True
        # A list lasts while lines hang further in than its marks.
        if line.has_list_mark:
            list_start = line.start
        elif list_start is not None and line.start < list_start + 1:
            list_start = None
        kept.append(line)
    return kept


def without_list_mark(text: str, left_out: Counter[str]) -> str:
    mark = _BULLET.match(text) or _DASH_OR_NUMBER.match(text)
    if not mark:
        return text
    left_out["list bullets and numbers"] += 1
    return text[mark.end() :]


def may_end_paragraph(line: Line) -> bool:
    """Whether a line ends as a sentence, a lead-in or a bold heading does."""
    text = line.text.rstrip("⁰¹²³⁴⁵⁶⁷⁸⁹")
    return is_closed(text) or text.endswith((":", ";", "：", "؛")) or line.bold == 1


def _line_beside(lines: Sequence[Line], index: int) -> Line | None:
    """The text that a lone mark introduces, which is drawn just after it or just before."""
    mark = lines[index]
    for line in (*lines[index + 1 : index + 2], *lines[max(0, index - 1) : index]):
        is_level = line.page == mark.page and abs(line.baseline - mark.baseline) < line.size / 2
        follows = line.right <= mark.left if line.is_right_to_left else line.left >= mark.right
        if is_level and follows and line.tag.cell == mark.tag.cell:
            return line
    return None


def _is_item(
    lines: Sequence[Line], index: int, mark: re.Match[str], list_start: float | None
) -> bool:
    if mark.re is _BULLET:
        return True
    line = lines[index]
    if mark["number"] and not _has_sibling(lines, index, mark["number"]):
        # A number without a predecessor or a successor is an ordinal, as in "3. Oktober".
        return False
    if index == 0 or (list_start is not None and abs(list_start - line.start) < line.size):
        return True
    before = lines[index - 1]
    if line.tag.block is not None and before.tag.block is not None:
        return line.tag.block != before.tag.block
    return (
        bool(mark["number"])
        or may_end_paragraph(before)
        or (
            line.page == before.page
            and abs(line.baseline - before.baseline) > _NEW_BLOCK * line.size
        )
    )


def _has_sibling(lines: Sequence[Line], index: int, number: str) -> bool:
    """Whether a line nearby begins with the number before this one, or the number after it."""
    before = lines[max(0, index - _LONGEST_ITEM) : index]
    after = lines[index + 1 : index + 1 + _LONGEST_ITEM]
    for neighbours, step in ((before, -1), (after, 1)):
        for line in neighbours:
            mark = _DASH_OR_NUMBER.match(line.text)
            if not mark or not mark["number"]:
                continue
            if number.isdigit() and mark["number"].isdigit():
                if int(mark["number"]) == int(number) + step:
                    return True
            elif number.isalpha() and mark["number"].isalpha() and mark["number"] != number:
                return True
    return False
