"""Decompresses a gzip file member by member, and resumes after a damaged one.

A gzip file is a sequence of independent members. Common Crawl makes one of each record.
"""

import os
import zlib
from collections.abc import Iterator
from typing import IO

from labse_jax.formats.dumps.records import MAX_RECORD_BYTES, ReportDamage

# The first bytes of every member.
_MAGIC = b"\x1f\x8b\x08"
_INPUT_BLOCK_BYTES = 1 << 14
_OUTPUT_BLOCK_BYTES = 1 << 20
# zlib's `wbits` for data with a gzip header.
_GZIP_HEADER = 16 + zlib.MAX_WBITS


def read_intact_members(file: IO[bytes], report_damage: ReportDamage) -> Iterator[bytes]:
    """Yields the decompressed blocks of a compressed WARC file's undamaged members.

    A member is held back until its checksum has been verified, unless it is too large to hold. A
    damaged stretch is reported once, however many false starts of members it has.
    """
    start: int | None = 0
    is_recovering = False
    while start is not None and _seek_unless_padding(file, start):
        unverified: list[bytes] = []
        try:
            yield from _inflate_and_hold(file, unverified)
        except (zlib.error, EOFError) as error:
            next_start = _find_next_member(file, start + 1)
            if not is_recovering:
                is_cut_short = isinstance(error, EOFError) and next_start is None
                if is_cut_short:
                    yield _complete_records(b"".join(unverified))
                cause = "cut short" if is_cut_short else "damaged gzip data"
                report_damage(f"compressed byte {start:,}", cause)
            start = next_start
            is_recovering = True
        else:
            start = file.tell()
            is_recovering = False
            yield from unverified


def _seek_unless_padding(file: IO[bytes], start: int) -> bool:
    """Seeks to `start`, and tells whether more than zeros follows. Zeros may pad a file's end."""
    file.seek(start)
    blocks = iter(lambda: file.read(_INPUT_BLOCK_BYTES), b"")
    has_more = any(block.strip(b"\0") for block in blocks)
    file.seek(start)
    return has_more


def _inflate_and_hold(file: IO[bytes], held: list[bytes]) -> Iterator[bytes]:
    """Decompresses one member into `held`, or yields its blocks once it is larger than a record."""
    size = 0
    for block in _inflate_member(file):
        held.append(block)
        size += len(block)
        if size > MAX_RECORD_BYTES:
            yield from held
            held.clear()


def _inflate_member(file: IO[bytes]) -> Iterator[bytes]:
    """Yields the decompressed blocks of the member that begins here, and seeks to its end."""
    inflater = zlib.decompressobj(_GZIP_HEADER)
    while not inflater.eof:
        compressed = inflater.unconsumed_tail or file.read(_INPUT_BLOCK_BYTES)
        block = inflater.decompress(compressed, _OUTPUT_BLOCK_BYTES)
        if not (compressed or block or inflater.eof):
            raise EOFError
        yield block
    file.seek(-len(inflater.unused_data), os.SEEK_CUR)


def _complete_records(content: bytes) -> bytes:
    """Drops the last WARC record of a member that is cut short. Any before it are good."""
    complete, _, _ = content.rpartition(b"\nWARC/")
    return complete + b"\n" if complete else b""


def _find_next_member(file: IO[bytes], start: int) -> int | None:
    """Returns the position of the next gzip header at or after `start`, if there is one."""
    while True:
        file.seek(start)
        block = file.read(_INPUT_BLOCK_BYTES)
        if _MAGIC in block:
            return start + block.index(_MAGIC)
        if len(block) < _INPUT_BLOCK_BYTES:
            return None
        start += _INPUT_BLOCK_BYTES - len(_MAGIC)
