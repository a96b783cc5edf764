"""The result of aligning two sides."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax.jobs.alignment.groups import Groups
from labse_jax.jobs.alignment.sides import Side
from labse_jax.jobs.bitext.options import Facts


@dataclass(frozen=True)
class Alignment:
    """The groups of two sides, which of them are copies, and which are to be written.

    `partners` maps each source document that has a translation to that target document.
    """

    sides: Sequence[Side]
    partners: dict[int, int]
    groups: Groups
    is_copy: np.ndarray
    is_kept: np.ndarray
    facts: Facts

    def texts(self, at: int) -> tuple[str, str]:
        """Returns the joined sentences of each side of a group."""
        return group_texts(self.sides, self.groups, at)

    def paths(self, at: int) -> list[str]:
        """Names the two documents that a group is from, or the one that has no translation."""
        (source, target), (rows, columns) = self.sides, self.groups.members(at)
        own = source.document_of(rows[0]) if rows else None
        other = target.document_of(columns[0]) if columns else None
        own = self._sources_by_target.get(other) if own is None else own
        other = self.partners.get(own) if other is None and own is not None else other
        documents = (source, own), (target, other)
        return [side.paths[number] for side, number in documents if number is not None]

    @functools.cached_property
    def _sources_by_target(self) -> dict[int | None, int]:
        """The inverse of `partners`."""
        return {target: source for source, target in self.partners.items()}

    def places(self, at: int) -> list[str]:
        """Returns where each side of a group stands in its file, as `--ids` writes it."""
        members = zip(self.sides, self.groups.members(at), strict=True)
        return [side.place(rows) for side, rows in members]


def group_texts(sides: Sequence[Side], groups: Groups, at: int) -> tuple[str, str]:
    """Returns the joined sentences of each side of a group."""
    rows, columns = groups.members(at)
    return sides[0].joined_text(rows), sides[1].joined_text(columns)
