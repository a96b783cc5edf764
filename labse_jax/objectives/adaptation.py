"""Teaches a model a language or a domain while its old vectors stay where they are."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.losses.ranking import anchored_loss
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params, init_params
from labse_jax.models.unit_vectors import unit_length
from labse_jax.objectives.embedding import encode, packed_spec, token_vectors
from labse_jax.sharding.layout import Layout
from labse_jax.sharding.table import look_up, padded_rows
from labse_jax.tokens.packing import Packed, PairShape

NGRAMS_IN_PIECE = 48
# Under Adam, this makes the bias learn that many times as fast as the weights.
_BIAS_INPUT = 20


def mapped(rows: Any, row_map: Params | None) -> Any:
    """One affine map for all trained pieces. It is too small to learn pairs by heart."""
    if row_map is None:
        return rows
    return rows + rows @ row_map["weights"] + _BIAS_INPUT * row_map["bias"]


@dataclass(frozen=True)
class Adaptation:
    """Each sentence is pulled to an anchor from the starting model, and ranks it above `rivals`.

    A new sentence's anchor is its translation's vector; a replayed sentence's is its own. A piece
    with a place in `places` is trained: to its row in the frozen `table` it adds its `novelty`
    times the rows of `ngram_table` that `spellings` names.
    """

    config: EncoderConfig
    layout: Layout
    shape: PairShape
    ngrams: int
    has_map: bool
    train_layers: bool
    margin: float
    scale: float
    anchor_weight: float

    def batch_spec(self) -> dict[str, Any]:
        shape, lead = self.shape, (self.layout.groups, 1)
        return {
            "rows": packed_spec(lead, shape.rows, shape.length, shape.pairs),
            "keys": jax.ShapeDtypeStruct((*lead, shape.pairs, 2), "uint32"),
            "valid": jax.ShapeDtypeStruct((*lead, shape.pairs), "bool"),
            "anchors": jax.ShapeDtypeStruct((*lead, shape.pairs, self.config.dimension), "float32"),
        }

    def init(self, key: jax.Array) -> Params:
        params = init_params(self.config, key, padded_rows(max(self.ngrams, 1)))
        layers = {"encoder": params["encoder"]} if self.train_layers else {}
        return {"ngram_table": params["table"], **layers, **self.neutral_map()}

    def neutral_map(self) -> Params:
        width = self.config.width
        row_map = {"weights": np.zeros((width, width), "f4"), "bias": np.zeros(width, "f4")}
        return {"row_map": row_map} if self.has_map else {}

    def embed(self, params: Params, rows: Packed, key: jax.Array | None = None) -> jax.Array:
        places = params["places"][rows.tokens]
        ngrams = params["spellings"][places]
        present = (ngrams >= 0)[..., None]
        parts = look_up(self.layout, params["ngram_table"], jnp.maximum(ngrams, 0))
        learnt = jnp.sum(parts * present, axis=-2) / jnp.sqrt(jnp.maximum(present.sum(axis=-2), 1))
        old = token_vectors(self.layout, params, rows.tokens, "float32")
        own = mapped(old + params["novelty"][places, None] * learnt, params.get("row_map"))
        vectors = jnp.where(places[..., None] >= 0, own, old)
        return encode(self.config, self.layout, params["encoder"], vectors, rows, key)

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        rows, valid = jax.tree.map(lambda x: x[:, 0], (batch["rows"], batch["valid"]))
        vectors, anchors, rivals = map(
            unit_length, (self.embed(params, rows, key), batch["anchors"][:, 0], params["rivals"])
        )
        ranking, distance, accuracy = (
            jnp.where(valid, each, 0).sum() / jnp.maximum(valid.sum(), 1)
            for each in anchored_loss(vectors, anchors, rivals, self.margin, self.scale)
        )
        return ranking + self.anchor_weight * distance, {
            "ranking_loss": ranking,
            "anchor_distance": distance,
            "accuracy": accuracy,
            "examples": valid.sum(),
            "tokens": (rows.segments > 0).sum(),
        }
