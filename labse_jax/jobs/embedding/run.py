"""A text file to a file of vectors: streamed, in flat memory, and resumable."""

import contextlib
import hashlib
import io
import itertools
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labse_jax import storage
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.files import extension, is_compressed
from labse_jax.formats.registry import PLAIN_TEXT, format_of
from labse_jax.formats.source_rows import read_in_place
from labse_jax.formats.sources import parse_source
from labse_jax.inference.text_embedder import TextEmbedder, counted
from labse_jax.jobs.embedding.options import Embedded, EmbedOptions

FORMAT = 1
WINDOW_LINES = 4096
_WINDOW_CHARACTERS = 32 << 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    """The input after one quick reading, which finds a bad line before the slow work starts."""

    path: str
    lines: int
    digest: str
    encodings: Sequence[str]

    def read(self) -> Iterator[str]:
        return read_in_place(self.path, self.encodings)


def survey(path: str, output: str, encodings: Sequence[str] = ()) -> Survey:
    storage.require_writable([output], parse_source(path, 1).paths)
    digest, lines = hashlib.sha256(), 0
    for line in read_in_place(path, encodings):
        digest.update(line.encode() + b"\0")
        lines += 1
    return Survey(path, lines, digest.hexdigest(), encodings)


def windows(lines: Iterator[str]) -> Iterator[list[str]]:
    window, characters = [], 0
    for line in lines:
        window.append(line)
        characters += len(line)
        if len(window) == WINDOW_LINES or characters > _WINDOW_CHARACTERS:
            yield window
            window, characters = [], 0
    if window:
        yield window


def _header(output: str, shape: tuple[int, int], dtype: np.dtype) -> bytes:
    """NumPy's header for `.npy`; LASER's raw files have none."""
    header = io.BytesIO()
    if output == storage.STANDARD or output.lower().endswith(".npy"):
        description = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(header, description)
    return header.getvalue()


@contextlib.contextmanager
def _partial_file(output: str) -> Iterator[str]:
    """Where the rows gather until they are all there. For a bucket, that is a local file."""
    if storage.is_stream(output):
        with tempfile.TemporaryDirectory() as scratch:
            yield f"{scratch}/rows"
            with open(f"{scratch}/rows", "rb") as rows, storage.whole_file(output) as stream:
                shutil.copyfileobj(rows, stream)
        return
    partial = storage.real(output) + storage.PARTIAL_SUFFIX
    if storage.is_remote(output):
        name = hashlib.sha256(output.encode()).hexdigest()[:16]
        partial = os.path.join(tempfile.gettempdir(), f"labse-jax-{name}{storage.PARTIAL_SUFFIX}")
    os.makedirs(os.path.dirname(partial), exist_ok=True)
    with storage.exclusively(f"{partial}.lock", f"another process is writing {output}"):
        yield partial
        if storage.is_remote(output):
            storage.filesystem(output).put_file(partial, output)
            os.remove(partial)
        else:
            os.replace(partial, storage.real(output))
        for ending in (".json", ".lock"):
            with contextlib.suppress(FileNotFoundError):
                os.remove(partial + ending)


def embed_file(
    source: Survey,
    embedder: TextEmbedder,
    output: str,
    dtype: str,
    advance: Callable[[int], object],
    blanks_unreadable: bool = False,
) -> tuple[int, int]:
    """Row i of `output` is line i. Returns how many lines were truncated, and unreadable."""
    stored, dimension = np.dtype(dtype).newbyteorder("<"), embedder.dimension
    header = _header(output, (source.lines, dimension), stored)
    job = [source.digest, embedder.model.fingerprint(), embedder.precision, dtype, dimension]
    with storage.naming(output), _partial_file(output) as partial, open(partial, "ab") as file:
        progress: dict[str, Any] = {
            "format": FORMAT,
            "job": job,
            "rows": 0,
            "bytes": 0,
            "truncated": 0,
            "unreadable": 0,
        }
        if storage.exists(f"{partial}.json"):
            saved = storage.read_versioned(f"{partial}.json", FORMAT)
            if saved["job"] == job and saved["bytes"] <= file.tell():
                progress = saved
                log.info("Resuming after line %s", f"{saved['rows']:,}")
        storage.write_json(f"{partial}.json", progress)
        file.truncate(progress["bytes"])
        if not progress["bytes"]:
            file.write(header)
        rest = itertools.islice(source.read(), progress["rows"], None)
        advance(progress["rows"])
        for vectors, faults in embedder.embed_windows(windows(rest), advance):
            vectors[faults["unreadable"] & blanks_unreadable] = 0
            require(
                np.abs(vectors).max() <= np.finfo(stored).max,
                f"the model's vectors are too large for {dtype}",
            )
            file.write(vectors.astype(stored).tobytes())
            file.flush()
            os.fsync(file.fileno())
            progress["rows"] += len(vectors)
            for name, count in zip(("truncated", "unreadable"), counted(faults), strict=True):
                progress[name] += count
            progress["bytes"] = len(header) + progress["rows"] * dimension * stored.itemsize
            storage.write_json(f"{partial}.json", progress)
        file.flush()
        require(progress["rows"] == source.lines, f"{source.path} changed while it was embedded")
    return progress["truncated"], progress["unreadable"]


def embed(options: EmbedOptions) -> Embedded:
    output = options.output
    require(
        format_of(output) is PLAIN_TEXT
        and extension(output) != ".txt"
        and not is_compressed(output),
        f"{output}: vectors are written as .npy, or as raw rows to a name such as .bin",
    )
    require(output != storage.STANDARD or not sys.stdout.isatty(), "vectors do not fit a terminal")
    source, embedder = survey(options.input, options.output, options.encoding), options.embedder()
    with progress_bar(source.lines, " lines") as bar:
        faults = embed_file(source, embedder, options.output, options.dtype, bar.update)
    embedder.warn(*faults)
    width = embedder.dimension
    log.info("Wrote %s x %d %s to %s", f"{source.lines:,}", width, options.dtype, options.output)
    return Embedded(options.output, source.lines, width, *faults)
