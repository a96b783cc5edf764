"""Reads the text layer of a PDF, in any script, or refuses it. `docs/pdf.md` has the method.

| Step | Modules |
|---|---|
| The file to glyphs | `drawing`, with `fonts`, `outlines`, `tags`, `quirks` and `limits` |
| Glyphs to lines | `lines`, with `vertical`, `clusters`, `rows` and `cells` |
| Visual to logical order | `direction`, with `bidi` |
| Lines to paragraphs | `furniture`, `lists`, `footnotes`, `paragraphs`, `line_ends`, `korean` |
| Refusing garbled text | `damage` |
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from labse_jax.formats.documents.flow import is_closed
from labse_jax.formats.documents.pdf.damage import legible, refuse_if_garbled
from labse_jax.formats.documents.pdf.direction import Reordering
from labse_jax.formats.documents.pdf.drawing import drawings
from labse_jax.formats.documents.pdf.footnotes import Footnotes
from labse_jax.formats.documents.pdf.furniture import without_furniture
from labse_jax.formats.documents.pdf.line_ends import LineJoiner
from labse_jax.formats.documents.pdf.lines import pages_by_direction
from labse_jax.formats.documents.pdf.lists import with_items_marked, without_list_mark
from labse_jax.formats.documents.pdf.paragraphs import LEADER, paragraphs
from labse_jax.formats.documents.pdf.records import Direction, Line, Page
from labse_jax.formats.documents.units import Unit

# PLAYA and fontTools warn of each oddity that they get past. What they cannot get past is raised.
for _library in ("playa", "fontTools"):
    if logging.getLogger(_library).level == logging.NOTSET:
        logging.getLogger(_library).setLevel(logging.ERROR)

# A page with a picture and fewer glyphs is a scan: a stamp or a page number is no text layer.
_LEAST_GLYPHS = 40
# Bold or monospaced type sets nothing apart in a document that has more of it than this share.
_MAX_SHARE_OF_EMPHASIS = 0.7
# A heading is this much larger than the body, or bold, and has at most three lines.
_HEADING_SIZE, _MAX_HEADING_LINES = 1.1, 3
_SYNTAX_OF_CODE = re.compile(r"[{}=<>|\\_]|\w\(|\);|(?:^| )(?:[$#] |--?[a-z]|[.~]?/\w)")


def read(content: bytes, left_out: Counter[str]) -> Iterator[Unit]:
    """Yields the paragraphs, headings, list items and table cells of a PDF, in reading order.

    Raises:
        ValueError: If the file is damaged, encrypted, scanned, garbled or past a limit.
    """
    units: list[Unit] = []
    # Text that runs another way than the rest, such as a turned table, is a flow of its own.
    for pages in _pages(content, left_out).values():
        units.extend(_units(pages, left_out))
    refuse_if_garbled(unit.text for unit in units)
    return legible(sorted(units, key=lambda unit: unit.place), left_out)


def _pages(content: bytes, left_out: Counter[str]) -> dict[Direction, list[Page]]:
    pages: dict[Direction, list[Page]] = defaultdict(list)
    page_count, scans = 0, 0
    for drawing in drawings(content, left_out):
        page_count += 1
        if drawing.has_image and len(drawing.glyphs) < _LEAST_GLYPHS:
            scans += 1
        for direction, page in pages_by_direction(drawing, left_out).items():
            if page.lines:
                pages[direction].append(page)
    if not pages or 2 * scans > page_count:
        raise ValueError("has no text layer, as a scanned PDF has none; run OCR on it first")
    if scans:
        left_out["pages that are pictures"] += scans
    return pages


def _units(pages: Sequence[Page], left_out: Counter[str]) -> Iterator[Unit]:
    lines = [line for page in pages for line in page.lines]
    body_size = _body_size(lines)
    # Paragraphs are found from their words, so each line is first reordered on its own evidence.
    reordering = Reordering(lines)
    for line in lines:
        reordering.apply([line])

    lines = with_items_marked(without_furniture(pages, body_size, left_out), left_out)
    footnotes = Footnotes(lines, body_size)
    found = paragraphs(lines, body_size)
    for paragraph in found:
        if len(paragraph) > 1:
            reordering.apply(paragraph)
        for line in paragraph:
            line.text = footnotes.without_marks(line, left_out)
            if line.has_list_mark:
                line.text = without_list_mark(line.text, left_out)
        paragraph[:] = [line for line in paragraph if line.text]

    joiner = LineJoiner(found)
    is_typescript = _monospaced_share(lines) > _MAX_SHARE_OF_EMPHASIS
    is_all_bold = _bold_share(lines) > _MAX_SHARE_OF_EMPHASIS
    for paragraph in filter(None, found):
        text, leaders = LEADER.subn("", joiner.join(paragraph))
        if leaders:
            left_out["page references in tables of contents"] += leaders
        if not is_typescript and _is_code(paragraph, text):
            left_out["code blocks"] += 1
            continue
        is_large = paragraph[0].size > _HEADING_SIZE * body_size
        is_bold = not is_all_bold and _bold_share(paragraph) > 0.9
        is_short = len(paragraph) <= _MAX_HEADING_LINES and not text.endswith((".", "。"))
        yield Unit(text, paragraph[0].page, is_heading=is_short and (is_large or is_bold))


def _is_code(paragraph: Sequence[Line], text: str) -> bool:
    """Monospaced type alone is no evidence: messages and quotations are set in it too."""
    if _monospaced_share(paragraph) < 0.95 or is_closed(text):
        return False
    return bool(_SYNTAX_OF_CODE.search(text))


def _body_size(lines: Sequence[Line]) -> float:
    characters: Counter[float] = Counter()
    for line in lines:
        characters[line.size] += len(line.text)
    return characters.most_common(1)[0][0]


def _bold_share(lines: Sequence[Line]) -> float:
    return sum(line.bold * len(line.text) for line in lines) / _length(lines)


def _monospaced_share(lines: Sequence[Line]) -> float:
    return sum(line.monospaced * len(line.text) for line in lines) / _length(lines)


def _length(lines: Sequence[Line]) -> int:
    return max(1, sum(len(line.text) for line in lines))
