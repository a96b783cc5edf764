"""Packs any number of sequences into batches of a few static shapes, so that few are compiled.

`labse_jax.tokens.packing` explains rows, groups and slots.
"""

import bisect
import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from labse_jax.tokens.packing import Ids, Packed, RowPacker, stack

# A batch, and for each of its groups the input index of the sequence in each used slot.
PackedBatch = tuple[Packed, list[list[int]]]

# These four were set by judgement, and affect only speed and memory.
_CPU_GROUP_TOKENS = 1024
_ACCELERATOR_GROUP_TOKENS = 16384
_MIN_ROW_LENGTH = 64
_TOKENS_PER_SLOT = 6  # If sentences are shorter on average, the slots run out before the rows.
# Three batches of a quarter of the size hold 75% of a full one. They are used if the remaining
# tokens fill at most 1 / 1.45 = 69% of it, which leaves some slack for imperfect packing.
_SHRINK_FACTOR = 4
_SHRINK_HEADROOM = 1.45


def packed_batches(
    sequences: Sequence[Ids], groups: int, pad_id: int, shrink: bool = True
) -> Iterator[PackedBatch]:
    """Packs sequences into batches, in an order that leaves little padding.

    Args:
        sequences: The token ids of each sentence.
        groups: The number of groups in a batch: one for each data-parallel device.
        pad_id: The token id of padding.
        shrink: Whether the last batches may have fewer rows. That saves computation, but each new
            shape is compiled.
    """
    unpacked = _UnpackedSequences(sequences)
    all_tokens, is_small = unpacked.tokens, False
    while unpacked.lengths:
        # A small input keeps its first shape, since tracing another would cost more than it saves.
        if not is_small:
            full_rows, row_length = _full_group_shape(unpacked.lengths[-1])
            rows = full_rows
            if shrink:
                rows = _shrunk_rows(full_rows, groups * row_length, unpacked.tokens)
            is_small = rows < full_rows and unpacked.tokens == all_tokens
        slots = rows * row_length // _TOKENS_PER_SLOT
        packers = [RowPacker(rows, row_length) for _ in range(groups)]
        indices = [unpacked.fill(packer, slots) for packer in packers]
        yield stack([packer.packed(slots, pad_id) for packer in packers]), indices


def in_input_order(
    forward: Callable[[Packed], Any],
    batches: Iterable[PackedBatch],
    shape: tuple[int, int],
    advance: Callable[[int], object] = lambda _: None,
) -> np.ndarray:
    """Encodes packed batches, and returns the embeddings in the order of the original sequences.

    Args:
        forward: Computes a batch's [groups, slots, dimension] embeddings, asynchronously.
        batches: The result of `packed_batches`.
        shape: The number of sequences, and the dimension.
        advance: A progress callback, called with the number of sequences just finished.
    """
    result = np.empty(shape, np.float32)
    in_flight: collections.deque[tuple[Any, list[list[int]]]] = collections.deque()

    def collect_oldest() -> None:
        embeddings, indices = in_flight.popleft()
        for group_embeddings, group_indices in zip(np.asarray(embeddings), indices, strict=True):
            result[group_indices] = group_embeddings[: len(group_indices)]
            advance(len(group_indices))

    for rows, indices in batches:
        in_flight.append((forward(rows), indices))
        # One batch stays in flight, so that the host packs while the devices compute.
        if len(in_flight) > 1:
            collect_oldest()
    while in_flight:
        collect_oldest()
    return result


class _UnpackedSequences:
    """The sequences that are not yet in a batch, indexed by length.

    Attributes:
        lengths: Their distinct lengths, in ascending order.
        tokens: Their total number of tokens.
    """

    def __init__(self, sequences: Sequence[Ids]) -> None:
        self._sequences = sequences
        self._indices_by_length: dict[int, list[int]] = {}
        for index, sequence in enumerate(sequences):
            self._indices_by_length.setdefault(len(sequence), []).append(index)
        self.lengths = sorted(self._indices_by_length)
        self.tokens = sum(map(len, sequences))

    def fill(self, packer: RowPacker, slots: int) -> list[int]:
        """Moves up to `slots` sequences into `packer`, row by row, and returns their indices."""
        indices: list[int] = []
        while len(indices) < slots and self.lengths:
            free_tokens = packer.best_fit_space(self.lengths[0])
            if free_tokens == 0:
                break
            length = self._choose_length(free_tokens)
            index = self._indices_by_length[length].pop()
            packer.add(self._sequences[index])
            indices.append(index)
            self.tokens -= length
            if not self._indices_by_length[length]:
                self.lengths.remove(length)
        return indices

    def _choose_length(self, free_tokens: int) -> int:
        """Chooses the length of the next sequence for a row with this much free space.

        That is the longest that fits, unless it would leave a gap too small for any sequence. Then
        it is the longest that fills the row exactly, alone or with one more sequence, if any does.
        """
        fitting = self.lengths[: bisect.bisect(self.lengths, free_tokens)]
        if free_tokens - fitting[-1] < self.lengths[0]:
            for length in reversed(fitting):
                if length == free_tokens or self._indices_by_length.get(free_tokens - length):
                    return length
        return fitting[-1]


def _full_group_shape(longest: int) -> tuple[int, int]:
    """Chooses a full batch's rows per group, and their length: a power of two that holds all."""
    row_length = _MIN_ROW_LENGTH
    while row_length < longest:
        row_length *= 2
    is_cpu = jax.default_backend() == "cpu"
    group_tokens = _CPU_GROUP_TOKENS if is_cpu else _ACCELERATOR_GROUP_TOKENS
    return max(1, group_tokens // row_length), row_length


def _shrunk_rows(rows: int, tokens_per_row: int, remaining_tokens: int) -> int:
    """Divides the rows per group while the remaining tokens would leave a batch partly empty."""
    while rows >= _SHRINK_FACTOR and remaining_tokens * _SHRINK_HEADROOM <= rows * tokens_per_row:
        rows //= _SHRINK_FACTOR
    return rows
