"""Decides the base direction of lines and paragraphs, which a PDF does not record."""

from collections.abc import Sequence

import regex

from labse_jax.formats.documents.pdf.bidi import has_right_to_left, logical_order
from labse_jax.formats.documents.pdf.lines import line_text
from labse_jax.formats.documents.pdf.records import Line

_LETTER = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_RIGHT_TO_LEFT_WORD = regex.compile(rf"{_LETTER}[\p{{M}}{_LETTER}]*", regex.V1)
_LEFT_TO_RIGHT_WORD = regex.compile(r"[\p{L}&&\p{Bidi_Class=L}]+", regex.V1)
# Punctuation that ends a clause takes the base direction at the end of a line.
_ENDS_AT_LEFT = regex.compile(r"""\s*["'«»“”()]*[.,:;!?،](?![.\d])""")
_ENDS_AT_RIGHT = regex.compile(r"""(?r)(?<!\.)[.,:;!?،]["'«»“”()]*\s*\Z""")
# In visual order, a bracket that faces a right-to-left word, and one that has its back to any word.
_FACING = regex.compile(rf"(?<!\w)[(\[«]{_LETTER}|{_LETTER}\p{{M}}*[)\]»](?!\w)")
_AVERTED = regex.compile(r"(?<!\S)[)\]»]\w|\w[(\[«](?!\S)")
# Letters that only end words, and letters that hardly ever do but often begin them.
_FINAL, _INITIAL = "ךםןףץةےں", "آإ"
_READS_LEFTWARDS = regex.compile(rf"\b[{_FINAL}]\w|\w[{_INITIAL}]\b")
_READS_RIGHTWARDS = regex.compile(rf"\w[{_FINAL}]\b|\b[{_INITIAL}]\w")


class Reordering:
    """Puts the lines of one document into logical order.

    Programs differ in two habits, which the document as a whole shows. Some name a mirrored
    bracket by its shape, and some by the character that was typed. And some know nothing of
    right-to-left scripts, and draw their letters from left to right, in logical order.
    """

    def __init__(self, lines: Sequence[Line]) -> None:
        seen = "\n".join("".join(line.visual) for line in lines)
        self._names_shapes = _facing_brackets(seen.split("\n")) >= 0
        self._is_mostly_right_to_left = _is_mostly_right_to_left(seen)
        self._is_logical = _count(_READS_RIGHTWARDS, seen) > 2 * _count(_READS_LEFTWARDS, seen)

    def apply(self, paragraph: Sequence[Line]) -> None:
        """Sets the text and the direction of a paragraph's lines, or of a line on its own."""
        lines = [line for line in paragraph if line.visual]
        if not lines or self._is_logical:
            return
        seen = ["".join(line.visual) for line in lines]
        is_right_to_left = self._is_right_to_left(seen)
        # A pair of brackets in the paragraph outweighs the document, which may have several fonts.
        facing = _facing_brackets(seen)
        names_shapes = facing > 0 if abs(facing) >= 2 else self._names_shapes
        preceding = ""
        for line in lines:
            clusters = logical_order(line.visual, is_right_to_left, preceding, names_shapes)
            line.text = line_text(clusters)
            line.is_right_to_left = is_right_to_left
            line.ends_in_space = line.visual[0 if is_right_to_left else -1].isspace()
            preceding = line.text

    def _is_right_to_left(self, seen: list[str]) -> bool:
        """By the side on which lines end in punctuation, or else by the majority of words."""
        at_left = len([line for line in seen if _ENDS_AT_LEFT.match(line)])
        at_right = len([line for line in seen if _ENDS_AT_RIGHT.search(line)])
        if at_left != at_right:
            return at_left > at_right
        text = " ".join(seen)
        if not has_right_to_left(text):
            return False
        return self._is_mostly_right_to_left or _is_mostly_right_to_left(text)


def _facing_brackets(seen: list[str]) -> int:
    """How many more brackets of right-to-left lines face their words than turn away from them."""
    text = "\n".join(filter(has_right_to_left, seen))
    return _count(_FACING, text) - _count(_AVERTED, text)


def _is_mostly_right_to_left(text: str) -> bool:
    return _count(_RIGHT_TO_LEFT_WORD, text) >= _count(_LEFT_TO_RIGHT_WORD, text)


def _count(pattern: regex.Pattern[str], text: str) -> int:
    return len(pattern.findall(text))
