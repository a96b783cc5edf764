"""Superior and inferior figures, told from ordinary ones by their outlines.

A font may have small raised figures of its own. They are drawn at full size on the common
baseline, and the PDF calls them plain digits, so only their shape shows that 10⁶ is not 106.
"""

import functools
import io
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
        glyphs[names[cid]].draw(pen)
        return pen.bounds[1] / units_per_em, pen.bounds[3] / units_per_em

    @functools.cached_property
    def _program(self) -> tuple[Any, dict[int, str], float]:
        """The glyphs by name, the name for each character id, and the units in an em."""
        font = self._font
        if not isinstance(font, CIDFont) or font.cid2gid is None:
            return {}, {}, 1
        glyph_ids = font.cid2gid
        stream = font.descriptor.get("FontFile2") or font.descriptor["FontFile3"]
        data = decoded(stream_value(stream))
        # A bare CFF font starts with its major version.
        if data.startswith(b"\x01"):
            fonts = CFFFontSet()
            fonts.decompile(io.BytesIO(data), None)
            glyphs, order = fonts[0].CharStrings, fonts[0].charset
            units_per_em = 1 / fonts[0].FontMatrix[0]
        else:
            program = TTFont(io.BytesIO(data))
            glyphs, order = program.getGlyphSet(), program.getGlyphOrder()
            units_per_em = program["head"].unitsPerEm
        names = {cid: order[glyph_ids[cid]] for cid in font.widths if glyph_ids[cid] < len(order)}
        return glyphs, names, units_per_em
