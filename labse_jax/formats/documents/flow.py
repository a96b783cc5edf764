"""Decides whether a sentence runs on past a line break, in any script."""

from collections.abc import Iterator, Sequence

import regex

from labse_jax.formats.punctuation import CLOSERS, ends_in_title, ends_with_mark
from labse_jax.formats.spacing import unwrapped

# A break that a reader sees, as from <br>. A newline in markup only wraps the source.
LINE_BREAK = "\u2028"

# Georgian has no capitals in running text, and "a) " begins a list item.
_starts_in_lower_case = regex.compile(
    r"[\p{Ps}\p{Pi}\"'„‚]*[\p{Ll}--\p{Georgian}](?![.)] )", regex.V1
).match
_starts_like_a_sentence = regex.compile(r"[\p{P}\p{S}\s]*\p{Lu}|[-–—•*\d]").match
_INVISIBLE = regex.compile(r"[[\p{Cc}\p{Noncharacter_Code_Point}\xad\ufeff]--\s]", regex.V1)
# A shorter line is a label or part of an address. In UTF-8 bytes, which even out the scripts:
# about five words before a capital, and half that where the next line gives no such sign.
_MIN_BYTES_BEFORE_CAPITAL = 30
_MIN_BYTES_BEFORE_CASELESS = 15


def plain(text: str) -> str:
    """Collapses white space, and removes soft hyphens and control characters."""
    if not text.isprintable():
        text = _INVISIBLE.sub("", text)
    return " ".join(text.split())


def is_closed(line: str) -> bool:
    """Whether the line ends a sentence."""
    return ends_with_mark(line) and not ends_in_title(line)


def surely_runs_on(before: str, after: str) -> bool:
    """Whether case or punctuation shows that the line `after` continues the line `before`."""
    if _starts_in_lower_case(after):
        return not before.rstrip(CLOSERS).endswith(("!", "?", ":")) or before[-1] in CLOSERS
    return before.endswith((",", "،", "、", "，")) or ends_in_title(before)


def paragraph_texts(text: str, is_heading: bool = False) -> list[str]:
    """Cuts a paragraph at each `LINE_BREAK` that is not inside a sentence. A heading is not cut."""
    lines = [_unwrap_source(line) for line in text.split(LINE_BREAK)]
    if len(lines) > 1:
        lines = [unwrapped(lines)] if is_heading else list(_rejoin(lines))
    return [line for line in lines if line]


def _unwrap_source(line: str) -> str:
    return plain(unwrapped(line.split("\n")) if "\n" in line else line)


def _rejoin(lines: Sequence[str]) -> Iterator[str]:
    last_closed = max((index for index, line in enumerate(lines) if is_closed(line)), default=0)
    start = 0
    for index in range(1, len(lines)):
        if not _runs_on(lines[index - 1], lines[index], has_end_ahead=index <= last_closed):
            yield unwrapped(lines[start:index])
            start = index
    yield unwrapped(lines[start:])


def _runs_on(before: str, after: str, has_end_ahead: bool) -> bool:
    """`has_end_ahead` says whether a later line ends a sentence, which none does in an address."""
    if not (before and after):
        return False
    if is_closed(before) or before.endswith((":", "：")):
        return before.endswith(tuple(CLOSERS)) and surely_runs_on(before, after)
    if surely_runs_on(before, after):
        return True
    if _starts_like_a_sentence(after):
        return has_end_ahead and len(before.encode()) >= _MIN_BYTES_BEFORE_CAPITAL
    return has_end_ahead and len(before.encode()) >= _MIN_BYTES_BEFORE_CASELESS
