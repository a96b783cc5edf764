"""Scores sentence pairs by a translation model's log-likelihood, `log p(target | source)`."""

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from labse_jax.objectives.translation import TranslationObjective
from labse_jax.sharding.layout import Params
from labse_jax.tokens.packing import Ids, Packed, TwinPacker, stack_twins
from labse_jax.tokens.pieces import END, PAD, SentencePieces


class Likelihood:
    """Tokenises and packs pairs once, so that they can be scored under several sets of weights.

    Attributes:
        tokens: [pairs], the number of scored tokens in each target.
        cut_pairs: The number of pairs with a side that was truncated.
    """

    def __init__(
        self,
        objective: TranslationObjective,
        pieces: SentencePieces,
        pairs: Sequence[Sequence[str]],
    ) -> None:
        """Prepares the batches.

        Args:
            objective: Gives the model's architecture, the mesh and the size of a batch.
            pieces: The model's tokenizer.
            pairs: Each pair's source and target text.
        """
        self._objective = objective
        max_length = objective.config.max_positions
        sources = pieces.first_ids([pair[0] for pair in pairs], max_length)
        targets = pieces.first_ids([pair[1] for pair in pairs], max_length)
        self.cut_pairs = 0
        sequences: list[tuple[Ids, Ids]] = []
        for source, target in zip(sources, targets, strict=True):
            if max_length in (len(source), len(target)):
                self.cut_pairs += 1
            # As in training, a truncated source keeps its end token, and a truncated target not.
            sequences.append(([*source[: max_length - 1], END], [*target, END][:max_length]))
        self.tokens = np.array([len(target) for _, target in sequences])
        self._batches = list(_pack_in_order(objective, sequences))

    def log_probabilities(self, params: Params) -> np.ndarray:
        """Computes each pair's `log p(target | source)` in nats, summed over the target tokens."""
        layout = self._objective.layout
        pair_losses: list[np.ndarray] = [np.zeros(0)]
        for batch in self._batches:
            losses = _token_losses(self._objective, params, layout.place(batch, layout.by_group))
            groups = zip(batch["target"].segments, np.asarray(losses), strict=True)
            for segments, group_losses in groups:
                by_segment = np.bincount(segments.ravel(), weights=group_losses.ravel())
                pair_losses.append(by_segment[1:])  # Segment 0 is the padding.
        return -np.concatenate(pair_losses)


def _pack_in_order(
    objective: TranslationObjective, pairs: Sequence[tuple[Ids, Ids]]
) -> Iterator[dict[str, Packed]]:
    """Packs pairs into batches, so that their order by batch, group and slot is the input order."""
    unpacked = collections.deque(pairs)
    while unpacked:
        packers = [
            TwinPacker(objective.rows, objective.config.max_positions)
            for _ in range(objective.layout.groups)
        ]
        for packer in packers:
            while unpacked and packer.add(*unpacked[0]):
                unpacked.popleft()
        yield stack_twins(packers, PAD)


@functools.partial(jax.jit, static_argnums=0)
def _token_losses(objective: TranslationObjective, params: Params, batch: Any) -> jax.Array:
    """Computes each target token's cross-entropy without label smoothing, on every device."""
    _, losses = objective.token_losses(params, batch)
    return jax.lax.with_sharding_constraint(losses, objective.layout.replicated)
