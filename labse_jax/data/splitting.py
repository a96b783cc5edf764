"""Splits rows into training and held-out text, by a hash of the text."""

import hashlib
from collections.abc import Iterator

from labse_jax.formats.source_rows import Texts

# The candidates are cut back to the sample when they are this many times its size. A bound
# on memory, set by judgement.
_MAX_CANDIDATES_FACTOR = 20


def hash_fraction(text: str) -> float:
    """Hashes a text to a uniform number in [0, 1), which is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) / 2**64


def is_held_out(row: Texts, fraction: float) -> bool:
    """Tells whether a row is among the held-out `fraction`, by the hash of its first side.

    An English sentence is thus held out with all of its translations, in every language.
    """
    return hash_fraction(row[0]) < fraction


class HeldOutSampler:
    """Collects a bounded sample of held-out rows, in which no sentence occurs twice.

    Retrieval within the sample therefore has one right answer.

    Args:
        fraction: The share of the rows that `training_rows` holds out.
        limit: The most rows in the sample.
    """

    def __init__(self, fraction: float, limit: int = 1000) -> None:
        self._fraction = fraction
        self._limit = limit
        self._candidates: list[Texts] = []

    def training_rows(self, rows: Iterator[Texts]) -> Iterator[Texts]:
        """Yields the rows to train on, and offers the others to the sample.

        If a language has so few rows that all are held out, it trains on them instead.
        """
        has_training_rows = False
        for row in rows:
            if is_held_out(row, self._fraction):
                self.add(row)
            else:
                has_training_rows = True
                yield row
        if not has_training_rows:
            yield from self._candidates
            self._candidates = []

    def add(self, row: Texts) -> None:
        """Offers a row to the sample. An untranslated copy, which any model finds, is ignored."""
        if len(set(row)) < len(row):
            return
        self._candidates.append(row)
        if len(self._candidates) > _MAX_CANDIDATES_FACTOR * self._limit:
            self._candidates = self.sample()

    def sample(self) -> list[Texts]:
        """Returns the rows with the lowest hashes that share no sentence with each other."""
        by_hash = sorted(
            self._candidates, key=lambda row: (hash_fraction(row[0]), hash_fraction(row[-1]))
        )
        seen: set[str] = set()
        sample = []
        for row in by_hash:
            if seen.isdisjoint(row):
                seen.update(row)
                sample.append(row)
        return sample[: self._limit]
