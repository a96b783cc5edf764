"""Copies the kept rows of line-based formats, as they were written."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import IO

from labse_jax.formats.decoding import open_text
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Decided, Part

# The same line of each file of a part.
_Lines = tuple[str, ...]


def _side_by_side(part: Part, reading: Reading) -> Iterator[_Lines]:
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(open_text(path, reading)) for path in part]
        yield from zip(*files, strict=False)


def _write(lines: list[_Lines], files: Sequence[IO[bytes]]) -> None:
    while lines and not "".join(lines[-1]).strip():
        lines.pop()
    for sides in lines:
        for file, line in zip(files, sides, strict=True):
            file.write((line if line.endswith("\n") else line + "\n").encode())


def copy_kept_lines(decided: Decided, files: Sequence[IO[bytes]], reading: Reading) -> None:
    """A row reaches from its first line to the next row's.

    What stands above the first row, such as a header, is written once.
    """
    has_header = False
    for part, decisions in decided:
        lines = _side_by_side(part, reading)
        row_start, is_kept = 1, not has_header
        for decision in decisions:
            row = list(itertools.islice(lines, decision.line - row_start))
            if is_kept:
                _write(row, files)
            row_start, is_kept, has_header = decision.line, not decision.reason, True
        if is_kept and has_header:
            _write(list(lines), files)
