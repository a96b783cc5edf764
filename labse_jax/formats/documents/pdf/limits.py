"""Bounds on the time and memory that one file may take."""

import re
import zlib
from typing import Any

from playa.pdftypes import LITERALS_FLATE_DECODE, ContentStream, resolve1

from labse_jax.formats.documents.pdf.objects import array, dictionary

MAX_PAGES = 5000
MAX_GLYPHS_ON_A_PAGE = 200_000
MAX_GLYPHS = 30_000_000
# After decompression. Text takes up to 60 bytes a glyph, so the limits on glyphs come first.
MAX_STREAM_MIB = 64
MAX_CONTENT_MIB = 2048
# Forms may draw each other, so that a small file could ask for billions of them.
MAX_FORMS_ON_A_PAGE = 20_000
# A font has at most 65,536 glyphs. Its tables may list some twice.
_MAX_CODES_IN_A_FONT = 1 << 20
_RANGES = re.compile(rb"beginbfrange(.*?)(?:endbfrange|\Z)", re.DOTALL)
_RANGE = re.compile(rb"<([0-9a-fA-F]+)>\s*<([0-9a-fA-F]+)>\s*(?:<[^>]*>?|\[[^]]*]?|\d+)")


class LimitError(ValueError):
    """The file is past a limit. The message says which."""


class Budget:
    """Counts what a document has used so far, and raises `LimitError` when it is too much."""

    def __init__(self) -> None:
        self._pages = 0
        self._glyphs = 0
        self._content_bytes = 0
        self._glyphs_on_page = 0
        self._forms_on_page = 0

    def begin_page(self) -> None:
        self._pages += 1
        self._glyphs_on_page = 0
        self._forms_on_page = 0

    def add_glyphs(self, count: int) -> None:
        self._glyphs += count
        self._glyphs_on_page += count
        if self._glyphs_on_page > MAX_GLYPHS_ON_A_PAGE or self._glyphs > MAX_GLYPHS:
            raise LimitError(
                f"page {self._pages} is past the limit of {MAX_GLYPHS_ON_A_PAGE:,} characters on "
                f"a page or {MAX_GLYPHS:,} in all"
            )

    def add_content(self, stream: ContentStream) -> None:
        self._content_bytes += len(decoded(stream))
        if self._content_bytes > MAX_CONTENT_MIB << 20:
            raise LimitError(f"its pages are past the limit of {MAX_CONTENT_MIB:,} MiB in all")

    def add_form(self, stream: ContentStream) -> None:
        self._forms_on_page += 1
        if self._forms_on_page > MAX_FORMS_ON_A_PAGE:
            raise LimitError(
                f"page {self._pages} is past the limit of {MAX_FORMS_ON_A_PAGE:,} nested drawings"
            )
        self.add_content(stream)


def decoded(stream: ContentStream) -> bytes:
    """Decodes a stream, after a trial that stops at the limit.

    Raises:
        LimitError: If it is too large.
        zlib.error: If its compressed data is corrupt.
    """
    data = stream.rawdata
    if stream.decipher:
        data = stream.decipher(stream.objid or 0, stream.genno or 0, data, stream.attrs)
    limit = MAX_STREAM_MIB << 20
    for name, _ in stream.get_filters():
        if name not in LITERALS_FLATE_DECODE:
            break
        # Without zlib's header, so that a wrong checksum is tolerated, as viewers tolerate it.
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data[2:], limit + 1)
        if len(data) > limit:
            break
    if len(data) <= limit:
        data = stream.buffer
    if len(data) > limit:
        raise LimitError(f"a part of it is past the limit of {MAX_STREAM_MIB} MiB after unzipping")
    return data


def check_font(font: dict[str, Any]) -> None:
    """Raises `LimitError` if the ranges in a font's tables would expand to too many codes."""
    codes = 0
    to_unicode = resolve1(font.get("ToUnicode"))
    if isinstance(to_unicode, ContentStream):
        for section in _RANGES.findall(decoded(to_unicode)):
            for first, last in _RANGE.findall(section):
                codes += max(0, int(last, 16) - int(first, 16))
    for descendant in array(font.get("DescendantFonts")):
        # Widths are listed as `first [width ...]` or as `first last width`.
        widths: list[Any] = [resolve1(item) for item in array(dictionary(descendant).get("W"))]
        index = 0
        while index + 1 < len(widths):
            if isinstance(widths[index + 1], list):
                index += 2
            else:
                codes += max(0, widths[index + 1] - widths[index])
                index += 3
    if codes > _MAX_CODES_IN_A_FONT:
        raise LimitError(f"a font is past the limit of {_MAX_CODES_IN_A_FONT:,} characters")
