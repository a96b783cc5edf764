"""Files as bytes: compressed or not, alone or inside a zip archive."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from labse_jax import storage
from labse_jax.errors import UserError, require

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# `a.zip::b.txt` is a file in an archive.
MEMBER = "::"
_DECOMPRESSORS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


def extension(path: str) -> str:
    """The lower-case file extension that names the format: `.tsv` for `a.TSV.gz`."""
    stem, ending = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if ending in _DECOMPRESSORS else ending


def is_compressed(path: str) -> bool:
    return path.lower().endswith(tuple(_DECOMPRESSORS))


@contextlib.contextmanager
def open_decompressed(path: str) -> Iterator[IO[bytes]]:
    decompress = _DECOMPRESSORS.get(os.path.splitext(path.lower())[1], contextlib.nullcontext)
    try:
        with _open_file_or_member(path) as raw, decompress(raw) as file:
            yield file
    except _DAMAGE as error:
        raise UserError(f"{path}: cannot be read ({error})") from None


@contextlib.contextmanager
def _open_file_or_member(path: str) -> Iterator[IO[bytes]]:
    archive, _, member = path.partition(MEMBER)
    if not member or extension(archive) != ".zip":
        with storage.open_bytes(path) as file:
            yield file
        return
    with storage.open_bytes(archive) as file, zipfile.ZipFile(file) as members:
        try:
            opened: Any = members.open(member)
        except (RuntimeError, KeyError) as error:  # A password, or an unknown compression.
            raise OSError(error) from None
        yield io.BufferedReader(opened)


@contextlib.contextmanager
def open_compressed(path: str) -> Iterator[IO[bytes]]:
    """A file to write, compressed as its name says, that appears whole or not at all."""
    compress = _DECOMPRESSORS.get(os.path.splitext(path.lower())[1])
    with storage.whole_file(path) as raw:
        if compress is gzip.open:
            # Without a name and a time, equal text gives equal bytes.
            file: Any = gzip.GzipFile("", "wb", 6, raw, mtime=0)
        else:
            file = compress(raw, "wb") if compress else contextlib.nullcontext(raw)
        with file as writable:
            yield writable


def read_whole(path: str, limit_mib: int) -> bytes:
    """Returns a file's decompressed content, for formats that cannot be read as a stream."""
    with open_decompressed(path) as file:
        content = file.read((limit_mib << 20) + 1)
    require(len(content) <= limit_mib << 20, f"{path}: larger than the limit of {limit_mib} MiB")
    return content
