"""Reads the two sides of `mine`: text, text with its vectors, or vectors alone."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from labse_jax import storage
from labse_jax.display.tables import printable
from labse_jax.errors import require
from labse_jax.formats import vector_files
from labse_jax.formats.corpus_folder import MANIFEST, parse_monolingual
from labse_jax.formats.files import extension
from labse_jax.formats.registry import format_of
from labse_jax.formats.source_rows import read_rows
from labse_jax.formats.sources import Source, parse_source
from labse_jax.formats.vector_files import Part
from labse_jax.jobs.bitext.documents import read_legible_sentences
from labse_jax.jobs.bitext.job import Job
from labse_jax.jobs.bitext.sentence_store import RowWriter, StoredRows


def identity_for_mining(text: str) -> bytes:
    """Returns a row's identity in the store: none without letters, as that translates nothing."""
    return text.encode() if any(map(str.isalpha, text)) else b""


def parse_side(spec: str) -> Source:
    """Parses SOURCE or TARGET. Of a corpus's folder, it takes the shards of the named language."""
    source = parse_source(spec, 1, folders=True)
    if not source.folder or MANIFEST not in storage.names_in(source.folder):
        return source
    by_language = {own.languages[0]: own for own in parse_monolingual(source.folder)}
    require(
        source.languages[0] in by_language,
        f"{source.folder} has text in {', '.join(by_language)}; name one of those, "
        f"as {next(iter(by_language))}={source.folder}",
    )
    return replace(source, files=by_language[source.languages[0]].files, folder="")


def _labelled_texts(source: Source, job: Job) -> Iterator[tuple[str, str]]:
    """Yields each sentence with its id, or else with its line number and perhaps its file."""
    for part in source.files:
        file = source.only(part)
        name = os.path.relpath(part[0], source.folder or os.path.dirname(part[0]) or ".")
        prefix = f"{printable(name)}:" if len(source.paths) > 1 else ""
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
        paths = self.source.named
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
        """Checks a side that is one file of vectors, and stores their row numbers."""
        paths = self.source.paths
        require(
            len(paths) == 1 and not self.vectors, f"{self.name}: a side has one file of vectors"
        )
        vectors = vector_files.describe(paths[0], None, self.dimension, self.dtype)
        store_row_numbers(vectors, writer)
        return vectors


def store_row_numbers(vectors: Part, writer: RowWriter) -> None:
    """Stores each vector's row number as its text. Equal vectors count as one sentence."""
    rows = (vector for block in vector_files.checked_rows(vectors) for vector in block)
    for number, vector in enumerate(rows, 1):
        writer.add(str(number), str(number), vector.tobytes() if vector.any() else b"")
