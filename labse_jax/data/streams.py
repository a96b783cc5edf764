"""Packs a mixture's examples into this host's share of batches of one static shape."""

import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labse_jax.data.masking import Masker
from labse_jax.data.mixture_reader import MixtureReader, MixtureSpec, Position
from labse_jax.data.ragged import Columns, Ragged, row_count
from labse_jax.data.shards import FAMILIES, NO_FAMILY, SIDES, Prepared
from labse_jax.tokens.packing import (
    MaskedShape,
    Packed,
    PairShape,
    RowPacker,
    TwinPacker,
    laid_out,
    stack,
    stack_twins,
)
from labse_jax.tokens.pieces import PAD


def rows_needed(
    groups: Sequence[tuple[Prepared, float]],
    sides: Sequence[str],
    pairs: int,
    length: int,
    spare: float = 2,
) -> int:
    """Rows that nearly always hold `pairs` examples, drawn from the groups at the given shares.

    They have room for `spare` standard deviations more than the usual number of tokens.
    """
    mean = deviation = 0.0
    for side in sides:
        moments = np.zeros(2)
        for group, share in groups:
            counts = np.array(group.length_counts[side])
            tokens = np.minimum(np.arange(len(counts)) + 2, length)
            moments += share * np.array([counts @ tokens, counts @ tokens**2]) / counts.sum()
        mean += moments[0]
        deviation += math.sqrt(max(moments[1] - moments[0] ** 2, 0))
    tokens_needed = pairs * mean + spare * math.sqrt(pairs) * deviation
    # Best fit leaves about a quarter of a sentence empty in each row.
    usable = length - mean / len(sides) / 4
    return min(pairs * len(sides), max(len(sides), math.ceil(tokens_needed / usable)))


def _interleaved(columns: Sequence[Ragged]) -> Ragged:
    """The first row of each column, then the second of each, and so on."""
    order = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T
    return Ragged.join(columns).take(order.reshape(-1))


def _filled(texts: Ragged, sides: int, shape: tuple[int, int], pad_id: int) -> tuple[Packed, int]:
    """Rows with as many of the first examples as fit, each of `sides` texts, and their number."""
    starts = RowPacker(*shape).place(texts.lengths.tolist())
    count = len(starts) // sides
    own = texts.between(0, count * sides)
    return laid_out(own.flat, own.lengths, starts[: len(own)], shape, len(texts), pad_id), count


def _open_ended(
    reader: MixtureReader, pack: Callable[[Columns], tuple[Any, int]]
) -> Iterator[tuple[Any, Position]]:
    """For batches that take as many examples as fit. `pack` gives one, and how many it took."""
    offered = 64
    while True:
        batch, taken = pack(reader.peek(offered))
        if taken < offered:
            yield batch, reader.advance(taken)
        offered = max(offered, taken * 5 // 4) if taken < offered else 4 * offered


@dataclass(frozen=True)
class PairStream:
    """Batches for ranking. With `sides = ("target",)`, the sources come as anchor vectors.

    Sides after the target are its hard negatives.
    """

    reading: MixtureSpec
    groups: int
    shape: PairShape
    pad_id: int
    sides: tuple[str, ...] = SIDES

    def batches(self, position: Position) -> Iterator[tuple[dict[str, Any], Position]]:
        reader = MixtureReader(self.reading, position)
        lead, pairs = (self.groups, self.shape.chunks), self.shape.pairs
        sides, shape = len(self.sides), (self.shape.rows, self.shape.length)
        while True:
            columns = reader.peek(math.prod(lead) * pairs)
            texts = _interleaved([columns[side] for side in self.sides])
            chunks, counts = [], list[int]()
            for _ in range(math.prod(lead)):
                offered = texts.between(sum(counts) * sides, (sum(counts) + pairs) * sides)
                chunk, count = _filled(offered, sides, shape, self.pad_id)
                chunks.append(chunk)
                counts.append(count)
            valid = np.arange(pairs) < np.reshape(counts, (*lead, 1))
            rows = Packed(*(x.reshape(*lead, *x.shape[1:]) for x in stack(chunks)))
            batch = {"rows": rows, "valid": valid}
            for name, (values, blank) in self._details(columns).items():
                batch[name] = slots = np.full((*valid.shape, values.shape[1]), blank, values.dtype)
                slots[valid] = values[: sum(counts)]
            yield batch, reader.advance(sum(counts))

    def _details(self, columns: Columns) -> dict[str, tuple[np.ndarray, int]]:
        """A row for each pair, and what stands in an unused slot."""
        keys = [_checksums(columns[side]) for side in (*SIDES, *self.sides[2:])]
        details: dict[str, tuple[np.ndarray, int]] = {"keys": (np.array(keys, np.uint32).T, 0)}
        if FAMILIES in columns:
            families = columns[FAMILIES].flat.astype(np.int32)
            details[FAMILIES] = families.reshape(row_count(columns), -1), NO_FAMILY
        if "anchor" in columns:
            anchors = columns["anchor"].flat.astype(np.float32)
            details["anchors"] = anchors.reshape(row_count(columns), -1), 0
        return details


def _checksums(texts: Ragged) -> list[int]:
    content, ends = texts.values.tobytes(), (texts.splits * texts.values.itemsize).tolist()
    return [zlib.crc32(content[start:stop]) for start, stop in itertools.pairwise(ends)]


@dataclass(frozen=True)
class MaskedStream:
    """Batches for MLM and TLM. The rate and the cap on masks apply to a whole packed row."""

    reading: MixtureSpec
    groups: int
    shape: MaskedShape
    pad_id: int
    masker: Masker

    def batches(self, position: Position) -> Iterator[tuple[dict[str, Any], Position]]:
        reader = MixtureReader(self.reading, position)
        rows, length = self.shape.rows, self.shape.length
        for groups, after in _open_ended(reader, self._groups):
            seed = self.reading.seed, self.reading.host, int(after["batches"][0]), 1
            tokens, positions, labels = self.masker(groups.tokens.reshape(-1, length), seed)
            flat = positions.reshape(self.groups, rows, -1) + length * np.arange(rows)[:, None]
            groups = groups._replace(
                tokens=tokens.reshape(groups.tokens.shape),
                starts=flat.reshape(self.groups, -1).astype(np.int32),
            )
            yield {"rows": groups, "labels": labels.reshape(self.groups, -1)}, after

    def _groups(self, columns: Columns) -> tuple[Packed, int]:
        texts, groups, taken = columns["tokens"], [], 0
        for _ in range(self.groups):
            group, count = _filled(texts.between(taken, len(texts)), 1, self.shape[:2], self.pad_id)
            groups.append(group._replace(starts=np.zeros(0, np.int32)))
            taken += count
        return stack(groups), taken


@dataclass(frozen=True)
class TranslationStream:
    """Batches of as many pairs as fit into each device's rows."""

    reading: MixtureSpec
    groups: int
    rows: int

    def batches(self, position: Position) -> Iterator[tuple[dict[str, Any], Position]]:
        return _open_ended(MixtureReader(self.reading, position), self._batch)

    def _batch(self, columns: Columns) -> tuple[dict[str, Any], int]:
        packers, taken = [TwinPacker(self.rows, self.reading.length) for _ in range(self.groups)], 0
        for packer in packers:
            while taken < row_count(columns) and packer.add(*(columns[x][taken] for x in SIDES)):
                taken += 1
        return stack_twins(packers, PAD), taken
