"""The first stage of `corpus clean`: cleans each input by itself, into a part that reruns reuse.

A part is a JSON record and some numbered chunks. Each chunk is two files: its sentences, as lines
of `language<TAB>text`, and a 64-bit hash of each, by which duplicates are found.
"""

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
from labse_jax.corpus.rules import deduplication_key
from labse_jax.corpus.settings import Cleaning
from labse_jax.corpus.tally import Tally
from labse_jax.errors import UserError
from labse_jax.formats.dumps.documents import read_documents
from labse_jax.formats.reading import Reading
from labse_jax.tasks.stages import Advance

FORMAT = 1
# A chunk is written once its sentences have this many bytes, which bounds memory.
CHUNK_BYTES = 16 << 20
HASH_DTYPE = np.dtype("<u8")


@dataclass(frozen=True)
class CleaningPlan:
    """Everything that a worker needs to clean any input.

    Attributes:
        settings: The cleaning rules' settings.
        bad_words: The lines of the file of bad words.
        classifier_path: The quality classifier's file, if there is one.
        encodings: The values of `--encoding`.
    """

    settings: Cleaning
    bad_words: tuple[str, ...]
    classifier_path: str | None
    encodings: tuple[str, ...] = ()

    def load_classifier(self) -> Classifier | None:
        """Reads the quality classifier from its file, if there is one."""
        if not self.classifier_path:
            return None
        return Classifier.from_bytes(storage.read_bytes(self.classifier_path), self.classifier_path)


@dataclass(frozen=True)
class CleanedPart:
    """The files that one input becomes, whose paths all begin with `stem`."""

    stem: str

    @property
    def record_path(self) -> str:
        """The path of the JSON record. It is written last, and so marks the part as finished."""
        return f"{self.stem}.json"

    def write_record(self, chunks: int, tally: Tally) -> None:
        """Finishes the part, by storing its number of chunks and what cleaning removed."""
        record = {"format": FORMAT, "pieces": chunks, "tally": dataclasses.asdict(tally)}
        storage.write_json(self.record_path, record)

    def count_chunks(self) -> int:
        """Reads from the record how many chunks the part has."""
        return int(storage.read_versioned(self.record_path, FORMAT)["pieces"])

    def read_tally(self) -> Tally:
        """Reads from the record what cleaning removed from this input."""
        return Tally.from_json(storage.read_versioned(self.record_path, FORMAT)["tally"])

    def write_chunk(self, chunk: int, lines: list[bytes]) -> None:
        """Stores lines of `language<TAB>text` with gzip, and each text's truncated SHA-256."""
        texts = (line.partition(b"\t")[2] for line in lines)
        digests = (hashlib.sha256(deduplication_key(text)).digest() for text in texts)
        hashes = b"".join(digest[: HASH_DTYPE.itemsize] for digest in digests)
        storage.write_bytes(f"{self.stem}-{chunk}.hashes", hashes)
        compressed = gzip.compress(b"\n".join(lines), compresslevel=1)
        storage.write_bytes(f"{self.stem}-{chunk}.tsv.gz", compressed)

    def read_hashes(self, chunk: int) -> np.ndarray:
        """Reads the 64-bit hash of each sentence of one chunk."""
        return np.frombuffer(storage.read_bytes(f"{self.stem}-{chunk}.hashes"), HASH_DTYPE)

    def read_sentences(self, chunk: int) -> list[list[str]]:
        """Reads the language and the text of each sentence of one chunk."""
        path = f"{self.stem}-{chunk}.tsv.gz"
        try:
            content = gzip.decompress(storage.read_bytes(path)).decode()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UserError(
                f"{path} is damaged; delete {self.record_path} to have it redone"
            ) from None
        return [line.split("\t") for line in content.split("\n")]


@dataclass(frozen=True)
class CleaningTask:
    """The restartable task that cleans one input file.

    Attributes:
        path: The input.
        language: Its language if the user has named one, or else `und`.
        size: Its size in bytes.
        plan: How to clean it.
        part: Where its sentences go.
    """

    path: str
    language: str
    size: int
    plan: CleaningPlan
    part: CleanedPart

    @property
    def output(self) -> str:
        """The file whose presence shows that the task is done."""
        return self.part.record_path

    def run(self, advance: Advance) -> None:
        """Cleans the input's documents, and writes their sentences as the chunks of its part."""
        tally = Tally()
        reading = Reading(encodings=self.plan.encodings)
        chunks = 0
        for lines in self._clean_in_chunks(reading, tally):
            self.part.write_chunk(chunks, lines)
            chunks += 1
        tally.left_out = {kind: count for kind, count in reading.left_out.items() if count > 0}
        self.part.write_record(chunks, tally)
        advance(self.size)

    def _clean_in_chunks(self, reading: Reading, tally: Tally) -> Iterator[list[bytes]]:
        """Cleans each document, and yields lines of `language<TAB>text` in bounded chunks."""
        cleaner = Cleaner(self.plan.settings, self.plan.bad_words, self.plan.load_classifier())
        lines: list[bytes] = []
        size = 0
        for document in read_documents(self.path, tally.add_damage, reading):
            for language, sentences in cleaner.clean(document, self.language, tally).items():
                new_lines = [f"{language}\t{sentence}".encode() for sentence in sentences]
                lines += new_lines
                size += sum(map(len, new_lines))
            if size >= CHUNK_BYTES:
                yield lines
                lines = []
                size = 0
        if lines:
            yield lines
