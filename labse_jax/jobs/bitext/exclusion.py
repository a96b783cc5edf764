"""`--exclude`: finds the rows that match a test set exactly, nearly, or as a translation."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.bitext.leaks import leaked_sentences
from labse_jax.bitext.near_duplicates import NearDuplicateIndex, Template
from labse_jax.bitext.selection import is_copy
from labse_jax.errors import require
from labse_jax.formats.reading import Reading, place_of
from labse_jax.formats.source_rows import read_rows
from labse_jax.formats.sources import Source
from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.jobs.bitext.embedding import plan_embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.tasks.stages import Advance, key_of

# Every task holds an index of them, and compares each row with all of them.
MAX_TEST_SENTENCES = 500_000
# Raised when the same text comes to give other matches, so that no stored result is reused.
_METHOD_VERSION = 1


class Leak(NamedTuple):
    """How a row matches a test sentence: as a `copy`, `near copy` or `translation`."""

    kind: str
    place: str
    text: str

    def __str__(self) -> str:
        """Names the match, as in "near copy of test.en, line 7: The cat sleeps."."""
        return f"{self.kind} of {self.place}: {self.text}"


@functools.lru_cache(maxsize=1)
def _load_tests(path: str) -> tuple[list[list[str]], NearDuplicateIndex]:
    """Reads each test sentence's text and place, and indexes the texts."""
    tests = storage.read_json(path)
    return tests, NearDuplicateIndex(Template.of(text) for text, _ in tests)


@dataclass(frozen=True)
class FindLeaks(TextTask):
    """Compares both sides of a batch of pairs with a test set: by their text, then by embeddings.

    Attributes:
        tests: The file of the test sentences.
        vectors: The files of their embeddings.
        columns: How many files, or sides of files, they come from.
    """

    OUTPUT = "leaks/{}.json"

    tests: str
    vectors: list[Part]
    columns: int

    def run(self, advance: Advance) -> None:
        """Writes the position of each row that matches, with the fields of its `Leak`."""
        pairs = self.items()
        tests, index = _load_tests(self.tests)
        found: dict[int, tuple[str, int]] = {}
        for row, pair in enumerate(pairs):
            for text in pair:
                near = list(index.near(Template.of(text)))
                copies = [at for at in near if is_copy(text, tests[at][0])]
                if copies:
                    found[row] = "copy", copies[0]
                elif near:
                    found.setdefault(row, ("near copy", near[0]))
        advance(len(found))

        rows = [row for row in range(len(pairs)) if row not in found]
        texts = [text for row in rows for text in pairs[row]]
        vectors, faults = self.encoder.embedder().embed(texts, lambda done: advance(done / 2))
        leaked = leaked_sentences(texts, vectors, Vectors(self.vectors), self.columns)
        for at in np.flatnonzero((leaked >= 0) & ~faults["unreadable"]).tolist():
            if texts[at]:
                found.setdefault(rows[at // 2], ("translation", int(leaked[at])))
        leaks = [[row, kind, tests[at][1], tests[at][0]] for row, (kind, at) in found.items()]
        storage.write_bytes(self.output, json.dumps(leaks).encode())

    def result(self) -> dict[int, Leak]:
        """Reads the matches of the finished task, by their rows' positions in the batch."""
        return {row: Leak(*fields) for row, *fields in storage.read_json(self.output)}


class ExcludedText:
    """The sentences of `--exclude`, stored and embedded in the work directory."""

    def __init__(self, sources: Sequence[Source], reading: Reading, workspace: Workspace) -> None:
        places = _read_places(sources, reading)
        content = json.dumps(list(places.items())).encode()
        self._workspace = workspace
        self._path = f"{workspace.folder}/text/{workspace.encoder.key(content)}.json"
        storage.write_bytes(self._path, content)
        self._columns = sum(len(source.languages) * len(source.files) for source in sources)
        (self._vectors,), embedding = plan_embedding([iter(places)], workspace)
        workspace.run([embedding._replace(name="Embedding the text to exclude")])

    def plan(self, pairs: Sequence[Sequence[str]]) -> FindLeaks:
        """Plans the task that checks one batch of pairs."""
        return FindLeaks.plan(
            pairs,
            self._workspace.encoder,
            self._workspace.folder,
            self._path,
            self._vectors,
            self._columns,
            settings=(_METHOD_VERSION, key_of(self._path.rpartition("/")[2], self._columns)),
        )


def _read_places(sources: Sequence[Source], reading: Reading) -> dict[str, str]:
    """Maps each distinct sentence of the test sets to the file and line where it first stands."""
    places: dict[str, str] = {}
    for source in sources:
        has_text = False
        for row in read_rows(source, reading):
            for side, text in enumerate(row.texts):
                if text:
                    places.setdefault(text, place_of(row.files[side % len(row.files)], row.line))
                    has_text = True
            require(
                len(places) <= MAX_TEST_SENTENCES,
                f"--exclude has more than the limit of {MAX_TEST_SENTENCES:,} sentences",
            )
        require(has_text, f"{source.paths[0]} holds no sentences to exclude")
    return places
