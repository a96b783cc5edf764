"""What each page draws: its glyphs in the order of drawing, and its vertical rules.

PLAYA parses the file and interprets the content streams. Glyphs are placed as in ISO 32000,
section 9.4.4, and replaced by their `ActualText` as in section 14.9.4.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from playa.content import ImageObject, MarkedContent, PathObject, TextObject, XObjectObject
from playa.document import Document
from playa.exceptions import PDFEncryptionError
from playa.font import CIDFont, Font
from playa.interp import LazyInterpreter
from playa.page import Page
from playa.pdftypes import ContentStream, Matrix, Rect, resolve1, stream_value
from playa.utils import mult_matrix, transform_bbox

from labse_jax.formats.documents.pdf import limits, quirks
from labse_jax.formats.documents.pdf.fonts import Decoder, normalized
from labse_jax.formats.documents.pdf.objects import dictionary, text_string
from labse_jax.formats.documents.pdf.records import (
    Direction,
    Glyph,
    Rule,
    Style,
    Tag,
    upright,
)
from labse_jax.formats.documents.pdf.tags import Structure

# These give a cluster's text to one of its glyphs, list none of the others, and write
# `ActualText` wherever a later use of those glyphs means something else.
_LISTS_ONE_GLYPH_OF_A_CLUSTER = re.compile(r"LibreOffice|Collabora")
# The text rendering mode that neither fills nor strokes.
_INVISIBLE = 3
# In quarter turns: 9 degrees. The text layer of a crooked scan is less askew, a watermark more.
_MAX_SKEW = 0.1
# In points. A thicker line is a box, and a shorter one a dot.
_RULE_THICKNESS = 3
# More than a table has. The rest belong to a chart or a map.
_MAX_RULES = 2000
# In ems: from an ideograph's centre line to the baseline of Latin text turned to run beside it.
_CENTRE_TO_BASELINE = 0.38


@dataclass
class Drawing:
    """The contents of one page. `box` is its visible area, with y running down."""

    number: int
    box: Rect
    glyphs: list[Glyph] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    has_image: bool = False


class _Path(NamedTuple):
    """The line along which a text operator sets its glyphs, in the frame of its direction.

    Attributes:
        scale: Points along the line for each unit of text space that the glyphs advance.
        slope: Points across the line for each such unit.
    """

    direction: Direction
    is_slanted: bool
    size: float
    start: float
    baseline: float
    scale: float
    slope: float

    @classmethod
    def of(cls, text: TextObject, is_vertical: bool) -> "_Path":
        state = text.gstate
        a, b, c, d, x, y = mult_matrix(text.text_matrix, text.ctm)
        size = abs(state.fontsize) * math.hypot(c, d)
        if is_vertical:
            # Glyphs advance against the y axis of text space.
            axis, forwards = (c, d), -state.fontsize
        else:
            axis, forwards = (a * state.scaling / 100, b * state.scaling / 100), state.fontsize
        turns = math.atan2(axis[1] * forwards, axis[0] * forwards) / (math.pi / 2)
        direction = Direction(round(turns) % 4)
        if direction == Direction.LEFT and d * state.fontsize < 0 and not is_vertical:
            # Mirrored, not upside down: that is how OCR programs lay out right-to-left words.
            direction = Direction.RIGHT
        start, baseline = upright(x + c * state.rise, y + d * state.rise, direction)
        if is_vertical:
            baseline += _CENTRE_TO_BASELINE * size
        is_slanted = abs(turns - round(turns)) > _MAX_SKEW
        return cls(direction, is_slanted, size, start, baseline, *upright(*axis, direction))


def drawings(content: bytes, left_out: Counter[str]) -> Iterator[Drawing]:
    """Yields each page of a file.

    Raises:
        ValueError: If the file is encrypted, damaged or past a limit.
    """
    try:
        document = Document(content)
        if len(document.pages) > limits.MAX_PAGES:
            raise limits.LimitError(f"more than the limit of {limits.MAX_PAGES:,} pages")
        declared = resolve1(dictionary(document.catalog.get("Pages")).get("Count"))
        if not document.pages or (isinstance(declared, int) and len(document.pages) < declared):
            raise ValueError("pages are missing")
        reader = _PageReader(document, left_out)
        for page in document.pages:
            yield reader.read(page)
    except limits.LimitError:
        raise
    except PDFEncryptionError:
        raise ValueError("is encrypted; save a copy without a password") from None
    except Exception as error:
        # On a damaged file PLAYA raises whatever its parser runs into.
        raise ValueError("not a PDF file, or a damaged one") from error


class _PageReader:
    """Reads pages one after another, and keeps what they share: fonts, tags and the budget."""

    def __init__(self, document: Document, left_out: Counter[str]) -> None:
        self._left_out = left_out
        self._structure = Structure(document)
        self._budget = limits.Budget()
        self._decoders: dict[Font, Decoder] = {}
        self._checked_fonts: dict[int, dict[str, Any]] = {}
        producer = text_string(dictionary(document.trailer.get("Info")).get("Producer"))
        self._trusts_clusters = bool(_LISTS_ONE_GLYPH_OF_A_CLUSTER.search(producer))
        self._tags: dict[int, Tag] = {}
        self._open_replacement: MarkedContent | None = None

    def read(self, page: Page) -> Drawing:
        self._budget.begin_page()
        self._tags = {}
        self._open_replacement = None
        contents = resolve1(page.attrs.get("Contents", []))
        # `stream_value` raises for a stream that is missing, as in a file that was cut off.
        streams = [
            stream_value(x) for x in (contents if isinstance(contents, list) else [contents])
        ]
        for stream in streams:
            self._budget.add_content(stream)
        drawing = Drawing(page.page_idx + 1, transform_bbox(page.ctm, page.cropbox))
        for item, forms in self._items(page, streams, page.resources, page.ctm):
            if isinstance(item, TextObject):
                self._add_text(drawing, page, item, forms)
            elif isinstance(item, PathObject) and len(drawing.rules) < _MAX_RULES:
                drawing.rules.extend(_vertical_rules(item))
            elif isinstance(item, ImageObject):
                drawing.has_image = True
        quirks.correct(drawing.glyphs)
        return drawing

    def _items(
        self,
        page: Page,
        streams: list[ContentStream],
        resources: dict[str, Any],
        matrix: Matrix,
        forms: tuple[XObjectObject, ...] = (),
    ) -> Iterator[tuple[object, tuple[XObjectObject, ...]]]:
        """Yields what is drawn, with the forms that it is drawn inside, the outermost first."""
        self._check_fonts(resources)
        state = forms[-1].gstate if forms else None
        for item in LazyInterpreter(page, streams, resources, matrix, state, ignore_colours=True):
            if not isinstance(item, XObjectObject):
                yield item, forms
            elif all(item.stream is not form.stream for form in forms):
                self._budget.add_form(item.stream)
                inner = item.resources or resources
                yield from self._items(page, [item.stream], inner, item.ctm, (*forms, item))

    def _check_fonts(self, resources: dict[str, Any]) -> None:
        for reference in dictionary(resources.get("Font")).values():
            font = resolve1(reference)
            if isinstance(font, dict) and id(font) not in self._checked_fonts:
                self._checked_fonts[id(font)] = font
                limits.check_font(font)

    def _add_text(
        self, drawing: Drawing, page: Page, text: TextObject, forms: tuple[XObjectObject, ...]
    ) -> None:
        marks = [mark for item in (*forms, text) for mark in item.mcstack]
        if any(mark.tag == "Artifact" for mark in marks):
            tag = Tag(is_artifact=True)
        else:
            # A form numbers its marked content on its own, so only the page's marks are looked up.
            tag = self._tag(page, forms[0].mcstack if forms else text.mcstack)
        glyphs = self._glyphs(text, tag, drawing.box)
        replacement = next((mark for mark in marks if "ActualText" in mark.props), None)
        if replacement is None:
            drawing.glyphs.extend(glyphs)
            return
        for glyph in glyphs:
            if replacement is self._open_replacement:
                _extend(drawing.glyphs[-1], glyph)
            else:
                self._open_replacement = replacement
                actual_text = normalized(text_string(replacement.props["ActualText"]))
                previous = drawing.glyphs[-1] if drawing.glyphs else None
                glyph.text = quirks.replacement_text(actual_text, glyph, previous)
                drawing.glyphs.append(glyph)

    def _tag(self, page: Page, marks: tuple[MarkedContent, ...]) -> Tag:
        for mark in marks:
            if mark.mcid is not None:
                if mark.mcid not in self._tags:
                    self._tags[mark.mcid] = self._structure.tag(page, mark.mcid)
                return self._tags[mark.mcid]
        return Tag()

    def _glyphs(self, text: TextObject, tag: Tag, box: Rect) -> list[Glyph]:
        """Places the glyphs of one text operator."""
        state = text.gstate
        font = state.font
        if font is None:
            return []
        if font not in self._decoders:
            self._decoders[font] = Decoder(font)
        decoder = self._decoders[font]

        path = _Path.of(text, font.vertical)
        size = round(path.size * decoder.em, 1) or 1.0
        is_invisible = state.render_mode == _INVISIBLE
        style = Style(
            size, path.direction, decoder.is_bold, decoder.is_monospaced, is_invisible, tag
        )

        glyphs = []
        offset = 0.0
        for operand in text.args:
            if not isinstance(operand, bytes):
                offset -= operand / 1000 * state.fontsize
                continue
            self._budget.add_glyphs(
                len(operand) // 2 if isinstance(font, CIDFont) else len(operand)
            )
            for character in decoder.decode(operand):
                end = offset + character.advance * state.fontsize
                glyph_text = character.text
                if character.is_unlisted and self._trusts_clusters:
                    glyph_text = ""
                left, right = path.start + offset * path.scale, path.start + end * path.scale
                if right < left:
                    left, right = right, left
                baseline = path.baseline + offset * path.slope
                glyphs.append(Glyph(glyph_text, left, right, baseline, style))
                offset = end + state.charspace
                if character.takes_word_spacing:
                    offset += state.wordspace

        if path.is_slanted:
            self._left_out["characters of slanted text, such as watermarks"] += len(glyphs)
            return []
        if glyphs and not _is_on_page(glyphs, box):
            self._left_out["characters outside the page"] += len(glyphs)
            return []
        return glyphs


def _extend(cluster: Glyph, glyph: Glyph) -> None:
    """Widens a replaced span by one more of its glyphs, unless that lies on a later line."""
    if abs(glyph.baseline - cluster.baseline) > glyph.style.size and (
        cluster.right - cluster.left > 2 * glyph.style.size
    ):
        return
    if glyph.right <= glyph.left:
        return
    if cluster.right <= cluster.left:
        # So far the span held only marks, which are drawn off the baseline.
        cluster.left, cluster.right, cluster.baseline = glyph.left, glyph.right, glyph.baseline
    else:
        cluster.left = min(cluster.left, glyph.left)
        cluster.right = max(cluster.right, glyph.right)


def _is_on_page(glyphs: list[Glyph], box: Rect) -> bool:
    first, last = glyphs[0], glyphs[-1]
    x0, y0 = upright(box[0], box[1], first.style.direction)
    x1, y1 = upright(box[2], box[3], first.style.direction)
    margin = first.style.size
    return (
        last.right + margin > min(x0, x1)
        and first.left - margin < max(x0, x1)
        and min(y0, y1) - margin < first.baseline < max(y0, y1) + margin
    )


def _vertical_rules(path: PathObject) -> Iterator[Rule]:
    """A thin upright shape is a rule, and so is each upright stroke of a grid or a frame."""
    if not path.stroke:
        left, top, right, bottom = path.bbox
        if right - left < _RULE_THICKNESS < bottom - top:
            yield Rule((left + right) / 2, top, bottom)
        return
    x, y = 0.0, 0.0
    for segment in path.segments:
        if not segment.points:
            continue
        next_x, next_y = segment.points[-1]
        if segment.operator == "l" and abs(next_x - x) < 1 and abs(next_y - y) > _RULE_THICKNESS:
            yield Rule(x, min(y, next_y), max(y, next_y))
        x, y = next_x, next_y
