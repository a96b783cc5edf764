"""The tasks that embed distinct sentences, and those that score pairs without storing vectors."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from labse_jax import storage
from labse_jax.bitext.word_match import word_matches
from labse_jax.formats import vector_files
from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.inference.text_embedder import counted
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.jobs.embedding.run import embed_file, survey
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.outputs import has_size
from labse_jax.tasks.stages import Advance, Stage, key_of

# The pairs in one task: some minutes of LaBSE on a CPU, which is the most that a kill loses.
PAIRS_AT_ONCE = 8192


class Embed(TextTask):
    """Embeds one part of a side, as the `embed` command would, so it resumes within the part."""

    TEXT, OUTPUT = "text/{}.jsonl", "vectors/{}.raw"

    @staticmethod
    def serialise(items: Sequence[Any]) -> str:
        """Returns the sentences as JSON Lines, which can hold line breaks."""
        return "".join(json.dumps(text, ensure_ascii=False) + "\n" for text in items)

    @property
    def width(self) -> int:
        """The number of values in each written row."""
        return self.encoder.dimension

    @property
    def part(self) -> Part:
        """Describes the file of vectors that the task writes."""
        key = self.output.rpartition("/")[2].removesuffix(".raw")
        return Part(self.output, self.size, self.width, key=key)

    def run(self, advance: Advance) -> None:
        """Writes float32 rows. Sentences of unknown characters get zeros, which match nothing."""
        embedder, source = self.encoder.embedder(), survey(self.text, self.output)
        embedder.warn(*embed_file(source, embedder, self.output, "float32", advance, True))


def plan_embedding(
    sides: Iterable[Iterator[str]], workspace: Workspace
) -> tuple[list[list[Part]], Stage]:
    """Cuts each side's sentences into parts, with a task for each.

    Returns:
        Each side's files of vectors, and the stage that must run before they exist.
    """
    tasks: list[list[Embed]] = []
    for texts in sides:
        tasks.append([])
        while batch := list(itertools.islice(texts, vector_files.PART_ROWS)):
            tasks[-1].append(Embed.plan(batch, workspace.encoder, workspace.folder))
    parts = [[task.part for task in own] for own in tasks]
    return parts, Stage("Embedding", " sentences", [task for own in tasks for task in own])


def parts_of_given_vectors(
    rows_by_part: Iterator[np.ndarray], whole: Part, folder: str
) -> list[Part]:
    """Selects the distinct sentences' rows from a user's file of vectors.

    A part whose rows are consecutive is read in place. Any other is copied to the work directory.
    """
    parts, fingerprint = [], storage.fingerprint(whole.path)
    for rows in rows_by_part:
        rows_digest = hashlib.sha256(rows.tobytes()).hexdigest()
        key = key_of(fingerprint, whole.dimension, whole.dtype, rows_digest)
        if rows[-1] - rows[0] < len(rows):
            part = replace(whole.window(int(rows[0]), len(rows)), key=key)
        else:
            part = Part(f"{folder}/vectors/{key}.raw", len(rows), whole.dimension, key=key)
            if not has_size(part.path, part.rows * part.row_bytes):
                storage.write_bytes(part.path, Vectors(whole.split()).take(rows).tobytes())
        parts.append(part)
    return parts


class Cosines(TextTask):
    """Stores each pair's cosine. The two vectors would take far more room than the corpus."""

    OUTPUT = "cosines/{}.raw"

    def scores(self, advance: Advance) -> np.ndarray:
        """Computes the cosines. A pair with a side of unknown characters scores 0."""
        embedder = self.encoder.embedder()
        texts = [text for pair in self.items() for text in pair]
        vectors, faults = embedder.embed(texts, lambda done: advance(done / 2))
        embedder.warn(*counted(faults))
        if not self.encoder.exact_tokens:
            vectors[faults["unreadable"]] = 0
        return np.asarray(np.vecdot(unit_rows(vectors[0::2]), unit_rows(vectors[1::2])))

    def run(self, advance: Advance) -> None:
        """Writes the scores as raw float32."""
        storage.write_bytes(self.output, self.scores(advance).astype("<f4").tobytes())

    def result(self) -> np.ndarray:
        """Reads the scores of the finished task."""
        return np.frombuffer(storage.read_bytes(self.output), "<f4")


class WordMatches(Cosines):
    """Stores each pair's score for `--match_words`."""

    OUTPUT = "wordmatches/{}.raw"

    def scores(self, advance: Advance) -> np.ndarray:
        """Rates each second side as a translation of the first, by `word_matches`."""
        return word_matches(self.encoder.embedder(), self.items(), advance)
