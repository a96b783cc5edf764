"""Character codes to text and widths, through a font's `ToUnicode` table or its encoding."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import regex
from playa.encodingdb import cid2unicode_from_encoding
from playa.encodings import SYMBOL_BUILTIN_ENCODING
from playa.font import CIDFont, Font, SimpleFont, Type3Font, get_basefont

from labse_jax.formats.documents.pdf.outlines import Outlines
from labse_jax.formats.documents.pdf.records import UNKNOWN, UNKNOWN_SYMBOL

_BOLD = re.compile(r"(?i)bold|black|heavy|demi|-medi$|bx\d")
_MONOSPACED = re.compile(r"(?i)mono(?!type)|courier|consol|menlo|nimbusmon|code|tt\d{2}|typewriter")
_NOT_MONOSPACED = re.compile(r"(?i)cjk|unicode")
# Fonts of bullets, icons and large operators. A glyph of theirs is never a letter of a word.
_PICTORIAL = re.compile(
    r"(?i)dings|dingbat|symbol|awesome|icons|emoji|math|mt-?extra|^(?:cm|lm|tx|px)(?:ex|sy)|^ms[ab]m"
)
# Fonts from before Unicode, which draw Indic letters for the codes of other letters.
_LEGACY = re.compile(
    r"(?i)kruti ?dev|devlys|chanakya|shusha|shivaji\d|shree-?(?:dev|guj|tam|tel|kan)|^dv-?tt|preeti"
    r"|kantipur|sutonny|bamini|^ml-?tt|anmollipi|gurbaniakhar|^fm-?abhaya|^limon"
)
# Ligatures, joining forms, and radicals that stand for the ideographs that they look like.
_GLYPH_FORMS = re.compile(r"[\ufb00-\ufdef\ufe70-\ufefc\u2f00-\u2fdf]")
# Isolated forms of Arabic vowel marks decompose to a space or a tatweel, and the mark.
_CARRIER_OF_A_MARK = regex.compile(r"^[ \u0640](?=\p{M})")
_NO_CHARACTER = regex.compile(
    r"[[\p{Cc}\p{Co}\p{Cs}\p{Noncharacter_Code_Point}]--[\t\n\r]]", regex.V1
)
_SYMBOL_ENCODING = cid2unicode_from_encoding(SYMBOL_BUILTIN_ENCODING)
# Where Windows puts the codes of a symbol font, in Unicode's private use area.
_SYMBOL_AREA = 0xF000
_SUBSTITUTES = str.maketrans(
    # The shifted vowels and tone marks of Thai fonts for Windows, from U+F700 on.
    "".join(map(chr, range(0xF700, 0xF71B)))
    # The vertical forms of punctuation.
    + "︐︑︒︓︔︕︖︙︱︵︶︷︸︹︺︻︼︽︾︿﹀﹁﹂﹃﹄",
    "ฐ\u0e34\u0e35\u0e36\u0e37\u0e48\u0e49\u0e4a\u0e4b\u0e4c\u0e48\u0e49\u0e4a\u0e4b\u0e4cญ"
    "\u0e31\u0e4d\u0e47\u0e48\u0e49\u0e4a\u0e4b\u0e4c\u0e38\u0e39\u0e3a"
    "，、。：；！？…—（）｛｝〔〕【】《》〈〉「」『』",
)
# TeX's bitmap fonts name no characters. These are the ligatures of its OT1 and T1 encodings.
_TEX_LIGATURES = {
    first + offset: ligature
    for first in (11, 27)
    for offset, ligature in enumerate(("ff", "fi", "fl", "ffi", "ffl"))
}
# Acrobat Distiller calls the initial kaf of Arial and Times New Roman an alef with madda.
_MISNAMED_KAF = (0x03DB, "آ")
# In ems. That kaf is 0.39 wide, and an alef about 0.25.
_WIDEST_ALEF = 0.35
# In ems. Ordinary figures are at least 0.44 wide, and only narrower ones may be superior figures.
_NARROW_FIGURE = 0.43


class Character(NamedTuple):
    """What one character code draws.

    Attributes:
        text: `UNKNOWN` if the font does not say.
        advance: In ems, along the line.
        is_unlisted: Whether the font has a `ToUnicode` table that passes over this glyph, as
            some programs do for all but one glyph of a cluster.
        takes_word_spacing: Whether the `Tw` operator widens it.
    """

    text: str
    advance: float
    is_unlisted: bool
    takes_word_spacing: bool


class Decoder:
    """Decodes the strings that are drawn in one font."""

    def __init__(self, font: Font) -> None:
        self._font = font
        self._outlines = Outlines(font)
        self._characters: dict[bytes, Character] = {}
        name = get_basefont(font.spec) if isinstance(font, CIDFont) else font.basefont
        # Without the prefix of a subset, as in ABCDEF+Arial.
        name = name.rpartition("+")[2]
        self.is_bold = bool(_BOLD.search(name))
        self.is_monospaced = bool(_MONOSPACED.search(name)) and not _NOT_MONOSPACED.search(name)
        self._is_pictorial = bool(_PICTORIAL.search(name))
        self._is_symbol = name.startswith("Symbol")
        self._is_legacy = bool(_LEGACY.search(name))
        self._encoding: dict[int, str] = {}
        if isinstance(font, SimpleFont):
            self._encoding = cid2unicode_from_encoding(font.encoding)
        self.em = _em(font)

    def decode(self, string: bytes) -> list[Character]:
        codes: Iterable[tuple[bytes, int]]
        if isinstance(self._font, CIDFont):
            codes = self._font.cmap.decode(string)
        else:
            codes = [(string[index : index + 1], cid) for index, cid in enumerate(string)]
        characters = []
        for code, cid in codes:
            if code not in self._characters:
                self._characters[code] = self._character(code, cid)
            characters.append(self._characters[code])
        return characters

    def _character(self, code: bytes, cid: int) -> Character:
        font = self._font
        advance = font.vdisp(cid) if font.vertical else font.hdisp(cid)
        table = getattr(font, "tounicode", None)
        text = table.bytes2unicode.get(code) if table else None
        # Glyph 0 is the box that a font draws for a character that it lacks.
        is_unlisted = False
        if text is None:
            text = self._encoded_text(code, cid)
            is_unlisted = not text and table is not None and cid != 0
        if self._is_symbol and len(text) == 1:
            text = _SYMBOL_ENCODING.get(ord(text) - _SYMBOL_AREA, text)
        text = normalized(text) or UNKNOWN
        if text == UNKNOWN and self._is_pictorial:
            text = UNKNOWN_SYMBOL
        if (cid, text) == _MISNAMED_KAF and advance > _WIDEST_ALEF:
            text = "ك"
        if self._is_legacy and not text.isspace() and not text.isdigit():
            text = UNKNOWN
        if text.isascii() and text.isdigit() and 0 < advance < _NARROW_FIGURE:
            text = self._outlines.figure(cid, text)
        return Character(text, advance, is_unlisted, code == b" ")

    def _encoded_text(self, code: bytes, cid: int) -> str:
        """The text that the font's encoding implies, or an empty string."""
        font = self._font
        if isinstance(font, CIDFont):
            if font.unicode_map:
                return font.unicode_map.get_unichr(cid) if cid else ""
            # A name such as Identity-H in place of the table says that codes are Unicode.
            is_unicode = "ToUnicode" in font.spec and font.tounicode is None
            return code.decode("utf-16-be", "ignore") if is_unicode else ""
        if isinstance(font, Type3Font) and font.tounicode is None and not self._encoding:
            return _TEX_LIGATURES.get(cid, code.decode("latin-1"))
        return self._encoding.get(cid, "")


def normalized(text: str) -> str:
    """Replaces the forms of glyphs by ordinary characters, and non-characters by `UNKNOWN`."""
    if text.isascii() and text.isprintable():
        return text
    text = _GLYPH_FORMS.sub(_ordinary_form, text.translate(_SUBSTITUTES))
    return _NO_CHARACTER.sub(UNKNOWN, text)


def _ordinary_form(form: re.Match[str]) -> str:
    return _CARRIER_OF_A_MARK.sub("", unicodedata.normalize("NFKC", form[0]))


def _em(font: Font) -> float:
    """The height of the type, in units of the font size.

    That is 1, except in a Type 3 font that has a scale of its own, as TeX's bitmap fonts do.
    """
    if not isinstance(font, Type3Font):
        return 1.0
    widths = sorted(abs(font.hdisp(cid)) for cid, width in font.widths.items() if width)
    typical = widths[len(widths) // 2] if widths else 0.5
    # A typical letter is half an em wide, and an ideograph a whole one.
    return 1.0 if 0.2 < typical < 1.5 else 2 * typical
