"""The task that aligns one pair of documents."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax import storage
from labse_jax.bitext.alignment import EmbeddedDocument, aligned_groups
from labse_jax.bitext.alignment.relatedness import without_chance_pairs
from labse_jax.bitext.weights import shipped
from labse_jax.formats.pair_output import UNPAIRED
from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.inference.token_states import middle_states
from labse_jax.jobs.alignment.sides import Side
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.stages import Advance

# Raised when the same weights come to give other groups, so that no stored result is reused.
_METHOD_VERSION = 2


@dataclass(frozen=True)
class AlignDocuments(TextTask):
    """Aligns two documents. `parts` are the files with each side's sentence vectors."""

    OUTPUT = "groups/{}.json"

    parts: tuple[list[Part], ...]
    max_group: int

    @classmethod
    def for_documents(
        cls, sides: Sequence[Side], documents: Sequence[int], max_group: int, workspace: Workspace
    ) -> "AlignDocuments":
        """Plans the task for one document of each side."""
        items = [
            (
                side.texts(number),
                side.paragraph_starts(number),
                side.sentence_numbers(number).tolist(),
            )
            for side, number in zip(sides, documents, strict=True)
        ]
        return cls.plan(
            items,
            workspace.encoder,
            workspace.folder,
            tuple(list(side.vectors.parts) for side in sides),
            max_group,
            settings=(_METHOD_VERSION, max_group, shipped("aligner")),
            size=sum(len(texts) for texts, _, _ in items),
        )

    def _documents(self) -> list[EmbeddedDocument]:
        """Loads the two documents' sentences with their vectors."""
        documents = []
        for parts, (texts, paragraphs, numbers) in zip(self.parts, self.items(), strict=True):
            vectors = unit_rows(Vectors(parts).take(np.array(numbers)))
            lengths = np.array([*map(len, texts)], np.float32)
            documents.append(EmbeddedDocument(vectors, lengths, texts, paragraphs))
        return documents

    def run(self, advance: Advance) -> None:
        """Runs the aligner, tests whether the documents are related, and writes the groups."""
        source, target = self._documents()
        embedder, groups = self.encoder.embedder(), []
        has_token_states = embedder.model.config.layers > 1
        token_states = functools.partial(middle_states, embedder) if has_token_states else None
        for group in aligned_groups(source, target, token_states, self.max_group):
            groups.append(group)
            advance(len(group.source) + len(group.target))
        table = [
            [len(rows), len(columns), *np.nan_to_num(scores, nan=UNPAIRED).tolist()]
            for rows, columns, *scores in without_chance_pairs(source, target, groups)
        ]
        storage.write_bytes(self.output, json.dumps(table).encode())

    def result(self) -> np.ndarray:
        """Reads a row for each group, in order: its two sizes, its cosine and its confidence."""
        return np.array(storage.read_json(self.output))
