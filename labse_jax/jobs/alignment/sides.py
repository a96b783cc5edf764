"""The documents of one side of an alignment, one after another."""

import bisect
import functools
import itertools
import logging
import os
from collections.abc import Iterable, Sequence

import numpy as np

from labse_jax.bitext.alignment import EmbeddedDocument
from labse_jax.corpus.sentences import PlacedSentence
from labse_jax.display.tables import printable
from labse_jax.errors import UserError, require
from labse_jax.formats import spacing
from labse_jax.formats.sources import Source
from labse_jax.formats.vector_files import Vectors
from labse_jax.jobs.bitext.deduplication import deduplicate
from labse_jax.jobs.bitext.documents import read_legible_sentences
from labse_jax.jobs.bitext.embedding import plan_embedding
from labse_jax.jobs.bitext.job import Job, Workspace
from labse_jax.jobs.bitext.sentence_store import RowWriter, StoredRows
from labse_jax.models.unit_vectors import unit_rows

MAX_SENTENCES = 200_000

log = logging.getLogger(__name__)


class Side:
    """Sentences are numbered as rows, from 0 and across all documents.

    Attributes:
        paths: The name of each document.
        unreadable: How many files of a folder could not be read.
        root: The folder that the paths in `--ids` are relative to.
        is_many: Whether the side was given as several files, which must find their partners.
        vectors: Those of the distinct sentences, once they are embedded.
        sentence_of_row: For each row, its place among those vectors.
    """

    def __init__(self, folder: str) -> None:
        self.paths: list[str] = []
        self.unreadable, self.root, self.is_many = 0, ".", False
        self.vectors, self.sentence_of_row = Vectors([]), np.empty(0, np.int64)
        self._writer = RowWriter(folder, has_labels=True)
        self._starts, self._begins_paragraph = [0], bytearray()

    def __len__(self) -> int:
        return self._starts[-1]

    def add(self, path: str, sentences: Iterable[PlacedSentence]) -> None:
        """Adds a document: all of it, or nothing if reading it fails."""
        sentences = list(itertools.islice(sentences, MAX_SENTENCES + 1))
        require(
            len(sentences) <= MAX_SENTENCES,
            f"{path}: more than the limit of {MAX_SENTENCES:,} sentences in a document; "
            "split it, or use mine",
        )
        for sentence in sentences:
            self._writer.add(sentence.text, str(sentence.place))
            self._begins_paragraph.append(sentence.begins_paragraph)
        self._starts.append(len(self) + len(sentences))
        self.paths.append(path)

    @classmethod
    def read(cls, source: Source, job: Job, split: bool, unwrap: bool) -> "Side":
        """Reads each file as a document. In a folder, an unreadable one is logged and counted."""
        side = cls(job.folder)
        for part in source.files:
            try:
                side.add(part[0], read_legible_sentences(source.only(part), job, split, unwrap))
            except (UserError, PermissionError) as error:
                if not source.folder:
                    raise
                log.warning("Left out %s", error)
                side.unreadable += 1
        require(len(side), f"{source.named[0]} holds no sentences")
        side.root = os.path.commonpath([os.path.dirname(path) or "." for path in source.paths])
        side.is_many = len(source.files) > 1
        return side

    @functools.cached_property
    def stored(self) -> StoredRows:
        """The rows on disk. No document may be added after this is first used."""
        return self._writer.flush()

    @property
    def name(self) -> str:
        """What the report's title calls this side."""
        return self.paths[0] if len(self.paths) == 1 else f"{len(self.paths):,} documents"

    def rows(self, document: int) -> range:
        """Returns the rows of a document's sentences."""
        return range(self._starts[document], self._starts[document + 1])

    def sentence_numbers(self, document: int) -> np.ndarray:
        """Returns the number of the distinct sentence in each row of a document."""
        return self.sentence_of_row[self._starts[document] : self._starts[document + 1]]

    def texts(self, document: int) -> list[str]:
        """Reads a document's sentences."""
        return self.stored.texts(np.array(self.rows(document), np.int64))

    def paragraph_starts(self, document: int) -> list[int]:
        """Marks the sentences that begin a paragraph, or nothing if there are no paragraphs."""
        begins = list(self._begins_paragraph[self._starts[document] : self._starts[document + 1]])
        return begins if 1 < sum(begins) < len(begins) else []

    def embedded_document(self, document: int) -> EmbeddedDocument:
        """Loads the unit vectors and the lengths of a document's sentences."""
        vectors = unit_rows(self.vectors.take(self.sentence_numbers(document)))
        return EmbeddedDocument(vectors, np.array([*map(len, self.texts(document))], np.float32))

    def joined_text(self, rows: range) -> str:
        """Joins the sentences of a group, with the spacing that their script uses."""
        return spacing.joined(self.stored.row(row)[0] for row in rows)

    def positions(self, rows: range) -> tuple[int, ...]:
        """Returns the distinct lines, pages or cues that these sentences come from."""
        return tuple(dict.fromkeys(int(self.stored.row(row)[1]) for row in rows))

    def place(self, rows: range) -> str:
        """Writes those positions for `--ids`, after the file's name if the side has several."""
        lines = ",".join(map(str, self.positions(rows)))
        return self.file_label(rows[0]) + lines if rows and self.is_many else lines

    def document_of(self, row: int) -> int:
        """Returns the number of the document that has a row."""
        return bisect.bisect_right(self._starts, row) - 1

    def file_label(self, row: int) -> str:
        """Returns the relative path of a row's document, with the colon that follows it."""
        return f"{printable(os.path.relpath(self.paths[self.document_of(row)], self.root))}:"


def embed_sides(sides: Sequence[Side], workspace: Workspace) -> None:
    """Embeds each side's distinct sentences, and tells the side where their vectors are."""
    distinct = deduplicate([side.stored for side in sides], workspace)
    parts, embedding = plan_embedding([own.all_texts() for own in distinct], workspace)
    workspace.run([embedding])
    for side, sentences, own_parts in zip(sides, distinct, parts, strict=True):
        side.vectors, side.sentence_of_row = Vectors(own_parts), sentences.sentence_of_each_row()
