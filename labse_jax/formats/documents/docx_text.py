"""Reads the paragraphs of a DOCX part as they look with all tracked changes accepted."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.docx_fields import Fields, character_of
from labse_jax.formats.documents.docx_styles import Styles
from labse_jax.formats.documents.flow import LINE_BREAK
from labse_jax.formats.documents.office import MAX_MARK_LENGTH, Paragraph, Properties, Role
from labse_jax.formats.documents.omml import omml_text
from labse_jax.formats.documents.runs import PLAIN, Formatting, Position, Runs
from labse_jax.formats.documents.symbol_fonts import symbol_font
from labse_jax.formats.documents.xml_trees import Element, attribute, child, name_of, text_of

_CHARACTERS = {"tab": " ", "ptab": " ", "br": LINE_BREAK, "cr": LINE_BREAK, "noBreakHyphen": "-"}
_DELETED = ("del", "moveFrom")
_NOTE_REFERENCES = ("footnoteReference", "endnoteReference")
# "Raised by" also nudges whole words into line, so it makes a script only of a short number, and
# only from 2 points on, in half-points. Word's own dialog proposes 3 points.
_MIN_SHIFT = 4
_is_short_number = re.compile(r"[-−–+]?\d{1,3}").fullmatch
_is_shift = re.compile(r"-?\d{1,4}").fullmatch


class TextReader:
    """Walks a document's body and notes.

    Attributes:
        unseen_notes: The kind and id of each note whose mark is hidden or deleted.
    """

    def __init__(
        self,
        styles: Styles,
        read_chunk: Callable[[str], Iterator[Paragraph]],
        left_out: Counter[str],
    ) -> None:
        """`read_chunk` reads the imported file that has the given relationship id."""
        self._styles = styles
        self._read_chunk = read_chunk
        self._left_out = left_out
        self._runs = Runs(left_out)
        self._fields = Fields(self._runs, left_out)
        self._paragraph_style = ""
        self._table_style = ""
        self._text_boxes: list[Element] = []
        self.unseen_notes: set[tuple[str, str]] = set()

    def paragraphs(self, container: Element) -> Iterator[Paragraph]:
        """Reads a body, a table, a cell, a note or a text box."""
        for element in container:
            name = name_of(element)
            if name == "p":
                if len(element):
                    yield from self._paragraph(element)
                elif self._runs:
                    yield self._take(Role.BODY)
                continue
            if name == "altChunk":
                yield from self._read_chunk(attribute(element, "id"))
            elif name == "tbl":
                yield from self._table(element)
            elif name in _DELETED or (name == "tr" and child(element, "trPr", "del") is not None):
                self._delete(element)
            elif name == "AlternateContent":
                yield from self.paragraphs(_alternative(element))
            elif name in ("oMath", "oMathPara"):
                yield Paragraph(omml_text(element))
            elif len(element) and not name.endswith("Pr"):
                yield from self.paragraphs(element)
        if self._runs:
            yield self._take(Role.BODY)

    def _table(self, table: Element) -> Iterator[Paragraph]:
        if self._runs:
            yield self._take(Role.BODY)
        outer_style = self._table_style
        self._table_style = attribute(child(table, "tblPr", "tblStyle"), "val")
        yield from self.paragraphs(table)
        self._table_style = outer_style

    def _paragraph(self, paragraph: Element) -> Iterator[Paragraph]:
        properties = child(paragraph, "pPr")
        self._paragraph_style, role = self._styles.of_paragraph(properties)
        self._add_content(paragraph)
        # Where the mark that ends a paragraph was deleted, the next one goes on from it.
        mark = child(properties, "rPr")
        if mark is not None and any(name_of(setting) in _DELETED for setting in mark):
            return
        yield self._take(role)
        text_boxes, self._text_boxes = self._text_boxes, []
        for text_box in text_boxes:
            yield from self.paragraphs(text_box)

    def _take(self, role: Role) -> Paragraph:
        # A field that is never closed must not hide the rest of the document.
        self._fields = Fields(self._runs, self._left_out)
        return Paragraph(self._runs.take(), role)

    def _add_content(self, parent: Element) -> None:
        """Adds the runs of a paragraph, or of a link, an insertion or a control within it."""
        for element in parent:
            name = name_of(element)
            if name == "r":
                self._add_run(element)
            elif name in _DELETED:
                self._delete(element)
            elif name == "oMath":
                formatting = _formatting(self._properties(next(element.iter("{*}r"), None)))
                self._runs.add(omml_text(element), formatting._replace(font=""))
            elif name == "oMathPara":
                for equation in element.iterchildren("{*}oMath"):
                    self._runs.add(" ")
                    self._add_content([equation])
                self._runs.add(" ")
            elif name == "fldSimple":
                self._fields.begin()
                self._fields.instruct(attribute(element, "instr"))
                self._fields.separate()
                self._add_content(element)
                self._fields.end(_formatting(self._properties(None)))
            elif name == "AlternateContent":
                self._add_content(_alternative(element))
            elif not name.endswith("Pr"):
                self._add_content(element)

    def _delete(self, element: Element) -> None:
        self._runs.leave_out(text_of(element), labels.DELETIONS)
        self._withhold_notes(element)

    def _withhold_notes(self, element: Element) -> None:
        for reference in element.iter(*(f"{{*}}{name}" for name in _NOTE_REFERENCES)):
            kind = name_of(reference).removesuffix("Reference")
            self.unseen_notes.add((kind, attribute(reference, "id")))

    def _properties(self, run: Element | None) -> Properties:
        # The last one, because a run of an equation has its own <m:rPr> before Word's.
        direct = None if run is None else next(run.iterchildren("{*}rPr", reversed=True), None)
        return self._styles.of_run(direct, self._paragraph_style, self._table_style)

    def _add_run(self, run: Element) -> None:
        if len(run):
            self._add_run_content(run, self._properties(run))

    def _add_run_content(self, run: Element, properties: Properties) -> None:
        formatting = _formatting(properties)
        for element in run:
            name = name_of(element)
            if name == "t":
                self._add_text(element.text or "", properties, formatting)
            elif name == "rPr":
                continue
            elif name in _CHARACTERS:
                self._add_text(_CHARACTERS[name], {}, formatting._replace(font=""))
            elif name in ("sym", "symEx"):
                self._add_symbol(element, formatting)
            elif name == "instrText":
                self._fields.instruct(element.text or "")
            elif name == "fldChar":
                self._follow_field(attribute(element, "fldCharType"), formatting)
            elif name in _NOTE_REFERENCES:
                self._left_out[labels.FOOTNOTE_MARKS] += 1
                if formatting.is_hidden:
                    self._withhold_notes(element)
                # What follows in the run is the mark that the author chose.
                if attribute(element, "customMarkFollows") in ("1", "true", "on"):
                    return
            elif name == "commentReference":
                self._left_out[labels.COMMENTS] += 1
            elif name == "ruby":
                self._left_out[labels.RUBY] += 1
                self._add_content(element.iterchildren("{*}rubyBase"))
            elif name == "AlternateContent":
                self._add_run_content(_alternative(element), properties)
            elif name in ("drawing", "pict", "object"):
                self._add_drawing(element, formatting)

    def _add_text(self, text: str, properties: Properties, formatting: Formatting) -> None:
        if not self._fields.shows_text():
            return
        is_mark = properties.get("role") is Role.FOOTNOTE_MARK or self._fields.is_in_note_reference
        if is_mark and 0 < len(text.strip()) <= MAX_MARK_LENGTH:
            self._runs.leave_out(text, labels.FOOTNOTE_MARKS)
            self._runs.add(" " if text != text.strip() else "")
            return
        shift = properties.get("position")
        if shift and _is_shift(shift) and abs(int(shift)) >= _MIN_SHIFT and _is_short_number(text):
            position = Position.RAISED if int(shift) > 0 else Position.LOWERED
            formatting = formatting._replace(position=position)
        if not text.isascii() and properties.get("hAnsi"):
            for character in text:
                font = formatting.font if character.isascii() else properties["hAnsi"]
                self._runs.add(character, formatting._replace(font=font))
        else:
            self._runs.add(text.replace("\n", " "), formatting)

    def _add_symbol(self, symbol: Element, formatting: Formatting) -> None:
        code = attribute(symbol, "char")
        character = character_of(int(code, 16)) if re.fullmatch(r"[0-9A-Fa-f]{1,6}", code) else ""
        if not character:
            self._left_out[labels.UNKNOWN_SYMBOLS] += 1
        font = symbol_font(attribute(symbol, "font"))
        self._add_text(character, {}, formatting._replace(font=font))

    def _follow_field(self, kind: str, formatting: Formatting) -> None:
        if kind == "begin":
            self._fields.begin()
        elif kind == "separate":
            self._fields.separate()
        elif kind == "end":
            self._fields.end(formatting)

    def _add_drawing(self, drawing: Element, formatting: Formatting) -> None:
        """Keeps a drawing's text boxes, to be read after the paragraph."""
        if formatting.is_hidden:
            self._runs.leave_out(text_of(drawing), labels.HIDDEN)
            return
        pending = [drawing]
        while pending:
            element = pending.pop()
            name = name_of(element)
            if name == "txbxContent":
                self._text_boxes.append(element)
            # An OLE object such as an old equation, a chart, SmartArt, or WordArt.
            elif name in ("OLEObject", "objectEmbed", "chart", "relIds") or (
                name == "textpath" and attribute(element, "string")
            ):
                self._left_out[labels.OBJECTS] += 1
            elif name == "AlternateContent":
                pending.extend(reversed(_alternative(element)))
            else:
                pending.extend(reversed(element))


def _formatting(properties: Properties) -> Formatting:
    if not properties:
        return PLAIN
    return Formatting(
        properties.get("vanish", False),
        properties.get("strike", False) or properties.get("dstrike", False),
        properties.get("vertAlign", Position.BASELINE),
        properties.get("ascii", ""),
    )


def _alternative(alternatives: Element) -> Element:
    """Picks one of the forms of the same content: the fallback for old programs, if it has text."""
    fallback = child(alternatives, "Fallback")
    if fallback is not None and next(fallback.iter("{*}t"), None) is not None:
        return fallback
    return alternatives[0] if len(alternatives) else alternatives
