"""Superior and inferior figures, told from ordinary ones by their outlines.

A font may have small raised figures of its own. They are drawn at full size on the common
baseline, and the PDF calls them plain digits, so only their shape shows that 10⁶ is not 106.
"""

import functools
import io
from collections.abc import Mapping
from typing import Any

from fontTools.cffLib import CFFFontSet
from fontTools.pens.boundsPen import BoundsPen
from fontTools.ttLib import TTFont
from playa.font import CIDFont, Font
from playa.pdftypes import stream_value

from labse_jax.formats.documents.pdf.limits import decoded
from labse_jax.formats.documents.scripts import subscript, superscript

# In ems above the baseline. Ordinary figures start at 0 or below, and old-style ones, which are
# the lowest, reach 0.42 or more.
_BOTTOM_OF_SUPERIORS = 0.15
_TOP_OF_INFERIORS = 0.36


class Outlines:
    """The glyph outlines of an embedded composite font, loaded when first needed."""

    def __init__(self, font: Font) -> None:
        self._font = font

    def figure(self, cid: int, digit: str) -> str:
        """Returns `digit` as a superscript or a subscript if its glyph is drawn as one."""
        if not isinstance(self._font, CIDFont):
            return digit
        try:
            bottom, top = self._vertical_extent(cid)
        except Exception:
            # The font is not embedded, or is too stripped down for fontTools, which raises
            # errors of many types. The PDF's own word stands.
            return digit
        if bottom > _BOTTOM_OF_SUPERIORS:
            return superscript(digit)
        if top < _TOP_OF_INFERIORS:
            return subscript(digit)
        return digit

    def _vertical_extent(self, cid: int) -> tuple[float, float]:
        glyphs, names, units_per_em = self._program
        pen = BoundsPen(glyphs)
        glyphs[names[self._glyph_ids[cid]]].draw(pen)
        return pen.bounds[1] / units_per_em, pen.bounds[3] / units_per_em

    @functools.cached_property
    def _glyph_ids(self) -> Mapping[int, int]:
        glyph_ids = getattr(self._font, "cid2gid", None)
        return {} if glyph_ids is None else glyph_ids

    @functools.cached_property
    def _program(self) -> tuple[Any, list[str], float]:
        """The glyphs by name, their names by glyph id, and the units in an em."""
        descriptor = self._font.descriptor
        data = decoded(stream_value(descriptor.get("FontFile2") or descriptor["FontFile3"]))
        # A bare CFF font starts with its major version.
        if data.startswith(b"\x01"):
            fonts = CFFFontSet()
            fonts.decompile(io.BytesIO(data), None)
            # The matrix may be given per subfont instead, and is then the usual one.
            scale = fonts[0].FontMatrix[0]
            return fonts[0].CharStrings, fonts[0].charset, 1000 if scale == 1 else 1 / scale
        program = TTFont(io.BytesIO(data))
        return program.getGlyphSet(), program.getGlyphOrder(), program["head"].unitsPerEm
