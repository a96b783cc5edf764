"""Transformer blocks.

Axis letters: G groups, R rows, L row length, S slots, D width, H heads, K head width.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from labse_jax.models.config import EncoderConfig
from labse_jax.models.products import product

initial_weights = nn.initializers.truncated_normal(0.02)


class Dense(nn.Module):
    features: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", initial_weights, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        y = product("ti,io->to", x.reshape(-1, x.shape[-1]), kernel, self.dtype) + bias
        return y.reshape(*x.shape[:-1], self.features)


def layer_norm(config: EncoderConfig, name: str) -> nn.Module:
    return nn.LayerNorm(config.norm_epsilon, use_fast_variance=False, name=name)


def gelu(x: jax.Array) -> jax.Array:
    # Exact GELU through erf, which costs a fraction of the erfc that jax.nn.gelu calls.
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def take_tokens(x_GRLD: jax.Array, index_GS: jax.Array) -> jax.Array:
    """The vectors at flat token indices, each group from its own rows."""
    x_GTD = x_GRLD.reshape(x_GRLD.shape[0], -1, x_GRLD.shape[-1])
    return jax.vmap(lambda x, index: x[index])(x_GTD, index_GS)


class Layer(nn.Module):
    """Self-attention and feed-forward, post-norm. With `only_GS`, outputs just those tokens."""

    config: EncoderConfig
    train: bool

    @nn.compact
    def __call__(
        self, x: jax.Array, visible_GRLL: jax.Array, only_GS: jax.Array | None = None
    ) -> jax.Array:
        config = self.config
        dropout = nn.Dropout(config.dropout, deterministic=not self.train)
        head_width = config.width // config.heads

        # Heads are the outer axis of the fused product, so a model shard holds whole heads.
        qkv = Dense(3 * config.width, config.dtype, name="qkv")(x)
        qkv = qkv.reshape(*x.shape[:-1], config.heads, 3, head_width)
        query, key, value = (qkv[..., part, :].swapaxes(2, 3) for part in range(3))
        scores = product("grhqk,grhlk->grhql", query * head_width**-0.5, key, config.dtype)
        weights = dropout(jax.nn.softmax(jnp.where(visible_GRLL[:, :, None], scores, -1e30)))
        mixed = product("grhql,grhlk->grhqk", weights, value, config.dtype)
        mixed = mixed.swapaxes(2, 3).reshape(x.shape)
        if only_GS is not None:
            x, mixed = take_tokens(x, only_GS), take_tokens(mixed, only_GS)
        attended = Dense(config.width, config.dtype, name="attention_out")(mixed)
        x = layer_norm(config, "attention_norm")(x + dropout(attended))

        hidden = gelu(Dense(config.feed_forward, config.dtype, name="expand")(x))
        contracted = Dense(config.width, config.dtype, name="contract")(hidden)
        return layer_norm(config, "output_norm")(x + dropout(contracted))
