"""One side's rows on disk. `mine`, `score` and `align` all keep their text here.

Rows are stored in chunks as they are read, each chunk with the sorted hashes of its rows, so that
memory does not grow with the text and `deduplication` can work in independent tasks.
"""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from labse_jax.formats import vector_files
from labse_jax.formats.array_files import ArrayFiles, packed_strings, write_arrays
from labse_jax.tasks.outputs import is_whole_file

# A hash's first bits name its slot, and a chunk records where each slot's hashes begin.
SLOT_BITS = 12
_CHUNK_BYTES = 64 << 20
# Access to single rows reads this many at a time, and keeps a few such blocks.
_BLOCK_ROWS, _CACHED_BLOCKS = 512, 8


@dataclass(frozen=True)
class StoredRows:
    """The chunk files of one side. Rows are numbered from 0, across all of them.

    Attributes:
        paths: The files.
        rows: The number of rows in each.
        has_labels: Whether each row has a label, such as its id. Only then does deduplication
            keep track of every repeat of a sentence.
    """

    paths: tuple[str, ...]
    rows: tuple[int, ...]
    has_labels: bool

    def __len__(self) -> int:
        return sum(self.rows)

    def __getstate__(self) -> dict[str, object]:
        """Leaves the caches behind when a task travels to a worker."""
        return {"paths": self.paths, "rows": self.rows, "has_labels": self.has_labels}

    @property
    def starts(self) -> np.ndarray:
        """The first row of each chunk, and then the number of rows."""
        return np.cumsum([0, *self.rows])

    @functools.cached_property
    def _files(self) -> ArrayFiles:
        """The chunk files as one table."""
        return ArrayFiles(self.paths, self.rows)

    def texts(self, rows: np.ndarray) -> list[str]:
        """Reads the texts of any rows, opening each chunk once."""
        return self._files.strings("text", rows)

    def labels(self, rows: np.ndarray) -> list[str]:
        """Reads the labels of any rows, opening each chunk once."""
        return self._files.strings("label", rows)

    @functools.cached_property
    def _blocks(self) -> dict[int, list[tuple[str, str]]]:
        """The cache of `row`: each recent block's texts and labels, by its number."""
        return {}

    def row(self, number: int) -> tuple[str, str]:
        """Returns one row's text and label, through a cache that suits reading rows in order."""
        block, offset = divmod(int(number), _BLOCK_ROWS)
        if block not in self._blocks:
            if len(self._blocks) == _CACHED_BLOCKS:
                del self._blocks[next(iter(self._blocks))]
            rows = np.arange(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(self)))
            self._blocks[block] = list(zip(self.texts(rows), self.labels(rows), strict=True))
        return self._blocks[block][offset]


def in_batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Cuts an array into consecutive batches, of which only the last may be smaller."""
    return (rows[start : start + size] for start in range(0, len(rows), size))


def starts_of_runs(rows: np.ndarray) -> np.ndarray:
    """Returns which rows of a matrix differ from the row before them."""
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    return starts


class RowWriter:
    """Collects rows, and writes each full chunk to a file that is named by its content."""

    def __init__(self, folder: str, has_labels: bool) -> None:
        self._folder, self._has_labels = folder, has_labels
        self._paths: list[str] = []
        self._rows: list[int] = []
        self._chunk: list[tuple[bytes, bytes, bytes]] = []
        self._chunk_bytes = 0

    def add(self, text: str, label: str = "", identity: bytes | None = None) -> None:
        """Appends a row.

        Args:
            text: The sentence.
            label: Kept beside it, if the store has labels.
            identity: Rows that agree in this are one sentence, and a row whose identity is empty
                is none. The default is the text.
        """
        encoded = text.encode()
        identity = encoded if identity is None else identity
        digest = hashlib.sha256(identity).digest()[:16] if identity else bytes(16)
        self._chunk.append((encoded, label.encode(), digest))
        self._chunk_bytes += len(text) + (len(label) if self._has_labels else 0)
        if len(self._chunk) == vector_files.PART_ROWS or self._chunk_bytes > _CHUNK_BYTES:
            self.flush()

    def flush(self) -> StoredRows:
        """Writes the rows that are still in memory, and returns all that have been added."""
        if self._chunk:
            self._paths.append(self._write_chunk())
            self._rows.append(len(self._chunk))
            self._chunk, self._chunk_bytes = [], 0
        return StoredRows(tuple(self._paths), tuple(self._rows), self._has_labels)

    def _write_chunk(self) -> str:
        """Stores the texts and labels, and the rows' hashes in sorted order. Returns the path."""
        texts, labels, hashes = zip(*self._chunk, strict=True)
        digests = np.frombuffer(b"".join(hashes), "<u8").reshape(-1, 2)
        rows = np.flatnonzero(digests.any(axis=1))
        rows = rows[np.lexsort(digests[rows].T[::-1])]
        if not self._has_labels:
            # So that a line that fills half the corpus does not fill one task's memory.
            rows = rows[starts_of_runs(digests[rows])]
        slots = (digests[rows, 0] >> (64 - SLOT_BITS)).astype(np.int64)
        arrays = {
            "digest": digests[rows],
            "row": rows,
            "slots": np.searchsorted(slots, np.arange((1 << SLOT_BITS) + 1)),
            **packed_strings("text", texts),
            **packed_strings("label", labels if self._has_labels else []),
        }
        key = hashlib.sha256(repr([array.shape for array in arrays.values()]).encode())
        for array in arrays.values():
            key.update(array.tobytes())
        path = f"{self._folder}/lines/{key.hexdigest()[:32]}.safetensors"
        if not is_whole_file(path):
            write_arrays(path, arrays)
        return path
