"""Prepared text: tokenised, shuffled shards, and a manifest that is written last."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy

from labse_jax import storage
from labse_jax.data.groups import HeldOut
from labse_jax.data.ragged import Columns, Ragged, row_count
from labse_jax.data.shuffle import shuffled_shards
from labse_jax.errors import UserError, require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts
from labse_jax.tokens.pieces import SentencePieces
from labse_jax.tokens.tokenizer import Tokenizer

FORMAT = 1
MANIFEST = "manifest.json"
SIDES = ("source", "target")
# With hard negatives: the family of the pair, and then of each negative.
FAMILIES = "families"
NO_FAMILY = -1
CHUNK_ROWS = 4096

Featurize = Callable[[list[Texts]], Columns]


@dataclass(frozen=True)
class Prepared:
    """One group's shards. `length_counts[side][n]` is how many of its texts have n tokens."""

    folder: str
    name: str
    languages: tuple[str, ...]
    shard_sizes: list[int]
    length_counts: dict[str, list[int]]
    held_out: list[Texts]
    skipped_rows: int

    @classmethod
    def read(cls, folder: str) -> "Prepared":
        manifest: dict[str, Any] = storage.read_versioned(f"{folder}/{MANIFEST}", FORMAT)
        del manifest["format"]
        manifest["languages"] = tuple(manifest["languages"])
        manifest["held_out"] = [tuple(row) for row in manifest["held_out"]]
        return cls(folder, **manifest)

    @property
    def size(self) -> int:
        return sum(self.shard_sizes)

    def shards(self, split: str) -> list[tuple[str, int]]:
        """The path and size of each shard of `train` or `validation`."""
        held_out = [len(self.held_out)] if self.held_out else []
        sizes = self.shard_sizes if split == "train" else held_out
        return [(_shard_path(self.folder, split, index), n) for index, n in enumerate(sizes)]


def negative_columns(count: int) -> tuple[str, ...]:
    return tuple(f"negative_{index}" for index in range(count))


def _shard_path(folder: str, split: str, index: int) -> str:
    return f"{folder}/{split}-{index:05d}.safetensors"


def _write_shard(path: str, columns: Columns) -> None:
    arrays = {name: column.values for name, column in columns.items()}
    arrays |= {f"{name}.splits": column.splits for name, column in columns.items()}
    storage.write_bytes(path, safetensors.numpy.save(arrays))


def read_shard(path: str) -> Columns:
    try:
        arrays = safetensors.numpy.load(storage.read_bytes(path))
    except safetensors.SafetensorError as error:
        raise UserError(
            f"{path} is damaged ({error}); delete its folder to prepare it again"
        ) from None
    return {
        name: Ragged(arrays[name], arrays[f"{name}.splits"]) for name in arrays if "." not in name
    }


def token_ids(tokenizer: Tokenizer | SentencePieces, limit: int) -> Featurize:
    """Each side's first `limit` ids. A monolingual text is a `source`."""

    def featurize(rows: list[Texts]) -> Columns:
        sides = zip(SIDES, zip(*rows, strict=True), strict=False)
        return {side: Ragged.from_ids(tokenizer.first_ids(texts, limit)) for side, texts in sides}

    return featurize


@dataclass(frozen=True)
class Preparation:
    """How rows become shards."""

    featurize: Featurize
    held_out_fraction: float
    cap: int | None
    min_shards: int
    seed: int
    chunk_rows: int = CHUNK_ROWS

    def write(
        self,
        folder: str,
        name: str,
        languages: tuple[str, ...],
        rows: Iterator[Texts],
        reading: Reading,
    ) -> None:
        held_out = HeldOut(self.held_out_fraction)
        chunks = map(self.featurize, _in_chunks(held_out.without(rows), self.chunk_rows))
        scratch = None
        if not storage.is_remote(folder):
            storage.filesystem(folder).makedirs(scratch := folder, exist_ok=True)
        sizes: list[int] = []
        lengths: dict[str, np.ndarray] = {}
        for shard in shuffled_shards(chunks, self.cap, self.min_shards, self.seed, scratch):
            _write_shard(_shard_path(folder, "train", len(sizes)), shard)
            sizes.append(row_count(shard))
            for side in sorted(shard.keys() & SIDES):
                counts = np.bincount(shard[side].lengths, minlength=len(lengths.get(side, ())))
                counts[: len(lengths.get(side, ()))] += lengths.get(side, 0)
                lengths[side] = counts
        require(sizes, f"{name} has no rows to train on")
        if sample := held_out.sample():
            _write_shard(_shard_path(folder, "validation", 0), self.featurize(sample))
        manifest = {
            "format": FORMAT,
            "name": name,
            "languages": languages,
            "shard_sizes": sizes,
            "length_counts": {side: counts.tolist() for side, counts in lengths.items()},
            "held_out": sample,
            "skipped_rows": reading.skipped,
        }
        storage.write_json(f"{folder}/{MANIFEST}", manifest)


def _in_chunks(rows: Iterable[Texts], size: int) -> Iterator[list[Texts]]:
    rest = iter(rows)
    return iter(lambda: list(itertools.islice(rest, size)), [])
