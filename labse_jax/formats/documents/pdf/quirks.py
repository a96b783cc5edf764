"""Corrects what programs are known to say wrongly about their glyphs."""

import itertools

import regex

from labse_jax.formats.documents.pdf.records import UNKNOWN, Glyph

# A space, a zero-width space or joiner, a direction mark, or a soft hyphen.
_BLANKS = frozenset(" \xad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u2060\u061c\ufeff")
_is_letter_with_marks = regex.compile(r"\p{L}\p{M}+").fullmatch
_is_brahmic = regex.compile(r"[\u0900-\u109f\u1780-\u17ff]").match


def correct(glyphs: list[Glyph]) -> None:
    """Changes the glyphs of a page in place. They are in the order of drawing."""
    has_printed_soft_hyphen = False
    for glyph, following in itertools.pairwise(glyphs):
        if glyph.text in _BLANKS:
            if abs(following.baseline - glyph.baseline) > glyph.style.size / 2:
                continue
            # A blank borrows the glyph of a space, and the next glyph shows its real width.
            if glyph.left - 0.1 < following.left < glyph.right:
                glyph.right = max(glyph.left, following.left)
            if glyph.text == "\xad" and following.left - glyph.left > glyph.style.size / 5:
                has_printed_soft_hyphen = True
        elif glyph.text == following.text and _is_letter_with_marks(glyph.text):
            # Typst gives a cluster's whole text both to its letter and to its mark.
            for part in (glyph, following):
                if part.right == part.left:
                    part.text = ""
                    break
    if has_printed_soft_hyphen:
        # The font has one glyph for both hyphens, and the PDF calls it the soft one.
        for glyph in glyphs:
            if glyph.text == "\xad":
                glyph.text = "-"


def replacement_text(actual_text: str, previous: Glyph | None) -> str:
    """What `ActualText` says, unless it denies that a visible part of a syllable has any text.

    Poppler does that when it prints a PDF anew. It gives the syllable's text to another glyph,
    and then uses that glyph for other syllables too.
    """
    if not actual_text and previous and _is_brahmic(previous.text):
        return UNKNOWN
    return actual_text
