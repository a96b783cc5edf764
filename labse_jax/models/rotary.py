"""The pre-norm Transformer with rotary positions and gated feed-forward networks.

ModernBERT, Qwen3 and Gemma 3 are variants of it, which `RotaryConfig` describes. Its dense layers
have BERT's names, so the same sharding rules apply. The package's docstring explains the axis
letters.

References:
    Su et al. (2021), "RoFormer: Enhanced Transformer with Rotary Position Embedding".
    Shazeer (2020), "GLU Variants Improve Transformer".
    Ainslie et al. (2023), "GQA: Training Generalized Multi-Query Transformer Models".
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.models.attention import (
    AttentionMemory,
    attend,
    gather_tokens,
    map_query_blocks,
    segment_mask,
)
from labse_jax.models.config import EncoderConfig, RotaryConfig, RotaryLayer
from labse_jax.models.dropout import Dropout
from labse_jax.models.layers import Dense, gelu
from labse_jax.tokens.packing import Packed

_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": gelu,
    "gelu_pytorch_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "silu": jax.nn.silu,
}
# The names that `RotaryConfig.activation` may have, which are those of `transformers`.
ACTIVATION_NAMES = tuple(_ACTIVATIONS)


def _variant(config: EncoderConfig) -> RotaryConfig:
    assert config.rotary is not None
    return config.rotary


def _norm(config: EncoderConfig, name: str) -> nn.Module:
    """Creates an RMS normalisation, or a layer normalisation without a bias."""
    if _variant(config).has_rms_norm:
        return nn.RMSNorm(config.norm_epsilon, name=name)
    return nn.LayerNorm(config.norm_epsilon, use_bias=False, use_fast_variance=False, name=name)


def _dense(config: EncoderConfig, features: int, name: str) -> Dense:
    return Dense(features, config.dtype, has_bias=False, name=name)


def rotate(x_GRHLK: jax.Array, positions_GRL: jax.Array, theta: float) -> jax.Array:
    """Turns each pair of features `i` and `i + K / 2` by `position * theta ** (-2i / K)`."""
    head_size = x_GRHLK.shape[-1]
    frequencies = 1 / np.float32(theta) ** (
        np.arange(0, head_size, 2, dtype=np.float32) / head_size
    )
    angles = positions_GRL[:, :, None, :, None] * frequencies
    cosine, sine = jnp.cos(angles), jnp.sin(angles)
    first, second = jnp.split(x_GRHLK, 2, axis=-1)
    return jnp.concatenate([first * cosine - second * sine, second * cosine + first * sine], -1)


def _attend_within_sentences(
    config: EncoderConfig,
    window: int | None,
    query_GRHLK: jax.Array,
    key_GRHLK: jax.Array,
    value_GRHLK: jax.Array,
    segments_GRL: jax.Array,
) -> jax.Array:
    """Attends within each sentence and within `window`, giving [G, R, L, H, K].

    A block of queries reads only the keys that its window reaches, and builds only its own part of
    the mask. In a long row, a layer with a window therefore costs time in proportion to the length.
    """
    length = segments_GRL.shape[-1]
    reach = length if window is None else window

    def attend_block(first_query: Any, queries: int) -> jax.Array:
        keys = min(queries + 2 * reach, length)
        first_key = jnp.clip(first_query - reach, 0, length - keys)

        def own_queries(x: jax.Array, axis: int) -> jax.Array:
            return jax.lax.dynamic_slice_in_dim(x, first_query, queries, axis)

        def own_keys(x: jax.Array, axis: int) -> jax.Array:
            return jax.lax.dynamic_slice_in_dim(x, first_key, keys, axis)

        distance_QL = (first_query + jnp.arange(queries))[:, None] - (first_key + jnp.arange(keys))
        mask = segment_mask(own_queries(segments_GRL, 2), own_keys(segments_GRL, 2))
        mask &= jnp.abs(distance_QL) <= reach
        if _variant(config).is_causal:
            mask &= distance_QL >= 0
        memory = AttentionMemory(own_keys(key_GRHLK, 3), own_keys(value_GRHLK, 3), mask)
        return attend(own_queries(query_GRHLK, 3), memory, config.dtype)

    return map_query_blocks(attend_block, length)


class RotaryBlock(nn.Module):
    """Grouped-query self-attention and a gated feed-forward network. `train` turns dropout on."""

    config: EncoderConfig
    layer: RotaryLayer
    train: bool = False

    @nn.compact
    def __call__(
        self, x: jax.Array, rows: Packed, output_indices_GS: jax.Array | None = None
    ) -> jax.Array:
        """Maps [G, R, L, D] hidden states to the same shape, or to [G, S, D] at the indices."""
        config, variant = self.config, _variant(self.config)
        dropout = Dropout(config.dropout, self.train)

        normalised = _norm(config, "attention_norm")(x) if self.layer.normalises_input else x
        context = self._self_attention(normalised, rows)
        if output_indices_GS is not None:
            context = gather_tokens(context, output_indices_GS)
            x = gather_tokens(x, output_indices_GS)
        attended = _dense(config, config.width, "attention_out")(context)
        if variant.normalises_outputs:
            attended = _norm(config, "attention_out_norm")(attended)
        x = x + dropout(attended)

        normalised = _norm(config, "feed_forward_norm")(x)
        gate = _dense(config, config.feed_forward, "gate")(normalised)
        hidden = _dense(config, config.feed_forward, "expand")(normalised)
        activation = _ACTIVATIONS[variant.activation]
        output = _dense(config, config.width, "contract")(activation(gate) * hidden)
        if variant.normalises_outputs:
            output = _norm(config, "feed_forward_out_norm")(output)
        return x + dropout(output)

    def _self_attention(self, x_GRLD: jax.Array, rows: Packed) -> jax.Array:
        """Computes every token's context, with all heads in the last axis.

        The outputs of `qkv` are ordered by key-value head, each with its queries, its key and its
        value, so that a tensor-parallel shard holds whole heads.
        """
        config, variant = self.config, _variant(self.config)
        tokens, head_size = x_GRLD.shape[:3], variant.head_size
        queries_per_key = config.heads // variant.key_value_heads
        outputs = (config.heads + 2 * variant.key_value_heads) * head_size
        qkv = _dense(config, outputs, "qkv")(x_GRLD)
        qkv = qkv.reshape(*tokens, variant.key_value_heads, queries_per_key + 2, head_size)
        query = qkv[..., :-2, :].reshape(*tokens, config.heads, head_size).swapaxes(2, 3)
        key, value = qkv[..., -2, :].swapaxes(2, 3), qkv[..., -1, :].swapaxes(2, 3)
        if variant.normalises_queries_and_keys:
            query, key = _norm(config, "query_norm")(query), _norm(config, "key_norm")(key)
        query = rotate(query, rows.positions, self.layer.theta) * variant.query_scale
        key = rotate(key, rows.positions, self.layer.theta)
        key, value = (jnp.repeat(array, queries_per_key, axis=2) for array in (key, value))
        context = _attend_within_sentences(
            config, self.layer.window, query, key, value, rows.segments
        )
        return context.reshape(*tokens, -1)


class RotaryBody(nn.Module):
    """The model without its embedding matrix. It is called like `BertBody`.

    `first_states` and `last_states` serve a caller that runs the other blocks one at a time.
    """

    config: EncoderConfig
    train: bool = False

    def setup(self) -> None:
        """Creates the blocks, and the normalisations before and after them."""
        config, variant = self.config, _variant(self.config)
        block_class = nn.remat(RotaryBlock) if config.remat else RotaryBlock
        # Flax names the items of this list `layer_0`, `layer_1` and so on.
        self.layer = [block_class(config, x, self.train) for x in variant.layers[: config.layers]]
        self.input_norm = _norm(config, "input_norm")
        self.final_norm = _norm(config, "final_norm")
        self.dropout = Dropout(config.dropout, self.train)

    def __call__(
        self,
        token_embeddings_GRLD: jax.Array,
        rows: Packed,
        output_indices_GS: jax.Array | None = None,
    ) -> jax.Array:
        """Computes the final hidden states: [G, R, L, D], or [G, S, D] at the flat indices."""
        x = self.first_states(token_embeddings_GRLD)
        for block in self.layer[:-1]:
            x = block(x, rows)
        return self.last_states(x, rows, output_indices_GS)

    def first_states(self, token_embeddings_GRLD: jax.Array) -> jax.Array:
        """Scales or normalises the token embeddings, which gives the first block's input."""
        variant = _variant(self.config)
        x = token_embeddings_GRLD * variant.embedding_scale
        return self.dropout(self.input_norm(x) if variant.normalises_embeddings else x)

    def last_states(
        self, x_GRLD: jax.Array, rows: Packed, output_indices_GS: jax.Array | None
    ) -> jax.Array:
        """Applies the last block and the final normalisation."""
        return self.final_norm(self.layer[-1](x_GRLD, rows, output_indices_GS))
