"""The groups of an alignment, as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.formats.pair_output import UNPAIRED


class Groups(NamedTuple):
    """Groups of sentences, in order.

    Attributes:
        bounds: `[groups, 4]` rows of the two sides: the source's start and stop, then the target's.
        cosines: `UNPAIRED` for a sentence that stands alone.
        confidences: The probability that each group is exactly right.
    """

    bounds: np.ndarray
    cosines: np.ndarray
    confidences: np.ndarray

    @classmethod
    def from_sizes(cls, table: np.ndarray, origin: tuple[int, int]) -> "Groups":
        """Builds consecutive groups from `origin` on, from their sizes, cosine and confidence."""
        sizes = table[:, :2].astype(np.int64)
        stops = origin + sizes.cumsum(axis=0)
        return cls(np.stack([stops - sizes, stops], axis=-1).reshape(-1, 4), *table[:, 2:].T)

    @classmethod
    def alone(cls, side: int, rows: range) -> "Groups":
        """Makes each of one side's `rows` a group of its own, without a partner."""
        sizes = (1, 0) if side == 0 else (0, 1)
        table = np.tile([*sizes, UNPAIRED, 1], (len(rows), 1))
        return cls.from_sizes(table, (rows.start, rows.start))

    @classmethod
    def concatenate(cls, parts: Sequence["Groups"]) -> "Groups":
        """Puts several lists of groups one after another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def sizes(self) -> np.ndarray:
        """`[groups, 2]` counts of sentences."""
        return self.bounds[:, 1::2] - self.bounds[:, ::2]

    @property
    def is_pair(self) -> np.ndarray:
        """Whether each group has sentences on both sides."""
        return self.sizes.min(axis=1) > 0

    def members(self, at: int) -> tuple[range, range]:
        """Returns the rows of one group's source sentences, and those of its targets."""
        return range(*self.bounds[at, :2]), range(*self.bounds[at, 2:])

    def dissolve(self, chosen: np.ndarray) -> tuple["Groups", np.ndarray]:
        """Breaks the `chosen` groups up into unaligned sentences.

        Returns:
            The new groups, and for each the number of the group that it came from.
        """
        origins = np.repeat(np.arange(len(chosen)), np.where(chosen, self.sizes.sum(axis=1), 1))
        groups = Groups(*(values[origins] for values in self))
        for at in np.flatnonzero(chosen).tolist():
            rows, columns = self.members(at)
            alone = Groups.concatenate([Groups.alone(0, rows), Groups.alone(1, columns)])
            first = np.searchsorted(origins, at)
            for values, replacement in zip(groups, alone, strict=True):
                values[first : first + len(replacement)] = replacement
        return groups, origins
