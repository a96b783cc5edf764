"""Tells a described sound, as in "[door creaks]", from an aside or a key's name in brackets."""

from collections import Counter
from collections.abc import Iterable

import regex

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.flow import is_closed, plain

BRACKETED = regex.compile(
    r"\[[^\[\]]*\]|\([^()]*\)|（[^（）]*）|［[^［］]*］|【[^【】]*】|〔[^〔〕]*〕"
)
# German subtitles put a sound between asterisks.
_is_starred = regex.compile(r"\*(?: \p{L}|\p{Ll})[^*]*\*").fullmatch
_has_letter = regex.compile(r"\p{L}").search
# Shorter capitals in parentheses are mostly abbreviations: (WHO), (NATO), but (SIGHS).
_MIN_SOUND_LETTERS = 5
# "(Applause.)" and "(Door opens.)" describe. A longer sentence in parentheses is whispered.
_MAX_SOUND_WORDS = 2


def is_unfinished(text: str) -> bool:
    """Whether the text stops in the middle of a clause."""
    return bool(text) and not is_closed(text) and not text.endswith((",", ":", "，", "、", "،"))


class Sounds:
    """Removes described sounds from the lines of one file.

    Between clauses, anything in brackets is a sound. Within a clause it is one only if it looks
    like those that open the file's cues.
    """

    def __init__(self, first_lines: Iterable[str], left_out: Counter[str]) -> None:
        self._left_out = left_out
        self._known = set()
        for line in first_lines:
            bracketed = BRACKETED.match(line)
            if bracketed and not line[bracketed.end() :].lstrip()[:1].islower():
                self._known.add(bracketed[0])
        self._openers = {sound[0] for sound in self._known}
        self._are_in_capitals = any(sound.isupper() for sound in self._known)

    def __bool__(self) -> bool:
        """Whether any cue opens with a sound."""
        return bool(self._known)

    def remove(self, line: str, in_clause: bool) -> str:
        """`in_clause` says whether the line goes on from an unfinished one."""
        if _is_starred(line):
            self._left_out[labels.SOUNDS] += 1
            return ""
        kept, start = [], 0
        for bracketed in BRACKETED.finditer(line):
            before = line[start : bracketed.start()]
            if before.strip():
                in_clause = is_unfinished(before.rstrip())
            is_inside_line = bool(before) and bracketed.end() < len(line)
            if self._is_sound(bracketed[0], before[-1:], in_clause, is_inside_line):
                self._left_out[labels.SOUNDS] += 1
                kept.append(before)
            else:
                kept.append(before + bracketed[0])
            start = bracketed.end()
        said = "".join(kept) + line[start:]
        # A name in brackets may have a colon after it.
        return line if said == line else plain(said).lstrip(":： ")

    def _is_sound(
        self, bracketed: str, previous: str, in_clause: bool, is_inside_line: bool
    ) -> bool:
        opener, inside = bracketed[0], bracketed[1:-1].strip()
        # As in a[i], file(s), "(a)" and "[1]".
        is_attached = previous.isascii() and previous.isalnum()
        if is_attached or (len(inside) == 1 and inside.isascii()) or not _has_letter(inside):
            return False
        if opener in "(（" and is_closed(inside) and len(inside.split()) > _MAX_SOUND_WORDS:
            return False
        # Japanese subtitles name a speaker in parentheses at the start of any line.
        if not in_clause or bracketed in self._known or (opener == "（" and not previous):
            return True
        if opener in "(（":
            return self._are_in_capitals and inside.isupper() and len(inside) >= _MIN_SOUND_LETTERS
        if not is_inside_line:
            return True
        return inside != "sic" and (inside.islower() or opener in self._openers)
