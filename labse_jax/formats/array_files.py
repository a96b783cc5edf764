"""Stores named arrays in safetensors files, local or in a bucket, and reads parts of them."""

import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from labse_jax import storage
from labse_jax.errors import UserError

# A safetensors file begins with the length of its JSON header, which the format limits.
_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100 << 20
_DTYPES = {
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "I64": "<i8",
    "U64": "<u8",
    "U8": "u1",
    "BOOL": "?",
}


def write_arrays(path: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes named arrays to a safetensors file, atomically."""
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    storage.write_bytes(path, safetensors.numpy.save(contiguous))


def packed_strings(name: str, strings: Sequence[bytes]) -> dict[str, np.ndarray]:
    """Packs UTF-8 strings as two arrays for `ArrayFiles.strings`: their bytes and their offsets."""
    offsets = np.cumsum([0, *map(len, strings)], dtype=np.int64)
    return {name: np.frombuffer(b"".join(strings), np.uint8), f"{name}.ends": offsets}


def packed_arrays(name: str, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Packs ragged arrays as two for `ArrayFiles.arrays`: their rows and their offsets."""
    offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int64)
    return {name: np.concatenate(arrays), f"{name}.ends": offsets}


class ArrayFile:
    """Reads rows of a safetensors file's arrays.

    The library's own reader takes only local files, and keeps what it has read in memory.

    Attributes:
        path: The file.
        size: The number of bytes that it has if it is complete, by its header.
    """

    def __init__(self, path: str) -> None:
        """Reads the header, and raises a `UserError` if it is missing or damaged."""
        self.path = path
        try:
            header_bytes = int.from_bytes(self._read_range(0, _LENGTH_BYTES), "little")
            header = self._read_range(_LENGTH_BYTES, min(header_bytes, _MAX_HEADER_BYTES))
            self._entries = json.loads(header)
            self._entries.pop("__metadata__", None)
            ends = [entry["data_offsets"][1] for entry in self._entries.values()]
        except (ValueError, LookupError, AttributeError, TypeError, FileNotFoundError):
            raise UserError(f"{path} is damaged; the same command makes it again") from None
        self._data_start = _LENGTH_BYTES + header_bytes
        self.size = self._data_start + max(ends, default=0)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Reads the rows from `start` up to `stop` of one array, or as many as it has."""
        total_rows, *row_shape = self._entries[name]["shape"]
        stop = total_rows if stop is None else min(int(stop), total_rows)
        count = max(stop - int(start), 0)
        dtype = np.dtype(_DTYPES[self._entries[name]["dtype"]])
        row_bytes = dtype.itemsize * math.prod(row_shape)
        content = self._read_range(self._offset(name) + int(start) * row_bytes, count * row_bytes)
        return np.frombuffer(content, dtype).reshape(count, *row_shape)

    def memory_map(self, name: str) -> np.ndarray:
        """Maps one array of a local file. Pages that are read stay resident until it is dropped."""
        entry = self._entries[name]
        shape = tuple(entry["shape"])
        if math.prod(shape) == 0:
            return self.read(name)
        dtype = _DTYPES[entry["dtype"]]
        return np.asarray(np.memmap(self.path, dtype, "r", self._offset(name), shape))

    def _offset(self, name: str) -> int:
        """Returns the position of an array's first byte in the file."""
        return int(self._data_start + self._entries[name]["data_offsets"][0])

    def _read_range(self, offset: int, count: int) -> bytes:
        """Reads `count` bytes from `offset`, which is one request to a bucket."""
        if count == 0:
            return b""
        return bytes(storage.filesystem(self.path).cat_file(self.path, offset, offset + count))


class _RowsInFile(NamedTuple):
    """Those of some wanted rows that one file holds.

    Attributes:
        file: The file.
        positions: Where they stand among the wanted rows.
        rows: Their row numbers within the file.
    """

    file: ArrayFile
    positions: np.ndarray
    rows: np.ndarray


class ArrayFiles:
    """Random access to a table whose rows are spread over files. One file is mapped at a time."""

    def __init__(self, paths: Sequence[str], rows: Sequence[int]) -> None:
        """Takes the files in the order of their rows, and the number of rows in each."""
        self.paths = paths
        self._starts = np.cumsum([0, *rows])
        self._downloads: tempfile.TemporaryDirectory[str] | None = None

    def take(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Gathers some rows of a one-dimensional array, in the order given."""
        gathered = [
            (part.positions, part.file.memory_map(name)[part.rows])
            for part in self._group_by_file(rows)
        ]
        dtype = gathered[0][1].dtype if gathered else np.int64
        result = np.empty(len(rows), dtype)
        for positions, values in gathered:
            result[positions] = values
        return result

    def strings(self, name: str, rows: np.ndarray) -> list[str]:
        """Gathers some rows of a column of strings that `packed_strings` made."""
        result = [""] * len(rows)
        for content, spans in self._spans(name, rows):
            as_bytes = content.data
            for position, start, stop in spans:
                result[position] = str(as_bytes[start:stop], "utf-8")
        return result

    def arrays(self, name: str, rows: np.ndarray) -> list[np.ndarray]:
        """Gathers some rows of a column of arrays that `packed_arrays` made."""
        result = [np.empty(0)] * len(rows)
        for content, spans in self._spans(name, rows):
            for position, start, stop in spans:
                result[position] = content[start:stop].copy()
        return result

    def _spans(
        self, name: str, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Iterator[tuple[int, int, int]]]]:
        """Yields each file's packed column, with each wanted row's position, start and stop."""
        for part in self._group_by_file(rows):
            offsets = part.file.memory_map(f"{name}.ends")
            columns = part.positions, offsets[part.rows], offsets[part.rows + 1]
            yield part.file.memory_map(name), zip(*(x.tolist() for x in columns), strict=True)

    def _group_by_file(self, rows: np.ndarray) -> Iterator[_RowsInFile]:
        """Opens, one after another, the files that hold any of the table's `rows`."""
        file_numbers = np.searchsorted(self._starts, rows, "right") - 1
        order = np.argsort(file_numbers, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(file_numbers[order])) + 1):
            if len(positions):
                number = int(file_numbers[positions[0]])
                file = self._open_locally(self.paths[number])
                yield _RowsInFile(file, positions, rows[positions] - self._starts[number])

    def _open_locally(self, path: str) -> ArrayFile:
        """Opens a file, after downloading it if it is in a bucket, where single rows are slow."""
        if not storage.is_remote(path):
            return ArrayFile(path)
        if self._downloads is None:
            # Windows cannot delete a file that is still mapped.
            self._downloads = tempfile.TemporaryDirectory(
                prefix="labse-jax-", ignore_cleanup_errors=True
            )
        copy = os.path.join(self._downloads.name, os.path.basename(path))
        if not os.path.exists(copy):
            storage.filesystem(path).get_file(path, copy)
        return ArrayFile(copy)
