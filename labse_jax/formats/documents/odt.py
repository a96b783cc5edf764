"""OpenDocument text, as it looks with all tracked changes accepted."""

from collections import Counter
from collections.abc import Iterator

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.flow import LINE_BREAK
from labse_jax.formats.documents.mathml import mathml_text
from labse_jax.formats.documents.odt_styles import Styles
from labse_jax.formats.documents.office import MAX_MARK_LENGTH, Paragraph, Role, units_of
from labse_jax.formats.documents.packages import ENCRYPTED, Package, resolve
from labse_jax.formats.documents.runs import Formatting, Position, Runs
from labse_jax.formats.documents.units import Unit, numbered
from labse_jax.formats.documents.xml_trees import Element, attribute, child, name_of, text_of

_DRAWING = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_CHARACTERS = {"s": " ", "tab": " ", "line-break": LINE_BREAK}
_LEFT_OUT = {
    "annotation": labels.COMMENTS,
    "note-citation": labels.FOOTNOTE_MARKS,
    "ruby-text": labels.RUBY,
    "covered-table-cell": labels.HIDDEN,
}
# A list item's number, a macro, and the record of changes.
_NOT_TEXT = ("number", "script", "tracked-changes", "forms", "binary-data")
_INDEXES = ("table-of-content", "alphabetical-index", "illustration-index", "table-index")


def read(content: bytes, left_out: Counter[str]) -> list[Unit]:
    package = Package(content, "ODT")
    manifest = package.optional_xml("META-INF/manifest.xml")
    if manifest.find(".//{*}encryption-data") is not None:
        raise ValueError(ENCRYPTED)
    document = package.xml("content.xml")
    body = child(document, "body", "text")
    if body is None:
        raise ValueError("is no ODT file: it holds another kind of OpenDocument")
    shared_styles = package.optional_xml("styles.xml")
    for area in shared_styles.iterfind("{*}master-styles/{*}master-page/*"):
        if name_of(area).startswith(("header", "footer")) and text_of(area).strip():
            left_out[labels.HEADERS_AND_FOOTERS] += 1
    reader = _TextReader(package, Styles([shared_styles, document]), left_out)
    return numbered(units_of(reader.read(body), left_out))


class _TextReader:
    """Walks the body. A text frame follows the paragraph it is anchored in, and notes the body."""

    def __init__(self, package: Package, styles: Styles, left_out: Counter[str]) -> None:
        self._package = package
        self._styles = styles
        self._left_out = left_out
        self._runs = Runs(left_out)
        self._anchored: list[Element] = []
        self._notes: list[Element] = []
        self._deletions: set[str] = set()
        self._open_deletions: set[str] = set()

    def read(self, body: Element) -> Iterator[Paragraph]:
        self._find_deletions(body)
        yield from self._paragraphs(body)
        yield from self._paragraphs(self._notes)

    def _find_deletions(self, body: Element) -> None:
        """Deleted text is in the record of changes, or stays in place between two markers."""
        for region in body.iterfind("{*}tracked-changes/{*}changed-region"):
            if child(region, "deletion") is not None:
                self._left_out[labels.DELETIONS] += 1
                self._deletions.add(attribute(region, "id"))
        self._deletions &= {attribute(end, "change-id") for end in body.iter("{*}change-end")}

    def _paragraphs(self, container: Element) -> Iterator[Paragraph]:
        for element in container:
            name = name_of(element)
            if name in ("p", "h"):
                if element.text or len(element):
                    yield from self._paragraph(element)
            elif name in _INDEXES:
                entries = element.iterfind("{*}index-body//{*}p")
                yield from (Paragraph(text_of(entry), Role.CONTENTS) for entry in entries)
            elif name in ("object", "object-ole"):
                yield Paragraph(self._formula(element))
            elif not self._passes_over(name, element):
                yield from self._paragraphs(element)

    def _paragraph(self, paragraph: Element) -> Iterator[Paragraph]:
        formatting, role = self._styles.apply(paragraph, "paragraph", self._styles.default)
        if len(paragraph) and self._has_hiding_field(paragraph):
            self._runs.leave_out(text_of(paragraph), labels.HIDDEN)
        else:
            self._add_content(paragraph, formatting)
        yield Paragraph(self._runs.take(), Role.HEADING if name_of(paragraph) == "h" else role)
        anchored, self._anchored = self._anchored, []
        yield from self._paragraphs(anchored)

    def _has_hiding_field(self, parent: Element) -> bool:
        fields = parent.iterchildren("{*}hidden-paragraph")
        spans = parent.iterchildren("{*}span", "{*}a")
        return any(map(self._styles.is_hidden, fields)) or any(map(self._has_hiding_field, spans))

    def _passes_over(self, name: str, element: Element) -> bool:
        """Whether nothing in `element` is shown. Counts its text, and follows change markers."""
        if name == "change-start" and attribute(element, "change-id") in self._deletions:
            self._open_deletions.add(attribute(element, "change-id"))
        elif name == "change-end":
            self._open_deletions.discard(attribute(element, "change-id"))
        label = labels.HIDDEN if self._is_hidden(name, element) else _LEFT_OUT.get(name)
        if label and (text_of(element).strip() or attribute(element, "string-value")):
            self._left_out[label] += 1
        return bool(label) or name in _NOT_TEXT

    def _is_hidden(self, name: str, element: Element) -> bool:
        display = attribute(element, "display")
        if name == "hidden-text" or (name == "section" and display == "condition"):
            return self._styles.is_hidden(element)
        if name == "table-row":
            return attribute(element, "visibility") in ("collapse", "filter")
        return display == "none"

    def _add_content(self, parent: Element, formatting: Formatting) -> None:
        self._add_text(parent.text, formatting)
        for element in parent:
            name = name_of(element)
            if name in _CHARACTERS:
                self._add_text(_CHARACTERS[name], formatting._replace(font=""))
            elif name in ("span", "a") and not element.tag.startswith(_DRAWING):
                self._add_span(element, formatting)
            elif name == "note" or element.tag.startswith(_DRAWING):
                self._add_anchored(element, formatting)
            elif name == "note-ref" and formatting.position is Position.RAISED:
                self._left_out[labels.FOOTNOTE_MARKS] += 1
            elif self._passes_over(name, element):
                pass
            elif name == "hidden-text" and not element.text:
                self._add_text(attribute(element, "string-value"), formatting)
            else:
                self._add_content(element, formatting)
            self._add_text(element.tail, formatting)

    def _add_text(self, text: str | None, formatting: Formatting) -> None:
        if text and not self._open_deletions:
            self._runs.add(text.replace("\n", " "), formatting)

    def _add_span(self, span: Element, outer: Formatting) -> None:
        formatting, role = self._styles.apply(span, "text", outer)
        is_mark = role is Role.FOOTNOTE_MARK and not len(span)
        if is_mark and 0 < len((span.text or "").strip()) <= MAX_MARK_LENGTH:
            self._runs.leave_out(span.text, labels.FOOTNOTE_MARKS)
        else:
            self._add_content(span, formatting)

    def _add_anchored(self, element: Element, formatting: Formatting) -> None:
        """A formula is part of the sentence. A note or a text frame is read later."""
        if self._open_deletions:
            return
        embedded = child(element, "object")
        if embedded is not None:
            self._runs.add(self._formula(embedded), formatting._replace(font=""))
        elif formatting.is_hidden:
            self._runs.leave_out(text_of(element), labels.HIDDEN)
        elif name_of(element) == "note":
            self._notes.append(element)
        else:
            self._anchored.append(element)

    def _formula(self, embedded: Element) -> str:
        """Returns the text of an embedded object that is a formula, and counts any other."""
        math = child(embedded, "math")
        if math is None and (folder := attribute(embedded, "href")):
            math = self._package.optional_xml(resolve("", f"{folder}/content.xml"))
        if math is not None and name_of(math) == "math":
            return mathml_text(math)
        self._left_out[labels.OBJECTS] += 1
        return ""
