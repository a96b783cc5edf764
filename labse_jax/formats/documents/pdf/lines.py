"""The glyphs of a page to lines of text, with their spaces, superscripts and subscripts."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator

import regex

from labse_jax.formats.documents.flow import plain
from labse_jax.formats.documents.pdf.bidi import has_right_to_left
from labse_jax.formats.documents.pdf.cells import cells
from labse_jax.formats.documents.pdf.clusters import clustered
from labse_jax.formats.documents.pdf.drawing import Drawing
from labse_jax.formats.documents.pdf.korean import is_syllable
from labse_jax.formats.documents.pdf.records import Direction, Glyph, Line, Page, upright
from labse_jax.formats.documents.pdf.rows import rows
from labse_jax.formats.documents.pdf.vertical import turn_columns
from labse_jax.formats.documents.scripts import subscript, superscript

# In ems. TeX shrinks a space to 0.17 at the least, and kerning stays under 0.1.
_SPACE = 0.14
# Chinese and Japanese have gaps that are no spaces: around Latin words, punctuation and ruby.
_SPACE_BESIDE_IDEOGRAPH = 0.7
# LibreOffice puts 0.2 between Latin letters or digits and a suffix in another script.
_SPACE_IN_OTHER_SCRIPTS = 0.23
# Words in the Nastaliq style have gaps inside that are wider than the spaces between them.
_SPACE_IN_NASTALIQ = 1.0
# Where spaces have no glyphs, a larger usual gap is the space between one-letter words.
_MAX_LETTER_SPACING = 0.2
# In ems of the line. Office programs lower a subscript by 0.08 and raise a superscript by 0.33.
_RAISED, _LOWERED = 0.2, 0.06
# A superscript or subscript has at most this share of the line's size. Browsers use 0.83.
_SCRIPT_SIZE = 0.9
# Spaces are a sixth of most prose. A page with far fewer has them only here and there.
_LEAST_SHARE_OF_SPACES = 0.02

_is_ideographic = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u30ff\uff00-\uff65]"
).match
_has_operator = regex.compile(r"\p{Sm}").search
_OTHER_SCRIPT = regex.compile(r"[[\p{L}\p{M}]--[\x00-\u058f\u1d00-\u1fff]]", regex.V1)


def pages_by_direction(drawing: Drawing, left_out: Counter[str]) -> dict[Direction, Page]:
    """Returns the lines of a page, apart for each direction in which some of its text runs."""
    turn_columns(drawing.glyphs)
    glyphs_by_direction: dict[Direction, list[Glyph]] = {}
    for glyph in drawing.glyphs:
        glyphs_by_direction.setdefault(glyph.style.direction, []).append(glyph)

    pages = {}
    for direction, glyphs in glyphs_by_direction.items():
        texts = [glyph.text for glyph in glyphs]
        draws_spaces = texts.count(" ") > _LEAST_SHARE_OF_SPACES * len(texts)
        is_bidirectional = has_right_to_left("".join(set(texts)))
        rules = drawing.rules if direction == Direction.RIGHT else []
        lines = [
            _line(cell, drawing.number, draws_spaces, is_bidirectional)
            for cell in cells(rows(clustered(glyphs), left_out), rules, draws_spaces)
        ]
        x0, y0, x1, y1 = drawing.box
        top, bottom = sorted((upright(x0, y0, direction)[1], upright(x1, y1, direction)[1]))
        pages[direction] = Page([line for line in lines if line.text], top, bottom)
    return pages


def has_other_script(text: str) -> bool:
    """Whether there is a letter that is not Latin, Greek, Cyrillic or Armenian."""
    return bool(_OTHER_SCRIPT.search(text))


def line_text(clusters: list[str]) -> str:
    """Joins clusters that are in logical order. A final soft hyphen stays, as a word's break."""
    text = "".join(clusters)
    # Fonts draw the Thai and Lao vowel AM as two signs, and some programs name them apart.
    text = text.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")
    cleaned = plain(text)
    if cleaned and text.rstrip().endswith("\xad"):
        return cleaned + "\xad"
    return cleaned


def _line(cell: list[Glyph], page: int, draws_spaces: bool, is_bidirectional: bool) -> Line:
    inked = [glyph for glyph in cell if not glyph.text.isspace()]
    size = _main_size(inked)
    baseline = statistics.mode(round(x.baseline, 1) for x in inked if x.style.size == size)
    clusters = list(_clusters(cell, size, baseline, draws_spaces))
    return Line(
        text=line_text(clusters),
        page=page,
        left=min(glyph.left for glyph in inked),
        right=max(glyph.right for glyph in inked),
        baseline=baseline,
        size=size,
        bold=len([glyph for glyph in inked if glyph.style.is_bold]) / len(inked),
        monospaced=len([glyph for glyph in inked if glyph.style.is_monospaced]) / len(inked),
        tag=inked[len(inked) // 2].style.tag,
        ends_in_space=cell[-1].text.isspace(),
        visual=tuple(clusters) if is_bidirectional else (),
    )


def _main_size(glyphs: list[Glyph]) -> float:
    """The size of most of the glyphs that stand on the baseline of the largest."""
    if len({glyph.style.size for glyph in glyphs}) == 1:
        return glyphs[0].style.size
    # Office programs give the Latin words in other scripts a size of their own.
    glyphs = [glyph for glyph in glyphs if has_other_script(glyph.text)] or glyphs
    largest = max(glyphs, key=lambda glyph: glyph.style.size)
    tolerance = _LOWERED * largest.style.size
    level = [x.style.size for x in glyphs if abs(x.baseline - largest.baseline) <= tolerance]
    if len(glyphs) > 10 * len(level):
        # One large symbol, such as an integral sign, is what is shifted.
        level = [glyph.style.size for glyph in glyphs]
    return statistics.median_high(level)


def _clusters(cell: list[Glyph], size: float, baseline: float, draws_spaces: bool) -> Iterator[str]:
    """The texts of a line from left to right. A superscript or subscript is one of them."""

    def script_of(spaced: tuple[bool, Glyph]) -> Callable[[str], str] | None:
        glyph = spaced[1]
        if glyph.style.size > _SCRIPT_SIZE * size or has_right_to_left(glyph.text):
            return None
        if glyph.style.is_invisible:
            return None
        rise = (baseline - glyph.baseline) / size
        if rise > _RAISED:
            return superscript
        return subscript if rise < -_LOWERED else None

    spaced_glyphs = zip(_implied_spaces(cell, draws_spaces), cell, strict=True)
    for script, group in itertools.groupby(spaced_glyphs, script_of):
        texts = []
        for follows_space, glyph in group:
            if follows_space:
                texts.append(" ")
            if glyph.text:
                texts.append(glyph.text)
        if script is None:
            yield from texts
        else:
            yield from filter(None, regex.split(r"(\s+)", script("".join(texts))))


def _implied_spaces(cell: list[Glyph], draws_spaces: bool) -> list[bool]:
    """For each glyph, whether the gap before it is a space that has no glyph."""
    # In ems, and infinite at the ends and beside a space glyph, where there is nothing to decide.
    gaps = [math.inf]
    reach = cell[0].right
    for before, glyph in itertools.pairwise(cell):
        if before.text.isspace() or glyph.text.isspace():
            gaps.append(math.inf)
        else:
            gaps.append((glyph.left - reach) / max(before.style.size, glyph.style.size))
        reach = max(reach, glyph.right)
    gaps.append(math.inf)

    spaces = [False] * len(cell)
    candidates = [index for index, gap in enumerate(gaps) if _SPACE < gap < math.inf]
    if not candidates:
        return spaces
    usual_gap = statistics.median_low(gap for gap in gaps if gap < math.inf)
    for index in candidates:
        # A space is wider than the letter spacing around it.
        if _has_operator(cell[index - 1].text + cell[index].text):
            letter_spacing = 0.0
        elif draws_spaces:
            letter_spacing = min(gaps[index - 1], gaps[index + 1])
            if letter_spacing == math.inf:
                letter_spacing = usual_gap if len(candidates) > 1 else 0.0
        else:
            letter_spacing = usual_gap if usual_gap <= _MAX_LETTER_SPACING else 0.0
        least = _narrowest_space(cell[index - 1], cell[index], draws_spaces)
        spaces[index] = gaps[index] - max(letter_spacing, 0.0) > least
    return spaces


def _narrowest_space(before: Glyph, after: Glyph, draws_spaces: bool) -> float:
    """In ems, between these two glyphs."""
    if _is_ideographic(before.text) or _is_ideographic(after.text):
        return _SPACE_BESIDE_IDEOGRAPH
    if not draws_spaces or not has_other_script(before.text + after.text):
        return _SPACE
    if is_syllable(before.text) or is_syllable(after.text):
        return _SPACE_BESIDE_IDEOGRAPH
    is_sloping = abs(before.baseline - after.baseline) > _LOWERED * after.style.size
    return _SPACE_IN_NASTALIQ if is_sloping else _SPACE_IN_OTHER_SCRIPTS
