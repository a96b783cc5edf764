"""Corrects what programs are known to say wrongly about their glyphs."""

import itertools

import regex

from labse_jax.formats.documents.pdf.bidi import has_right_to_left
from labse_jax.formats.documents.pdf.records import UNKNOWN, UNKNOWN_SYMBOL, Glyph
from labse_jax.formats.documents.scripts import subscript, superscript

# A space, a soft hyphen, zero-width spaces and joiners, and direction marks.
_BLANKS = frozenset(" \xad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u2060\u061c\ufeff")
# What TeX makes by printing a nameless circle or slash over another glyph.
_OVERSTRUCK = {"c": "©", "R": "®", "=": "≠", "∈": "∉", "≡": "≢"}
_LETTER_WITH_MARKS = regex.compile(r"(?P<letter>\p{L})(?P<marks>\p{M}+)")
_is_brahmic = regex.compile(r"[\u0900-\u109f\u1780-\u17ff]").match


def correct(glyphs: list[Glyph]) -> None:
    """Changes the glyphs of a page in place. They are in the order of drawing."""
    texts = {glyph.text for glyph in glyphs}
    _narrow_blanks(glyphs)
    if "\xad" in texts:
        _rename_printed_soft_hyphens(glyphs)
    if UNKNOWN_SYMBOL in texts:
        _compose_overstrikes(glyphs)
    if any(map(_LETTER_WITH_MARKS.fullmatch, texts)):
        _drop_repeated_clusters(glyphs)
        if all(glyph.text for glyph in glyphs):
            _split_shared_clusters(glyphs)


def replacement_text(actual_text: str, glyph: Glyph, previous: Glyph | None) -> str:
    """What `ActualText` says of a span that begins with `glyph`, unless the print shows better."""
    if not actual_text and previous and _is_brahmic(previous.text):
        # When Poppler prints a PDF anew, it gives a syllable's text to one of its glyphs and none
        # to the others, and then uses that glyph for other syllables too.
        return UNKNOWN
    if actual_text.isdigit() and glyph.text in (superscript(actual_text), subscript(actual_text)):
        return glyph.text
    return actual_text


def _is_on_one_line(glyph: Glyph, following: Glyph) -> bool:
    return abs(following.baseline - glyph.baseline) < glyph.style.size / 2


def _narrow_blanks(glyphs: list[Glyph]) -> None:
    """A blank borrows the glyph of a space, and only the next glyph shows its real width."""
    for glyph, following in itertools.pairwise(glyphs):
        if glyph.text not in _BLANKS or not _is_on_one_line(glyph, following):
            continue
        if glyph.left - 0.1 < following.left < glyph.right:
            glyph.right = max(glyph.left, following.left)


def _rename_printed_soft_hyphens(glyphs: list[Glyph]) -> None:
    """A font may have one glyph for both hyphens. A soft one takes no room inside a line."""
    if any(
        glyph.text == "\xad"
        and _is_on_one_line(glyph, following)
        and 0.2 < (following.left - glyph.left) / glyph.style.size < 0.7
        for glyph, following in itertools.pairwise(glyphs)
    ):
        for glyph in glyphs:
            if glyph.text == "\xad":
                glyph.text = "-"


def _compose_overstrikes(glyphs: list[Glyph]) -> None:
    for pair in itertools.pairwise(glyphs):
        for symbol, other in (pair, pair[::-1]):
            overlaps = symbol.left - 0.1 < other.left < symbol.centre + 0.1
            if symbol.text == UNKNOWN_SYMBOL and other.text in _OVERSTRUCK and overlaps:
                symbol.text, other.text = "", _OVERSTRUCK[other.text]


def _drop_repeated_clusters(glyphs: list[Glyph]) -> None:
    """Typst gives the whole text of a cluster both to its letter and to its mark."""
    for glyph, following in itertools.pairwise(glyphs):
        if glyph.text == following.text and _LETTER_WITH_MARKS.fullmatch(glyph.text):
            if glyph.left == glyph.right:
                glyph.text = ""
            elif following.left == following.right:
                following.text = ""


def _split_shared_clusters(glyphs: list[Glyph]) -> None:
    """Handles Arabic and Hebrew marks that are named after the first cluster that used them.

    If a glyph without width still claims a letter, then each glyph gets back its own part. Alef
    and lam are no evidence, since fonts build ligatures from forms of them that have no width.
    """
    claims = [
        (glyph, cluster)
        for glyph in glyphs
        if has_right_to_left(glyph.text) and glyph.text[0] not in "اأإآل"
        if (cluster := _LETTER_WITH_MARKS.fullmatch(glyph.text))
    ]
    if any(glyph.left == glyph.right for glyph, _ in claims):
        for glyph, cluster in claims:
            glyph.text = cluster["marks"] if glyph.left == glyph.right else cluster["letter"]
