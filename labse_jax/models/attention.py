"""Multi-head scaled dot-product attention (Vaswani et al., 2017) over packed rows.

It is written out, because `jax.nn.dot_product_attention` has no dropout of the attention weights,
and its fused kernel needs a GPU. Where that kernel can run, it does. The package's docstring
explains the axis letters.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from labse_jax.models import fused_attention
from labse_jax.models.config import EncoderConfig
from labse_jax.models.layers import Dense
from labse_jax.models.matmul import mixed_precision_einsum

ApplyDropout = Callable[[jax.Array], jax.Array]

# A longer row attends with one block of queries at a time, so that memory grows with its length
# and not with the square. Set by judgement: 12 heads then hold 50 MB of logits at 8,192 tokens.
_MAX_WHOLE_LENGTH = 1024
_MAX_BLOCK_QUERIES = 128


class AttentionMemory(NamedTuple):
    """The keys and values that queries attend to, and a mask that is true where they may."""

    key_GRHLK: jax.Array
    value_GRHLK: jax.Array
    mask_GRQL: jax.Array


class SelfAttention(nn.Module):
    """Multi-head self-attention, with one fused projection for queries, keys and values."""

    config: EncoderConfig

    @nn.compact
    def __call__(
        self,
        x_GRLD: jax.Array,
        mask_GRQL: jax.Array,
        *,
        weight_dropout: ApplyDropout | None = None,
        output_indices_GS: jax.Array | None = None,
        step: jax.Array | None = None,
    ) -> jax.Array:
        """Lets each token attend to the tokens of its row that the mask allows.

        Args:
            x_GRLD: The tokens' hidden states.
            mask_GRQL: True where a query may attend to a key.
            weight_dropout: Applied to the attention weights, if given.
            output_indices_GS: If given, only these tokens are projected and returned.
            step: For incremental decoding, the position of each row's single token. The keys and
                values of earlier positions come from the Flax collection `cache`, which is updated.

        Returns:
            [G, R, L, D], or [G, S, D] with `output_indices_GS`.
        """
        config = self.config
        qkv = Dense(3 * config.width, config.dtype, name="qkv")(x_GRLD)
        query, key, value = split_heads(qkv, config.heads, projections=3)
        if step is not None:
            key = self._update_cache("key", key, step)
            value = self._update_cache("value", value, step)
        memory = AttentionMemory(key, value, mask_GRQL)
        if weight_dropout is None:
            context = _attend_in_blocks(query, memory, config.dtype)
        else:
            context = _attend_unfused(query, memory, config.dtype, weight_dropout)
        context = context.reshape(x_GRLD.shape)
        if output_indices_GS is not None:
            context = gather_tokens(context, output_indices_GS)
        return Dense(config.width, config.dtype, name="attention_out")(context)

    def _update_cache(self, name: str, newest: jax.Array, step: jax.Array) -> jax.Array:
        """Writes the newest keys or values at position `step`, and returns all positions."""
        cached_GRHLK: jax.Array = self.get_variable("cache", name)
        cached_GRHLK = jax.lax.dynamic_update_slice_in_dim(cached_GRHLK, newest, step, axis=3)
        self.put_variable("cache", name, cached_GRHLK)
        return cached_GRHLK


class CrossAttention(nn.Module):
    """Multi-head attention from a decoder's tokens to the encoded source."""

    config: EncoderConfig

    @nn.compact
    def __call__(self, x_GRLD: jax.Array, source: AttentionMemory) -> jax.Array:
        """Attends to `source`, whose keys and values are already projected. Returns [G, R, L, D].

        In beam search, the beams of a sentence are rows of `x_GRLD` that share one row of `source`.
        """
        config = self.config
        query = Dense(config.width, config.dtype, name="cross_query")(x_GRLD)
        groups, source_rows = source.key_GRHLK.shape[:2]
        query_GRQD = query.reshape(groups, source_rows, -1, config.width)
        (query_GRHQK,) = split_heads(query_GRQD, config.heads, projections=1)
        context = _attend_unfused(query_GRHQK, source, config.dtype).reshape(x_GRLD.shape)
        return Dense(config.width, config.dtype, name="cross_attention_out")(context)


def segment_mask(query_segments_GRQ: jax.Array, key_segments_GRL: jax.Array) -> jax.Array:
    """Builds the [G, R, Q, L] attention mask that keeps the sentences of a packed row apart."""
    return query_segments_GRQ[..., :, None] == key_segments_GRL[..., None, :]


def split_heads(fused: jax.Array, heads: int, projections: int) -> list[jax.Array]:
    """Splits a fused projection, such as query-key-value, into one [G, R, H, L, K] array each.

    The last axis of `fused` is ordered [head, projection, K], so that a tensor-parallel shard of
    it holds whole heads.
    """
    by_head = fused.reshape(*fused.shape[:-1], heads, projections, -1)
    return [part_GRLHK.swapaxes(2, 3) for part_GRLHK in jnp.unstack(by_head, axis=-2)]


def gather_tokens(x_GRLD: jax.Array, indices_GS: jax.Array) -> jax.Array:
    """Gathers [G, S, D] hidden states. An index counts through its own group's flattened rows."""
    x_GTD = x_GRLD.reshape(x_GRLD.shape[0], -1, x_GRLD.shape[-1])
    return jax.vmap(lambda x_TD, indices_S: x_TD[indices_S])(x_GTD, indices_GS)


def map_query_blocks(attend_block: Callable[[Any, int], jax.Array], length: int) -> jax.Array:
    """Computes a row's attention whole, or if it is long, for one block of queries at a time.

    The backward pass computes each block again (Rabe and Staats, 2021, "Self-attention Does Not
    Need O(n^2) Memory").

    Args:
        attend_block: From the first query's index and their number, computes [G, R, Q, H, K].
        length: The queries in a row.
    """
    if length <= _MAX_WHOLE_LENGTH:
        return attend_block(0, length)
    size = max(size for size in range(1, _MAX_BLOCK_QUERIES + 1) if length % size == 0)
    one_block = jax.checkpoint(lambda first_query: attend_block(first_query, size))
    blocks = jnp.moveaxis(jax.lax.map(one_block, jnp.arange(0, length, size)), 0, 2)
    return blocks.reshape(*blocks.shape[:2], length, *blocks.shape[-2:])


def _attend_in_blocks(query_GRHQK: jax.Array, memory: AttentionMemory, dtype: str) -> jax.Array:
    """Computes `attend` in bounded memory."""

    def attend_block(first_query: Any, queries: int) -> jax.Array:
        query = jax.lax.dynamic_slice_in_dim(query_GRHQK, first_query, queries, axis=3)
        mask_GRQL = jax.lax.dynamic_slice_in_dim(memory.mask_GRQL, first_query, queries, axis=2)
        return attend(query, memory._replace(mask_GRQL=mask_GRQL), dtype)

    return map_query_blocks(attend_block, query_GRHQK.shape[3])


def attend(query_GRHQK: jax.Array, memory: AttentionMemory, dtype: str) -> jax.Array:
    """Computes attention without dropout, as [G, R, Q, H, K], in a fused kernel if there is one."""
    queries, head_size = query_GRHQK.shape[3:]
    if not fused_attention.is_usable(dtype, queries, memory.key_GRHLK.shape[3], head_size):
        return _attend_unfused(query_GRHQK, memory, dtype)
    # A machine with a GPU may still compile for its CPU, or for a TPU.
    return jax.lax.platform_dependent(
        cuda=lambda: fused_attention.attend(query_GRHQK, *memory),
        default=lambda: _attend_unfused(query_GRHQK, memory, dtype),
    )


def _attend_unfused(
    query_GRHQK: jax.Array,
    memory: AttentionMemory,
    dtype: str,
    weight_dropout: ApplyDropout | None = None,
) -> jax.Array:
    """Computes `softmax(query @ key.T / sqrt(K)) @ value` under the mask, as [G, R, Q, H, K]."""
    scaled_query = query_GRHQK * query_GRHQK.shape[-1] ** -0.5
    logits = mixed_precision_einsum("grhqk,grhlk->grhql", scaled_query, memory.key_GRHLK, dtype)
    # On a CPU, an additive mask fuses with the matrix multiplications around it; a select does not.
    weights = _softmax(logits + jnp.where(memory.mask_GRQL[:, :, None], 0, -1e30))
    if weight_dropout is not None:
        weights = weight_dropout(weights)
    context = mixed_precision_einsum("grhql,grhlk->grhqk", weights, memory.value_GRHLK, dtype)
    return context.swapaxes(2, 3)


@jax.custom_jvp
def _softmax(logits: jax.Array) -> jax.Array:
    """Computes the softmax over the last axis, with a closed-form derivative."""
    return jax.nn.softmax(logits)


@_softmax.defjvp
def _softmax_jvp(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """Computes `p = softmax(x)` and `dp = p * (dx - sum(p * dx))`.

    Autodiff would differentiate the quotient, which on a CPU takes longer than attention's matrix
    multiplications.
    """
    (tangent,) = tangents
    probabilities = _softmax(*primals)
    mean_tangent = (probabilities * tangent).sum(-1, keepdims=True)
    return probabilities, probabilities * (tangent - mean_tangent)
