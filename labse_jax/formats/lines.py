"""Text files as numbered lines. Every line-based format is read through here."""

from collections.abc import Iterator

from labse_jax.errors import UserError
from labse_jax.formats.decoding import UNDECODABLE, open_text, undecodable_message
from labse_jax.formats.reading import Reading

MAX_LINE_LENGTH = 16 << 20


def numbered_lines(path: str, reading: Reading) -> Iterator[tuple[int, str | None]]:
    """Yields every line without its LF or CRLF. A skipped line keeps its place, as None."""
    with open_text(path, reading) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""), 1):
            if len(line) > MAX_LINE_LENGTH:
                reading.bad_row(path, number, "longer than the limit of 16 MiB")
                while line and not line.endswith("\n"):
                    line = file.readline(MAX_LINE_LENGTH)
                yield number, None
                continue
            if number == 1 and not line.endswith("\n") and "\r" in line[:-1]:
                raise UserError(f"{path}, line 1: lines end in a bare CR; save with LF or CRLF")
            # On every line, because files joined with `cat` keep their byte-order marks.
            text = line.removeprefix("\ufeff").rstrip("\r\n")
            if UNDECODABLE in text:
                shown = text.replace(UNDECODABLE, "\ufffd")
                reading.bad_row(path, number, undecodable_message(file.encoding), shown)
                yield number, None
            else:
                yield number, text


def read_lines(path: str, reading: Reading | None = None) -> Iterator[str]:
    """Every line in its place, blank ones included."""
    return (text or "" for _, text in numbered_lines(path, reading or Reading()))


def read_parallel_lines(
    first: str, second: str, reading: Reading
) -> Iterator[tuple[int, str | None, str | None]]:
    """Line i of both files. Blank lines at the end of one file do not make it the longer."""
    lefts, rights = numbered_lines(first, reading), numbered_lines(second, reading)
    shared = 0
    while True:
        left, right = next(lefts, None), next(rights, None)
        if left is None or right is None:
            break
        shared = left[0]
        yield shared, left[1], right[1]
    counts = [_last_filled(left, lefts, shared), _last_filled(right, rights, shared)]
    if counts[0] != counts[1]:
        raise UserError(
            f"parallel files must have the same number of lines: {first} has {counts[0]:,} "
            f"and {second} has {counts[1]:,}"
        )


def _last_filled(
    line: tuple[int, str | None] | None, rest: Iterator[tuple[int, str | None]], last: int
) -> int:
    while line is not None:
        if line[1] is None or line[1].strip():
            last = line[0]
        line = next(rest, None)
    return last
