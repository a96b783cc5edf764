"""Ragged arrays in NumPy: rows of different lengths, stored in one flat array."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ragged:
    """Row i is `values[splits[i]:splits[i + 1]]`, as in `tf.RaggedTensor.from_row_splits`."""

    values: np.ndarray
    splits: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: Sequence[int] | np.ndarray) -> "Ragged":
        """Cuts flat `values` into rows of these lengths."""
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def from_ids(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        """Stores lists of token ids as int32."""
        values = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
        return cls.from_lengths(values, [len(row) for row in rows])

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Ragged":
        """Stores the rows of a matrix, which all have one length."""
        return cls.from_lengths(matrix.ravel(), np.full(len(matrix), matrix.shape[1]))

    @classmethod
    def join(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """Concatenates the rows of all parts."""
        values = np.concatenate([part.flat for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    def __len__(self) -> int:
        return len(self.splits) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.splits[row] : self.splits[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        """The length of each row."""
        return np.diff(self.splits)

    @property
    def flat(self) -> np.ndarray:
        """The values of all rows. After `slice`, these are fewer than `values`."""
        return self.values[self.splits[0] : self.splits[-1]]

    def slice(self, start: int, stop: int) -> "Ragged":
        """Returns a view of the rows from `start` up to, but not including, `stop`."""
        return Ragged(self.values, self.splits[start : stop + 1])

    def take(self, rows: np.ndarray) -> "Ragged":
        """Gathers a copy of the rows with these indices."""
        lengths = self.splits[rows + 1] - self.splits[rows]
        new_starts = np.cumsum(lengths) - lengths
        shifts = self.splits[rows] - new_starts
        indices = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        return Ragged.from_lengths(self.values[indices], lengths)


# Examples by feature, such as "source" and "target". Row i of every column is example i.
Columns = dict[str, Ragged]


def join_columns(parts: Sequence[Columns]) -> Columns:
    """Concatenates the examples of all parts."""
    return {name: Ragged.join([part[name] for part in parts]) for name in parts[0]}


def take_rows(columns: Columns, rows: np.ndarray) -> Columns:
    """Gathers a copy of the examples with these indices."""
    return {name: column.take(rows) for name, column in columns.items()}


def row_count(columns: Columns) -> int:
    """Returns the number of examples."""
    return len(next(iter(columns.values())))
