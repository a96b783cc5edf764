"""`embed`: encodes a text file into a file of vectors, in constant memory, and resumably."""

import hashlib
import itertools
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from labse_jax import storage
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.files import extension, is_compressed
from labse_jax.formats.registry import PLAIN_TEXT, format_of
from labse_jax.formats.source_rows import read_in_place
from labse_jax.formats.sources import parse_source
from labse_jax.inference.text_embedder import TextEmbedder, counted
from labse_jax.jobs.embedding.options import EmbeddedFile, EmbedOptions
from labse_jax.jobs.embedding.resumable import open_vector_writer

# A window is the lines that are held, encoded and saved together. Its limits are set by judgement.
WINDOW_LINES = 4096
_WINDOW_CHARACTERS = 32 << 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Survey:
    """An input text that has been read through once, and is known to have no bad line.

    Attributes:
        path: The input, as the user named it.
        lines: Its number of lines.
        digest: The SHA-256 of its lines, by which a rerun knows that it is the same text.
        encodings: The values of `--encoding`.
    """

    path: str
    lines: int
    digest: str
    encodings: Sequence[str]

    def read(self) -> Iterator[str]:
        """Reads the lines again, including the blank ones."""
        return read_in_place(self.path, self.encodings)


def embed(options: EmbedOptions) -> EmbeddedFile:
    """Runs `embed`: writes the sentence embedding of each input line as one row of the output."""
    output = options.output
    _check_output_name(output)
    source = survey(options.input, output, options.encoding)
    embedder = options.embedder()
    with progress_bar(source.lines, " lines") as bar:
        truncated, unreadable = embed_file(source, embedder, output, options.dtype, bar.update)
    embedder.warn(truncated, unreadable)
    dimension = embedder.dimension
    log.info("Wrote %s x %d %s to %s", f"{source.lines:,}", dimension, options.dtype, output)
    return EmbeddedFile(output, source.lines, dimension, truncated, unreadable)


def _check_output_name(output: str) -> None:
    """Refuses to write vectors to a terminal, or under the extension of text or of compression."""
    names_text = format_of(output) is not PLAIN_TEXT or extension(output) == ".txt"
    require(
        not (names_text or is_compressed(output)),
        f"{output}: vectors are written as .npy, or as raw rows to a name such as .bin",
    )
    require(output != storage.STANDARD or not sys.stdout.isatty(), "vectors do not fit a terminal")


def survey(path: str, output: str, encodings: Sequence[str] = ()) -> Survey:
    """Counts and hashes an input's lines, so that a bad line or `output` fails before slow work."""
    storage.require_writable([output], parse_source(path, 1).paths)
    digest = hashlib.sha256()
    lines = 0
    for line in read_in_place(path, encodings):
        digest.update(line.encode() + b"\0")
        lines += 1
    return Survey(path, lines, digest.hexdigest(), encodings)


def windows(lines: Iterator[str]) -> Iterator[list[str]]:
    """Groups consecutive lines into batches that are limited in both lines and characters."""
    window = []
    characters = 0
    for line in lines:
        window.append(line)
        characters += len(line)
        if len(window) == WINDOW_LINES or characters > _WINDOW_CHARACTERS:
            yield window
            window = []
            characters = 0
    if window:
        yield window


def embed_file(
    source: Survey,
    embedder: TextEmbedder,
    output: str,
    dtype: str,
    advance: Callable[[int], object],
    zero_unreadable: bool = False,
) -> tuple[int, int]:
    """Encodes line i of a text into row i of a file, resuming an interrupted run of the same job.

    Args:
        source: The text.
        embedder: The encoder.
        output: A `.npy` file, a file of raw rows, or `-`.
        dtype: `float32` or `float16`.
        advance: Called with the number of lines that have just been finished.
        zero_unreadable: Whether a line that is mostly unknown to the tokenizer gets zeros.

    Returns:
        How many lines were truncated, and how many were unreadable.
    """
    dimension = embedder.dimension
    job = [source.digest, embedder.model.fingerprint(), embedder.precision, dtype, dimension]
    with open_vector_writer(output, (source.lines, dimension), dtype, job) as writer:
        progress = writer.progress
        advance(progress.rows)
        remaining = itertools.islice(source.read(), progress.rows, None)
        for vectors, faults in embedder.embed_windows(windows(remaining), advance):
            if zero_unreadable:
                vectors[faults["unreadable"]] = 0
            writer.append(vectors, *counted(faults))
        require(progress.rows == source.lines, f"{source.path} changed while it was embedded")
    return progress.truncated, progress.unreadable
