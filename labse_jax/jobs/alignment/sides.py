"""The documents of one side of an alignment, one after another."""

import itertools
import logging
import os
from collections.abc import Iterable

import numpy as np

from labse_jax.bitext.alignment import EmbeddedDocument
from labse_jax.corpus.sentences import PlacedSentence
from labse_jax.display.tables import printable
from labse_jax.errors import UserError, require
from labse_jax.formats import spacing
from labse_jax.formats.sources import Source
from labse_jax.formats.vector_files import Vectors
from labse_jax.jobs.bitext.documents import read_sentences
from labse_jax.jobs.bitext.job import Job
from labse_jax.jobs.bitext.sentences import Sentences
from labse_jax.models.unit_vectors import unit_rows

MAX_SENTENCES = 200_000

log = logging.getLogger(__name__)


class Side:
    def __init__(self, sentences: Sentences) -> None:
        self.sentences, self.vectors = sentences, Vectors([])
        self.paths: list[str] = []
        self.unreadable, self.root, self.is_many = 0, ".", False
        self._starts, self._begins_paragraph = [0], bytearray()

    def add(self, path: str, sentences: Iterable[PlacedSentence]) -> None:
        """Adds a document: all of it, or nothing if reading it fails."""
        sentences = list(itertools.islice(sentences, MAX_SENTENCES + 1))
        require(
            len(sentences) <= MAX_SENTENCES,
            f"{path}: more than the limit of {MAX_SENTENCES:,} sentences in a document; "
            "split it, or use mine",
        )
        for sentence in sentences:
            self.sentences.add(sentence.text, [str(sentence.place)])
            self._begins_paragraph.append(sentence.begins_paragraph)
        self._starts.append(len(self.sentences))
        self.paths.append(path)

    @classmethod
    def read(cls, source: Source, job: Job, split: bool, unwrap: bool) -> "Side":
        side = cls(job.sentences())
        for part in source.files:
            try:
                side.add(part[0], read_sentences(source.only(part), job.reading, split, unwrap))
            except (UserError, PermissionError) as error:
                if not source.folder:
                    raise
                log.warning("Left out %s", error)
                side.unreadable += 1
        require(len(side.sentences), f"{source.named[0]} holds no sentences")
        side.root = os.path.commonpath([os.path.dirname(path) or "." for path in source.paths])
        side.is_many = len(source.files) > 1
        return side

    @property
    def name(self) -> str:
        return self.paths[0] if len(self.paths) == 1 else f"{len(self.paths):,} documents"

    def rows(self, document: int) -> range:
        return range(self._starts[document], self._starts[document + 1])

    def distinct(self, document: int) -> np.ndarray:
        return self.sentences.distinct.of_row[self._starts[document] : self._starts[document + 1]]

    def texts(self, document: int) -> list[str]:
        return list(map(self.sentences.text, self.rows(document)))

    def paragraphs(self, document: int) -> list[int]:
        """Nothing, if the document is not divided into any."""
        begins = list(self._begins_paragraph[self._starts[document] : self._starts[document + 1]])
        return begins if 1 < sum(begins) < len(begins) else []

    def document(self, number: int) -> EmbeddedDocument:
        lengths = np.array([*map(len, self.texts(number))], np.float32)
        return EmbeddedDocument(unit_rows(self.vectors.take(self.distinct(number))), lengths)

    def text(self, rows: range) -> str:
        return spacing.joined(map(self.sentences.text, rows))

    def positions(self, rows: range) -> tuple[int, ...]:
        """The distinct lines, pages or cues that these sentences come from."""
        return tuple(dict.fromkeys(int(self.sentences.labels(row)[0]) for row in rows))

    def place(self, rows: range) -> str:
        """Those positions for `--ids`, after the file's name if the side has several."""
        lines = ",".join(map(str, self.positions(rows)))
        if not (rows and self.is_many):
            return lines
        path = self.paths[int(np.searchsorted(self._starts, rows[0], "right")) - 1]
        return f"{printable(os.path.relpath(path, self.root))}:{lines}"
