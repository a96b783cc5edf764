"""Decompresses the body of an HTTP response, as its Content-Encoding header says."""

import io
import zlib

import brotli

from labse_jax.formats.dumps.records import MAX_RECORD_BYTES, TOO_LARGE
from labse_jax.formats.files import zstd

# Decompression stops here, one byte past the limit, so that a huge body is never held.
_OUTPUT_LIMIT = MAX_RECORD_BYTES + 1
# Servers send these names for a body that is not compressed.
_UNCOMPRESSED = ("identity", "none", "utf-8")
# zlib's `wbits` for a gzip or a zlib header, whichever is there, and for no header.
_ANY_HEADER = 32 + zlib.MAX_WBITS
_NO_HEADER = -zlib.MAX_WBITS


def decode_body(body: bytes, content_encoding: str) -> bytes:
    """Undoes each encoding that the header lists, the last one first.

    Raises:
        ValueError: If the body cannot be decoded, or is larger than a record may be.
    """
    for encoding in reversed(content_encoding.lower().replace(",", " ").split()):
        try:
            body = _decompress(body, encoding)
        except (zlib.error, brotli.error, zstd.ZstdError, EOFError):
            # Some crawlers store the decoded page under the server's original headers.
            is_already_html = body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
            if not is_already_html:
                raise ValueError(f"its body cannot be decoded as {encoding[:20]}") from None
    if len(body) > MAX_RECORD_BYTES:
        raise ValueError(TOO_LARGE)
    return body


def _decompress(body: bytes, encoding: str) -> bytes:
    """Undoes Brotli or Zstandard, and tries zlib for any other name. A cut body is an EOFError."""
    if encoding in _UNCOMPRESSED or not body:
        return body
    if encoding == "br":
        decompressor = brotli.Decompressor()
        content = decompressor.process(body, output_buffer_limit=_OUTPUT_LIMIT)
        is_complete = decompressor.is_finished()
    elif encoding == "zstd":
        with zstd.open(io.BytesIO(body)) as file:
            content = file.read(_OUTPUT_LIMIT)
        is_complete = True  # Or the library would have raised.
    else:
        # "deflate" is sent both with and without zlib's header, which is a multiple of 31.
        lacks_header = encoding == "deflate" and int.from_bytes(body[:2]) % 31 != 0
        inflater = zlib.decompressobj(_NO_HEADER if lacks_header else _ANY_HEADER)
        content = inflater.decompress(body, _OUTPUT_LIMIT)
        is_complete = inflater.eof
    if len(content) > MAX_RECORD_BYTES:
        raise ValueError(TOO_LARGE)
    if not is_complete:
        raise EOFError
    return bytes(content)
