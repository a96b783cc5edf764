"""Finds the words and values that do not match in the texts as the user gave them."""

from collections.abc import Sequence

import numpy as np
import regex

# The words or values of each side that do not match.
Mismatch = tuple[Sequence[str], Sequence[str]]
# A table has room for this many of them on each side.
MAX_SHOWN = 3
# Full-width forms to ASCII. NFKC would also turn the ¾ and ¹ of a wrong code page into digits.
NARROWED = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


def locate(mismatch: Mismatch, texts: Sequence[str]) -> np.ndarray:
    """Finds each side's fragments in its text, as `[2, MAX_SHOWN, 2]` spans or zeros."""
    spans = np.zeros((2, MAX_SHOWN, 2), np.int32)
    for text, fragments, own in zip(texts, mismatch, spans, strict=True):
        if fragments:
            narrowed = text.translate(NARROWED)
            found = (_find(x.translate(NARROWED), narrowed) for x in fragments[:MAX_SHOWN])
            for at, span in enumerate(_joined(sorted(filter(None, found)))):
                own[at] = span
    return spans


def _joined(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Merges sorted spans that touch, as the characters of one Chinese word do."""
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _find(fragment: str, text: str) -> tuple[int, int] | None:
    """Finds a fragment: as a whole word, or else inside one, or else whatever its spacing."""
    if not fragment.strip():
        return None
    first = start = text.find(fragment)
    while start >= 0:
        end = start + len(fragment)
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            return start, end
        start = text.find(fragment, end)
    if first >= 0:
        return first, first + len(fragment)
    found = regex.search(r"[\s\p{Cf}_~]*".join(map(regex.escape, fragment.replace(" ", ""))), text)
    return found.span() if found else None
