"""Captions that scroll or grow: each cue shows some of the last one's text again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.cues import Cue, Line
from labse_jax.formats.spacing import unwrapped

# Broadcast captions roll up through at most four lines.
_MAX_LINES = 4
# Scrolling text stays on the screen. This allows for a few frames and for rounding.
_MAX_GAP_MS = 500
# Automatic captions hold a line for 10 ms while it moves up. Nobody could read so short a cue.
_FLASH_MS = 100
# People do say a word or two again and then go on. In UTF-8 bytes, about three words.
_MIN_TELLING_BYTES = 15


class _Overlap(NamedTuple):
    """How a cue starts with the end of the one before: the repeated text, and what it adds."""

    repeated: list[str]
    new_lines: list[Line]
    is_telling: bool


def without_repeats(cues: Sequence[Cue], left_out: Counter[str]) -> Iterator[Cue]:
    """Yields each cue with its new lines only.

    A speaker may really say the same twice. So text is dropped only in a chain of overlapping
    cues that scrolls: where one overlap is telling, or where two go on to add text.
    """
    chain: list[tuple[Cue, _Overlap]] = []
    for index, cue in enumerate(cues):
        if index and (overlap := _overlap(cues[index - 1], cue)):
            chain.append((cue, overlap))
        else:
            yield from _resolve(chain, left_out)
            chain = []
            yield cue
    yield from _resolve(chain, left_out)


def _resolve(chain: list[tuple[Cue, _Overlap]], left_out: Counter[str]) -> Iterator[Cue]:
    additions = [overlap for _, overlap in chain if overlap.new_lines]
    scrolls = len(additions) >= 2 or any(overlap.is_telling for _, overlap in chain)
    for cue, overlap in chain:
        if scrolls:
            left_out[labels.REPEATED_LINES] += len(overlap.repeated)
        yield cue._replace(lines=overlap.new_lines) if scrolls else cue


def _overlap(previous: Cue, cue: Cue) -> _Overlap | None:
    if cue.start_ms - previous.end_ms > _MAX_GAP_MS:
        return None
    for count in range(min(len(previous.lines), len(cue.lines), _MAX_LINES), 0, -1):
        *whole, last = previous.lines[-count:]
        grown = cue.lines[count - 1]
        if whole != cue.lines[: count - 1] or not _extends(grown, last):
            continue
        new_lines = cue.lines[count:]
        if rest := grown.text[len(last.text) :].strip():
            new_lines = [Line(rest, grown.voice), *new_lines]
        repeated = [line.text for line in (*whole, last)]
        shortest_ms = min(x.end_ms - x.start_ms for x in (previous, cue))
        is_long = len("".join(repeated).encode()) >= _MIN_TELLING_BYTES
        is_telling = (
            shortest_ms < _FLASH_MS
            or cue.start_ms == previous.start_ms
            or (is_long and bool(new_lines))
        )
        return _Overlap(repeated, new_lines, is_telling)
    return None


def _extends(line: Line, earlier: Line) -> bool:
    """Whether `line` is `earlier`, perhaps with further words."""
    if line.voice != earlier.voice or not line.text.startswith(earlier.text):
        return False
    return line.text == unwrapped([earlier.text, line.text[len(earlier.text) :]])
