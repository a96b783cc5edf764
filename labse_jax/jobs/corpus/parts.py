"""Cleans one input into pieces of sentences and their hashes, which later runs reuse."""

import dataclasses
import gzip
import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from labse_jax import storage
from labse_jax.corpus.cleaner import Cleaner
from labse_jax.corpus.quality import Classifier
from labse_jax.corpus.rules import spelling
from labse_jax.corpus.settings import Cleaning
from labse_jax.corpus.tally import Tally
from labse_jax.errors import UserError
from labse_jax.formats.dumps.documents import read_documents
from labse_jax.formats.reading import Reading
from labse_jax.tasks.stages import Advance

FORMAT = 1
PIECE_BYTES = 16 << 20


@dataclass(frozen=True)
class CleaningPlan:
    """`classifier` is a file's name."""

    how: Cleaning
    bad_words: tuple[str, ...]
    classifier: str | None
    encodings: tuple[str, ...] = ()

    def load_classifier(self) -> Classifier | None:
        path = self.classifier
        return Classifier.from_bytes(storage.read_bytes(path), path) if path else None


@dataclass(frozen=True)
class CleanedPart:
    """The files that one input becomes. Its record is written last."""

    stem: str

    @property
    def record(self) -> str:
        return f"{self.stem}.json"

    def read(self) -> tuple[int, Tally]:
        """The number of pieces, and what was removed."""
        record = storage.read_versioned(self.record, FORMAT)
        return record["pieces"], Tally(**record["tally"])

    def hashes(self, piece: int) -> np.ndarray:
        return np.frombuffer(storage.read_bytes(f"{self.stem}-{piece}.hashes"), "<u8")

    def sentences(self, piece: int) -> Iterator[list[str]]:
        """Each is a language and a text."""
        path = f"{self.stem}-{piece}.tsv.gz"
        try:
            content = gzip.decompress(storage.read_bytes(path)).decode()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UserError(f"{path} is damaged; delete {self.record} to have it redone") from None
        return (line.split("\t") for line in content.split("\n"))

    def write_piece(self, piece: int, lines: list[bytes]) -> None:
        hashes = (hashlib.sha256(spelling(line.partition(b"\t")[2])).digest()[:8] for line in lines)
        storage.write_bytes(f"{self.stem}-{piece}.hashes", b"".join(hashes))
        storage.write_bytes(f"{self.stem}-{piece}.tsv.gz", gzip.compress(b"\n".join(lines), 1))


@dataclass(frozen=True)
class CleanInput:
    path: str
    language: str
    size: int
    recipe: CleaningPlan
    part: CleanedPart

    @property
    def output(self) -> str:
        return self.part.record

    def run(self, advance: Advance) -> None:
        recipe, tally = self.recipe, Tally()
        cleaner = Cleaner(recipe.how, recipe.bad_words, recipe.load_classifier())
        lines: list[bytes] = []
        pieces = size = 0
        reading = Reading(encodings=recipe.encodings)
        for document in read_documents(self.path, tally.add_damage, reading):
            for language, sentences in cleaner.sentences(document, self.language, tally).items():
                found = [f"{language}\t{sentence}".encode() for sentence in sentences]
                lines += found
                size += sum(map(len, found))
            if size >= PIECE_BYTES:
                self.part.write_piece(pieces, lines)
                pieces, lines, size = pieces + 1, [], 0
        if lines:
            self.part.write_piece(pieces, lines)
        tally.left_out = dict(+reading.left_out)
        record = {"pieces": pieces + bool(lines), "tally": dataclasses.asdict(tally)}
        storage.write_json(self.output, {"format": FORMAT, **record})
        advance(self.size)
