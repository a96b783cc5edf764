"""The sentence encoder over packed rows, with the layers of BERT (Devlin et al., 2019) or others.

The embedding matrix is not a parameter of these modules. Callers look the token embeddings up and
pass them in, because training shards the matrix over devices and inference leaves it on disk.

The package's docstring explains the axis letters.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from labse_jax.models.attention import segment_mask
from labse_jax.models.blocks import EncoderBlock
from labse_jax.models.config import EncoderConfig, Projection
from labse_jax.models.dropout import Dropout
from labse_jax.models.layers import Dense, gelu, layer_norm, weight_initializer
from labse_jax.models.rotary import RotaryBody
from labse_jax.models.unit_vectors import unit_length
from labse_jax.sharding.layout import Params
from labse_jax.tokens.packing import Packed


class BertBody(nn.Module):
    """BERT without its embedding matrix: position embeddings, then the Transformer blocks."""

    config: EncoderConfig
    train: bool = False

    @nn.compact
    def __call__(
        self,
        token_embeddings_GRLD: jax.Array,
        rows: Packed,
        output_indices_GS: jax.Array | None = None,
    ) -> jax.Array:
        """Computes the last layer's hidden states.

        Args:
            token_embeddings_GRLD: The embedding matrix's rows for `rows.tokens`.
            rows: The packed batch, for its positions and segment ids.
            output_indices_GS: The flat indices of the only tokens whose states are needed, if not
                all are. That saves most of the last layer's work.

        Returns:
            [G, R, L, D], or [G, S, D] with `output_indices_GS`.
        """
        config = self.config
        position_count = config.max_positions + config.position_offset
        positions = self.param("positions", weight_initializer, (position_count, config.width))
        types = self.param("types", weight_initializer, (config.token_types, config.width))
        # Every token has type 0, so the two sides of a TLM pair get no hint of their language.
        x = token_embeddings_GRLD + positions[rows.positions + config.position_offset] + types[0]
        x = layer_norm(config, "input_norm")(x)
        x = Dropout(config.dropout, self.train)(x)

        mask_GRQL = segment_mask(rows.segments, rows.segments)
        block_class = nn.remat(EncoderBlock) if config.remat else EncoderBlock
        for index in range(config.layers):
            block = block_class(config, self.train, name=f"layer_{index}")
            is_last = index == config.layers - 1
            x = block(x, mask_GRQL, output_indices_GS if is_last else None)
        return x


def body_class(config: EncoderConfig) -> type[BertBody | RotaryBody]:
    """Returns the module that computes this architecture's hidden states."""
    return RotaryBody if config.rotary else BertBody


class EncoderModule(nn.Module):
    """The sentence encoder: the Transformer, pooling, and the layers of `config.head`."""

    config: EncoderConfig
    train: bool = False

    @nn.compact
    def __call__(self, token_embeddings_GRLD: jax.Array, rows: Packed) -> jax.Array:
        """Computes [G, S, dimension] sentence embeddings. Those of empty slots mean nothing."""
        body = body_class(self.config)(self.config, self.train, name="body")
        x = body(token_embeddings_GRLD, rows, pooled_indices(self.config, rows))
        if self.config.pooling == "mean":
            x = jax.vmap(mean_pool)(x, rows)
        return apply_head(self.config, x)


def pooled_indices(config: EncoderConfig, rows: Packed) -> jax.Array | None:
    """Returns [G, S], the flat index of the token that stands for each sentence, if one does."""
    if config.pooling == "mean":
        return None
    if config.pooling == "cls":
        return rows.starts
    return rows.starts + jax.vmap(_sentence_lengths)(rows) - 1


def apply_head(config: EncoderConfig, x: jax.Array) -> jax.Array:
    """Applies the layers of `config.head` to pooled vectors, as parts of the calling module."""
    for index, layer in enumerate(config.head):
        if isinstance(layer, Projection):
            x = Dense(layer.width, name=f"head_{index}")(x)
            if layer.tanh:
                x = jnp.tanh(x)
        else:
            x = unit_length(x)
    return x


class MaskedLMHead(nn.Module):
    """BERT's transform before the MLM output layer, which is tied to the embedding matrix."""

    config: EncoderConfig

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Applies a dense layer, GELU and layer normalisation to [..., D] hidden states."""
        x = gelu(Dense(self.config.width, self.config.dtype, name="transform")(x))
        return layer_norm(self.config, "norm")(x)


def mean_pool(x_RLD: jax.Array, rows: Packed) -> jax.Array:
    """Averages the token states of each sentence in one group, giving [S, D]."""
    segment_ids = rows.segments.reshape(-1)
    segment_count = rows.starts.shape[0] + 1  # Segment 0 is the padding.
    sums = jax.ops.segment_sum(x_RLD.reshape(segment_ids.size, -1), segment_ids, segment_count)
    return sums[1:] / _sentence_lengths(rows)[:, None]


def _sentence_lengths(rows: Packed) -> jax.Array:
    """Counts the tokens in each slot of one group, giving [S]. An unused slot counts as 1."""
    counts = jnp.bincount(rows.segments.reshape(-1), length=rows.starts.shape[0] + 1)
    return jnp.maximum(counts[1:], 1)


def one_token_batch() -> Packed:
    """Builds the smallest possible batch, from which Flax infers the parameters' shapes."""
    zeros = jnp.zeros((1, 1, 1), jnp.int32)
    return Packed(tokens=zeros, segments=zeros, positions=zeros, starts=zeros[0])


def init_params(config: EncoderConfig, key: jax.Array, table_rows: int) -> Params:
    """Initialises an encoder at random, as the tree that all stages and model folders share.

    Args:
        config: The architecture.
        key: A JAX random key.
        table_rows: The rows of the embedding matrix: the vocabulary size, plus any padding.

    Returns:
        `table`, the embedding matrix; `encoder`, the parameters of `EncoderModule`; `mlm_head`,
        those of `MaskedLMHead`; and `mlm_bias`, the bias of the MLM output layer.
    """
    table_key, encoder_key, head_key = jax.random.split(key, 3)
    rows = one_token_batch()
    token_embeddings = jnp.zeros((1, 1, 1, config.width))
    return {
        "table": weight_initializer(table_key, (table_rows, config.width)),
        "encoder": EncoderModule(config).init(encoder_key, token_embeddings, rows)["params"],
        "mlm_head": MaskedLMHead(config).init(head_key, token_embeddings)["params"],
        "mlm_bias": jnp.zeros(table_rows),
    }
