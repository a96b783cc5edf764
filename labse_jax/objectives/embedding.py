"""The sharded forward pass of the sentence encoder, which several objectives share."""

import jax

from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import EncoderModule
from labse_jax.sharding.layout import Layout, Params
from labse_jax.sharding.table import look_up
from labse_jax.tokens.packing import Packed


def embed_tokens(layout: Layout, params: Params, ids: jax.Array, dtype: str) -> jax.Array:
    """Looks token ids up in the sharded embedding matrix `params["table"]`.

    If `params` has a `renumbering`, the matrix holds only the rows that the training text uses,
    and `renumbering` maps each token id to its row.
    """
    if "renumbering" in params:
        ids = params["renumbering"][ids]
    return look_up(layout, params["table"], ids, dtype)


def encode(
    config: EncoderConfig,
    layout: Layout,
    encoder_params: Params,
    token_embeddings: jax.Array,
    rows: Packed,
    dropout_key: jax.Array | None,
) -> jax.Array:
    """Runs the sentence encoder on a batch that is sharded by group.

    Args:
        config: The architecture.
        layout: The mesh.
        encoder_params: The parameters of `EncoderModule`.
        token_embeddings: [groups, rows, length, width], for `rows.tokens`.
        rows: The packed batch.
        dropout_key: A JAX random key, or None for no dropout.

    Returns:
        [groups, slots, dimension] sentence embeddings.
    """
    token_embeddings = jax.lax.with_sharding_constraint(token_embeddings, layout.by_group)
    variables = {"params": layout.gather_for_compute(encoder_params)}
    encoder = EncoderModule(config, train=dropout_key is not None)
    embeddings = encoder.apply(variables, token_embeddings, rows, rngs=dropout_rngs(dropout_key))
    return jax.lax.with_sharding_constraint(embeddings, layout.by_group)


def dropout_rngs(key: jax.Array | None) -> dict[str, jax.Array]:
    """Builds Flax's `rngs` argument from a dropout key, or from None for no dropout."""
    return {} if key is None else {"dropout": key}


def packed_spec(leading_axes: tuple[int, ...], rows: int, length: int, slots: int) -> Packed:
    """Describes the shapes of a `Packed` batch, with `leading_axes` in front of every array."""
    per_token = jax.ShapeDtypeStruct((*leading_axes, rows, length), "int32")
    per_slot = jax.ShapeDtypeStruct((*leading_axes, slots), "int32")
    return Packed(tokens=per_token, segments=per_token, positions=per_token, starts=per_slot)
