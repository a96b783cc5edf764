"""Candidate pairs in order of score, which may be too many to hold in memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.selection import as_written
from labse_jax.formats import vector_files

# The sample for the threshold and the report is about as large as this many parts of vectors.
_SAMPLE_PARTS = 4


class RankedPairs(NamedTuple):
    """Pairs of sentence numbers, best first.

    Attributes:
        size: How many there are.
        bands: Each call streams them anew, a band of scores at a time.
    """

    size: int
    bands: Callable[[], Iterator[MinedPairs]]

    @classmethod
    def in_memory(cls, pairs: MinedPairs) -> "RankedPairs":
        """Wraps sorted pairs as a single band."""
        return cls(len(pairs.score), lambda: iter([pairs]))

    def select(self, is_wanted: Callable[[MinedPairs, np.ndarray], np.ndarray]) -> MinedPairs:
        """Loads the pairs for which `is_wanted`, given each band and its ranks, returns True."""
        chosen, start = [], 0
        for band in self.bands():
            chosen.append(band.take(is_wanted(band, start + np.arange(len(band.score)))))
            start += len(band.score)
        return MinedPairs.joined(chosen)

    @property
    def stride(self) -> int:
        """How many pairs each one in `sample` stands for."""
        return max(-(-self.size // (_SAMPLE_PARTS * vector_files.PART_ROWS)), 1)

    def sample(self) -> MinedPairs:
        """Draws a systematic sample: the best pair, and one in every `stride` after it."""
        return self.select(lambda _, ranks: ranks % self.stride == 0)

    def bands_above(self, threshold: float) -> Iterator[MinedPairs]:
        """Streams the pairs that reach a threshold, and reads no band below it."""
        for band in self.bands():
            reaches = as_written(band.score) >= threshold
            yield band.take(reaches)
            if not reaches.all():
                return
