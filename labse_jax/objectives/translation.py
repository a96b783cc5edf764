"""The translation model's objective: next-token prediction with teacher forcing."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from labse_jax.losses.translation import smoothed_cross_entropy
from labse_jax.models.config import EncoderConfig
from labse_jax.models.matmul import mixed_precision_einsum
from labse_jax.models.translation import Transformer, init_translation_params
from labse_jax.objectives.embedding import dropout_rngs, packed_spec
from labse_jax.sharding.layout import Layout, Params
from labse_jax.sharding.table import padded_rows


@dataclass(frozen=True)
class TranslationObjective:
    """Trains an encoder-decoder Transformer with label-smoothed cross-entropy.

    Attributes:
        config: The architecture. Its `max_positions` is also the length of a packed row.
        layout: The mesh.
        rows: The rows of sources in each group of a batch. There are as many of targets.
        smoothing: The label smoothing.
    """

    config: EncoderConfig
    layout: Layout
    rows: int
    smoothing: float = 0.0

    def batch_spec(self) -> dict[str, Any]:
        """Returns the shapes of a global batch."""
        side = packed_spec((self.layout.groups,), self.rows, self.config.max_positions, slots=0)
        return {"source": side, "target": side}

    def init(self, key: jax.Array) -> Params:
        """Initialises the embedding matrix and the Transformer at random."""
        return init_translation_params(self.config, key, padded_rows(self.config.vocab_size))

    def token_losses(
        self, params: Params, batch: Any, key: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """Computes the cross-entropy of each target token. Without `key`, dropout is off.

        Returns:
            The losses with label smoothing, and those without. Both are [groups, rows, length],
            and zero at padding.
        """
        config, layout = self.config, self.layout
        source, target = batch["source"], batch["target"]
        # Unlike a sentence encoder's, this embedding matrix is small enough to replicate.
        embedding_matrix = jax.lax.with_sharding_constraint(params["table"], layout.replicated)
        embedding_matrix = embedding_matrix[: config.vocab_size]
        variables = {"params": layout.gather_for_compute(params["layers"])}
        states = Transformer(config, train=key is not None).apply(
            variables, embedding_matrix, source, target, rngs=dropout_rngs(key)
        )
        states = jax.lax.with_sharding_constraint(states, layout.by_group)
        einsum = functools.partial(mixed_precision_einsum, dtype=config.dtype)
        smoothed, plain = smoothed_cross_entropy(
            states, embedding_matrix, target.tokens, self.smoothing, einsum
        )
        return jnp.where(target.segments > 0, smoothed, 0), jnp.where(target.segments > 0, plain, 0)

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        """Computes the mean label-smoothed cross-entropy per target token, and metrics."""
        smoothed, plain = self.token_losses(params, batch, key)
        segments = batch["target"].segments
        tokens = (segments > 0).sum()
        loss = smoothed.sum() / jnp.maximum(tokens, 1)
        metrics = {
            "cross_entropy": plain.sum() / jnp.maximum(tokens, 1),
            "examples": segments.max(axis=(1, 2)).sum(),
            "tokens": tokens,
        }
        return loss, metrics
