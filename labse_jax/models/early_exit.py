"""BERT one layer at a time, so that a caller can stop early, and later go on from the saved states.

After an early exit, the other tokens' states stay as they are and only `[CLS]` goes through the
remaining layers, which gives an approximate sentence embedding for the cost of about one token.
For the last layer alone, that is exact.

The functions take parts of `EncoderModule`'s parameters. The package's docstring explains the axis
letters.
"""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.models.attention import gather_tokens, segment_mask
from labse_jax.models.blocks import EncoderBlock, FeedForward
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import BertBody, apply_head, mean_pool
from labse_jax.models.layers import Dense, layer_norm
from labse_jax.models.matmul import mixed_precision_einsum
from labse_jax.sharding.layout import Params
from labse_jax.tokens.packing import Packed


class FrozenTokens(NamedTuple):
    """For each slot, the states of its row, and a mask of its own tokens other than `[CLS]`."""

    states_GSLD: jax.Array
    mask_GSL: jax.Array


class KeyValueWeights(NamedTuple):
    """A layer's key and value projections, by head. A key's bias cancels in the softmax."""

    key_HKD: jax.Array | np.ndarray
    value_HDK: jax.Array | np.ndarray
    value_bias_HK: jax.Array | np.ndarray

    @classmethod
    def from_fused(cls, qkv: Params, heads: int) -> "KeyValueWeights":
        """Takes them out of the stored query-key-value projection, laid out as in `split_heads`."""
        kernel = qkv["kernel"].reshape(len(qkv["kernel"]), heads, 3, -1)
        bias = qkv["bias"].reshape(heads, 3, -1)
        return cls(
            kernel[:, :, 1].transpose(1, 2, 0), kernel[:, :, 2].transpose(1, 0, 2), bias[:, 2]
        )


class _FirstTokenBlock(nn.Module):
    """`EncoderBlock` for `[CLS]` alone, with the same parameters.

    With one query, no token needs a key or a value: `q . (x W_k) = (W_k q) . x`, and
    `sum_i p_i (x_i W_v) = (sum_i p_i x_i) W_v`. This is the weight absorption of multi-head latent
    attention (DeepSeek-AI, 2024, "DeepSeek-V2").
    """

    config: EncoderConfig

    @nn.compact
    def __call__(
        self, x_GSD: jax.Array, others: FrozenTokens, weights: KeyValueWeights
    ) -> jax.Array:
        config = self.config
        feed_forward = FeedForward(config)
        nn.share_scope(self, feed_forward)
        qkv = Dense(3 * config.width, config.dtype, name="qkv")(x_GSD)
        query_GSHK = qkv.reshape(*x_GSD.shape[:2], config.heads, 3, -1)[..., 0, :]
        context = _attend_with_one_query(query_GSHK, x_GSD, others, weights, config.dtype)
        attended = Dense(config.width, config.dtype, name="attention_out")(context)
        x_GSD = layer_norm(config, "attention_norm")(x_GSD + attended)
        return layer_norm(config, "output_norm")(x_GSD + feed_forward(x_GSD))


def _attend_with_one_query(
    query_GSHK: jax.Array,
    own_GSD: jax.Array,
    others: FrozenTokens,
    weights: KeyValueWeights,
    dtype: str,
) -> jax.Array:
    """Lets `[CLS]` attend to its own state and to the frozen ones. Returns [G, S, D]."""

    def einsum(equation: str, left: jax.Array, right: jax.Array | np.ndarray) -> jax.Array:
        return mixed_precision_einsum(equation, left, jnp.asarray(right), dtype)

    scaled_query = query_GSHK * query_GSHK.shape[-1] ** -0.5
    folded_GSHD = einsum("gshk,hkd->hgsd", scaled_query, weights.key_HKD).transpose(1, 2, 0, 3)
    own_logit = (folded_GSHD * own_GSD[:, :, None]).sum(-1, keepdims=True)
    other_logits = einsum("gshd,gsld->gshl", folded_GSHD, others.states_GSLD)
    other_logits += jnp.where(others.mask_GSL[:, :, None], 0, -1e30)
    probabilities = jax.nn.softmax(jnp.concatenate([own_logit, other_logits], axis=-1))
    mixed_GSHD = probabilities[..., :1] * own_GSD[:, :, None] + einsum(
        "gshl,gsld->gshd", probabilities[..., 1:], others.states_GSLD
    )
    context_GSHK = einsum("gshd,hdk->hgsk", mixed_GSHD, weights.value_HDK).transpose(1, 2, 0, 3)
    return (context_GSHK + weights.value_bias_HK).reshape(own_GSD.shape)


class _Head(nn.Module):
    """The layers after pooling, under the names that they have in `EncoderModule`."""

    config: EncoderConfig

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return apply_head(self.config, x)


def input_layer(
    config: EncoderConfig, body: Params, token_embeddings_GRLD: jax.Array, rows: Packed
) -> jax.Array:
    """Adds the position embeddings and normalises, which gives the first block's input."""
    without_blocks = dataclasses.replace(config, layers=0, pooling="mean")
    return jnp.asarray(
        BertBody(without_blocks).apply({"params": body}, token_embeddings_GRLD, rows)
    )


def block(
    config: EncoderConfig, layer: Params, x_GRLD: jax.Array, segments_GRL: jax.Array
) -> jax.Array:
    """Runs all tokens through the block whose parameters are `layer`."""
    mask_GRQL = segment_mask(segments_GRL, segments_GRL)
    return jnp.asarray(EncoderBlock(config, False).apply({"params": layer}, x_GRLD, mask_GRQL))


def freeze(
    config: EncoderConfig, x_GRLD: jax.Array, rows: Packed
) -> tuple[jax.Array, FrozenTokens]:
    """Parts hidden states into each slot's [G, S, D] `[CLS]` state and the tokens it attends to."""
    row_GS = rows.starts // x_GRLD.shape[2]
    take_rows = jax.vmap(lambda by_row, indices: by_row[indices])
    segment_of_slot = jnp.arange(1, row_GS.shape[1] + 1)[:, None]
    is_own = take_rows(rows.segments, row_GS) == segment_of_slot
    mask_GSL = is_own & (take_rows(rows.positions, row_GS) > 0)
    states_GSLD = take_rows(x_GRLD, row_GS)
    if config.dtype == "bfloat16":
        states_GSLD = states_GSLD.astype(jnp.bfloat16)
    return gather_tokens(x_GRLD, rows.starts), FrozenTokens(states_GSLD, mask_GSL)


def first_token_block(
    config: EncoderConfig,
    layer: Params,
    weights: KeyValueWeights,
    x_GSD: jax.Array,
    others: FrozenTokens,
) -> jax.Array:
    """Runs `[CLS]` alone through the block whose parameters are `layer`."""
    return jnp.asarray(_FirstTokenBlock(config).apply({"params": layer}, x_GSD, others, weights))


def output_layers(config: EncoderConfig, head: Params, x: jax.Array, rows: Packed) -> jax.Array:
    """Computes sentence embeddings from [G, S, D] `[CLS]` states, or else from all states' mean."""
    if config.pooling == "mean":
        x = jax.vmap(mean_pool)(x, rows)
    return jnp.asarray(_Head(config).apply({"params": head}, x))
