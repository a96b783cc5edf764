"""Sequence packing: several sentences share one row of a batch, so that little of it is padding.

Segment ids keep the sentences of a row from attending to each other, and positions restart with
each (Krell et al., 2021, "Efficient Sequence Packing without Cross-contamination").

Terms used throughout the package:

    row         A fixed number of token positions, holding whole sentences and then padding.
    group       The rows that one data-parallel shard of a batch consists of.
    slot        A sentence's index in its group. Per-sentence outputs have one entry for each slot.
    flat index  A token's index in its group's flattened rows: `row * row_length + column`.
"""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# The token ids of one sequence.
Ids = Sequence[int] | np.ndarray


class Packed(NamedTuple):
    """One group of packed rows. In a batch, every array has leading axes for the groups.

    Attributes:
        tokens: [rows, length] token ids.
        segments: [rows, length], the slot of each token's sentence plus 1, or 0 for padding.
        positions: [rows, length], each token's position in its own sentence.
        starts: [slots], the flat index of each sentence's first token, or 0 in an unused slot.
    """

    tokens: Any
    segments: Any
    positions: Any
    starts: Any


class PairShape(NamedTuple):
    """The size of one group in a batch of translation pairs.

    Attributes:
        chunks: The number of parts that are encoded one after another, for gradient caching.
        pairs: The most pairs in a chunk.
        rows: The rows in a chunk.
        length: The tokens in a row.
    """

    chunks: int
    pairs: int
    rows: int
    length: int


class MaskedShape(NamedTuple):
    """The size of one group in an MLM batch: `rows` of `length` tokens, each with `masked` masks.

    A row may have fewer masks than that, but not more.
    """

    rows: int
    length: int
    masked: int


class RowPacker:
    """Packs one group by best fit: each sequence goes into the fullest row that has room for it."""

    def __init__(self, rows: int, row_length: int) -> None:
        self.rows = rows
        self.row_length = row_length
        self.sequences: list[Ids] = []
        self._starts: list[int] = []
        # The rows that are not full, in ascending order of free space. Each is one integer,
        # `free_tokens * rows + row`, because integers compare much faster than tuples.
        self._open_rows = [row_length * rows + row for row in range(rows)]

    def place(self, lengths: Sequence[int]) -> list[int]:
        """Reserves space for sequences of these lengths, in order, until one does not fit.

        Returns:
            The flat index at which each of the sequences that fit starts.
        """
        open_rows, rows = self._open_rows, self.rows
        starts = []
        for length in lengths:
            best_fit = bisect.bisect_left(open_rows, length * rows)
            if best_fit == len(open_rows):
                break
            free_tokens, row = divmod(open_rows.pop(best_fit), rows)
            starts.append((row + 1) * self.row_length - free_tokens)
            if free_tokens > length:
                bisect.insort(open_rows, (free_tokens - length) * rows + row)
        return starts

    def add(self, *sequences: Ids) -> bool:
        """Adds all of `sequences`, in consecutive slots, or none. Returns whether they fit."""
        # A single sequence that does not fit changes nothing, so it needs no copy to go back to.
        open_rows_before = self._open_rows.copy() if len(sequences) > 1 else self._open_rows
        starts = self.place([len(sequence) for sequence in sequences])
        if len(starts) < len(sequences):
            self._open_rows = open_rows_before
            return False
        self._starts += starts
        self.sequences += sequences
        return True

    def best_fit_space(self, length: int) -> int:
        """Returns the free tokens of the row that a sequence of `length` would go into, or 0."""
        best_fit = bisect.bisect_left(self._open_rows, length * self.rows)
        if best_fit == len(self._open_rows):
            return 0
        return self._open_rows[best_fit] // self.rows

    def packed(self, slots: int, pad_id: int) -> Packed:
        """Builds the arrays of the sequences that were added, with room for `slots` of them."""
        ids, lengths = _concatenate(self.sequences)
        return laid_out(ids, lengths, self._starts, (self.rows, self.row_length), slots, pad_id)


class TwinPacker:
    """Packs one group of pairs for a translation model, into source rows and target rows.

    A source and its target go into rows of the same index, so cross-attention stays within a row.
    """

    def __init__(self, rows: int, row_length: int) -> None:
        self._rows = rows
        self._row_length = row_length
        # Each of these has the sources at index 0, and the targets at index 1.
        self._used_tokens = np.zeros((2, rows), int)
        self._sequences: tuple[list[Ids], ...] = [], []
        self._starts: tuple[list[int], ...] = [], []

    def add(self, source: Ids, target: Ids) -> bool:
        """Adds a pair to the fullest row that has room for both sides. Returns whether one had."""
        row_length = self._row_length
        needed = np.maximum(self._used_tokens[0] + len(source), self._used_tokens[1] + len(target))
        row = int(np.where(needed <= row_length, needed, -1).argmax())
        if needed[row] > row_length:
            return False
        for side, sequence in enumerate((source, target)):
            self._sequences[side].append(sequence)
            self._starts[side].append(row * row_length + self._used_tokens[side, row])
            self._used_tokens[side, row] += len(sequence)
        return True

    def packed(self, side: int, pad_id: int) -> Packed:
        """Builds the arrays of the sources (side 0) or the targets (side 1).

        `starts` is left empty: translation does not need it, and its length would vary.
        """
        ids, lengths = _concatenate(self._sequences[side])
        shape = self._rows, self._row_length
        rows = laid_out(ids, lengths, self._starts[side], shape, len(lengths), pad_id)
        return rows._replace(starts=np.zeros(0, np.int32))


def _concatenate(sequences: Sequence[Ids]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ids of all sequences in one array, and each sequence's length."""
    lengths = np.array([len(sequence) for sequence in sequences], np.int64)
    return np.concatenate(sequences or [[]]), lengths


def laid_out(
    ids: np.ndarray,
    lengths: np.ndarray,
    starts: Sequence[int],
    shape: tuple[int, int],
    slots: int,
    pad_id: int,
) -> Packed:
    """Builds a group's `Packed` arrays from sequences whose places a packer has chosen.

    Args:
        ids: The token ids of all sequences, concatenated.
        lengths: Each sequence's length.
        starts: The flat index at which each sequence is to start.
        shape: The number of rows, and their length.
        slots: The length of the result's `starts`. It is at least the number of sequences.
        pad_id: The token id of padding.
    """
    count = len(lengths)
    rows = Packed(
        tokens=np.full(shape, pad_id, np.int32),
        segments=np.zeros(shape, np.int32),
        positions=np.zeros(shape, np.int32),
        starts=np.zeros(slots, np.int32),
    )
    rows.starts[:count] = starts
    offsets_in_ids = lengths.cumsum() - lengths
    positions = np.arange(len(ids)) - np.repeat(offsets_in_ids, lengths)
    flat_indices = np.repeat(rows.starts[:count], lengths) + positions
    rows.tokens.reshape(-1)[flat_indices] = ids
    rows.segments.reshape(-1)[flat_indices] = np.repeat(np.arange(1, count + 1), lengths)
    rows.positions.reshape(-1)[flat_indices] = positions
    return rows


def stack(groups: Sequence[Packed]) -> Packed:
    """Stacks groups of one shape into a batch, along a new leading axis."""
    return Packed(*(np.stack(arrays) for arrays in zip(*groups, strict=True)))


def stack_twins(groups: Sequence[TwinPacker], pad_id: int) -> dict[str, Packed]:
    """Builds a translation batch, with the keys `source` and `target`, from a packer per group."""
    return {
        "source": stack([packer.packed(0, pad_id) for packer in groups]),
        "target": stack([packer.packed(1, pad_id) for packer in groups]),
    }
