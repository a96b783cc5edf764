"""Finds vertical Chinese, Japanese and Korean text that is drawn as single upright glyphs.

Browsers and office programs draw a column glyph by glyph, as if each were a line. Such glyphs
are moved to the frame of text that runs down the page, where the column's Latin words, which are
turned on their side, are already. From then on a column is a line like any other.
"""

import itertools

import regex

from labse_jax.formats.documents.pdf.records import Direction, Glyph

_is_east_asian = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー、。]").match
# The share of an ideograph's square that lies above the baseline, by the PDF standard's default.
_ASCENT = 0.88
# In ems. Up to three digits may stand side by side in a column (tate-chu-yoko).
_COLUMN_WIDTH = 1.7
# Fewer ideographs under each other than this are lines of one character each.
_LEAST_STACKED = 3


def turn_columns(glyphs: list[Glyph]) -> None:
    """Moves the glyphs of vertical text to the frame of `Direction.DOWN`, in place."""
    groups = _side_by_side(glyphs)
    stacked = [pair for pair in itertools.pairwise(groups) if _are_stacked(*pair)]
    if len(stacked) < _LEAST_STACKED:
        return
    narrow = [group for group in groups if _fits_a_column(group)]
    wide_glyphs = sum(len(group) for group in groups if not _fits_a_column(group))
    if len(stacked) > wide_glyphs:
        # On a vertical page, a glyph between two Latin words is part of its column too.
        in_columns = narrow
    else:
        in_columns = list({id(group): group for pair in stacked for group in pair}.values())
    for group in in_columns:
        _turn(group)


def _side_by_side(glyphs: list[Glyph]) -> list[list[Glyph]]:
    """Groups the upright glyphs that follow each other on one baseline."""
    groups: list[list[Glyph]] = []
    previous = None
    for glyph in glyphs:
        if glyph.style.direction != Direction.RIGHT:
            continue
        size = glyph.style.size
        if (
            previous
            and abs(glyph.baseline - previous.baseline) < 0.3 * size
            and -0.5 * size < glyph.left - previous.right < size
        ):
            groups[-1].append(glyph)
        else:
            groups.append([glyph])
        previous = glyph
    return groups


def _fits_a_column(group: list[Glyph]) -> bool:
    return group[-1].right - group[0].left < _COLUMN_WIDTH * group[0].style.size


def _are_stacked(upper: list[Glyph], lower: list[Glyph]) -> bool:
    if len(upper) > 1 or len(lower) > 1:
        return False
    first, second = upper[0], lower[0]
    size = first.style.size
    # Letter spacing may add a little to the step, and line spacing adds more.
    return (
        abs(second.left - first.left) < 0.3 * size
        and 0.4 * size < second.baseline - first.baseline < 1.3 * size
        and bool(_is_east_asian(first.text) and _is_east_asian(second.text))
    )


def _turn(group: list[Glyph]) -> None:
    """Lets the glyphs of a group share one square of their column."""
    size = group[0].style.size
    centre = (group[0].left + group[-1].right) / 2
    top = group[0].baseline - _ASCENT * size
    height = size / len(group)
    for index, glyph in enumerate(group):
        glyph.left = top + index * height
        glyph.right = glyph.left + height
        glyph.baseline = -centre + (_ASCENT - 0.5) * size
        glyph.style = glyph.style._replace(direction=Direction.DOWN)
