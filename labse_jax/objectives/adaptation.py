"""Fine-tuning for a new language or domain, in a way that leaves other embeddings in place.

As in multilingual knowledge distillation (Reimers and Gurevych, 2020), a sentence's target is a
fixed vector from the starting model, here called its anchor. A new sentence's anchor is the
embedding of its translation. A replayed sentence, in a language that is to be preserved, has its
own embedding as its anchor.

Only selected subwords are trained, and through their character n-grams, as in fastText (Bojanowski
et al., 2017), so that related word forms share what is learnt.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.losses.ranking import anchored_loss
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import init_params
from labse_jax.models.unit_vectors import unit_length
from labse_jax.objectives.embedding import embed_tokens, encode, packed_spec
from labse_jax.sharding.layout import Layout, Params
from labse_jax.sharding.table import look_up, padded_rows
from labse_jax.tokens.packing import Packed, PairShape

# The most character n-grams that represent one subword. Set by judgement: it holds all 2- to
# 5-grams of a subword of 13 characters.
NGRAMS_IN_PIECE = 48
# The shared map's bias is multiplied by this. Adam's steps do not depend on a gradient's scale,
# so the bias learns this many times as fast as the weights. Set by judgement.
_BIAS_MULTIPLIER = 20


def mapped(rows: Any, row_map: Params) -> Any:
    """Applies the residual affine map that all trained subwords share, `x + x @ weights + bias`.

    The map has too few parameters to memorise training pairs.

    Args:
        rows: [..., width] token embeddings, as a NumPy or JAX array.
        row_map: The map's `weights` and `bias`.
    """
    return rows + rows @ row_map["weights"] + _BIAS_MULTIPLIER * row_map["bias"]


@dataclass(frozen=True)
class Adaptation:
    """The fine-tuning objective: `anchored_loss`, plus the weighted cosine distance to the anchor.

    A trained subword's embedding is the shared map of `old + novelty * sum(n-grams) / sqrt(n)`,
    where `old` is its row in the frozen embedding matrix and `n` counts its n-grams.

    The trained parameters are `ngram_table` (the n-gram embeddings), `row_map` (the shared map)
    and, with `train_layers`, `encoder`. The stage must supply these frozen ones:

        table      [vocabulary, width]: the embedding matrix. See `embed_tokens` for a partial one.
        places     [vocabulary]: each token's index among the trained subwords, or -1.
        spellings  [trained subwords, NGRAMS_IN_PIECE]: the ids of their n-grams, padded with -1.
        novelty    [trained subwords]: the weight of each one's n-grams.
        rivals     [negatives, dimension]: anchors that serve as negatives for every sentence.
        encoder    The encoder's parameters, unless they are trained.

    Attributes:
        config: The architecture.
        layout: The mesh.
        shape: The size of one group of a batch. It has one chunk, and one sentence for each pair.
        ngrams: The number of distinct n-grams.
        train_layers: Whether the encoder's layers are trained too.
        margin: The additive margin of the ranking loss.
        scale: The inverse temperature of the ranking loss.
        anchor_weight: The weight of the cosine distance to the anchor.
    """

    config: EncoderConfig
    layout: Layout
    shape: PairShape
    ngrams: int
    train_layers: bool
    margin: float
    scale: float
    anchor_weight: float

    def batch_spec(self) -> dict[str, Any]:
        """Returns the shapes of a global batch."""
        shape = self.shape
        leading_axes = (self.layout.groups, 1)
        per_pair = (*leading_axes, shape.pairs)
        return {
            "rows": packed_spec(leading_axes, shape.rows, shape.length, shape.pairs),
            "keys": jax.ShapeDtypeStruct((*per_pair, 2), "uint32"),
            "valid": jax.ShapeDtypeStruct(per_pair, "bool"),
            "anchors": jax.ShapeDtypeStruct((*per_pair, self.config.dimension), "float32"),
        }

    def init(self, key: jax.Array) -> Params:
        """Initialises the trained parameters at random. A run uses only their shapes."""
        initial = init_params(self.config, key, padded_rows(max(self.ngrams, 1)))
        params = {"ngram_table": initial["table"], **self.neutral_map()}
        if self.train_layers:
            params["encoder"] = initial["encoder"]
        return params

    def neutral_map(self) -> Params:
        """Returns the parameters that make the shared map the identity."""
        width = self.config.width
        weights = np.zeros((width, width), np.float32)
        return {"row_map": {"weights": weights, "bias": np.zeros(width, np.float32)}}

    def embed(self, params: Params, rows: Packed, key: jax.Array | None = None) -> jax.Array:
        """Computes [groups, slots, dimension] embeddings. Without `key`, dropout is off."""
        token_embeddings = self._embed_tokens(params, rows.tokens)
        return encode(self.config, self.layout, params["encoder"], token_embeddings, rows, key)

    def _embed_tokens(self, params: Params, tokens: jax.Array) -> jax.Array:
        """Composes the embeddings of trained subwords from n-grams, and looks the others up."""
        trained_indices = params["places"][tokens]
        ngram_ids = params["spellings"][trained_indices]
        is_ngram = (ngram_ids >= 0)[..., None]
        ngram_embeddings = look_up(self.layout, params["ngram_table"], jnp.maximum(ngram_ids, 0))
        ngram_sum = jnp.sum(ngram_embeddings * is_ngram, axis=-2)
        from_ngrams = ngram_sum / jnp.sqrt(jnp.maximum(is_ngram.sum(axis=-2), 1))

        frozen = embed_tokens(self.layout, params, tokens, "float32")
        trained = frozen + params["novelty"][trained_indices, None] * from_ngrams
        trained = mapped(trained, params["row_map"])
        return jnp.where(trained_indices[..., None] >= 0, trained, frozen)

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        """Computes the mean ranking loss plus the weighted mean anchor distance, and metrics."""
        # Drop the axis of chunks, whose size is 1.
        rows, valid = jax.tree.map(lambda x: x[:, 0], (batch["rows"], batch["valid"]))
        embeddings = unit_length(self.embed(params, rows, key))
        anchors = unit_length(batch["anchors"][:, 0])
        negatives = unit_length(params["rivals"])
        losses, distances, is_correct = anchored_loss(
            embeddings, anchors, negatives, self.margin, self.scale
        )

        def mean_over_valid(values: jax.Array) -> jax.Array:
            return jnp.where(valid, values, 0).sum() / jnp.maximum(valid.sum(), 1)

        ranking_loss = mean_over_valid(losses)
        anchor_distance = mean_over_valid(distances)
        metrics = {
            "ranking_loss": ranking_loss,
            "anchor_distance": anchor_distance,
            "accuracy": mean_over_valid(is_correct),
            "examples": valid.sum(),
            "tokens": (rows.segments > 0).sum(),
        }
        return ranking_loss + self.anchor_weight * anchor_distance, metrics
