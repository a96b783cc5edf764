"""Several sentences to a row, so that a batch is not mostly padding."""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Ids = Sequence[int] | np.ndarray


class Packed(NamedTuple):
    """A group of rows, the unit that one device works on. Leading axes may stack groups.

    Each sentence has a slot. `segments` holds slot + 1 for its tokens and 0 for padding, and
    `starts` holds the flat index of each slot's first token.
    """

    tokens: Any  # [rows, length]
    segments: Any  # [rows, length]
    positions: Any  # [rows, length]
    starts: Any  # [slots]


class PairShape(NamedTuple):
    """What one device gets of a batch of pairs: `chunks` times `pairs` pairs in `rows` rows."""

    chunks: int
    pairs: int
    rows: int
    length: int


class MaskedShape(NamedTuple):
    """What one device gets of a masked batch: `rows` rows with up to `masked` masks in each."""

    rows: int
    length: int
    masked: int


class RowPacker:
    """Best-fit packing: each sequence goes into the fullest row that still has room for it."""

    def __init__(self, rows: int, row_length: int) -> None:
        self.rows, self.row_length = rows, row_length
        self.sequences: list[Ids] = []
        self._starts: list[int] = []
        self._gaps = [(row_length, row) for row in range(rows)]

    def add(self, *sequences: Ids) -> bool:
        """Gives the next slots to all of `sequences`, or, if they do not all fit, to none."""
        gaps = self._gaps.copy() if len(sequences) > 1 else self._gaps
        starts = []
        for sequence in sequences:
            at = bisect.bisect_left(gaps, (len(sequence), 0))
            if at == len(gaps):
                return False
            gap, row = gaps.pop(at)
            starts.append((row + 1) * self.row_length - gap)
            if gap > len(sequence):
                bisect.insort(gaps, (gap - len(sequence), row))
        self._gaps = gaps
        self._starts += starts
        self.sequences += sequences
        return True

    @property
    def largest_gap(self) -> int:
        return self._gaps[-1][0] if self._gaps else 0

    def packed(self, slots: int, pad_id: int) -> Packed:
        shape = (self.rows, self.row_length)
        tokens = np.full(shape, pad_id, np.int32)
        segments, positions = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        starts = np.zeros(slots, np.int32)
        if self.sequences:
            lengths = np.array([len(sequence) for sequence in self.sequences])
            within = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
            flat = np.repeat(self._starts, lengths) + within
            tokens.flat[flat] = np.concatenate(self.sequences)
            segments.flat[flat] = np.repeat(np.arange(1, len(lengths) + 1), lengths)
            positions.flat[flat] = within
            starts[: len(lengths)] = self._starts
        return Packed(tokens, segments, positions, starts)


def stack(groups: Sequence[Packed]) -> Packed:
    return Packed(*map(np.stack, zip(*groups, strict=True)))
