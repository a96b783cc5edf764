"""Word's documents, as they read with all tracked changes accepted. Notes follow the text."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from typing import Any

from lxml import etree

from labse_jax.formats.documents.office import Package, StyledParagraph, Styles, attribute, units_of
from labse_jax.formats.documents.units import Unit

# A drawing's fallback repeats its text, and `rt` spells out a pronunciation.
_NOT_SHOWN = ("Fallback", "moveFrom", "rt", "oMath")
_STANDS_FOR = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_TEXT = [f"{{*}}{name}" for name in ("t", *_STANDS_FOR)]


def read(content: bytes, left_out: Counter[str]) -> Iterator[Unit]:
    package = Package(content, "DOCX")
    targets = (
        link.get("Target", "").lstrip("/")
        for link in package.part("_rels/.rels")
        if link.get("Type", "").endswith("/officeDocument")
    )
    main = next(targets, "word/document.xml")
    body, folder = package.part(main, is_needed=True), posixpath.dirname(main)
    if body.find("{*}body") is None:
        raise ValueError("not a DOCX file: it holds another kind of Office document")
    styles = Styles()
    for style in package.part(f"{folder}/styles.xml").iter("{*}style"):
        name = "heading" if _has_level(style) else _value(style, "{*}name") or ""
        styles[attribute(style, "styleId")] = name, _value(style, "{*}basedOn")
    parts = [body, *(package.part(f"{folder}/{name}.xml") for name in ("footnotes", "endnotes"))]
    return units_of(paragraph for part in parts for paragraph in _paragraphs(part, styles))


def _value(element: Any, path: str) -> str | None:
    found = element.find(path)
    return None if found is None else attribute(found, "val") or "on"


def _has_level(element: Any) -> bool:
    return _value(element, "{*}pPr/{*}outlineLvl") not in (None, "9")


def _paragraphs(part: Any, styles: Styles) -> Iterator[StyledParagraph]:
    etree.strip_elements(part, *(f"{{*}}{name}" for name in _NOT_SHOWN))
    held = ""
    for paragraph in part.iter("{*}p"):
        held += "".join(_pieces(paragraph))
        # Where the mark that ends a paragraph was deleted, the next one goes on from it.
        if paragraph.find("{*}pPr/{*}rPr/{*}del") is None:
            lineage = styles.lineage(_value(paragraph, "{*}pPr/{*}pStyle"))
            yield StyledParagraph(held, lineage, _has_level(paragraph))
            held = ""
    yield StyledParagraph(held, [], False)


def _pieces(paragraph: Any) -> Iterator[str]:
    for run in paragraph.iter("{*}r"):
        is_shown = _value(run, "{*}rPr/{*}vanish") in (None, "0", "false", "off")
        # A text box has paragraphs of its own.
        if is_shown and next(run.iterancestors("{*}p", "{*}del")) is paragraph:
            for piece in run.iterchildren(*_TEXT):
                text = (piece.text or "").replace("\n", " ")
                yield _STANDS_FOR.get(etree.QName(piece).localname, text)
