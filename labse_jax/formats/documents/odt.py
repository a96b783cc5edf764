"""OpenDocument text, as it reads with all tracked changes accepted."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from lxml import etree

from labse_jax.formats.documents.office import (
    ENCRYPTED,
    Package,
    StyledParagraph,
    Styles,
    attribute,
    units_of,
)
from labse_jax.formats.documents.units import Unit

_NOT_SHOWN = """tracked-changes annotation note-citation ruby-text table-of-content hidden-text
    alphabetical-index number desc script binary-data object""".split()
_DRAWING = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_STANDS_FOR = {"s": " ", "tab": " ", "line-break": "\n", "note": ""}


def read(content: bytes, left_out: Counter[str]) -> Iterator[Unit]:
    package = Package(content, "ODT")
    manifest = package.part("META-INF/manifest.xml")
    if manifest.find(".//{*}encryption-data") is not None:
        raise ValueError(ENCRYPTED)
    document = package.part("content.xml", is_needed=True)
    if (body := document.find("{*}body/{*}text")) is None:
        raise ValueError("not an ODT file: it holds another kind of OpenDocument")
    styles, hidden = Styles(), set()
    for part in (package.part("styles.xml"), document):
        for style in part.iterfind("*/{*}style"):
            name = attribute(style, "name") or ""
            styles[name] = name.replace("_20_", " "), attribute(style, "parent-style-name")
            if any(attribute(properties, "display") == "none" for properties in style):
                hidden.add(name)
    sections = [x for x in body.iter("{*}section") if attribute(x, "display") == "none"]
    for section in sections:
        section.clear()
    etree.strip_elements(body, *(f"{{*}}{name}" for name in _NOT_SHOWN), with_tail=False)
    return units_of(
        StyledParagraph(
            "".join(_pieces(paragraph, hidden)),
            styles.lineage(attribute(paragraph, "style-name")),
            paragraph.tag.endswith("}h"),
        )
        for paragraph in body.iter("{*}p", "{*}h")
    )


def _pieces(element: Any, hidden: Container[str | None]) -> Iterator[str]:
    """Notes and frames have paragraphs of their own, which come next."""
    if attribute(element, "style-name") in hidden:
        return
    yield (element.text or "").replace("\n", " ")
    for child in element:
        name = str(child.tag).rpartition("}")[2]
        if name in _STANDS_FOR:
            yield _STANDS_FOR[name]
        elif not str(child.tag).startswith(_DRAWING):
            yield from _pieces(child, hidden)
        yield (child.tail or "").replace("\n", " ")
