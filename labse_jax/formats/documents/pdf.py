"""A PDF's text layer. PDFium gives its glyphs, and here they become lines."""

import bisect
import collections
import ctypes
import itertools
import math
import re
import statistics
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from labse_jax.formats.documents.flow import plain
from labse_jax.formats.documents.layout import units_of_pages
from labse_jax.formats.documents.page_furniture import PrintedLine, PrintedPage
from labse_jax.formats.documents.units import Unit

MAX_PAGES = 5000
MAX_GLYPHS_ON_A_PAGE = 200_000
MAX_GLYPHS = 30_000_000
# A scanner's stamp or a page number is no text layer.
_LEAST_GLYPHS = 40
_BOLD = re.compile(r"(?i)bold|black|heavy|demi|-medi$|bx\d")
_MONOSPACED = re.compile(r"(?i)mono(?!type)|courier|consol|menlo|nimbusmon|code|tt\d{2}|typewriter")
# Ligatures, joining forms, and radicals that stand for the ideographs that they look like.
_GLYPH_FORMS = re.compile(r"[\ufb00-\ufdef\ufe70-\ufefc\u2f00-\u2fdf]+")
_AFTER_NOTED_WORD = re.compile(r"(?:^|[^\W\d]{3}|[^\w\s^]|[^\x00-\u2fff]) ?\Z")
_NOTE_MARKS = set("0123456789*†‡[],")
# PDFium must not be used by two threads at once.
_ONE_AT_A_TIME = threading.Lock()


class _Type(NamedTuple):
    size: float
    quarter_turns: float
    is_bold: bool
    is_monospaced: bool
    is_furniture: bool


class _Glyph(NamedTuple):
    """As seen with its text upright; `text` includes the space before it."""

    text: str
    left: float
    right: float
    baseline: float
    type: _Type


def read(content: bytes, left_out: Counter[str]) -> Iterator[Unit]:
    with _ONE_AT_A_TIME:
        try:
            with pypdfium2.PdfDocument(content) as document:
                return units_of_pages(_pages(document))
        except pypdfium2.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise ValueError("is encrypted; save a copy without a password") from None
            raise ValueError("not a PDF file, or a damaged one") from None


def _pages(document: Any) -> list[PrintedPage]:
    if len(document) > MAX_PAGES:
        raise ValueError(f"more than the limit of {MAX_PAGES:,} pages")
    pages, scans, total, unnamed = [], 0, 0, 0
    for number, page in enumerate(document, 1):
        text = page.get_textpage()
        count = text.count_chars()
        if count > MAX_GLYPHS_ON_A_PAGE or (total := total + count) > MAX_GLYPHS:
            raise ValueError(
                f"page {number} is past the limit of {MAX_GLYPHS_ON_A_PAGE:,} characters on a page "
                f"or {MAX_GLYPHS:,} in all"
            )
        unnamed += 10 * sum(
            raw.FPDFText_HasUnicodeMapError(text, at) == 1 and not _is_plain(text, at)
            for at in range(0, count, 10)
        )
        if count < _LEAST_GLYPHS:
            scans += any(True for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
        pages.append(_page(page, list(_glyphs(text.raw, count)), number))
        page.close()
    if 2 * scans > len(pages) or not total:
        raise ValueError("has no text layer, as a scanned PDF has none; run OCR on it first")
    if 3 * unnamed > total:
        raise ValueError("its fonts do not say which letters they draw; run OCR on it first")
    return pages


def _is_plain(text: Any, at: int) -> bool:
    """A font without a table of its letters is read as ASCII, which TeX's fonts are."""
    return chr(raw.FPDFText_GetUnicode(text, at) % 0x110000).islower()


def _type(text: Any, at: int, run: Any) -> _Type:
    matrix, name, flags = raw.FS_MATRIX(), ctypes.create_string_buffer(256), ctypes.c_int()
    raw.FPDFText_GetMatrix(text, at, matrix)
    raw.FPDFText_GetFontInfo(text, at, name, len(name), flags)
    font = name.value.decode("latin-1").rpartition("+")[2]
    return _Type(
        round(abs(raw.FPDFText_GetFontSize(text, at)) * math.hypot(matrix.c, matrix.d), 1) or 1.0,
        round(math.atan2(matrix.b, matrix.a) / (math.pi / 2), 1) % 4,
        bool(_BOLD.search(font)),
        bool(_MONOSPACED.search(font)) and "CJK" not in font and "unicode" not in font.lower(),
        any(_is_artifact(raw.FPDFPageObj_GetMark(run, n)) for n in _marks(run)),
    )


def _marks(run: Any) -> range:
    return range(raw.FPDFPageObj_CountMarks(run))


def _is_artifact(mark: Any) -> bool:
    """A tagged PDF says which of its text is no part of the content."""
    name, length = (raw.FPDF_WCHAR * 16)(), ctypes.c_ulong()
    raw.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), length)
    return bytes(name).startswith("Artifact".encode("utf-16-le"))


def _upright(x: float, y: float, quarter_turns: float) -> tuple[float, float]:
    """Also with y running down the page."""
    return ((x, -y), (y, x), (-x, y), (-y, -x))[round(quarter_turns) % 4]


def _glyphs(text: Any, count: int) -> Iterator[_Glyph]:
    box, x, y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    ink = [ctypes.c_double() for _ in range(4)]
    types: dict[int, _Type] = {}
    space = ""
    for at in range(count):
        code = raw.FPDFText_GetUnicode(text, at)
        # PDFium's sign for a hyphen at the end of a line.
        character = "-" if code in (2, 0xFFFE) else chr(code % 0x110000)
        if character.isspace() or not (run := raw.FPDFText_GetTextObject(text, at)):
            space = " "
            continue
        if (key := ctypes.addressof(run.contents)) not in types:
            types[key] = _type(text, at, run)
        turns = types[key].quarter_turns
        raw.FPDFText_GetLooseCharBox(text, at, box)
        raw.FPDFText_GetCharOrigin(text, at, x, y)
        left, right = box.left, box.right
        if turns:
            ends = _upright(left, box.bottom, turns)[0], _upright(right, box.top, turns)[0]
            left, right = sorted(ends)
        baseline = _upright(x.value, y.value, turns)[1]
        if character.isdigit() and not turns:
            # A font may have raised figures of its own, which stand on the common baseline.
            raw.FPDFText_GetCharBox(text, at, *ink)
            baseline = min(baseline, -ink[2].value)
        yield _Glyph(space + character, left, right, baseline, types[key])
        space = ""


def _page(page: Any, glyphs: list[_Glyph], number: int) -> PrintedPage:
    """Text that runs another way than most of the page is a watermark or a stamp."""
    ways = collections.Counter(glyph.type.quarter_turns for glyph in glyphs)
    turns = max(ways, key=ways.__getitem__, default=0)
    glyphs = [glyph for glyph in glyphs if glyph.type.quarter_turns == turns]
    left, bottom, right, top = page.get_bbox()
    edges = sorted([_upright(left, bottom, turns)[1], _upright(right, top, turns)[1]])
    rules = list(_vertical_rules(page)) if glyphs and not turns else []
    lines = (_line(cell, number) for row in _rows(glyphs) for cell in _cells(row, rules))
    return PrintedPage([line for line in lines if line.text], *edges)


def _vertical_rules(page: Any) -> Iterator[tuple[float, float, float]]:
    paths = page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1)
    for path in itertools.islice(paths, 2000):
        left, bottom, right, top = path.get_bounds()
        if right - left < 3 < top - bottom:
            yield (left + right) / 2, -top, -bottom


def _rows(glyphs: list[_Glyph]) -> Iterator[list[_Glyph]]:
    row: list[_Glyph] = []
    largest = None
    for glyph in glyphs:
        if largest:
            size = max(glyph.type.size, largest.type.size)
            if abs(glyph.baseline - largest.baseline) > 0.55 * size:
                yield row
                row, largest = [], None
        if not largest or glyph.type.size > largest.type.size:
            largest = glyph
        row.append(glyph)
    if row:
        yield row


def _cells(row: list[_Glyph], rules: list[tuple[float, float, float]]) -> Iterator[list[_Glyph]]:
    """A row parts at a rule, or at a gap that is wider than justified text would leave."""
    size, y = row[len(row) // 2].type.size, row[0].baseline
    across = [x for x, top, bottom in rules if top < y - size / 3 < bottom]
    gaps, reach = [], math.inf
    for glyph in sorted(row, key=lambda glyph: glyph.left):
        if glyph.left - reach > size / 8:
            gaps.append((reach, glyph.left))
        reach = glyph.right if reach == math.inf else max(reach, glyph.right)
    narrowest = min((end - start for start, end in gaps), default=0) if len(gaps) > 1 else 0
    cuts = [
        end
        for start, end in gaps
        if end - start > min(max(1.3 * size, 2 * narrowest), 4 * size)
        or any(start <= x <= end for x in across)
    ]
    cells: dict[int, list[_Glyph]] = {}
    for glyph in row:
        cells.setdefault(bisect.bisect_right(cuts, glyph.left), []).append(glyph)
    return iter(cells.values())


def _line(glyphs: list[_Glyph], page: int) -> PrintedLine:
    size = statistics.median_high(glyph.type.size for glyph in glyphs)
    baseline = statistics.median(glyph.baseline for glyph in glyphs)

    def is_raised(glyph: _Glyph) -> bool:
        return baseline - glyph.baseline > size / 5

    text, begins_note = "", False
    for raised, run in itertools.groupby(glyphs, is_raised):
        piece = "".join(glyph.text for glyph in run)
        # The mark of a footnote goes; the exponent of m² or 10³ stays.
        if raised and set(piece.strip()) <= _NOTE_MARKS and _AFTER_NOTED_WORD.search(text[-4:]):
            begins_note |= not text
        else:
            text += piece
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    text = _GLYPH_FORMS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return PrintedLine(
        plain(text) + "\xad" * text.endswith("\xad"),
        page,
        min(glyph.left for glyph in glyphs),
        max(glyph.right for glyph in glyphs),
        baseline,
        size,
        sum(glyph.type.is_bold for glyph in glyphs) / len(glyphs),
        sum(glyph.type.is_monospaced for glyph in glyphs) / len(glyphs),
        all(glyph.type.is_furniture for glyph in glyphs),
        begins_note,
    )
