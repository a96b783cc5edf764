"""Limits on markup, checked before it is parsed, so that a small file cannot take minutes."""

# A document may have 200,000 sentences. This allows 15 elements for each.
MAX_ELEMENTS = 3_000_000


def count_elements(markup: bytes | str) -> int:
    """Estimates the number of XML or HTML elements from their start tags."""
    if isinstance(markup, bytes):
        return markup.count(b"<") - markup.count(b"</")
    return markup.count("<") - markup.count("</")


def require_few_elements(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise ValueError(f"has more elements than the limit of {MAX_ELEMENTS:,}; split it")
