"""Writes and reads prepared text: tokenised, shuffled shards, and a manifest that comes last.

A shard is a safetensors file with two tensors for each column: its values, and its row splits.
"""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy

from labse_jax import storage
from labse_jax.data.ragged import Columns, Ragged, row_count
from labse_jax.data.shuffle import shuffle_into_shards
from labse_jax.data.splitting import HeldOutSampler
from labse_jax.errors import UserError, require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts
from labse_jax.tokens.pieces import SentencePieces
from labse_jax.tokens.tokenizer import Tokenizer

FORMAT = 1
MANIFEST = "manifest.json"
# The columns of token ids. Monolingual text has only a source.
SIDES = ("source", "target")
# In fine-tuning, a column with the starting model's embedding of the source.
ANCHOR = "anchor"
# With hard negatives, a column with the family of the pair and then that of each negative. A
# family is a set of sentences that translate each other.
FAMILIES = "families"
NO_FAMILY = -1
# The rows that are tokenised in one call.
CHUNK_ROWS = 4096

# Turns rows of text into the columns of a shard.
Featurize = Callable[[list[Texts]], Columns]


@dataclass(frozen=True)
class PreparedGroup:
    """The manifest of one language's or language pair's shards.

    Attributes:
        folder: Where the shards lie.
        name: The group's name, such as `en-de`.
        languages: Its language codes.
        shard_sizes: The number of examples in each training shard.
        length_counts: `length_counts[side][n]` is how many texts of that side have n tokens.
        held_out: The text of the held-out sample.
        skipped_rows: The number of unusable rows in the input.
    """

    folder: str
    name: str
    languages: tuple[str, ...]
    shard_sizes: list[int]
    length_counts: dict[str, list[int]]
    held_out: list[Texts]
    skipped_rows: int

    @classmethod
    def read(cls, folder: str) -> "PreparedGroup":
        """Reads the manifest in `folder`."""
        manifest: dict[str, Any] = storage.read_versioned(f"{folder}/{MANIFEST}", FORMAT)
        del manifest["format"]
        manifest["languages"] = tuple(manifest["languages"])
        manifest["held_out"] = [tuple(row) for row in manifest["held_out"]]
        return cls(folder, **manifest)

    @property
    def size(self) -> int:
        """The number of training examples."""
        return sum(self.shard_sizes)

    @property
    def is_parallel(self) -> bool:
        """Whether the examples are translation pairs, and not single sentences."""
        return len(self.languages) == 2

    def shards(self, split: str) -> list[tuple[str, int]]:
        """Returns the path and the size of each shard of "train" or "validation"."""
        if split == "train":
            sizes = self.shard_sizes
        else:
            sizes = [len(self.held_out)] if self.held_out else []
        return [(_shard_path(self.folder, split, index), size) for index, size in enumerate(sizes)]


def negative_columns(count: int) -> tuple[str, ...]:
    """Returns the names of the columns that hold the token ids of `count` hard negatives."""
    return tuple(f"negative_{index}" for index in range(count))


def _shard_path(folder: str, split: str, index: int) -> str:
    return f"{folder}/{split}-{index:05d}.safetensors"


def write_shard(path: str, columns: Columns) -> None:
    """Writes one shard. The file appears whole or not at all."""
    arrays = {name: column.values for name, column in columns.items()}
    arrays |= {f"{name}.splits": column.splits for name, column in columns.items()}
    storage.write_bytes(path, safetensors.numpy.save(arrays))


def read_shard(path: str) -> Columns:
    """Reads all columns of one shard."""
    try:
        arrays = safetensors.numpy.load(storage.read_bytes(path))
    except safetensors.SafetensorError as error:
        raise UserError(
            f"{path} is damaged ({error}); delete its folder to prepare it again"
        ) from None
    return {
        name: Ragged(arrays[name], arrays[f"{name}.splits"]) for name in arrays if "." not in name
    }


def token_featurizer(tokenizer: Tokenizer | SentencePieces, max_tokens: int) -> Featurize:
    """Returns a function that gives each side's first `max_tokens` ids, without special tokens."""

    def featurize(rows: list[Texts]) -> Columns:
        texts_by_side = zip(*rows, strict=True)
        return {
            side: Ragged.from_ids(tokenizer.first_ids(texts, max_tokens))
            for side, texts in zip(SIDES, texts_by_side, strict=False)
        }

    return featurize


@dataclass(frozen=True)
class ShardWriter:
    """Splits off held-out rows, and tokenises, shuffles and writes the rest as shards.

    Attributes:
        featurize: Turns a chunk of rows into columns.
        held_out_fraction: The share of the rows that is not trained on.
        max_rows: If there are more training rows, a uniform sample of this size is kept.
        min_shards: The fewest training shards, unless there are fewer rows than that.
        seed: Seeds the shuffle.
        chunk_rows: The rows in each call of `featurize`.
    """

    featurize: Featurize
    held_out_fraction: float
    max_rows: int | None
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
        """Writes a group's shards to `folder`, and then the manifest that marks them complete.

        `reading` is the one that `rows` are read with, and gives the number of skipped rows.
        """
        held_out = HeldOutSampler(self.held_out_fraction)
        sizes, length_counts = self._write_training_shards(folder, held_out.training_rows(rows))
        require(sizes, f"{name} has no rows to train on")
        sample = held_out.sample()
        if sample:
            write_shard(_shard_path(folder, "validation", 0), self.featurize(sample))
        manifest = {
            "format": FORMAT,
            "name": name,
            "languages": languages,
            "shard_sizes": sizes,
            "length_counts": {side: counts.tolist() for side, counts in length_counts.items()},
            "held_out": sample,
            "skipped_rows": reading.skipped,
        }
        storage.write_json(f"{folder}/{MANIFEST}", manifest)

    def _write_training_shards(
        self, folder: str, rows: Iterator[Texts]
    ) -> tuple[list[int], dict[str, np.ndarray]]:
        """Writes the shards, and returns their sizes and each side's histogram of lengths."""
        scratch = None
        if not storage.is_remote(folder):
            os.makedirs(folder, exist_ok=True)
            scratch = folder
        chunks = map(self.featurize, in_chunks(rows, self.chunk_rows))
        shards = shuffle_into_shards(chunks, self.max_rows, self.min_shards, self.seed, scratch)
        sizes: list[int] = []
        length_counts: dict[str, np.ndarray] = {}
        for index, shard in enumerate(shards):
            write_shard(_shard_path(folder, "train", index), shard)
            sizes.append(row_count(shard))
            for side in sorted(shard.keys() & SIDES):
                earlier = length_counts.get(side, np.zeros(0, np.int64))
                counts = np.bincount(shard[side].lengths, minlength=len(earlier))
                counts[: len(earlier)] += earlier
                length_counts[side] = counts
        return sizes, length_counts


def in_chunks(rows: Iterable[Texts], size: int) -> Iterator[list[Texts]]:
    """Yields consecutive lists of `size` rows. The last may be shorter."""
    remaining = iter(rows)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk
