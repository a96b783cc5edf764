"""Tells the marks of footnotes from exponents, which are printed alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import regex

from labse_jax.formats.documents.pdf.records import Line

_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_TO_SUPERSCRIPT = str.maketrans("0123456789", _DIGITS)
_NUMBER = rf"[{_DIGITS}]+"
# After punctuation, a space, a word of three letters or more, or an ideograph. What follows a
# digit, a closing bracket, a variable or a unit such as km is an exponent.
_REFERENCE = regex.compile(
    rf"(?<=(?:[\p{{L}}\p{{M}}]{{3}}|[\p{{L}}--\p{{ASCII}}--\p{{Greek}}--\p{{Cyrillic}}]"
    rf"|(?P<punctuation>[^{_DIGITS}][.,;:!?”“’»\"。、،؟।])))"
    rf"{_NUMBER}(?:, ?{_NUMBER})*| {_NUMBER}+(?!\w)",
    regex.V1,
)
_NOTE = regex.compile(rf"(?:(?P<raised>{_NUMBER})|(?P<plain>\d{{1,3}})\.?(?=\s|\p{{L}}|\Z))\s*")


class Footnotes:
    """The footnotes of a document: lines in small type whose number the page refers to."""

    def __init__(self, lines: Sequence[Line], body_size: float) -> None:
        references: dict[int, set[str]] = defaultdict(set)
        self._numbers: dict[int, set[str]] = defaultdict(set)
        self._first_lines: set[Line] = set()
        for line in lines:
            note = _NOTE.match(line.text)
            if note and (note["raised"] or line.size < 0.95 * body_size):
                number = note["raised"] or note["plain"].translate(_TO_SUPERSCRIPT)
                if number in references[line.page]:
                    references[line.page].remove(number)
                    self._numbers[line.page].add(number)
                    self._first_lines.add(line)
                    line.begins_item = True
                    continue
            if not line.text.isascii():
                references[line.page].update(regex.findall(_NUMBER, line.text))

    def without_marks(self, line: Line, left_out: Counter[str]) -> str:
        """The line's text, less a footnote's own number and the references to footnotes.

        A raised number goes if its page has a footnote of that number, or if it follows
        punctuation, where no exponent can stand. Any other stays, as a superscript.
        """

        def replacement(reference: regex.Match[str]) -> str:
            numbers = set(regex.findall(_NUMBER, reference[0]))
            if reference["punctuation"] or numbers <= self._numbers[line.page]:
                left_out["footnote marks"] += 1
                return ""
            return reference[0]

        text = line.text
        if line in self._first_lines and (note := _NOTE.match(text)):
            left_out["footnote marks"] += 1
            text = text[note.end() :]
        if any(digit in text for digit in _DIGITS):
            text = _REFERENCE.sub(replacement, text)
        return text
