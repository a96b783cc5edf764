"""A sliding window over a stream of bytes, in which the readers find their records' borders."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# A match may lie across two blocks, so this many bytes are searched again. No match is longer.
_OVERLAP = 64


class Skipped(NamedTuple):
    """Whether a search found its pattern, and whether it skipped more than white space."""

    found: bool
    had_text: bool


class Buffer:
    """The part of a stream that has been read and not yet dropped.

    Attributes:
        data: Those bytes.
        offset: The position of the first of them in the stream.
    """

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self.data = bytearray()
        self.offset = 0

    def fill(self, size: int) -> bool:
        """Reads until the buffer has at least `size` bytes. Returns False if the stream ends."""
        while len(self.data) < size:
            block = next(self._blocks, None)
            if block is None:
                return False
            self.data += block
        return True

    def drop(self, size: int) -> None:
        """Discards the first `size` bytes."""
        del self.data[:size]
        self.offset += size

    def skip_to(self, pattern: re.Pattern[bytes]) -> Skipped:
        """Discards everything before the next match, or the whole stream if there is none."""
        had_text = False
        while True:
            match = pattern.search(self.data)
            searched = len(self.data)
            if match:
                had_text |= self._drop_and_check(match.start())
                return Skipped(found=True, had_text=had_text)
            if not self.fill(searched + 1):
                had_text |= self._drop_and_check(searched)
                return Skipped(found=False, had_text=had_text)
            had_text |= self._drop_and_check(max(searched - _OVERLAP, 0))

    def _drop_and_check(self, size: int) -> bool:
        """Discards the first `size` bytes, and tells whether they were more than white space."""
        had_text = bool(self.data[:size].strip())
        self.drop(size)
        return had_text

    def find(self, pattern: re.Pattern[bytes], limit: int) -> re.Match[bytes] | None:
        """Finds the first match after the first byte, reading on until there are `limit` bytes."""
        start = 1
        while True:
            match = pattern.search(self.data, start)
            if match:
                return match
            start = max(len(self.data) - _OVERLAP, 1)
            if len(self.data) > limit or not self.fill(len(self.data) + 1):
                return None
