"""Writes a file of vectors so that an interrupted run can go on where it stopped.

Rows gather in `OUTPUT.partial`. After each batch is on disk, `OUTPUT.partial.json` records how far
the file is valid. The output appears under its own name only when it is complete.
"""

import contextlib
import dataclasses
import hashlib
import io
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from labse_jax import storage
from labse_jax.errors import require

FORMAT = 1
_PROGRESS_SUFFIX = ".json"

log = logging.getLogger(__name__)


@dataclass
class Progress:
    """How far a partial file has got. The attributes are the keys of its JSON record.

    Attributes:
        job: What decides the file's content. A partial file of another job is started again.
        rows: The finished rows.
        bytes: The valid length of the file. Anything after that is from an interrupted write.
        truncated: How many of those rows' lines were cut to the model's length.
        unreadable: How many were mostly unknown to the tokenizer.
    """

    job: list[Any]
    rows: int = 0
    bytes: int = 0
    truncated: int = 0
    unreadable: int = 0


class VectorWriter:
    """Appends rows to a partial file, and records the progress after each batch."""

    def __init__(
        self, file: IO[bytes], progress_path: str, header: bytes, dtype: np.dtype, job: list[Any]
    ) -> None:
        """Cuts the file back to what is recorded for this job, or starts it with `header`.

        Args:
            file: The partial file, open for appending.
            progress_path: The path of its JSON record.
            header: What comes before the first row.
            dtype: The type in which the numbers are stored.
            job: As in `Progress`.
        """
        self._file = file
        self._progress_path = progress_path
        self._dtype = dtype
        self._header_bytes = len(header)
        self.progress = self._load_progress(job)
        self._save_progress()
        file.truncate(self.progress.bytes)
        if self.progress.bytes == 0:
            file.write(header)

    def append(self, vectors: np.ndarray, truncated: int, unreadable: int) -> None:
        """Writes rows and syncs them to disk, and then records them with their counts of faults."""
        require(
            np.abs(vectors).max() <= np.finfo(self._dtype).max,
            f"the model's vectors are too large for {self._dtype.name}",
        )
        self._file.write(vectors.astype(self._dtype).tobytes())
        self._file.flush()
        os.fsync(self._file.fileno())
        progress = self.progress
        progress.rows += len(vectors)
        progress.bytes = (
            self._header_bytes + progress.rows * vectors.shape[1] * self._dtype.itemsize
        )
        progress.truncated += truncated
        progress.unreadable += unreadable
        self._save_progress()

    def _load_progress(self, job: list[Any]) -> Progress:
        """Returns the recorded progress if it is this job's and its rows exist, else a new one."""
        if storage.exists(self._progress_path):
            record = storage.read_versioned(self._progress_path, FORMAT)
            del record["format"]
            if record["job"] == job and record["bytes"] <= self._file.tell():
                log.info("Resuming after line %s", f"{record['rows']:,}")
                return Progress(**record)
        return Progress(job)

    def _save_progress(self) -> None:
        """Replaces the JSON record atomically."""
        record = {"format": FORMAT, **dataclasses.asdict(self.progress)}
        storage.write_json(self._progress_path, record)


@contextlib.contextmanager
def open_vector_writer(
    output: str, shape: tuple[int, int], dtype: str, job: list[Any]
) -> Iterator[VectorWriter]:
    """Starts or resumes a partial file of vectors, which becomes `output` if the block succeeds.

    Args:
        output: A `.npy` file or `-`, which get NumPy's header, or any other name for raw rows.
        shape: The numbers of rows and of columns that the complete file has.
        dtype: `float32` or `float16`. The numbers are stored little-endian.
        job: As in `Progress`.
    """
    stored_dtype = np.dtype(dtype).newbyteorder("<")
    is_npy = output == storage.STANDARD or output.lower().endswith(".npy")
    header = _npy_header(shape, stored_dtype) if is_npy else b""
    partial_path = _partial_for_stream if storage.is_stream(output) else _partial_for_file
    with (
        storage.report_errors_as(output),
        partial_path(output) as partial,
        open(partial, "ab") as file,
    ):
        yield VectorWriter(file, partial + _PROGRESS_SUFFIX, header, stored_dtype, job)


def _npy_header(shape: tuple[int, int], dtype: np.dtype) -> bytes:
    """Returns the header of a `.npy` file that holds a matrix in row order."""
    header = io.BytesIO()
    description = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, description)
    return header.getvalue()


@contextlib.contextmanager
def _partial_for_stream(output: str) -> Iterator[str]:
    """Yields a temporary path, and then copies that file to a pipe or to standard output."""
    with tempfile.TemporaryDirectory() as scratch:
        partial = os.path.join(scratch, "rows")
        yield partial
        with open(partial, "rb") as rows, storage.whole_file(output) as stream:
            shutil.copyfileobj(rows, stream)


@contextlib.contextmanager
def _partial_for_file(output: str) -> Iterator[str]:
    """Yields a locked local path, the same in every run, and then renames or uploads that file."""
    if storage.is_remote(output):
        name = hashlib.sha256(output.encode()).hexdigest()[:16]
        partial = os.path.join(tempfile.gettempdir(), f"labse-jax-{name}{storage.PARTIAL_SUFFIX}")
    else:
        partial = storage.resolve_links(output) + storage.PARTIAL_SUFFIX
    os.makedirs(os.path.dirname(partial), exist_ok=True)
    lock = partial + storage.LOCK
    with storage.exclusively(lock, f"another process is writing {output}"):
        yield partial
        if storage.is_remote(output):
            storage.filesystem(output).put_file(partial, output)
            os.remove(partial)
        else:
            os.replace(partial, storage.resolve_links(output))
        _remove_if_possible(partial + _PROGRESS_SUFFIX)
        _remove_if_possible(lock)
    if sys.platform == "win32":
        # There the lock file can be deleted only once it is released.
        _remove_if_possible(lock)


def _remove_if_possible(path: str) -> None:
    """Deletes a local file, unless it is gone or, on Windows, still open."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        os.remove(path)
