"""Values of a PDF's dictionaries. Any may be a reference, missing, or of the wrong type."""

from typing import Any

from playa.pdftypes import resolve1
from playa.utils import decode_text


def dictionary(reference: Any) -> dict[str, Any]:
    value = resolve1(reference)
    return value if isinstance(value, dict) else {}


def array(reference: Any) -> list[Any]:
    value = resolve1(reference)
    return value if isinstance(value, list) else []


def text_string(reference: Any) -> str:
    """Decodes UTF-8, UTF-16 or PDFDocEncoding, as the string's first bytes say."""
    value = resolve1(reference)
    if not isinstance(value, bytes):
        return ""
    if value.startswith(b"\xef\xbb\xbf"):
        return value.decode("utf-8-sig", "replace")
    return decode_text(value)
