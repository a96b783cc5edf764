"""Joins the lines of a paragraph: with a space, without one, or across a hyphen.

Whether a hyphen at the end of a line belongs to its word is decided from how the rest of the
document spells that word, so no dictionary is needed.
"""

import itertools
from collections import Counter
from collections.abc import Sequence

import regex

from labse_jax.formats.documents.pdf.korean import KoreanSpacing, is_syllable
from labse_jax.formats.documents.pdf.lines import has_other_script
from labse_jax.formats.documents.pdf.records import Line
from labse_jax.formats.spacing import unwrapped

_WORD = r"[\p{L}\p{M}]+"
_WORD_START = r"(?<![\p{L}\p{M}])"
_BROKEN_WORD = regex.compile(rf"(?r)({_WORD})[-‐\xad]\Z")
_FIRST_WORD = regex.compile(_WORD)
# A line may break after a hyphen, a dash or a slash that has no space on either side.
_ENDS_IN_A_CONNECTOR = regex.compile(r"(?r)[^\s\-–—/][-‐‑–—/־]\Z")
_ADDRESS = regex.compile(r"(?i)\b(?:https?:|ftp:|www\.)|\w@\w|://")
# What only the rest of an address begins with or holds.
_REST_OF_ADDRESS = regex.compile(r"[/.?#&=_%~@-]\S|\S*[\w/][/=_%#&]\w|[a-z0-9-]+\.[a-z]{2}")
# Besides the European alphabets, these are hyphenated in print.
_HYPHENATED_SCRIPT = regex.compile(r"[\p{Georgian}\p{Tamil}\p{Malayalam}\p{Kannada}\p{Telugu}]")
# As in "pre- and post-war".
_CONJUNCTIONS = frozenset("and or und oder bzw sowie och eller og és või".split())
# With hyphenation, a third or more of the broken words occur whole elsewhere in a text of a
# thousand words. Without it, only the few do that are spelt both ways.
_LEAST_SHARE_OF_KNOWN_WORDS, _SHORT_TEXT = 0.15, 1000
# Longer than any word or address. It keeps joining linear in the length of a paragraph.
_LONGEST_TOKEN = 500


class LineJoiner:
    """Joins lines, by the spellings that one document uses inside its lines."""

    def __init__(self, paragraphs: Sequence[Sequence[Line]]) -> None:
        text = "\n".join(line.text for lines in paragraphs for line in lines)
        self._spellings = set(regex.findall(_WORD, text))
        text = text.lower()
        unbroken = regex.sub(rf"{_WORD_START}{_WORD}[-‐\xad]\n{_WORD}", " ", text)
        self._words = Counter(regex.findall(_WORD, unbroken))
        self._compounds = Counter(
            regex.findall(rf"{_WORD_START}({_WORD})[-‐](?=({_WORD}))", unbroken)
        )
        self._first_parts = {first for first, _ in self._compounds}
        self._hyphenates = self._shows_hyphenation(
            regex.findall(rf"{_WORD_START}({_WORD})[-‐]\n(?=({_WORD}))", text)
        )
        # Office programs draw the space at which they broke a line. Browsers and TeX do not.
        wrapped = [line for lines in paragraphs for line in lines[:-1] if " " in line.text]
        self._draws_final_spaces = 2 * len([x for x in wrapped if x.ends_in_space]) > len(wrapped)
        breaks = [
            (before.text[-1], line.text[0])
            for lines in paragraphs
            for before, line in itertools.pairwise(lines)
            if is_syllable(before.text[-1]) and is_syllable(line.text[0])
        ]
        self._korean = KoreanSpacing(text, breaks)

    def _shows_hyphenation(self, broken: list[tuple[str, str]]) -> bool:
        """Whether words were hyphenated. By default, programs break only at existing hyphens."""
        known_wholes = [first for first, second in broken if self._words[first + second]]
        if len(known_wholes) > _LEAST_SHARE_OF_KNOWN_WORDS * len(broken):
            return True
        # A short text repeats few of its words. Then it is evidence that neither half is a word.
        fragments = [
            first for first, second in broken if not self._words[first] and not self._words[second]
        ]
        return 2 * len(fragments) >= len(broken) and self._words.total() < _SHORT_TEXT

    def join(self, lines: Sequence[Line]) -> str:
        parts = [lines[0].text]
        last_token = _last_token(lines[0].text)
        for before, line in itertools.pairwise(lines):
            text = line.text
            separator = self._separator(before, last_token, text)
            if separator is None:
                parts[-1], last_token, separator = parts[-1][:-1], last_token[:-1], ""
            elif not separator and last_token.endswith("-"):
                # Polish and Portuguese repeat the hyphen on the next line.
                text = text.removeprefix("-")
            parts += [separator, text]
            last_token = _last_token(last_token + separator + text)
        return "".join(parts).replace("\xad", "")

    def _separator(self, before: Line, last_token: str, text: str) -> str | None:
        """What goes between two lines, or None if the hyphen that ends the first must go."""
        if last_token.endswith("\xad"):
            return None
        if _ADDRESS.search(last_token):
            return "" if self._continues_address(before, last_token, text) else " "
        first_word = _FIRST_WORD.match(text)
        broken = _BROKEN_WORD.match(last_token)
        if first_word and broken and (self._hyphenates or not before.ends_in_space):
            whole = (broken[1] + first_word[0]).lower()
            if first_word[0] in _CONJUNCTIONS and not self._words[whole]:
                return " "
            return "" if self._keeps_hyphen(broken[1], first_word[0]) else None
        if before.ends_in_space:
            return " "
        if is_syllable(before.text[-1]) and is_syllable(text[0]):
            has_space = not self._draws_final_spaces and self._korean.has_space(
                before.text[-1], text[0]
            )
            return " " if has_space else ""
        if _ENDS_IN_A_CONNECTOR.match(last_token) or _continues_range(last_token, text):
            return ""
        return " " if len(unwrapped([before.text, text])) > len(before.text + text) else ""

    def _continues_address(self, before: Line, address: str, text: str) -> bool:
        if before.ends_in_space:
            return False
        if self._draws_final_spaces or _REST_OF_ADDRESS.match(text):
            return True
        if address.endswith((".", "?")):
            # These end sentences too, and the next sentence begins with a capital.
            return text[0].isascii() and (text[0].islower() or text[0].isdigit())
        return address.endswith(tuple("/-_=&#%~@")) and text[0].isascii()

    def _keeps_hyphen(self, left: str, right: str) -> bool:
        if right[0].isupper() and not right.isupper():
            return left + right not in self._spellings
        first, second = left.lower(), right.lower()
        as_one_word, as_compound = self._words[first + second], self._compounds[first, second]
        if as_one_word != as_compound:
            return as_compound > as_one_word
        if has_other_script(left) and not _HYPHENATED_SCRIPT.match(left):
            return True
        if not self._hyphenates or len(left) == 1 or left[-1].isupper() != right[0].isupper():
            return True
        # Both halves are words of their own, and the first begins other compounds.
        return first in self._first_parts and len(second) > 3 and self._words[second] > 0


def _continues_range(last_token: str, text: str) -> bool:
    """Whether a line was broken before the dash of a range, as in "2019" and "–2023"."""
    return last_token[-1:].isdigit() and bool(regex.match(r"–\d", text))


def _last_token(text: str) -> str:
    return text[-_LONGEST_TOKEN:].rpartition(" ")[2]
