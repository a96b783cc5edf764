"""Reads files as bytes or JSON, and turns the usual failures into messages for the user."""

import hashlib
import io
import json
from typing import IO, Any

from labse_jax.errors import UserError
from labse_jax.storage.paths import filesystem, is_remote
from labse_jax.storage.streams import copy_of_stream, is_stream

_BUCKET_BUFFER_BYTES = 1 << 20
_HASH_BLOCK_BYTES = 1 << 22


def open_bytes(path: str) -> IO[bytes]:
    """Opens a local file, a file in a bucket or a stream for reading. The result is seekable."""
    if is_stream(path):
        return open(copy_of_stream(path), "rb")
    try:
        file = filesystem(path).open(path, "rb")
    except FileNotFoundError:
        raise UserError(f"{path}: no such file") from None
    except (IsADirectoryError, PermissionError):
        # Windows refuses to open a folder with a PermissionError.
        if filesystem(path).isdir(path):
            raise UserError(f"{path}: is a folder, not a file") from None
        raise
    if is_remote(path):
        # fsspec's own `readline` is slow, and cannot limit a line's length.
        return io.BufferedReader(file, _BUCKET_BUFFER_BYTES)
    return file


def read_bytes(path: str) -> bytes:
    """Returns a file's whole content."""
    with open_bytes(path) as file:
        return file.read()


def fingerprint(path: str) -> str:
    """Identifies a file by its content: the bucket's CRC32C if there is one, else a SHA-256."""
    if is_remote(path):
        checksum = filesystem(path).info(path).get("crc32c")
        if checksum:
            return str(checksum)
    digest = hashlib.sha256()
    with open_bytes(path) as file:
        while block := file.read(_HASH_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()[:32]


def read_json(path: str) -> Any:
    """Parses a JSON file, and raises a `UserError` if it is damaged."""
    try:
        return json.loads(read_bytes(path))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path}: damaged JSON ({error})") from None


def read_versioned(path: str, newest_format: int) -> dict[str, Any]:
    """Parses a JSON object that labse-jax wrote, and refuses a `format` above `newest_format`."""
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise UserError(f"{path}: damaged, it has no format version")
    if record["format"] > newest_format:
        raise UserError(f"{path}: format {record['format']} needs a newer labse-jax; upgrade it")
    return record
