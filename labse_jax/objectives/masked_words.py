"""Masked language modelling (MLM) and translation language modelling (TLM).

They are one objective on different data: in TLM, a sequence is a sentence and its translation.

References:
    Devlin et al. (2019), "BERT: Pre-training of Deep Bidirectional Transformers for Language
    Understanding".
    Conneau and Lample (2019), "Cross-lingual Language Model Pretraining".
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from labse_jax.losses.masked_lm import chunked_cross_entropy
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import MaskedLMHead, body_class, init_params
from labse_jax.models.matmul import mixed_precision_einsum
from labse_jax.objectives.embedding import dropout_rngs, packed_spec
from labse_jax.sharding.layout import Layout, Params
from labse_jax.sharding.table import gather_chunk, look_up, padded_rows, split_into_chunks
from labse_jax.tokens.packing import MaskedShape, Packed


@dataclass(frozen=True)
class MaskedWords:
    """The MLM and TLM objective: softmax cross-entropy of the original token at each mask.

    In its batches, a slot stands for a masked token, not for a sentence. `rows.starts` holds its
    flat index, and `labels` its original id, or -1 in an unused slot.
    """

    config: EncoderConfig
    layout: Layout
    shape: MaskedShape

    def batch_spec(self) -> dict[str, Any]:
        """Returns the shapes of a global batch."""
        shape = self.shape
        slots = shape.rows * shape.masked
        rows = packed_spec((self.layout.groups,), shape.rows, shape.length, slots)
        return {"rows": rows, "labels": rows.starts}

    def init(self, key: jax.Array) -> Params:
        """Initialises the embedding matrix, the encoder and the MLM head at random."""
        return init_params(self.config, key, padded_rows(self.config.vocab_size))

    def loss(
        self, params: Params, batch: Any, key: jax.Array | None
    ) -> tuple[jax.Array, dict[str, Any]]:
        """Computes the mean loss per masked token, and metrics. Without `key`, dropout is off."""
        rows, labels = batch["rows"], batch["labels"]
        hidden = self._encode_masked_tokens(params, rows, key)
        losses, is_correct = self._cross_entropy(params, hidden, labels)
        is_masked = labels >= 0
        masked_count = jnp.maximum(is_masked.sum(), 1)
        loss = jnp.where(is_masked, losses, 0).sum() / masked_count
        metrics = {
            "accuracy": (is_correct & is_masked).sum() / masked_count,
            "examples": rows.segments.max(axis=(1, 2)).sum(),
            "tokens": (rows.segments > 0).sum(),
        }
        return loss, metrics

    def _encode_masked_tokens(self, params: Params, rows: Packed, key: jax.Array | None) -> Any:
        """Computes the [groups, slots, width] inputs of the output layer, at the masks only."""
        config, layout = self.config, self.layout
        body_params, head_params = layout.gather_for_compute(
            (params["encoder"]["body"], params["mlm_head"])
        )
        token_embeddings = look_up(layout, params["table"], rows.tokens, config.dtype)
        states = body_class(config)(config, train=key is not None).apply(
            {"params": body_params}, token_embeddings, rows, rows.starts, rngs=dropout_rngs(key)
        )
        states = jax.lax.with_sharding_constraint(states, layout.by_group)
        return MaskedLMHead(config).apply({"params": head_params}, states)

    def _cross_entropy(
        self, params: Params, hidden: jax.Array, labels: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Applies the tied output layer in chunks. Returns each slot's loss and correctness."""
        config, layout = self.config, self.layout

        def compute_logits(chunk: Any) -> tuple[jax.Array, jax.Array]:
            embeddings, bias, token_ids = (gather_chunk(layout, array) for array in chunk)
            # The rows that pad the embedding matrix get no probability.
            bias = jnp.where(token_ids < config.vocab_size, bias, -1e30)
            logits = mixed_precision_einsum("gsd,vd->gsv", hidden, embeddings, config.dtype)
            return logits + bias, token_ids

        per_token_id = params["table"], params["mlm_bias"], jnp.arange(len(params["table"]))
        chunks = tuple(split_into_chunks(layout, array) for array in per_token_id)
        return chunked_cross_entropy(compute_logits, chunks, labels)
