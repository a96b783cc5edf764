"""Word documents: finds the parts that hold text. Notes follow the body."""

import email
import email.policy
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from w3lib.encoding import read_bom

from labse_jax.formats.documents import html, labels
from labse_jax.formats.documents.docx_styles import Styles
from labse_jax.formats.documents.docx_text import TextReader
from labse_jax.formats.documents.html_parsing import decode_page
from labse_jax.formats.documents.office import Paragraph, Role, units_of
from labse_jax.formats.documents.packages import Package, resolve
from labse_jax.formats.documents.units import Unit, numbered
from labse_jax.formats.documents.xml_trees import attribute, child

# A merged report embeds its chapters, which may embed theirs.
MAX_EMBEDDING = 5
_is_chunk_name = re.compile(r"(?:^|/)(?:af|alt)chunk[^/]*\Z", re.IGNORECASE).search
_is_mime = re.compile(rb"(?im)^content-type: *multipart/").search
_MERGE_HINT = "open it in Word and save it again, which merges that text"


class _Relationship(NamedTuple):
    kind: str
    target: str


def read(content: bytes, left_out: Counter[str]) -> list[Unit]:
    document = _Document(Package(content, "DOCX"), left_out, depth=0)
    return numbered(units_of(document.paragraphs(), left_out))


def _relationships(package: Package, source: str) -> dict[str, _Relationship]:
    """Returns the links from the part `source` to other parts, by id. "" is the package itself."""
    folder, name = posixpath.split(source)
    return {
        link.get("Id", ""): _Relationship(
            link.get("Type", "").rpartition("/")[2], resolve(source, link.get("Target", ""))
        )
        for link in package.optional_xml(posixpath.join(folder, "_rels", f"{name}.rels"))
        if link.get("TargetMode") != "External"
    }


class _Document:
    def __init__(self, package: Package, left_out: Counter[str], depth: int) -> None:
        self._package = package
        self._left_out = left_out
        self._depth = depth
        links = _relationships(package, "").values()
        mains = (link.target for link in links if link.kind == "officeDocument")
        self._main = next(mains, "word/document.xml")
        self._links = _relationships(package, self._main)
        self._unlinked_chunks = filter(_is_chunk_name, package.names())

    def paragraphs(self) -> Iterator[Paragraph]:
        body = child(self._package.xml(self._main), "body")
        if body is None:
            raise ValueError("is no DOCX file: it holds another kind of Office document")
        styles = Styles(self._package.optional_xml(self._part("styles")))
        reader = TextReader(styles, self._read_chunk, self._left_out)
        yield from reader.paragraphs(body)
        for kind in ("footnote", "endnote"):
            for note in self._package.optional_xml(self._part(f"{kind}s")):
                is_separator = attribute(note, "type") not in ("", "normal")
                if not is_separator and (kind, attribute(note, "id")) not in reader.unseen_notes:
                    yield from reader.paragraphs(note)
        self._count_headers_and_footers()

    def _part(self, kind: str) -> str:
        """Returns the name of the linked part of this kind, or else its customary name."""
        targets = (link.target for link in self._links.values() if link.kind == kind)
        return next(targets, resolve(self._main, f"{kind}.xml"))

    def _count_headers_and_footers(self) -> None:
        for name in {x.target for x in self._links.values() if x.kind in ("header", "footer")}:
            texts = self._package.optional_xml(name).itertext("{*}t")
            if any(text.strip() for text in texts):
                self._left_out[labels.HEADERS_AND_FOOTERS] += 1

    def _read_chunk(self, identifier: str) -> Iterator[Paragraph]:
        """Reads an altChunk: a whole file that Word imports when it opens the document."""
        link = self._links.get(identifier)
        name = link.target if link else next(self._unlinked_chunks, None)
        if name is None:
            raise ValueError("is damaged: a file that it imports is missing")
        content = self._package.read(name)
        if content.startswith(b"PK\x03\x04"):
            if self._depth == MAX_EMBEDDING:
                raise ValueError(f"embeds documents deeper than the limit of {MAX_EMBEDDING}")
            package = Package(content, "DOCX", outer=self._package)
            yield from _Document(package, self._left_out, self._depth + 1).paragraphs()
            return
        try:
            yield from _imported_paragraphs(name, content, self._left_out)
        except ValueError as error:
            raise ValueError(f"its part {name} cannot be read ({error}); {_MERGE_HINT}") from None


def _imported_paragraphs(name: str, content: bytes, left_out: Counter[str]) -> Iterator[Paragraph]:
    """Reads imported plain text, HTML, or HTML in a MIME archive."""
    if content.lstrip().startswith(b"{\\rtf"):
        raise ValueError("it is RTF")
    if name.lower().endswith(".xml") and b"wordprocessingml" in content:
        raise ValueError("it is Word XML")
    if _is_mime(content[:2048]):
        markup = _page_in_archive(content)
    elif name.lower().endswith(".txt") or b"<" not in content:
        text = content.decode(read_bom(content)[0] or "utf-8")
        yield from map(Paragraph, text.split("\n"))
        return
    else:
        markup = decode_page(content)
    for unit in html.fragment_units(markup, left_out):
        yield Paragraph(unit.text, Role.HEADING if unit.is_heading else Role.BODY)


def _page_in_archive(content: bytes) -> str:
    for part in email.message_from_bytes(content.lstrip(), policy=email.policy.default).walk():
        page = part.get_payload(decode=True)
        if part.get_content_type() == "text/html" and isinstance(page, bytes):
            return decode_page(page, str(part["Content-Type"]))
    raise ValueError("it is a web archive without a page")
