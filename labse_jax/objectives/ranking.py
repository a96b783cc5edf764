"""The dual encoder's objective."""

from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import PartitionSpec

from labse_jax.losses.ranking import Pairs, ranking_loss
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params, init_params, unit_length
from labse_jax.objectives.embedding import encode, packed_spec
from labse_jax.parallel.layout import DATA, Layout
from labse_jax.parallel.table import look_up, padded_rows
from labse_jax.text.packing import Packed, PairShape


def sharded_ranking_loss(
    layout: Layout, pairs: Pairs, margin: float, scale: float, gather: bool = True
) -> tuple[jax.Array, jax.Array]:
    return jax.shard_map(
        lambda own: ranking_loss(own, margin, scale, DATA, gather),
        mesh=layout.mesh,
        in_specs=PartitionSpec(DATA),
        out_specs=PartitionSpec(),
    )(pairs)


@dataclass(frozen=True)
class Ranking:
    """A batch has the axes [groups, chunks, ...]. Pair p of a chunk is in slots 2p and 2p + 1."""

    config: EncoderConfig
    layout: Layout
    shape: PairShape
    margin: float = 0.3
    scale: float = 100.0
    gather_negatives: bool = True

    def batch_spec(self) -> dict[str, Any]:
        shape, lead = self.shape, (self.layout.groups, self.shape.chunks)
        return {
            "rows": packed_spec(lead, shape.rows, shape.length, 2 * shape.pairs),
            "keys": jax.ShapeDtypeStruct((*lead, shape.pairs, 2), "uint32"),
            "valid": jax.ShapeDtypeStruct((*lead, shape.pairs), "bool"),
        }

    def init(self, key: jax.Array) -> Params:
        params = init_params(self.config, key, padded_rows(self.config.vocab_size))
        return {name: params[name] for name in ("table", "encoder")}

    def _vectors(self, params: Params, tokens: jax.Array) -> jax.Array:
        """With `renumbering`, the table holds only some of the vocabulary's rows."""
        ids = params["renumbering"][tokens] if "renumbering" in params else tokens
        return look_up(self.layout, params["table"], ids, self.config.dtype)

    def embed(self, params: Params, rows: Packed) -> jax.Array:
        vectors = self._vectors(params, rows.tokens)
        return encode(self.config, self.layout, params["encoder"], vectors, rows, None)

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        def embed_chunk(chunk: tuple[jax.Array, Packed, jax.Array]) -> jax.Array:
            return encode(self.config, self.layout, params["encoder"], *chunk)

        vectors = self._vectors(params, batch["rows"].tokens)
        by_chunk = jax.tree.map(lambda x: x.swapaxes(0, 1), (vectors, batch["rows"]))
        chunks = (*by_chunk, jax.random.split(key, self.shape.chunks))
        if self.shape.chunks == 1:
            embeddings = embed_chunk(jax.tree.map(lambda x: x[0], chunks))
        else:
            # Gradient caching. The first pass keeps only embeddings; the backward pass encodes
            # each chunk again, under the same dropout key, to meet its embeddings' gradient.
            embeddings = jax.lax.map(jax.checkpoint(embed_chunk), chunks).swapaxes(0, 1)
        sides = unit_length(embeddings).reshape(-1, 2, self.config.dimension)
        valid = batch["valid"].reshape(-1)
        pairs = Pairs(sides[:, 0], sides[:, 1], batch["keys"].reshape(-1, 2), valid)
        loss, accuracy = sharded_ranking_loss(
            self.layout, pairs, self.margin, self.scale, self.gather_negatives
        )
        tokens = (batch["rows"].segments > 0).sum()
        return loss, {"accuracy": accuracy, "examples": valid.sum(), "tokens": tokens}
