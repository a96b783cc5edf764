"""Joins combining marks to their letters, so that a letter and its marks move as one."""

import functools
import unicodedata

import regex

from labse_jax.formats.documents.pdf.records import Glyph

_MARK = regex.compile(r"\p{M}")
_RIGHT_TO_LEFT_MARK = regex.compile(
    r"[\p{M}&&[\u0591-\u08ff\ufb1e]]",
    regex.V1,
)
# TeX draws é as an accent and a letter at the same place.
_ACCENTS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
# In ems: how far right of its origin an Arabic or Hebrew mark has its ink. Such marks are about
# a quarter of an em wide.
_MARK_INK = 0.12
# In ems: how far a mark often stands beside a narrow letter, and the farthest that it ever does.
_OVERHANG, _REACH = 0.25, 0.5
# In ems. LibreOffice may put the stretch of a justified line between a letter and its mark.
_STRETCHED_REACH = 8.0
# How many glyphs before and after a mark its letter may be drawn: about a word.
_WINDOW = 8


def clustered(glyphs: list[Glyph]) -> list[Glyph]:
    """Merges marks into their base glyphs, and numbers the clusters in the order of drawing.

    In left-to-right scripts a mark is drawn after its letter. In right-to-left ones, and for
    TeX's accents, programs differ, so the positions of the page's marks decide.
    """
    marks = [index for index, glyph in enumerate(glyphs) if _is_mark(glyph.text)]
    neighbours = {index: _neighbours(glyphs, index) for index in marks}
    marks_come_first = _marks_come_first(glyphs, neighbours)
    attached = set()
    for index, (before, after) in neighbours.items():
        mark = glyphs[index]
        if mark.text in _ACCENTS:
            base = _nearest(mark, [x for x in before[:1] + after[:1] if x.text.isalpha()], 0.0)
        elif _RIGHT_TO_LEFT_MARK.match(mark.text):
            usual = after if marks_come_first else before
            base = _nearest(mark, usual[:1], _OVERHANG) or _nearest(mark, before + after, _REACH)
        else:
            base = _nearest(mark, before[:1], _STRETCHED_REACH)
        if base:
            _attach(mark, base)
            attached.add(index)

    clusters: list[Glyph] = []
    for index, glyph in enumerate(glyphs):
        if index not in attached and (glyph.text or glyph.right > glyph.left):
            glyph.order = index
            clusters.append(glyph)
    return clusters


@functools.lru_cache(maxsize=1 << 14)
def _is_mark(text: str) -> bool:
    return text in _ACCENTS or bool(_MARK.match(text))


def _neighbours(glyphs: list[Glyph], index: int) -> tuple[list[Glyph], list[Glyph]]:
    """The glyphs that may carry a mark, drawn before it and after it, the nearest first."""
    before = glyphs[max(0, index - _WINDOW) : index][::-1]
    after = glyphs[index + 1 : index + 1 + _WINDOW]
    return [x for x in before if not _is_mark(x.text)], [x for x in after if not _is_mark(x.text)]


def _marks_come_first(
    glyphs: list[Glyph], neighbours: dict[int, tuple[list[Glyph], list[Glyph]]]
) -> bool:
    """Whether most right-to-left marks stand over the letter that is drawn after them."""
    votes = 0
    for index, (before, after) in neighbours.items():
        if after and _RIGHT_TO_LEFT_MARK.match(glyphs[index].text):
            nearest = _nearest(glyphs[index], after[:1] + before[:1], _REACH)
            votes += 1 if nearest is after[0] else -1
    return votes > 0


def _nearest(mark: Glyph, candidates: list[Glyph], reach: float) -> Glyph | None:
    """The candidate that a mark stands over, or misses by at most `reach` ems."""
    size = mark.style.size
    x = mark.left
    if mark.text in _ACCENTS:
        x = mark.centre
    elif _RIGHT_TO_LEFT_MARK.match(mark.text):
        x = max(mark.centre, mark.left + _MARK_INK * size)

    def distance(glyph: Glyph) -> float:
        return max(glyph.left - x, x - glyph.right, 0)

    reachable = [
        glyph
        for glyph in candidates
        if distance(glyph) <= reach * size
        and abs(glyph.baseline - mark.baseline) < size
        and not glyph.text.isspace()
    ]
    return min(reachable, key=distance, default=None)


def _attach(mark: Glyph, base: Glyph) -> None:
    if mark.text in _ACCENTS:
        letter = base.text.replace("ı", "i").replace("ȷ", "j")
        base.text = unicodedata.normalize("NFC", letter + _ACCENTS[mark.text])
        return
    base.text += mark.text
    if mark.right > mark.left:
        base.left = min(base.left, mark.left)
    # A Kannada sign may stand beside its letter, though its glyph has no width.
    is_beside = mark.left - base.right < _REACH * mark.style.size
    if mark.right > mark.left or (is_beside and not _RIGHT_TO_LEFT_MARK.match(mark.text)):
        base.right = max(base.right, mark.right)
