"""Word's fields. A field has an instruction, which is not shown, and then its last result."""

import re
from collections import Counter
from dataclasses import dataclass, field

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.runs import Formatting, Runs
from labse_jax.formats.documents.symbol_fonts import symbol_font

_SYMBOL = re.compile(r"\s*SYMBOL\s+(0x[\da-f]{1,4}|\d{1,5})\b", re.IGNORECASE)
_FONT_SWITCH = re.compile(r'\\f\s*(?:"([^"]*)"|(\S+))')
# Older Word stores East Asian ruby as an overlay: EQ \o\ad(\s\up 9(reading),base).
_RUBY = re.compile(r"\\s\\up ?\d+\([^()]*\)[,;]([^()]*)\)")


@dataclass
class _Field:
    instruction: list[str] = field(default_factory=list)
    is_in_result: bool = False
    has_result: bool = False


class Fields:
    """Follows the fields that are open in one paragraph."""

    def __init__(self, runs: Runs, left_out: Counter[str]) -> None:
        self._runs = runs
        self._left_out = left_out
        self._open: list[_Field] = []
        self._open_instructions = 0
        self.is_in_note_reference = False

    def begin(self) -> None:
        self._open.append(_Field())
        self._open_instructions += 1

    def instruct(self, text: str) -> None:
        if self._open:
            self._open[-1].instruction.append(text)

    def separate(self) -> None:
        """Ends the instruction, and begins the result."""
        if self._open and not self._open[-1].is_in_result:
            self._open[-1].is_in_result = True
            self._open_instructions -= 1
            self.is_in_note_reference = _keyword(self._open[-1]) == "NOTEREF"

    def shows_text(self) -> bool:
        """Notes that text was met, and returns whether it is outside all instructions."""
        if self._open:
            self._open[-1].has_result = True
        return not self._open_instructions

    def end(self, formatting: Formatting) -> None:
        """Closes a field. Two kinds are drawn from their instruction, and store no result."""
        self.separate()
        self.is_in_note_reference = False
        if not self._open:
            return
        closed = self._open.pop()
        if closed.has_result or self._open_instructions:
            return
        instruction = "".join(closed.instruction)
        if symbol := _SYMBOL.match(instruction):
            code = int(symbol[1], 16 if "x" in symbol[1].lower() else 10)
            font = _FONT_SWITCH.search(instruction)
            if font:
                formatting = formatting._replace(font=symbol_font(font[1] or font[2] or ""))
            self._runs.add(character_of(code), formatting)
        elif _keyword(closed) == "EQ" and (ruby := _RUBY.search(instruction)):
            self._runs.add(ruby[1], formatting)
            self._left_out[labels.RUBY] += 1
        elif _keyword(closed) == "EQ":
            self._left_out[labels.OBJECTS] += 1


def character_of(code: int) -> str:
    """Returns "" for a code that is no character."""
    is_surrogate = 0xD800 <= code <= 0xDFFF
    return chr(code) if 0 < code <= 0x10FFFF and not is_surrogate else ""


def _keyword(open_field: _Field) -> str:
    words = "".join(open_field.instruction).split(maxsplit=1)
    return words[0].upper() if words else ""
