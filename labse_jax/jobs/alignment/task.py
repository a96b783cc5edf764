"""The tasks that align one pair of documents: from their stored embeddings, or with early exit."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import threadpoolctl

from labse_jax import storage
from labse_jax.bitext.alignment import AlignedGroup, EmbeddedDocument, aligned_groups
from labse_jax.bitext.alignment.early_exit import reliable_first_pass, with_estimated_cosines
from labse_jax.bitext.alignment.relatedness import without_chance_pairs
from labse_jax.bitext.alignment.token_encoder import TokenEncoder, has_token_states
from labse_jax.bitext.weights import shipped
from labse_jax.formats.pair_output import UNPAIRED
from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.jobs.alignment.sides import Side
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.stages import Advance

# Raised when the same weights come to give other groups, so that no stored result is reused.
_METHOD_VERSION = 3
# With early exit, about this much of the time goes to encoding all sentences to the low layer.
_ENCODING_SHARE = 0.75

_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)


@dataclass(frozen=True)
class _AlignmentTask(TextTask):
    """A task whose result is a table of groups."""

    OUTPUT = "groups/{}.json"

    max_group: int

    def groups(self, advance: Advance) -> list[AlignedGroup]:
        """Aligns the documents."""
        raise NotImplementedError

    def run(self, advance: Advance) -> None:
        """Writes the table."""
        # The aligner multiplies thousands of small matrices. BLAS threads gain nothing on those,
        # and spin between them on the cores that the encoder needs.
        with _thread_pools().limit(limits=1, user_api="blas"):
            groups = self.groups(advance)
        table = [
            [len(rows), len(columns), cosine if rows and columns else UNPAIRED, confidence]
            for rows, columns, cosine, confidence in groups
        ]
        storage.write_bytes(self.output, json.dumps(table).encode())

    def result(self) -> np.ndarray:
        """Reads a row for each group, in order: its two sizes, its cosine and its confidence."""
        return np.array(storage.read_json(self.output))


def _document(vectors: np.ndarray, texts: list[str], paragraphs: list[bool]) -> EmbeddedDocument:
    return EmbeddedDocument(vectors, np.array([*map(len, texts)], np.float32), texts, paragraphs)


@dataclass(frozen=True)
class AlignDocuments(_AlignmentTask):
    """Aligns two documents. `parts` are the files with each side's sentence vectors."""

    parts: tuple[list[Part], ...]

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
            max_group,
            tuple(list(side.vectors.parts) for side in sides),
            settings=(_METHOD_VERSION, max_group, shipped("aligner")),
            size=sum(len(texts) for texts, _, _ in items),
        )

    def groups(self, advance: Advance) -> list[AlignedGroup]:
        """Runs the aligner, and tests whether the documents are related."""
        source, target = (
            _document(unit_rows(Vectors(parts).take(np.array(numbers))), texts, paragraphs)
            for parts, (texts, paragraphs, numbers) in zip(self.parts, self.items(), strict=True)
        )
        embedder, groups = self.encoder.embedder(), []
        encoder = TokenEncoder(embedder) if has_token_states(embedder) else None
        for group in aligned_groups(source, target, encoder, self.max_group):
            groups.append(group)
            advance(len(group.source) + len(group.target))
        return list(without_chance_pairs(source, target, groups))


@dataclass(frozen=True)
class AlignWithEarlyExit(_AlignmentTask):
    """Encodes and aligns two documents. The table is empty if they need the full depth."""

    @classmethod
    def for_sides(
        cls, sides: Sequence[Side], max_group: int, workspace: Workspace
    ) -> "AlignWithEarlyExit":
        """Plans the task for two sides of one document each."""
        return cls.plan(
            [(side.texts(0), side.paragraph_starts(0)) for side in sides],
            workspace.encoder,
            workspace.folder,
            max_group,
            settings=(_METHOD_VERSION, max_group, shipped("early_aligner")),
            size=sum(map(len, sides)),
        )

    def groups(self, advance: Advance) -> list[AlignedGroup]:
        """Aligns from a low layer's states, going on from them where groups are in doubt."""
        embedder = self.encoder.embedder()
        encoder = TokenEncoder(embedder)
        documents = []
        for texts, paragraphs in self.items():
            vectors = encoder.mean_states(texts, lambda done: advance(_ENCODING_SHARE * done))
            documents.append(_document(vectors, texts, paragraphs))
        source, target = documents
        first_pass = reliable_first_pass(source, target)
        if first_pass is None:
            advance((1 - _ENCODING_SHARE) * self.size)
            return []
        encoder.warn()
        groups, weights = [], shipped("early_aligner")
        for group in aligned_groups(source, target, encoder, self.max_group, weights, first_pass):
            groups.append(group)
            advance((1 - _ENCODING_SHARE) * (len(group.source) + len(group.target)))
        return with_estimated_cosines(source, target, groups, embedder)
