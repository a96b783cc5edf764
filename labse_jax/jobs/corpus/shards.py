"""The last stage of `corpus clean`: writes the cleaned parts, without duplicates, by language."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax import storage
from labse_jax.corpus.tally import Outcome, Tally
from labse_jax.formats.corpus_folder import UNSURE_FOLDER
from labse_jax.jobs.corpus.parts import CleanedPart, CleaningTask
from labse_jax.languages import UNKNOWN

# These sizes are set by judgement.
# How many bytes of input each writer takes.
WRITER_BYTES = 1 << 30
# A language's sentences are written as a shard once they have this many characters.
SHARD_CHARACTERS = 64 << 20
# The most characters that a writer holds, over all languages.
_MAX_BUFFERED_CHARACTERS = 2 * SHARD_CHARACTERS
# Matches the name of any shard: `language/writer-number.txt`.
SHARD_PATTERN = "*/" + "[0-9]" * 5 + "-" + "[0-9]" * 5 + ".txt"


@dataclass(frozen=True)
class ShardWriter:
    """Writes the sentences of some cleaned parts to shards, which each hold one language.

    A sentence's position is its index among all the sentences of these parts.

    Attributes:
        number: The writer's index, with which its shards' names begin.
        parts: The parts that it reads.
        folder: Where its shards and its record go.
        sets_unsure_apart: Whether sentences of unknown language go to `_unsure`, and not `und`.
    """

    number: int
    parts: tuple[CleanedPart, ...]
    folder: str
    sets_unsure_apart: bool

    @property
    def _record_path(self) -> str:
        """The path of the JSON record, with this writer's shards and tally."""
        return f"{self.folder}/writer-{self.number}.json"

    def chunks(self) -> Iterator[tuple[CleanedPart, int]]:
        """Yields each chunk that this writer reads, in order, as its part and its number."""
        for part in self.parts:
            for chunk in range(part.count_chunks()):
                yield part, chunk

    def write(self, duplicates: np.ndarray) -> None:
        """Writes the shards, without the sentences at the sorted positions `duplicates`."""
        buffer = _ShardBuffer(self.folder, self.number)
        tally = Tally()
        start = 0
        for part, chunk in self.chunks():
            sentences = part.read_sentences(chunk)
            first, last = np.searchsorted(duplicates, [start, start + len(sentences)])
            is_duplicate = np.zeros(len(sentences), bool)
            is_duplicate[duplicates[first:last] - start] = True
            self._route_sentences(sentences, is_duplicate.tolist(), buffer, tally)
            start += len(sentences)
        record = {"shards": buffer.finish(), "tally": dataclasses.asdict(tally)}
        storage.write_json(self._record_path, record)

    def read_record(self) -> tuple[dict[str, int], Tally]:
        """Reads what `write` did: each shard's number of sentences, and the tally of outcomes."""
        record = storage.read_json(self._record_path)
        return record["shards"], Tally.from_json(record["tally"])

    def _route_sentences(
        self,
        sentences: list[list[str]],
        is_duplicate: list[bool],
        buffer: "_ShardBuffer",
        tally: Tally,
    ) -> None:
        """Counts a chunk's (language, text) rows, and buffers those that are not duplicates."""
        groups: dict[tuple[str, bool], list[str]] = collections.defaultdict(list)
        for (language, text), duplicate in zip(sentences, is_duplicate, strict=True):
            groups[language, duplicate].append(text)
        for (language, duplicate), texts in groups.items():
            if duplicate:
                tally.add(language, Outcome.DUPLICATE, texts)
            elif language == UNKNOWN and self.sets_unsure_apart:
                tally.add(language, Outcome.LANGUAGE_UNSURE, texts)
                buffer.add(UNSURE_FOLDER, texts)
            else:
                tally.add(language, Outcome.KEPT, texts)
                buffer.add(language, texts)


class _ShardBuffer:
    """Gathers sentences by language in bounded memory, and writes them out as shards."""

    def __init__(self, folder: str, writer_number: int) -> None:
        """Starts empty. Shards go below `folder`, and their names begin with `writer_number`."""
        self._folder = folder
        self._writer_number = writer_number
        self._sentences: dict[str, list[str]] = collections.defaultdict(list)
        self._characters: collections.Counter[str] = collections.Counter()
        self._shard_sizes: dict[str, int] = {}

    def add(self, language: str, texts: list[str]) -> None:
        """Buffers sentences, and writes the largest language if it or the buffer is full."""
        self._sentences[language] += texts
        self._characters[language] += sum(map(len, texts))
        largest, characters = self._characters.most_common(1)[0]
        if characters >= SHARD_CHARACTERS or self._characters.total() >= _MAX_BUFFERED_CHARACTERS:
            self._write_shard(largest)

    def finish(self) -> dict[str, int]:
        """Writes all that is buffered, and returns the number of sentences in every shard."""
        for language in sorted(self._sentences):
            self._write_shard(language)
        return self._shard_sizes

    def _write_shard(self, language: str) -> None:
        """Moves one language's buffered sentences to a new shard, one on each line."""
        name = f"{language}/{self._writer_number:05d}-{len(self._shard_sizes):05d}.txt"
        texts = self._sentences.pop(language)
        del self._characters[language]
        storage.write_bytes(f"{self._folder}/{name}", "\n".join([*texts, ""]).encode())
        self._shard_sizes[name] = len(texts)


def plan_writers(tasks: Sequence[CleaningTask], folder: str) -> list[ShardWriter]:
    """Divides the inputs among shard writers, greedily in order, up to a size for each writer.

    The division depends on the inputs alone, so every Beam runner writes the same shards.
    """
    groups: list[list[CleanedPart]] = []
    group_bytes = 0
    for task in tasks:
        if not groups or group_bytes >= WRITER_BYTES:
            groups.append([])
            group_bytes = 0
        groups[-1].append(task.part)
        group_bytes += task.size
    sets_unsure_apart = tasks[0].plan.settings.identify_language
    return [
        ShardWriter(number, tuple(parts), folder, sets_unsure_apart)
        for number, parts in enumerate(groups)
    ]
