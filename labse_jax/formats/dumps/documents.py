"""Detects an input's format from its first bytes, and reads its documents."""

import contextlib
import os
import re
from collections.abc import Iterator

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.formats.decoding import decode, known_encoding
from labse_jax.formats.dumps import gzip_members, wikipedia
from labse_jax.formats.dumps.pages import read_html
from labse_jax.formats.dumps.records import MAX_RECORD_BYTES, TOO_LARGE, Document, ReportDamage
from labse_jax.formats.dumps.warc import read_warc
from labse_jax.formats.files import extension, open_decompressed
from labse_jax.formats.lines import numbered_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import JSON, JSON_LINES, PARQUET, format_of
from labse_jax.formats.rows import Wanted
from labse_jax.formats.signatures import describe_by_signature
from labse_jax.languages import UNKNOWN

_BLOCK_BYTES = 1 << 16
_HEAD_BYTES = 1024
# Plain text has no documents, so it is cut into stretches that are long enough to identify their
# language. Set by judgement.
_PLAIN_DOCUMENT_CHARACTERS = 4000
# How each kind of input begins.
_SIGNATURES = {
    "warc": rb"WARC/\d",
    "mediawiki": rb"(<\?xml[^>]*>\s*)?<mediawiki",
    "wikiextractor": rb"<doc ",
    "html": rb"(?i)(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html)",
    "json": rb'\{\s*"',
}
_KINDS_BY_EXTENSION = {".warc": "warc", ".wet": "warc", ".html": "html", ".htm": "html"}


class _BadRowsAsDamage(Reading):
    """Reading settings that skip bad rows, and report each as a damaged record."""

    def __init__(self, report_damage: ReportDamage, reading: Reading) -> None:
        super().__init__(skip_bad_rows=True, encodings=reading.encodings)
        self._report_damage = report_damage

    def bad_row(self, path: str, line: int, cause: str, text: str = "") -> None:
        """Reports the row, and lets reading go on."""
        self._report_damage(f"line {line:,}", cause)


def require_readable(path: str) -> None:
    """Refuses a known format that holds no running text, which would otherwise count as damage."""
    file_format = format_of(path)
    require(
        not file_format.is_memory,
        f"{path}: is a file of translations; score and train read those, and corpus clean does not",
    )
    if file_format is PARQUET or file_format.read_document or _detect_kind(path) != "plain":
        return
    description = file_format.refusal or describe_by_signature(_read_head(path))
    require(not description, f"{path}: is {description}")


def read_documents(
    path: str, report_damage: ReportDamage, reading: Reading | None = None
) -> Iterator[Document]:
    """Yields the documents of one input of `corpus clean`, whatever its format.

    Args:
        path: A file, which may be compressed.
        report_damage: Called for each record that cannot be used. Reading then goes on.
        reading: The encodings that the user has named. It also counts what readers leave out.
    """
    reading = reading or Reading()
    kind = _detect_kind(path)
    file_format = format_of(path)
    if kind == "warc":
        yield from read_warc(_read_warc_blocks(path, report_damage), report_damage)
    elif kind == "mediawiki":
        yield from wikipedia.read_dump(_read_blocks(path, report_damage), report_damage)
    elif kind == "wikiextractor":
        yield from wikipedia.read_wikiextractor(_read_blocks(path, report_damage), report_damage)
    elif kind == "html" and extension(path) != ".xhtml":
        yield from _read_web_page(path, report_damage, reading)
    elif file_format.read_document:
        with _report_rest_as_lost(path, report_damage):
            units = file_format.read_document(path, reading)
            headings = [unit.text for unit in units if unit.is_heading]
            yield Document([unit.text for unit in units], headings=headings)
    elif kind == "json" or file_format in (JSON, JSON_LINES, PARQUET):
        yield from _read_records(path, report_damage, reading)
    else:
        yield from _read_plain_text(path, report_damage, reading)


def holds_pages(path: str) -> bool:
    """Tells whether a file is a web archive, a web page, a document or a `.txt` file."""
    is_document = bool(format_of(path).read_document) or extension(path) == ".txt"
    return is_document or _detect_kind(path) in ("warc", "html")


def read_pages(path: str, report_damage: ReportDamage, reading: Reading) -> Iterator[Document]:
    """Yields the pages of a file that `holds_pages`. Plain text is one page, however long."""
    documents = read_documents(path, report_damage, reading)
    if extension(path) == ".txt" and _detect_kind(path) == "plain":
        yield Document([line for document in documents for line in document.lines])
    else:
        yield from documents


def _read_head(path: str) -> bytes:
    """Returns a file's first decompressed bytes, or none if they cannot be read."""
    try:
        with open_decompressed(path) as file:
            return file.read(_HEAD_BYTES)
    except UserError:
        return b""


def _detect_kind(path: str) -> str:
    """Names an input's kind, such as "warc", by its first bytes or extension, or else "plain"."""
    # Without the zeros of UTF-16, a byte-order mark and white space.
    head = _read_head(path).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    return _KINDS_BY_EXTENSION.get(extension(path), "plain")


@contextlib.contextmanager
def _report_rest_as_lost(path: str, report_damage: ReportDamage) -> Iterator[None]:
    """Turns a `UserError` in the block into a report that the rest of the file is damaged."""
    try:
        yield
    except UserError as error:
        report_damage("the rest of the file", str(error).removeprefix(path).lstrip(":, "))


def _read_blocks(path: str, report_damage: ReportDamage) -> Iterator[bytes]:
    """Yields a file's decompressed bytes in blocks, up to any fault in its compression."""
    with _report_rest_as_lost(path, report_damage), open_decompressed(path) as file:
        # `read1` decompresses one step at a time, so all that comes before a fault is passed on.
        yield from iter(lambda: file.read1(_BLOCK_BYTES), b"")  # type: ignore[attr-defined]


def _read_warc_blocks(path: str, report_damage: ReportDamage) -> Iterator[bytes]:
    """Yields a web archive's decompressed bytes. With gzip, it goes on after a fault."""
    if path.lower().endswith(".gz"):
        with storage.open_bytes(path) as file:
            yield from gzip_members.read_intact_members(file, report_damage)
    else:
        yield from _read_blocks(path, report_damage)


def _read_web_page(path: str, report_damage: ReportDamage, reading: Reading) -> Iterator[Document]:
    """Yields the one document of an HTML file, unless it is too large or cannot be parsed."""
    content = bytearray()
    try:
        for block in _read_blocks(path, report_damage):
            content += block
            if len(content) > MAX_RECORD_BYTES:
                raise ValueError(TOO_LARGE)
        page = bytes(content)
        encoding = known_encoding(path, page, reading) if reading.encodings else None
        if encoding:
            # The byte-order mark overrules the charset that the page declares.
            page = decode(path, page, encoding).encode("utf-8-sig")
        yield read_html(page, site=os.path.dirname(path), address=path)
    except ValueError as error:
        report_damage("the page", str(error))


def _read_records(path: str, report_damage: ReportDamage, reading: Reading) -> Iterator[Document]:
    """Yields the text of each record of JSON, JSON Lines or Parquet as a document."""
    file_format = format_of(path) if format_of(path) in (JSON, PARQUET) else JSON_LINES
    assert file_format.read_rows
    tolerant = _BadRowsAsDamage(report_damage, reading)
    with _report_rest_as_lost(path, report_damage):
        for row in file_format.read_rows(path, Wanted((UNKNOWN,)), tolerant):
            text, *other_fields = row.cells
            # WikiExtractor's JSON gives each article an address with "curid=".
            if any("curid=" in field for field in other_fields):
                yield wikipedia.wikiextractor_document(text)
            elif text:
                yield Document(text.split("\n"))


def _read_plain_text(
    path: str, report_damage: ReportDamage, reading: Reading
) -> Iterator[Document]:
    """Groups consecutive non-blank lines into documents of a few thousand characters."""
    lines: list[str] = []
    characters = 0
    with _report_rest_as_lost(path, report_damage):
        for _, line in numbered_lines(path, _BadRowsAsDamage(report_damage, reading)):
            text = (line or "").strip()
            if text:
                lines.append(text)
                characters += len(text)
            if characters >= _PLAIN_DOCUMENT_CHARACTERS:
                yield Document(lines)
                lines = []
                characters = 0
    if lines:
        yield Document(lines)
