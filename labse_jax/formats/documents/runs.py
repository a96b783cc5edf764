"""Joins runs of formatted text into the plain text that says the same."""

import enum
from collections import Counter
from typing import NamedTuple

import regex

from labse_jax.formats.documents import labels, symbol_fonts
from labse_jax.formats.documents.flow import LINE_BREAK
from labse_jax.formats.documents.scripts import subscript, superscript

# Raised numbers after a word and its punctuation cite a note: nothing there can have a power.
# A word of one or two letters may be an abbreviated unit, and a letter after them an isotope's.
_is_note_numbers = regex.compile(r"\s*\[?\d{1,3}(?:\s?[,–-]\s?\d{1,3})*[\])]?\s*").fullmatch
_ends_clause = regex.compile(
    r"(?r)(?:\w{3}|\p{Han}|[)%”’»\"])(?:[.,;:!?。，、！？।؟،][”’»\"]?|[”»」])\Z"
).match
_starts_with_letter = regex.compile("[A-Za-z]").match


class Position(enum.Enum):
    BASELINE = enum.auto()
    RAISED = enum.auto()
    LOWERED = enum.auto()


class Formatting(NamedTuple):
    """The character formatting that changes what a text says.

    Attributes:
        is_hidden: Whether the text is invisible.
        is_struck: Whether a line runs through it.
        position: Whether it is a superscript or a subscript.
        font: Its font's key if that is a symbol font, from `symbol_fonts.symbol_font`.
    """

    is_hidden: bool = False
    is_struck: bool = False
    position: Position = Position.BASELINE
    font: str = ""


PLAIN = Formatting()


class Runs:
    """Collects the runs of one paragraph at a time, and counts those that it leaves out."""

    def __init__(self, left_out: Counter[str]) -> None:
        self._left_out = left_out
        # Editors cut runs anywhere, even inside an exponent, so neighbours are grouped.
        self._groups: list[tuple[Position, list[str]]] = []
        self._last_label = ""

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, text: str, formatting: Formatting = PLAIN) -> None:
        if not text:
            return
        is_hidden, is_struck, position, font = formatting
        if is_hidden:
            self.leave_out(text, labels.HIDDEN)
            return
        if is_struck:
            self.leave_out(text, labels.STRUCK)
            if text != text.strip():
                self._append(" ", Position.BASELINE)
            return
        if self._last_label and not text.isspace():
            self._last_label = ""
        text = symbol_fonts.to_unicode(text, font)
        if symbol_fonts.UNKNOWN in text:
            self._left_out[labels.UNKNOWN_SYMBOLS] += text.count(symbol_fonts.UNKNOWN)
            text = text.replace(symbol_fonts.UNKNOWN, "")
        self._append(text, Position.BASELINE if text == LINE_BREAK else position)

    def leave_out(self, text: str, label: str) -> None:
        """Counts `text` under `label`. Neighbouring runs of one kind count as one."""
        if label != self._last_label and text.strip():
            self._left_out[label] += 1
            self._last_label = label

    def follows_space(self) -> bool:
        """Whether the text so far has a word, and white space after it."""
        if not self._groups:
            return False
        pieces = self._groups[-1][1]
        is_blank = len(self._groups) == 1 and len(pieces) == 1 and pieces[0].isspace()
        return pieces[-1][-1:].isspace() and not is_blank

    def take(self) -> str:
        """Returns the paragraph's text, and starts the next paragraph."""
        groups, self._groups, self._last_label = self._groups, [], ""
        texts = ["".join(pieces) for _, pieces in groups]
        for index, (position, _) in enumerate(groups):
            if position is Position.LOWERED:
                texts[index] = subscript(texts[index])
            elif position is Position.RAISED and _is_footnote_mark(texts, index):
                self._left_out[labels.FOOTNOTE_MARKS] += 1
                texts[index] = " " if texts[index][-1].isspace() else ""
            elif position is Position.RAISED:
                texts[index] = superscript(texts[index])
        return "".join(texts)

    def _append(self, text: str, position: Position) -> None:
        if self._groups and self._groups[-1][0] is position:
            self._groups[-1][1].append(text)
        else:
            self._groups.append((position, [text]))


def _is_footnote_mark(texts: list[str], index: int) -> bool:
    """Whether the raised text at `index` is a note's number that was typed by hand."""
    if index == 0 or not _is_note_numbers(texts[index]):
        return False
    is_last = index + 1 == len(texts)
    if not is_last and not texts[index][-1].isspace() and _starts_with_letter(texts[index + 1]):
        return False
    return bool(_ends_clause(texts[index - 1]))
