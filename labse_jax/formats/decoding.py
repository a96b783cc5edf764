"""Bytes to text: by the byte-order mark, else by `--encoding`, else as UTF-8."""

import codecs
import contextlib
import io
from collections.abc import Iterator
from typing import Any

from labse_jax.errors import UserError
from labse_jax.formats.files import open_decompressed
from labse_jax.formats.reading import Reading
from labse_jax.formats.signatures import describe_by_signature

# Stands for bytes that do not decode, so that a reader can name their line. No text holds NUL.
UNDECODABLE = "\0"
_MARK_UNDECODABLE = "labse_jax.mark_undecodable"
# UTF-32's marks come first, because one of them begins with one of UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_HEAD_BYTES = 1 << 20


def _mark_undecodable(error: Any) -> tuple[str, int]:
    return UNDECODABLE, error.end


codecs.register_error(_MARK_UNDECODABLE, _mark_undecodable)


def known_encoding(path: str, head: bytes, reading: Reading) -> str | None:
    """The encoding that a file's byte-order mark or the user names, if either does."""
    for mark, name in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return name
    named = reading.encoding_of(path)
    if named is None:
        return None
    try:
        io.TextIOWrapper(io.BytesIO(), named)
    except LookupError:
        raise UserError(f"--encoding {named} is unknown; try a name such as cp1252") from None
    if not codecs.lookup(named).name.startswith("utf-8"):
        _refuse_utf8(path, head, named)
    return named


def _refuse_utf8(path: str, head: bytes, named: str) -> None:
    """A code page decodes any bytes, so it would garble a UTF-8 file without an error."""
    text = codecs.getincrementaldecoder("utf-8")(_MARK_UNDECODABLE).decode(head)
    if not text.isascii() and UNDECODABLE not in text:
        raise UserError(
            f"{path}: is UTF-8, which --encoding {named} would garble; "
            f"name the files that need it, as --encoding FILE={named}"
        )


def undecodable_message(encoding: str) -> str:
    return f"not {encoding.upper()} text; name the file's encoding, as --encoding cp1252"


def decode(path: str, content: bytes, encoding: str) -> str:
    """Decodes a whole file, less its byte-order mark, or names the first line that fails."""
    text = content.decode(encoding, _MARK_UNDECODABLE)
    if UNDECODABLE in text:
        line = text.count("\n", 0, text.index(UNDECODABLE)) + 1
        raise UserError(f"{path}, line {line}: {undecodable_message(encoding)}")
    return text.removeprefix("\ufeff")


@contextlib.contextmanager
def open_text(path: str, reading: Reading) -> Iterator[io.TextIOWrapper]:
    """Opens a text file whose lines end at LF only, and keep their line ends."""
    with open_decompressed(path) as file:
        head = file.read(_HEAD_BYTES if reading.encodings else 64)
    if kind := describe_by_signature(head):
        raise UserError(f"{path}: is {kind}")
    encoding = known_encoding(path, head, reading) or "utf-8"
    with open_decompressed(path) as file:
        stream: Any = file
        yield io.TextIOWrapper(stream, encoding, _MARK_UNDECODABLE, newline="\n")
