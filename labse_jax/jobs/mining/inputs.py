"""Reads the two sides of `mine`: text, text with its vectors, or vectors alone."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from labse_jax.display.tables import printable
from labse_jax.errors import require
from labse_jax.formats import vector_files
from labse_jax.formats.files import extension
from labse_jax.formats.registry import format_of
from labse_jax.formats.source_rows import read_rows
from labse_jax.formats.sources import Source
from labse_jax.formats.vector_files import Part
from labse_jax.jobs.bitext.documents import read_legible_sentences
from labse_jax.jobs.bitext.job import Job
from labse_jax.jobs.bitext.sentence_store import RowWriter, StoredRows


def identity_for_mining(text: str) -> bytes:
    """Returns a row's identity in the store: none without letters, as that translates nothing."""
    return text.encode() if any(map(str.isalpha, text)) else b""


def _labelled_texts(source: Source, job: Job) -> Iterator[tuple[str, str]]:
    """Yields each sentence with its id, or else with its line number and perhaps its file."""
    for part in source.files:
        file = source.only(part)
        prefix = f"{printable(os.path.basename(part[0]))}:" if len(source.paths) > 1 else ""
        if format_of(part[0]).read_document:
            for sentence in read_legible_sentences(file, job, split=True, unwrap=False):
                yield sentence.text, f"{prefix}{sentence.place}"
        else:
            for row in read_rows(file, job.reading):
                yield row.texts[0], next(filter(None, row.others), f"{prefix}{row.line}")


@dataclass(frozen=True)
class MiningInput:
    """One side as the user named it.

    Attributes:
        source: The text, or a file of vectors alone.
        vectors: A file with a vector for each line of the text, if any.
        dimension: The width of raw rows.
        dtype: Their type.
    """

    source: Source
    vectors: str | None
    dimension: int | None
    dtype: str | None

    @property
    def has_text(self) -> bool:
        """Whether the side is text, and not a file of vectors alone."""
        return extension(self.source.paths[0]) not in vector_files.EXTENSIONS

    @property
    def name(self) -> str:
        """The side's first few files, for messages."""
        paths = self.source.paths
        return ", ".join(paths if len(paths) <= 3 else [*paths[:3], "..."])

    def store(self, keeps_ids: bool, job: Job) -> tuple[StoredRows, Part | None]:
        """Copies the side's rows to the work directory, and checks any vectors against them."""
        writer = RowWriter(job.folder, keeps_ids)
        if not self.has_text:
            vectors = self._store_vectors_alone(writer)
            return writer.flush(), vectors
        for text, label in _labelled_texts(self.source, job):
            writer.add(text, label, None if self.vectors else identity_for_mining(text))
        stored = writer.flush()
        if not self.vectors:
            return stored, None
        vectors = vector_files.describe(self.vectors, len(stored), self.dimension, self.dtype)
        # Reading them finds any value that is not finite, before the search.
        for _ in vector_files.checked_rows(vectors):
            pass
        return stored, vectors

    def _store_vectors_alone(self, writer: RowWriter) -> Part:
        """Stores each vector's row number as its text. Equal vectors count as one sentence."""
        paths = self.source.paths
        require(
            len(paths) == 1 and not self.vectors, f"{self.name}: a side has one file of vectors"
        )
        vectors = vector_files.describe(paths[0], None, self.dimension, self.dtype)
        rows = (vector for block in vector_files.checked_rows(vectors) for vector in block)
        for number, vector in enumerate(rows, 1):
            writer.add(str(number), str(number), vector.tobytes() if vector.any() else b"")
        return vectors
