"""Packs a mixture's examples into this host's share of batches, which have one static shape.

A packed row holds several sentences, which segment ids keep apart. A batch's leading axis is
`replicas`: the positions along the mesh's data-parallel axis that this host feeds.
"""

import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labse_jax.data.masking import Masker
from labse_jax.data.mixture_reader import MixtureReader, MixtureSpec
from labse_jax.data.ragged import Columns, Ragged, row_count
from labse_jax.data.shards import ANCHOR, FAMILIES, NO_FAMILY, SIDES, PreparedGroup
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
from labse_jax.training.interfaces import Position


def packed_rows_needed(
    group_shares: Sequence[tuple[PreparedGroup, float]],
    sides: Sequence[str],
    pairs: int,
    length: int,
    spare_deviations: float = 2,
) -> int:
    """Estimates how many packed rows hold `pairs` examples, by a normal approximation.

    The rows have room for `pairs * mean + spare_deviations * sqrt(pairs) * deviation` tokens, where
    the mean and the standard deviation of an example's tokens come from the length histograms.

    Args:
        group_shares: Each group with the probability that an example is drawn from it.
        sides: The column of each sentence of an example.
        pairs: The number of examples.
        length: The tokens in a row, which is also the most in a sentence.
        spare_deviations: The safety margin, in standard deviations.
    """
    mean = 0.0
    deviation = 0.0
    for side in sides:
        moments = np.zeros(2)
        for group, share in group_shares:
            counts = np.array(group.length_counts[side])
            # Each sentence gains [CLS] and [SEP].
            tokens = np.minimum(np.arange(len(counts)) + 2, length)
            moments += share * np.array([counts @ tokens, counts @ tokens**2]) / counts.sum()
        mean += moments[0]
        # The sides' lengths are strongly correlated, so their deviations add up.
        deviation += math.sqrt(max(moments[1] - moments[0] ** 2, 0))
    tokens_needed = pairs * mean + spare_deviations * math.sqrt(pairs) * deviation
    # Best-fit packing leaves about a quarter of a sentence empty in each row.
    usable_length = length - mean / len(sides) / 4
    rows = math.ceil(tokens_needed / usable_length)
    return min(pairs * len(sides), max(len(sides), rows))


@dataclass(frozen=True)
class PairStream:
    """Batches of sentence pairs, for ranking and fine-tuning.

    A pair that does not fit into the rows waits for the next batch, and leaves its slot unused.

    Attributes:
        spec: What this host reads.
        replicas: The data-parallel replicas on this host.
        shape: The chunks of each replica, and the pairs and rows of each chunk.
        pad_id: The padding token.
        sides: The columns to pack. Those after the target are hard negatives. Fine-tuning packs
            the target alone, since its source comes as an anchor embedding.
    """

    spec: MixtureSpec
    replicas: int
    shape: PairShape
    pad_id: int
    sides: tuple[str, ...] = SIDES

    def batches(self, position: Position) -> Iterator[tuple[dict[str, Any], Position]]:
        """Yields batches from `position` on, each with the position after it.

        Every array of a batch begins with the axes [replicas, chunks]. `rows` holds the packed
        tokens. `valid` marks the pair slots in use, and has the further axis [pairs], as do
        `keys`, `families` and `anchors`.
        """
        reader = MixtureReader(self.spec, position)
        leading_axes = (self.replicas, self.shape.chunks)
        while True:
            columns = reader.peek(math.prod(leading_axes) * self.shape.pairs)
            chunks, counts = self._pack_chunks(columns)
            rows = Packed(*(x.reshape(*leading_axes, *x.shape[1:]) for x in stack(chunks)))
            valid = np.arange(self.shape.pairs) < np.reshape(counts, (*leading_axes, 1))
            batch = {"rows": rows, "valid": valid}
            for name, (values, padding) in self._pair_features(columns).items():
                slots = np.full((*valid.shape, values.shape[1]), padding, values.dtype)
                slots[valid] = values[: sum(counts)]
                batch[name] = slots
            yield batch, reader.advance(sum(counts))

    def _pack_chunks(self, columns: Columns) -> tuple[list[Packed], list[int]]:
        """Packs the examples in order, and returns the chunks and the number of pairs in each."""
        sides = len(self.sides)
        sentences = _interleave([columns[side] for side in self.sides])
        row_shape = (self.shape.rows, self.shape.length)
        chunks = []
        counts: list[int] = []
        for _ in range(self.replicas * self.shape.chunks):
            taken = sum(counts)
            offered = sentences.slice(taken * sides, (taken + self.shape.pairs) * sides)
            chunk, count = _pack_prefix(offered, sides, row_shape, self.pad_id)
            chunks.append(chunk)
            counts.append(count)
        return chunks, counts

    def _pair_features(self, columns: Columns) -> dict[str, tuple[np.ndarray, int]]:
        """Returns what a batch holds besides tokens: a [pairs, n] array and its padding value.

        `keys` has a checksum of each sentence, by which the loss recognises known translations.
        """
        keys = [_checksums(columns[side]) for side in (*SIDES, *self.sides[2:])]
        features: dict[str, tuple[np.ndarray, int]] = {"keys": (np.array(keys, np.uint32).T, 0)}
        if FAMILIES in columns:
            families = columns[FAMILIES].flat.astype(np.int32)
            features[FAMILIES] = (families.reshape(row_count(columns), -1), NO_FAMILY)
        if ANCHOR in columns:
            anchors = columns[ANCHOR].flat.astype(np.float32)
            features["anchors"] = (anchors.reshape(row_count(columns), -1), 0)
        return features


@dataclass(frozen=True)
class MaskedStream:
    """Batches for MLM and TLM. The masking rate and its cap apply to a whole packed row.

    Attributes:
        spec: What this host reads.
        replicas: The data-parallel replicas on this host.
        shape: The rows of each replica, their length, and the most masked tokens in each.
        pad_id: The padding token.
        masker: Chooses and corrupts the tokens to predict.
    """

    spec: MixtureSpec
    replicas: int
    shape: MaskedShape
    pad_id: int
    masker: Masker

    def batches(self, position: Position) -> Iterator[tuple[dict[str, Any], Position]]:
        """Yields batches from `position` on, each with the position after it.

        `labels` and `rows.starts` are [replicas, rows * masked]: the ids to predict, and their
        indices among the replica's flattened tokens.
        """
        reader = MixtureReader(self.spec, position)
        rows, length, _ = self.shape
        row_offsets = length * np.arange(rows)[:, None]
        for packed, after in _full_batches(reader, self._pack):
            # The final 1 keeps this seed apart from the one that draws the batch's tasks.
            seed = (self.spec.seed, self.spec.host, int(after["batches"][0]), 1)
            masked = self.masker(packed.tokens.reshape(-1, length), seed)
            indices = masked.positions.reshape(self.replicas, rows, -1) + row_offsets
            packed = packed._replace(
                tokens=masked.tokens.reshape(packed.tokens.shape),
                starts=indices.reshape(self.replicas, -1).astype(np.int32),
            )
            yield {"rows": packed, "labels": masked.labels.reshape(self.replicas, -1)}, after

    def _pack(self, columns: Columns) -> tuple[Packed, int]:
        """Fills each replica's rows in turn, and returns them and the number of examples used."""
        examples = columns["tokens"]
        row_shape = (self.shape.rows, self.shape.length)
        replicas = []
        taken = 0
        for _ in range(self.replicas):
            remaining = examples.slice(taken, len(examples))
            packed, count = _pack_prefix(remaining, 1, row_shape, self.pad_id)
            replicas.append(packed._replace(starts=np.zeros(0, np.int32)))
            taken += count
        return stack(replicas), taken


@dataclass(frozen=True)
class TranslationStream:
    """Batches for a translation model, with as many pairs as fit.

    Attributes:
        spec: What this host reads.
        replicas: The data-parallel replicas on this host.
        rows: The packed rows that each replica has of each side.
    """

    spec: MixtureSpec
    replicas: int
    rows: int

    def batches(self, position: Position) -> Iterator[tuple[dict[str, Any], Position]]:
        """Yields a packed `source` and `target` from `position` on, and the position after them."""
        return _full_batches(MixtureReader(self.spec, position), self._pack)

    def _pack(self, columns: Columns) -> tuple[dict[str, Any], int]:
        """Fills each replica's rows in turn, and returns them and the number of pairs used."""
        sources = columns["source"]
        targets = columns["target"]
        packers = [TwinPacker(self.rows, self.spec.length) for _ in range(self.replicas)]
        taken = 0
        for packer in packers:
            while taken < len(sources) and packer.add(sources[taken], targets[taken]):
                taken += 1
        return stack_twins(packers, PAD), taken


def _full_batches(
    reader: MixtureReader, pack: Callable[[Columns], tuple[Any, int]]
) -> Iterator[tuple[Any, Position]]:
    """Yields batches that hold as many examples as fit, offering more until some are left over.

    Args:
        reader: The examples.
        pack: Packs the first examples that fit, and returns the batch and their number.
    """
    offered = 64
    while True:
        batch, taken = pack(reader.peek(offered))
        if taken < offered:
            yield batch, reader.advance(taken)
            offered = max(offered, taken * 5 // 4)
        else:
            offered *= 4


def _pack_prefix(
    sentences: Ragged, sides: int, shape: tuple[int, int], pad_id: int
) -> tuple[Packed, int]:
    """Packs as many of the first examples as fit into [rows, length], by best fit.

    An example is `sides` consecutive sentences. Returns the rows and the number of examples.
    """
    starts = RowPacker(*shape).place(sentences.lengths.tolist())
    count = len(starts) // sides
    kept = sentences.slice(0, count * sides)
    packed = laid_out(kept.flat, kept.lengths, starts[: len(kept)], shape, len(sentences), pad_id)
    return packed, count


def _interleave(columns: Sequence[Ragged]) -> Ragged:
    """Returns the first row of each column, then the second of each, and so on."""
    order = np.arange(len(columns) * len(columns[0])).reshape(len(columns), -1).T
    return Ragged.join(columns).take(order.reshape(-1))


def _checksums(sentences: Ragged) -> list[int]:
    """Returns the CRC-32 of each sentence's token ids."""
    content = sentences.values.tobytes()
    bounds = (sentences.splits * sentences.values.itemsize).tolist()
    return [zlib.crc32(content[start:stop]) for start, stop in itertools.pairwise(bounds)]
