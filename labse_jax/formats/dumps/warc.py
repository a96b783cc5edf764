"""Reads web archives: WARC, and Common Crawl's WET, which holds each page's extracted text.

warcio parses each record. It would stop at a damaged one, so the records are cut apart here.
"""

import io
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from w3lib.encoding import http_content_type_encoding, read_bom
from warcio.bufferedreaders import ChunkedDataReader
from warcio.recordloader import ArchiveLoadFailed, ArcWarcRecord, ArcWarcRecordLoader
from warcio.statusandheaders import StatusAndHeadersParserException

from labse_jax.formats.dumps.buffer import Buffer
from labse_jax.formats.dumps.content_encoding import decode_body
from labse_jax.formats.dumps.pages import read_html
from labse_jax.formats.dumps.records import MAX_RECORD_BYTES, TOO_LARGE, Document, ReportDamage

_RECORD_START = re.compile(rb"WARC/\d\.\d+\r?\n")
_HEADER_END = re.compile(rb"\r?\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"\ncontent-length:[ \t]*(\d{1,18})\s", re.IGNORECASE)
_RECORD_END = re.compile(rb"\r?\n\r?\n|\s*\Z|\s*WARC/")
_MAX_HEADER_BYTES = 1 << 16
# How many bytes after a record are checked for `_RECORD_END`.
_LOOK_AHEAD_BYTES = 16
# A body is not text if more than one character in this many is undecodable. Set by judgement.
_UNDECODABLE_ONE_IN = 10
# warcio raises AttributeError for a response that has no address.
_PARSING_ERRORS = (
    ValueError,
    EOFError,
    AttributeError,
    ArchiveLoadFailed,
    StatusAndHeadersParserException,
)


def read_warc(blocks: Iterator[bytes], report_damage: ReportDamage) -> Iterator[Document]:
    """Yields the HTML and plain-text pages that were served with status 200, and WET's text."""
    loader = ArcWarcRecordLoader(verify_http=False, arc2warc=False)
    for place, content in _split_records(Buffer(blocks), report_damage):
        try:
            record = loader.parse_record_stream(io.BytesIO(content), known_format="warc")
            document = _read_page(record)
        except _PARSING_ERRORS as error:
            report_damage(place, str(error).split("\n")[0][:100] or "unreadable")
            continue
        if document:
            yield document


def _split_records(buffer: Buffer, report_damage: ReportDamage) -> Iterator[tuple[str, bytes]]:
    """Yields the place and the bytes of each record whose length is right."""
    is_recovering = False
    while True:
        place = f"byte {buffer.offset:,}"
        skipped = buffer.skip_to(_RECORD_START)
        if skipped.had_text and not is_recovering:
            report_damage(place, "not a WARC record")
        if not skipped.found:
            return
        place = f"byte {buffer.offset:,}"
        try:
            size = _buffer_record(buffer)
        except ValueError as error:
            report_damage(place, str(error))
            # Its length may be what is wrong, so the next record is found by its first line.
            buffer.drop(1)
            is_recovering = True
            continue
        yield place, bytes(buffer.data[:size])
        buffer.drop(size)
        is_recovering = False


def _buffer_record(buffer: Buffer) -> int:
    """Reads the whole record at the buffer's start, and returns its size or raises ValueError."""
    header_end = buffer.find(_HEADER_END, _MAX_HEADER_BYTES)
    length = header_end and _CONTENT_LENGTH.search(buffer.data, 0, header_end.end())
    if not (header_end and length):
        raise ValueError("its header is cut short or has no Content-Length")
    if int(length[1]) > MAX_RECORD_BYTES:
        raise ValueError(TOO_LARGE)
    size = header_end.end() + int(length[1])
    buffer.fill(size + _LOOK_AHEAD_BYTES)
    if len(buffer.data) < size:
        raise ValueError("cut short")
    if not _RECORD_END.match(buffer.data, size, size + _LOOK_AHEAD_BYTES):
        raise ValueError("it does not end where its Content-Length says")
    return size


def _read_page(record: ArcWarcRecord) -> Document | None:
    """Returns the page in a record, or None for a request, an error, an image and the like."""
    http = record.http_headers
    if record.rec_type not in ("response", "resource", "conversion"):
        return None
    if http and http.get_statuscode() != "200":
        return None
    declared_type = http.get_header("Content-Type") if http else record.content_type
    content_type = (declared_type or "").lower()
    address = (record.rec_headers.get_header("WARC-Target-URI") or "").strip("<>")
    is_extracted_text = record.rec_type == "conversion" and not content_type
    if is_extracted_text or content_type.startswith("text/plain"):
        return _read_plain_text(_read_body(record), content_type)._replace(address=address)
    if content_type and "html" not in content_type:
        return None
    site = (urlsplit(address).hostname or "").removeprefix("www.")
    return read_html(_read_body(record), content_type, site, address)._replace(address=address)


def _read_body(record: ArcWarcRecord) -> bytes:
    """Returns a record's content, with HTTP's chunking and compression undone."""
    http, stream = record.http_headers, record.raw_stream
    if not http:
        return bytes(stream.read())
    if "chunked" in (http.get_header("Transfer-Encoding") or "").lower():
        stream = ChunkedDataReader(stream)
    return decode_body(stream.read(), http.get_header("Content-Encoding") or "")


def _read_plain_text(body: bytes, content_type: str) -> Document:
    """Decodes a page of plain text by its byte-order mark, else its charset, else as UTF-8."""
    charset = read_bom(body)[0] or http_content_type_encoding(content_type) or "utf-8"
    text = body.decode(charset, "replace")
    if _UNDECODABLE_ONE_IN * text.count("\ufffd") > len(text):
        raise ValueError(f"its body is not text in {charset}")
    return Document(text.removeprefix("\ufeff").split("\n"), is_web_page=True)
