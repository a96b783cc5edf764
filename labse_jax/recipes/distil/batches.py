"""Draws a student's training batches from text in memory. Each follows from its step alone."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from labse_jax.config.settings import Distilling
from labse_jax.recipes.distil.text import StudentText
from labse_jax.training.interfaces import Position

# Examples are drawn in runs of this many neighbours. Those are often from one document, and so
# are hard negatives for each other. Set by judgement.
_RUN_LENGTH = 8


class UsedTokens(NamedTuple):
    """The tokens that occur in the training text, which alone get a trained correction.

    Attributes:
        ids: [used tokens], their sorted ids.
        row_of: [vocab_size], each one's index in `ids`.
        features: [used tokens, teacher width], their vectors from `TokenFeatures`.
        weights: [used tokens], their weights in a sentence's sum.
    """

    ids: np.ndarray
    row_of: np.ndarray
    features: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class StudentStream:
    """Batches that each come from one language or pair, so that the language is no help in ranking.

    Attributes:
        texts: The text of each language or pair.
        tokens: The tokens that occur in it.
        settings: The batch size, the length and the token dropout.
        teacher_dimension: The size of the teacher's sentence embeddings.
        temperature: A text is drawn in proportion to `size ** (1 / temperature)`.
        seed: Seeds all draws.
    """

    texts: Sequence[StudentText]
    tokens: UsedTokens
    settings: Distilling
    teacher_dimension: int
    temperature: float
    seed: int

    def batches(self, position: Position) -> Iterator[tuple[Any, Position]]:
        """Yields batches of weighted tokens from `position` on, each with the next position."""
        first_step = int(position["batches"][0]) if position else 0
        for step in itertools.count(first_step):
            yield self._build_batch(step), {"batches": np.array([step + 1])}

    def _build_batch(self, step: int) -> dict[str, np.ndarray]:
        """Draws a step's global batch with token dropout, and builds this host's share of it.

        Returns:
            `tokens` and `weights`, [examples, 2, length]; `sums`, [examples, 2, teacher width], the
            weighted sum of each side's token features; `teacher`, the teacher's embeddings, or
            zeros for pairs; and `examples`, the indices that were drawn.
        """
        random = np.random.default_rng([self.seed, step])
        size = self.settings.batch_size
        text, examples = self._draw_examples(random)
        is_kept = random.random((size, 2, self.settings.length)) >= self.settings.token_dropout
        host_share = np.array_split(np.arange(size), jax.process_count())[jax.process_index()]
        examples = examples[host_share]
        tokens, weights = self._look_up_tokens(text, examples, is_kept[host_share])
        if text.group.is_parallel:
            teacher = np.zeros((len(examples), self.teacher_dimension), np.float32)
        else:
            teacher = text.teacher_embeddings.take(examples)
        return {
            "tokens": tokens,
            "weights": weights,
            "sums": self._sum_features(tokens, weights),
            "teacher": teacher,
            "examples": examples,
        }

    def _draw_examples(self, random: np.random.Generator) -> tuple[StudentText, np.ndarray]:
        """Draws one text by temperature sampling, and a batch of runs of its examples."""
        rates = np.array([text.size for text in self.texts]) ** (1 / self.temperature)
        text = self.texts[random.choice(len(rates), p=rates / rates.sum())]
        run, offset = np.divmod(np.arange(self.settings.batch_size), _RUN_LENGTH)
        run_starts = random.integers(text.size, size=self.settings.batch_size)
        return text, ((run_starts[run] + offset) % text.size).astype(np.int32)

    def _look_up_tokens(
        self, text: StudentText, examples: np.ndarray, is_kept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gathers each example's tokens, as rows among the used ones, and their weights.

        Both are [examples, 2, length]. The weight is 0 for padding, for a token that `is_kept`
        drops, and for the second side of monolingual text.
        """
        tokens = np.zeros(is_kept.shape, np.int32)
        weights = np.zeros(is_kept.shape, np.float32)
        for side, matrix in enumerate(text.sides):
            positions = matrix.indptr[examples, None] + np.arange(self.settings.length)
            is_present = (positions < matrix.indptr[examples + 1, None]) & is_kept[:, side]
            tokens[:, side] = self.tokens.row_of[matrix.indices.take(positions, mode="clip")]
            weights[:, side] = np.where(is_present, self.tokens.weights[tokens[:, side]], 0)
        return tokens, weights

    def _sum_features(self, tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Computes each side's weighted sum of token features, by sparse matrix multiplication."""
        examples, sides, length = tokens.shape
        row_starts = np.arange(0, tokens.size + 1, length)
        shape = (examples * sides, len(self.tokens.ids))
        matrix = scipy.sparse.csr_array((weights.flatten(), tokens.flatten(), row_starts), shape)
        matrix.eliminate_zeros()
        return np.asarray(matrix @ self.tokens.features).reshape(examples, sides, -1)
