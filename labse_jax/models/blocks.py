"""Transformer blocks: attention and a feed-forward network, each with a residual connection.

The sentence encoder stacks `EncoderBlock`, which normalises after each residual sum, as BERT does.
The translation model stacks `PreNormEncoderBlock` and `DecoderBlock`, which normalise before each
sublayer. That trains at a high learning rate with little warm-up (Xiong et al., 2020, "On Layer
Normalization in the Transformer Architecture").

The package's docstring explains the axis letters.
"""

from typing import TypeVar

import flax.linen as nn
import jax

from labse_jax.models.attention import (
    AttentionMemory,
    CrossAttention,
    SelfAttention,
    gather_tokens,
)
from labse_jax.models.config import EncoderConfig
from labse_jax.models.dropout import Dropout
from labse_jax.models.layers import Dense, gelu, layer_norm

Sublayer = TypeVar("Sublayer", bound=nn.Module)


def _in_scope_of(block: nn.Module, sublayer: Sublayer) -> Sublayer:
    """Makes `sublayer` keep its variables directly under `block`, with no level of its own.

    Checkpoints, model folders and sharding rules name a parameter `layer_0/qkv/kernel`. Without
    this, Flax would name it `layer_0/SelfAttention_0/qkv/kernel`.
    """
    nn.share_scope(block, sublayer)
    return sublayer


class FeedForward(nn.Module):
    """The position-wise feed-forward network: dense, GELU, dense."""

    config: EncoderConfig

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps [..., D] to [..., D]."""
        config = self.config
        hidden = gelu(Dense(config.feed_forward, config.dtype, name="expand")(x))
        return Dense(config.width, config.dtype, name="contract")(hidden)


class EncoderBlock(nn.Module):
    """BERT's post-norm encoder block (Devlin et al., 2019). `train` turns dropout on."""

    config: EncoderConfig
    train: bool

    @nn.compact
    def __call__(
        self, x: jax.Array, mask_GRQL: jax.Array, output_indices_GS: jax.Array | None = None
    ) -> jax.Array:
        """Applies self-attention and the feed-forward network.

        Args:
            x: [G, R, L, D] hidden states.
            mask_GRQL: True where a query may attend to a key.
            output_indices_GS: If given, only these tokens go through the feed-forward network.

        Returns:
            [G, R, L, D], or [G, S, D] with `output_indices_GS`.
        """
        config = self.config
        attention = _in_scope_of(self, SelfAttention(config))
        feed_forward = _in_scope_of(self, FeedForward(config))
        dropout = Dropout(config.dropout, self.train)

        weight_dropout = dropout if dropout.is_active else None
        attended = attention(
            x, mask_GRQL, weight_dropout=weight_dropout, output_indices_GS=output_indices_GS
        )
        if output_indices_GS is not None:
            x = gather_tokens(x, output_indices_GS)
        x = layer_norm(config, "attention_norm")(x + dropout(attended))
        return layer_norm(config, "output_norm")(x + dropout(feed_forward(x)))


class PreNormEncoderBlock(nn.Module):
    """The translation model's encoder block. `train` turns dropout on."""

    config: EncoderConfig
    train: bool

    @nn.compact
    def __call__(self, x: jax.Array, mask_GRQL: jax.Array) -> jax.Array:
        """Applies self-attention and the feed-forward network to [G, R, L, D] hidden states."""
        config = self.config
        attention = _in_scope_of(self, SelfAttention(config))
        feed_forward = _in_scope_of(self, FeedForward(config))
        dropout = Dropout(config.dropout, self.train)

        x = x + dropout(attention(layer_norm(config, "attention_norm")(x), mask_GRQL))
        return x + dropout(feed_forward(layer_norm(config, "output_norm")(x)))


class DecoderBlock(nn.Module):
    """The translation model's pre-norm decoder block. `train` turns dropout on."""

    config: EncoderConfig
    train: bool

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        mask_GRQL: jax.Array,
        source: AttentionMemory,
        step: jax.Array | None = None,
    ) -> jax.Array:
        """Applies self-attention, cross-attention and the feed-forward network.

        Args:
            x: [G, R, L, D] hidden states.
            mask_GRQL: The causal self-attention mask.
            source: The keys and values of the encoded source, for this block.
            step: For incremental decoding with the key-value cache, the current position.

        Returns:
            [G, R, L, D].
        """
        config = self.config
        attention = _in_scope_of(self, SelfAttention(config))
        cross_attention = _in_scope_of(self, CrossAttention(config))
        feed_forward = _in_scope_of(self, FeedForward(config))
        dropout = Dropout(config.dropout, self.train)

        x = x + dropout(attention(layer_norm(config, "attention_norm")(x), mask_GRQL, step=step))
        x = x + dropout(cross_attention(layer_norm(config, "cross_norm")(x), source))
        return x + dropout(feed_forward(layer_norm(config, "output_norm")(x)))
