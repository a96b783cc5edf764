"""Embeddings on disk, in `.npy` files or LASER's raw ones, memory-mapped one part at a time."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.formats.files import extension

# The rows of a part, which is the unit of work and of memory.
PART_ROWS = 1 << 16
EXTENSIONS = (".npy", ".bin", ".raw", ".emb")


@dataclass(frozen=True)
class Part:
    """Consecutive rows of a file of vectors.

    Attributes:
        path: The file.
        rows: The number of rows.
        dimension: The number of values in a row.
        dtype: NumPy's name for their type.
        offset: The position of the first row in the file, in bytes.
        key: A hash that identifies the rows' content, from which results' names are made.
    """

    path: str
    rows: int
    dimension: int
    dtype: str = "<f4"
    offset: int = 0
    key: str = ""

    @property
    def row_bytes(self) -> int:
        """The size of one row."""
        return self.dimension * np.dtype(self.dtype).itemsize

    def window(self, start: int, rows: int) -> "Part":
        """Returns the part that has up to `rows` of these rows, beginning with row `start`."""
        offset = self.offset + start * self.row_bytes
        return replace(self, rows=min(rows, self.rows - start), offset=offset)

    def split(self) -> list["Part"]:
        """Cuts these rows into parts of at most `PART_ROWS`."""
        return [self.window(start, PART_ROWS) for start in range(0, self.rows, PART_ROWS)]

    def read(self) -> bytes:
        """Returns the rows' bytes."""
        with storage.open_bytes(self.path) as file:
            file.seek(self.offset)
            return file.read(self.rows * self.row_bytes)


class Vectors:
    """Several parts as one matrix. A part in a bucket is downloaded when it is first needed."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._starts = np.cumsum([0, *(part.rows for part in parts)])
        self._downloads: dict[Part, IO[bytes]] = {}

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Returns consecutive rows in their stored type. Within one part, nothing is copied."""
        start, stop, _ = rows.indices(len(self))
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right") - 1
        blocks = [
            self._memory_map(number)[max(start - part_start, 0) : stop - part_start]
            for number, part_start in enumerate(self._starts[first : last + 1], first)
        ]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Gathers rows by their indices, as float32, [rows, dimension]."""
        result = np.empty((len(rows), self.parts[0].dimension), np.float32)
        part_numbers = np.searchsorted(self._starts, rows, "right") - 1
        for number in np.unique(part_numbers):
            is_in_part = part_numbers == number
            result[is_in_part] = self._memory_map(number)[rows[is_in_part] - self._starts[number]]
        return result

    def _memory_map(self, number: int) -> np.ndarray:
        """Maps one part. Each call makes a new map, since pages stay resident while a map lasts."""
        part = self.parts[number]
        file: str | IO[bytes] = part.path
        offset = part.offset
        if storage.is_remote(part.path):
            file = self._download(part)
            offset = 0
        try:
            return np.asarray(np.memmap(file, part.dtype, "r", offset, (part.rows, part.dimension)))
        except ValueError:
            raise UserError(f"{part.path} is damaged: it is too short") from None

    def _download(self, part: Part) -> IO[bytes]:
        """Returns an open temporary file with a part's rows, which lasts as long as this object."""
        if part not in self._downloads:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            file.write(part.read())
            self._downloads[part] = file
        return self._downloads[part]


def describe(path: str, lines: int | None, dimension: int | None, dtype: str | None) -> Part:
    """Finds the shape and type of a user's file of vectors, and checks them against its size.

    Args:
        path: A `.npy` file, or one of raw rows.
        lines: The number of lines in the vectors' text, if there is one. The rows must match it.
        dimension: The number of values in a row. Only a raw file needs it.
        dtype: `float32` or `float16`. Only a raw file without `lines` needs it.

    Returns:
        One part with all the file's rows.
    """
    with storage.open_bytes(path) as file:
        magic = np.lib.format.MAGIC_PREFIX
        is_npy = file.read(len(magic)) == magic or extension(path) == ".npy"
        size = storage.filesystem(path).size(path)
        file.seek(0)
        if is_npy:
            whole = _describe_npy(path, file)
        else:
            whole = _describe_raw(path, size, lines, dimension, dtype)
    require(
        whole.offset + whole.rows * whole.row_bytes == size,
        f"{path}: its {size:,} bytes are not whole rows "
        f"of {whole.dimension} {np.dtype(whole.dtype)}",
    )
    if lines is not None and lines != whole.rows:
        raise UserError(f"{path} has {whole.rows:,} rows, but its text has {lines:,} lines")
    return whole


def _describe_npy(path: str, file: IO[bytes]) -> Part:
    """Reads a `.npy` header, and requires a matrix of floats in row order."""
    try:
        major_version, _ = np.lib.format.read_magic(file)
        if major_version == 1:
            shape, is_column_order, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, is_column_order, dtype = np.lib.format.read_array_header_2_0(file)
    except ValueError as error:
        raise UserError(f"{path}: not a NumPy array ({error})") from None
    found = f"{dtype} of shape {shape}"
    if is_column_order:
        found += " in column order"
    require(
        len(shape) == 2 and shape[1] and dtype.kind == "f" and not is_column_order,
        f"{path}: expected a matrix of floats in row order, found {found}",
    )
    return Part(path, shape[0], shape[1], dtype.str, file.tell())


def _describe_raw(
    path: str, size: int, lines: int | None, dimension: int | None, dtype: str | None
) -> Part:
    """Works out the rows of a file without a header from its size, and its type from `lines`."""
    # Twice as many float16 take the same room as float32, so the size alone cannot tell the type.
    if not dimension or not (dtype or lines):
        needed = "--dimension" if lines else "--dimension and --dtype"
        raise UserError(f"{path} has no header; give its {needed} (LASER's is 1024)")
    if not dtype:
        fits_float16 = lines is not None and size == lines * dimension * 2
        dtype = "float16" if fits_float16 else "float32"
    stored = np.dtype(dtype).newbyteorder("<")
    return Part(path, size // (dimension * stored.itemsize), dimension, stored.str)


def checked_rows(whole: Part) -> Iterator[np.ndarray]:
    """Yields a user's vectors one part at a time, and refuses a row with a NaN or an infinity."""
    for number, part in enumerate(whole.split()):
        rows = Vectors([part])[:]
        bad_rows = np.flatnonzero(~np.isfinite(rows).all(axis=1))
        if len(bad_rows):
            raise UserError(f"{whole.path}, row {number * PART_ROWS + bad_rows[0] + 1}: not finite")
        yield rows
