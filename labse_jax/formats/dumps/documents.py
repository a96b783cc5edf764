"""Tells a file's format from its first bytes, and reads its documents."""

import contextlib
import os
import re
from collections.abc import Iterator

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.formats.decoding import decode, known_encoding
from labse_jax.formats.dumps import gzip_members, wikipedia
from labse_jax.formats.dumps.pages import read_html
from labse_jax.formats.dumps.records import MAX_RECORD_BYTES, TOO_LARGE, Damaged, Document
from labse_jax.formats.dumps.warc import read_warc
from labse_jax.formats.files import extension, open_decompressed
from labse_jax.formats.lines import numbered_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import JSON, JSON_LINES, PARQUET, format_of
from labse_jax.formats.rows import Wanted
from labse_jax.formats.signatures import describe_by_signature
from labse_jax.languages import UNKNOWN

_BLOCK = 1 << 16
# Plain text has no documents. So much of it at a time is enough to tell its language by.
_PLAIN_CHARACTERS = 4000
_BEGINNINGS = {
    "warc": rb"WARC/\d",
    "dump": rb"(<\?xml[^>]*>\s*)?<mediawiki",
    "extracted": rb"<doc ",
    "html": rb"(?i)(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html)",
    "json": rb'\{\s*"',
}
_KINDS_BY_EXTENSION = {".warc": "warc", ".wet": "warc", ".html": "html", ".htm": "html"}


class _DamageReporter(Reading):
    """Skips bad rows, and reports each as a damaged record."""

    def __init__(self, damaged: Damaged, reading: Reading) -> None:
        super().__init__(skip_bad_rows=True, encodings=reading.encodings)
        self._damaged = damaged

    def bad_row(self, path: str, line: int, cause: str, text: str = "") -> None:
        self._damaged(f"line {line:,}", cause)


def require_readable(path: str) -> None:
    """Refuses a known format that holds no running text, which would else count as damage."""
    entry = format_of(path)
    require(
        not entry.is_memory,
        f"{path}: is a file of translations; score and train read those, and corpus clean does not",
    )
    if entry is PARQUET or entry.read_document or _format(path) != "plain":
        return
    kind = entry.refusal or describe_by_signature(_head(path))
    require(not kind, f"{path}: is {kind}")


def _head(path: str) -> bytes:
    with contextlib.suppress(UserError), open_decompressed(path) as file:
        return file.read(1024)
    return b""


def _format(path: str) -> str:
    # Less a byte-order mark, and the zeros of UTF-16.
    head = _head(path).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    found = (kind for kind, pattern in _BEGINNINGS.items() if re.match(pattern, head, re.DOTALL))
    return next(found, _KINDS_BY_EXTENSION.get(extension(path), "plain"))


def _blocks(path: str, damaged: Damaged, by_member: bool = False) -> Iterator[bytes]:
    if by_member and path.lower().endswith(".gz"):
        with storage.open_bytes(path) as file:
            yield from gzip_members.sound_members(file, damaged)
        return
    with _rest_may_be_lost(path, damaged), open_decompressed(path) as file:
        # One step at a time, so that all that comes before a fault is passed on.
        yield from iter(lambda: file.read1(_BLOCK), b"")  # type: ignore[attr-defined]


@contextlib.contextmanager
def _rest_may_be_lost(path: str, damaged: Damaged) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        damaged("the rest of the file", str(error).removeprefix(path).lstrip(":, "))


def read_documents(
    path: str, damaged: Damaged, reading: Reading | None = None
) -> Iterator[Document]:
    """A record that cannot be used is reported to `damaged`, and reading goes on."""
    reading, kind, entry = reading or Reading(), _format(path), format_of(path)
    if kind == "warc":
        yield from read_warc(_blocks(path, damaged, by_member=True), damaged)
    elif kind == "dump":
        yield from wikipedia.read_dump(_blocks(path, damaged), damaged)
    elif kind == "extracted":
        yield from wikipedia.read_extracted(_blocks(path, damaged), damaged)
    elif kind == "html" and extension(path) != ".xhtml":
        yield from _read_page(path, damaged, reading)
    elif entry.read_document:
        with _rest_may_be_lost(path, damaged):
            yield Document([unit.text for unit in entry.read_document(path, reading)])
    elif kind == "json" or entry in (JSON, JSON_LINES, PARQUET):
        yield from _read_records(path, damaged, reading)
    else:
        yield from _read_plain(path, damaged, reading)


def _read_page(path: str, damaged: Damaged, reading: Reading) -> Iterator[Document]:
    content = bytearray()
    try:
        for block in _blocks(path, damaged):
            content += block
            if len(content) > MAX_RECORD_BYTES:
                raise ValueError(TOO_LARGE)
        page = bytes(content)
        if reading.encodings and (encoding := known_encoding(path, page, reading)):
            page = decode(path, page, encoding).encode("utf-8-sig")
        yield read_html(page, site=os.path.dirname(path))
    except ValueError as error:
        damaged("the page", str(error))


def _read_records(path: str, damaged: Damaged, reading: Reading) -> Iterator[Document]:
    entry = format_of(path) if format_of(path) in (JSON, PARQUET) else JSON_LINES
    assert entry.read_rows
    with _rest_may_be_lost(path, damaged):
        for row in entry.read_rows(path, Wanted((UNKNOWN,)), _DamageReporter(damaged, reading)):
            text, *others = row.cells
            if any("curid=" in field for field in others):
                yield wikipedia.extracted(text)
            elif text:
                yield Document(text.split("\n"))


def _read_plain(path: str, damaged: Damaged, reading: Reading) -> Iterator[Document]:
    lines: list[str] = []
    size = 0
    with _rest_may_be_lost(path, damaged):
        for _, line in numbered_lines(path, _DamageReporter(damaged, reading)):
            if line and (line := line.strip()):
                lines.append(line)
                size += len(line)
            if size >= _PLAIN_CHARACTERS:
                yield Document(lines)
                lines, size = [], 0
    if lines:
        yield Document(lines)
