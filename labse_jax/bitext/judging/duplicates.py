"""Finds duplicate pairs in a stream, by 64-bit hashes.

An exact repeat is found before any work, and shares the fate of its first occurrence. A pair that
differs in case, spacing or punctuation is judged by itself, and is a duplicate only of a kept row.
"""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

# Each shard is merged by itself, so that little more than the hashes is ever held.
_SHARDS = 64


def pair_hash(texts: Iterable[str]) -> int:
    """Hashes a pair's texts to 64 bits."""
    content = "\0".join(texts).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


class HashSet:
    """A set of 64-bit hashes at 8 bytes each, as sorted runs that merge like an LSM tree's."""

    def __init__(self) -> None:
        self._shards: list[list[np.ndarray]] = [[] for _ in range(_SHARDS)]

    def contains(self, hashes: np.ndarray) -> np.ndarray:
        """Tells which of these hashes have been added."""
        found = np.zeros(len(hashes), bool)
        for number, runs in enumerate(self._shards):
            own = np.flatnonzero(hashes % _SHARDS == number)
            for run in runs:
                found[own] |= run.take(run.searchsorted(hashes[own]), mode="clip") == hashes[own]
        return found

    def add(self, hashes: np.ndarray) -> np.ndarray:
        """Adds hashes, and tells which had come before, be it earlier in this same array."""
        distinct, firsts = np.unique(hashes, return_index=True)
        is_new = ~self.contains(distinct)
        for number, runs in enumerate(self._shards):
            new = distinct[is_new & (distinct % _SHARDS == number)]
            if len(new):
                runs.append(new)
            while len(runs) > 1 and len(runs[-2]) < 2 * len(runs[-1]):
                runs.append(np.sort(np.concatenate([runs.pop(), runs.pop()]), kind="stable"))
        is_repeat = np.ones(len(hashes), bool)
        is_repeat[firsts[is_new]] = False
        return is_repeat

    def sorted(self) -> np.ndarray:
        """Returns all hashes in rising order."""
        runs = [run for shard in self._shards for run in shard]
        return np.sort(np.concatenate([np.empty(0, np.uint64), *runs]))


class ExactRepeats:
    """Finds the pairs that repeat an earlier one, and remembers which pairs those are."""

    def __init__(self) -> None:
        self._seen, self.repeated = HashSet(), HashSet()

    def add(self, hashes: np.ndarray) -> np.ndarray:
        """Takes the next pairs' hashes, and tells which have come before."""
        is_repeat = self._seen.add(hashes)
        self.repeated.add(hashes[is_repeat])
        return is_repeat


class FirstVerdicts:
    """Remembers why each repeated pair was rejected, so that its repeats get the same verdict."""

    def __init__(self, repeated: np.ndarray) -> None:
        """Takes the sorted hashes of the pairs that occur more than once."""
        self._repeated = repeated
        self._was_rejected = np.zeros(len(repeated), bool)
        self._columns: list[np.ndarray] = []

    def pass_on(
        self,
        hashes: np.ndarray,
        is_repeat: np.ndarray,
        is_rejected: np.ndarray,
        columns: Sequence[np.ndarray],
    ) -> None:
        """Records a batch's rejections, and overwrites the verdicts of their repeats in place.

        Args:
            hashes: Each row's `pair_hash`.
            is_repeat: Whether it repeats an earlier row. The repeats of a kept row are left alone.
            is_rejected: Whether it is rejected.
            columns: The arrays that make up the verdicts.
        """
        if not len(self._repeated):
            return
        if not self._columns:
            self._columns = [
                np.zeros((len(self._repeated), *x.shape[1:]), x.dtype) for x in columns
            ]
        at = self._repeated.searchsorted(hashes).clip(max=len(self._repeated) - 1)
        is_recorded = (self._repeated[at] == hashes) & is_rejected & ~is_repeat
        self._was_rejected[at[is_recorded]] = True
        inherits = is_repeat & self._was_rejected[at]
        for stored, column in zip(self._columns, columns, strict=True):
            stored[at[is_recorded]] = column[is_recorded]
            column[inherits] = stored[at[inherits]]
