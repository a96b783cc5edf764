"""The body of an HTTP response, out of its Content-Encoding."""

import io
import zlib
from typing import Any

import brotli

from labse_jax.formats.dumps.records import MAX_RECORD_BYTES, TOO_LARGE
from labse_jax.formats.files import zstd

_ANY_HEADER = 32 + zlib.MAX_WBITS


def decoded(body: bytes, encodings: str) -> bytes:
    """Raises `ValueError` for what cannot be decoded."""
    for name in reversed(encodings.lower().replace(",", " ").split()):
        try:
            body = _decompressed(body, name)
        except (zlib.error, brotli.error, zstd.ZstdError, EOFError):
            # Some crawlers store the decoded page under the server's own headers.
            if not body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
                raise ValueError(f"its body cannot be decoded as {name[:20]}") from None
    if len(body) > MAX_RECORD_BYTES:
        raise ValueError(TOO_LARGE)
    return body


def _decompressed(body: bytes, name: str) -> bytes:
    limit = MAX_RECORD_BYTES + 1
    if name in ("identity", "none", "utf-8") or not body:
        return body
    stream: Any
    if name == "br":
        stream = brotli.Decompressor()
        content, is_whole = stream.process(body, output_buffer_limit=limit), stream.is_finished()
    elif name == "zstd":
        with zstd.open(io.BytesIO(body)) as stream:
            content, is_whole = stream.read(limit), True
    else:
        # "deflate" is sent with zlib's header and without.
        is_bare = name == "deflate" and int.from_bytes(body[:2]) % 31
        stream = zlib.decompressobj(-zlib.MAX_WBITS if is_bare else _ANY_HEADER)
        content, is_whole = stream.decompress(body, limit), stream.eof
    if len(content) >= limit:
        raise ValueError(TOO_LARGE)
    if not is_whole:
        raise EOFError
    return bytes(content)
