"""The task that aligns one pair of documents."""

import functools
import json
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
from labse_jax.jobs.bitext.embedding import NamedEncoder
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.outputs import is_done
from labse_jax.tasks.stages import Advance, key_of

# Raised when the same weights come to give other groups, so that no stored result is reused.
_METHOD = 2


@dataclass(frozen=True)
class AlignDocuments:
    encoder: NamedEncoder
    parts: tuple[list[Part], ...]
    max_group: int
    text: str
    output: str
    size: int

    @classmethod
    def of(
        cls, documents: list[tuple[Side, int]], encoder: NamedEncoder, max_group: int, folder: str
    ) -> "AlignDocuments":
        sides = [(x.texts(n), x.paragraphs(n), x.distinct(n).tolist()) for x, n in documents]
        content = json.dumps(sides, ensure_ascii=False).encode()
        key = key_of(encoder.key(content), _METHOD, max_group, shipped("aligner"))
        parts = tuple(list(side.vectors.parts) for side, _ in documents)
        paths = f"{folder}/text/{key}.json", f"{folder}/groups/{key}.json"
        task = cls(encoder, parts, max_group, *paths, sum(len(side[0]) for side in sides))
        if not is_done(task):
            storage.write_bytes(task.text, content)
        return task

    def run(self, advance: Advance) -> None:
        source, target = (
            EmbeddedDocument(
                unit_rows(Vectors(parts).take(np.array(rows))),
                np.array([*map(len, texts)], np.float32),
                texts,
                paragraphs,
            )
            for parts, (texts, paragraphs, rows) in zip(
                self.parts, storage.read_json(self.text), strict=True
            )
        )
        embedder, groups = self.encoder.embedder(), []
        has_middle = embedder.model.config.layers > 1
        words = functools.partial(middle_states, embedder) if has_middle else None
        for group in aligned_groups(source, target, words, self.max_group):
            groups.append(group)
            advance(len(group.source) + len(group.target))
        table = [
            [len(rows), len(columns), *np.nan_to_num(scores, nan=UNPAIRED).tolist()]
            for rows, columns, *scores in without_chance_pairs(source, target, groups)
        ]
        storage.write_bytes(self.output, json.dumps(table).encode())

    def result(self) -> np.ndarray:
        """For each group in order: its two sizes, its cosine and its confidence."""
        return np.array(storage.read_json(self.output))
