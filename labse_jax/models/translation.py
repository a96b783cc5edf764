"""An encoder-decoder Transformer for translation (Vaswani et al., 2017), over packed rows.

It is pre-norm, with sinusoidal positions. One config gives the shape of both the encoder and the
decoder. One embedding matrix serves the source, the target and the output layer; callers pass it
in. The package's docstring explains the axis letters.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from labse_jax.models.attention import AttentionMemory, segment_mask, split_heads
from labse_jax.models.blocks import DecoderBlock, PreNormEncoderBlock
from labse_jax.models.config import EncoderConfig
from labse_jax.models.dropout import Dropout
from labse_jax.models.encoder import one_token_batch
from labse_jax.models.layers import INIT_STDDEV, Dense, layer_norm
from labse_jax.sharding.layout import Params
from labse_jax.tokens.packing import Packed
from labse_jax.tokens.pieces import START


class EncoderStack(nn.Module):
    """The translation model's encoder. `train` turns dropout on."""

    config: EncoderConfig
    train: bool

    @nn.compact
    def __call__(
        self, token_embeddings_GRLD: jax.Array, positions_GRL: jax.Array, mask_GRQL: jax.Array
    ) -> jax.Array:
        """Computes the source's [G, R, L, D] hidden states."""
        config = self.config
        x = _add_positions(config, token_embeddings_GRLD, positions_GRL)
        x = Dropout(config.dropout, self.train)(x)
        block_class = nn.remat(PreNormEncoderBlock) if config.remat else PreNormEncoderBlock
        for index in range(config.layers):
            x = block_class(config, self.train, name=f"layer_{index}")(x, mask_GRQL)
        return layer_norm(config, "norm")(x)


class DecoderStack(nn.Module):
    """The translation model's decoder. `train` turns dropout on."""

    config: EncoderConfig
    train: bool

    @nn.compact
    def __call__(
        self,
        token_embeddings_GRLD: jax.Array,
        positions_GRL: jax.Array,
        mask_GRQL: jax.Array,
        sources: list[AttentionMemory],
        step: jax.Array | None = None,
    ) -> jax.Array:
        """Computes the target's [G, R, L, D] hidden states.

        Args:
            token_embeddings_GRLD: The embeddings of the decoder's input tokens.
            positions_GRL: Each token's position in its sentence.
            mask_GRQL: The causal self-attention mask.
            sources: For each block, the keys and values of the encoded source.
            step: For incremental decoding with the key-value cache, the current position.
        """
        config = self.config
        x = _add_positions(config, token_embeddings_GRLD, positions_GRL)
        x = Dropout(config.dropout, self.train)(x)
        block_class = nn.remat(DecoderBlock) if config.remat else DecoderBlock
        for index in range(config.layers):
            block = block_class(config, self.train, name=f"layer_{index}")
            x = block(x, mask_GRQL, sources[index], step)
        return layer_norm(config, "norm")(x)


def _add_positions(
    config: EncoderConfig, token_embeddings_GRLD: jax.Array, positions_GRL: jax.Array
) -> jax.Array:
    """Scales token embeddings by `sqrt(width)`, and adds sinusoidal position encodings."""
    return token_embeddings_GRLD * config.width**0.5 + _sinusoids(config)[positions_GRL]


def _sinusoids(config: EncoderConfig) -> jax.Array:
    """Computes [positions, D] encodings: the sine and cosine of `position / 10000^(2i / D)`."""
    column = jnp.arange(config.width)
    positions = jnp.arange(config.max_positions)[:, None]
    angles = positions * 1e-4 ** (column // 2 * 2 / config.width)
    return jnp.where(column % 2, jnp.cos(angles), jnp.sin(angles))


class Transformer(nn.Module):
    """The encoder and the decoder, without the output layer. `train` turns dropout on.

    A source and its target must be packed into rows of the same index, with the same segment id.
    """

    config: EncoderConfig
    train: bool = False

    def setup(self) -> None:
        """Creates the submodules. The attributes' names are those of the stored parameters."""
        config = self.config
        self.encoder = EncoderStack(config, self.train)
        self.decoder = DecoderStack(config, self.train)
        # The cross-attention keys and values are projected here, once, not at each decoding step.
        self.key_value = [Dense(2 * config.width, config.dtype) for _ in range(config.layers)]

    def __call__(self, embedding_matrix: jax.Array, source: Packed, target: Packed) -> jax.Array:
        """Computes, by teacher forcing, the [G, R, L, D] states that predict each target token."""
        shifted_tokens = jnp.where(
            target.positions == 0, START, jnp.roll(target.tokens, 1, axis=-1)
        )
        causal_mask = jnp.tri(target.tokens.shape[-1], dtype=bool)
        mask_GRQL = segment_mask(target.segments, target.segments) & causal_mask
        sources = self.encode(embedding_matrix, source, target.segments)
        return self.decoder(embedding_matrix[shifted_tokens], target.positions, mask_GRQL, sources)

    def encode(
        self, embedding_matrix: jax.Array, source: Packed, target_segments_GRQ: jax.Array
    ) -> list[AttentionMemory]:
        """Encodes the source, and returns the cross-attention memory of each decoder block.

        Args:
            embedding_matrix: [V, D].
            source: The packed source sentences.
            target_segments_GRQ: The segment ids of the decoder's tokens. Each of them may attend
                to the source sentence with the same id.
        """
        mask_GRQL = segment_mask(source.segments, source.segments)
        states = self.encoder(embedding_matrix[source.tokens], source.positions, mask_GRQL)
        cross_mask_GRQL = segment_mask(target_segments_GRQ, source.segments)
        memories = []
        for projection in self.key_value:
            key, value = split_heads(projection(states), self.config.heads, projections=2)
            memories.append(AttentionMemory(key, value, cross_mask_GRQL))
        return memories

    def decode(
        self,
        embedding_matrix: jax.Array,
        sources: list[AttentionMemory],
        last_tokens_GR: jax.Array,
        step: jax.Array,
    ) -> jax.Array:
        """Runs one step of incremental decoding, and updates the Flax collection `cache`.

        Args:
            embedding_matrix: [V, D].
            sources: The result of `encode`.
            last_tokens_GR: Each row's latest token.
            step: The position that is being predicted.

        Returns:
            The [G, R, D] states that predict each row's next token.
        """
        cache_length = self.variables["cache"]["decoder"]["layer_0"]["key"].shape[3]
        mask_GRQL = (jnp.arange(cache_length) <= step)[None, None, None]
        token_embeddings_GRLD = embedding_matrix[last_tokens_GR[..., None]]
        return self.decoder(token_embeddings_GRLD, step, mask_GRQL, sources, step)[:, :, 0]


def empty_cache(config: EncoderConfig, groups: int, rows: int, max_length: int) -> Params:
    """Creates the key-value cache for `Transformer.decode`, with room for `max_length` tokens."""
    zeros = jnp.zeros((groups, rows, config.heads, max_length, config.width // config.heads))
    layers = {f"layer_{index}": {"key": zeros, "value": zeros} for index in range(config.layers)}
    return {"decoder": layers}


def init_translation_params(config: EncoderConfig, key: jax.Array, table_rows: int) -> Params:
    """Initialises a translation model at random, with kernels scaled by their fan-in.

    Args:
        config: The architecture.
        key: A JAX random key.
        table_rows: The rows of the embedding matrix: the vocabulary size, plus any padding.

    Returns:
        `table`, the embedding matrix, and `layers`, the parameters of `Transformer`.
    """
    table_key, layers_key = jax.random.split(key)
    embedding_matrix = jax.random.normal(table_key, (table_rows, config.width)) * config.width**-0.5
    rows = one_token_batch()

    def scale_by_fan_in(path: Any, parameter: jax.Array) -> jax.Array:
        # BERT's fixed standard deviation suits BERT's width, and is far too small for a narrow
        # model. Kernels get 1 / sqrt(2 * fan-in) instead.
        if path[-1].key != "kernel":
            return parameter
        fan_in = len(parameter)
        return parameter * (2 * fan_in) ** -0.5 / INIT_STDDEV

    layers = Transformer(config).init(layers_key, embedding_matrix, rows, rows)["params"]
    return {"table": embedding_matrix, "layers": jax.tree.map_with_path(scale_by_fan_in, layers)}
