"""Vectors on disk, in `.npy` files or LASER's raw ones, mapped one part at a time."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.formats.files import extension

PART_ROWS = 1 << 16
EXTENSIONS = (".npy", ".bin", ".raw", ".emb")


@dataclass(frozen=True)
class Part:
    """Rows that lie one after another in a file. `key` stands for their content."""

    path: str
    rows: int
    dimension: int
    dtype: str = "<f4"
    offset: int = 0
    key: str = ""

    @property
    def row_bytes(self) -> int:
        return self.dimension * np.dtype(self.dtype).itemsize

    def window(self, start: int, rows: int) -> "Part":
        offset = self.offset + start * self.row_bytes
        return replace(self, rows=min(rows, self.rows - start), offset=offset)

    def split(self) -> list["Part"]:
        return [self.window(start, PART_ROWS) for start in range(0, self.rows, PART_ROWS)]

    def read(self) -> bytes:
        with storage.open_bytes(self.path) as file:
            file.seek(self.offset)
            return file.read(self.rows * self.row_bytes)


class Vectors:
    """Several parts as one array. A part in a bucket is copied here when it is first needed."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._starts = np.cumsum([0, *(part.rows for part in parts)])
        self._copies: dict[Part, IO[bytes]] = {}

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _mapped(self, number: int) -> np.ndarray:
        """A new map each time, because pages count as this process's memory until it is closed."""
        part = self.parts[number]
        file: str | IO[bytes] = part.path
        if storage.is_remote(part.path):
            if part not in self._copies:
                self._copies[part] = tempfile.TemporaryFile()  # noqa: SIM115
                self._copies[part].write(part.read())
            file, part = self._copies[part], replace(part, offset=0)
        try:
            return np.asarray(
                np.memmap(file, part.dtype, "r", part.offset, (part.rows, part.dimension))
            )
        except ValueError:
            raise UserError(f"{part.path} is damaged: it is too short") from None

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right") - 1
        pieces = [
            self._mapped(number)[max(start - begin, 0) : stop - begin]
            for number, begin in enumerate(self._starts[first : last + 1], first)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def take(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), self.parts[0].dimension), np.float32)
        numbers = np.searchsorted(self._starts, rows, "right") - 1
        for number in np.unique(numbers):
            here = numbers == number
            result[here] = self._mapped(number)[rows[here] - self._starts[number]]
        return result


def describe(path: str, lines: int | None, dimension: int | None, dtype: str | None) -> Part:
    """A whole file of vectors, checked against the number of `lines` of its text, if it has one."""
    with storage.open_bytes(path) as file:
        is_npy = file.read(6) == np.lib.format.MAGIC_PREFIX
        size = storage.filesystem(path).size(path)
        file.seek(0)
        if is_npy or extension(path) == ".npy":
            whole = _describe_npy(path, file)
        else:
            whole = _describe_raw(path, size, lines, dimension, dtype)
    require(
        whole.offset + whole.rows * whole.row_bytes == size,
        f"{path}: its {size:,} bytes are not whole rows "
        f"of {whole.dimension} {np.dtype(whole.dtype)}",
    )
    require(
        lines in (None, whole.rows),
        f"{path} has {whole.rows:,} rows, but its text has {lines or 0:,} lines",
    )
    return whole


def _describe_npy(path: str, file: IO[bytes]) -> Part:
    try:
        major, _ = np.lib.format.read_magic(file)
        read = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")
        shape, by_column, dtype = read(file)
    except ValueError as error:
        raise UserError(f"{path}: not a NumPy array ({error})") from None
    require(
        len(shape) == 2 and shape[1] and dtype.kind == "f" and not by_column,
        f"{path}: expected a matrix of floats in row order, found {dtype} of shape {shape}"
        + " in column order" * by_column,
    )
    return Part(path, shape[0], shape[1], dtype.str, file.tell())


def _describe_raw(
    path: str, size: int, lines: int | None, dimension: int | None, dtype: str | None
) -> Part:
    # Twice as many float16 take the same room, so the size alone cannot tell.
    if not dimension or not (dtype or lines):
        also = "" if lines else " and --dtype"
        raise UserError(f"{path} has no header; give its --dimension{also} (LASER's is 1024)")
    dtype = dtype or ("float16" if size == (lines or 0) * dimension * 2 else "float32")
    stored = np.dtype(dtype).newbyteorder("<")
    return Part(path, size // (dimension * stored.itemsize), dimension, stored.str)


def checked_rows(whole: Part) -> Iterator[np.ndarray]:
    """Each part of a user's file in turn, unless it holds something that is not a number."""
    for number, part in enumerate(whole.split()):
        rows = Vectors([part])[:]
        if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
            raise UserError(f"{whole.path}, row {number * PART_ROWS + bad[0] + 1}: not finite")
        yield rows
