"""Translation ranking: LaBSE's dual-encoder objective. `labse_jax.losses.ranking` has the loss."""

from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import PartitionSpec

from labse_jax.losses.ranking import HardNegatives, PairEmbeddings, ranking_loss
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import init_params
from labse_jax.models.unit_vectors import unit_length
from labse_jax.objectives.embedding import embed_tokens, encode, packed_spec
from labse_jax.sharding.layout import DATA, Layout, Params
from labse_jax.sharding.table import padded_rows
from labse_jax.tokens.packing import Packed, PairShape


@dataclass(frozen=True)
class RankingObjective:
    """Trains one encoder, shared by both sides, to rank each sentence's translation first.

    Every array of a batch begins with the axes [groups, chunks]. A pair has consecutive slots:
    its source, its target, and then its hard negatives.

    Attributes:
        config: The architecture.
        layout: The mesh.
        shape: The size of one group of a batch.
        margin: The additive margin. The default is the LaBSE paper's.
        scale: The inverse temperature. The paper multiplies each side's embedding by 10.
        gather_negatives: Whether the pairs of all devices serve as negatives, or only a device's.
        hard_negatives: The number of mined hard negatives that come with each pair.
    """

    config: EncoderConfig
    layout: Layout
    shape: PairShape
    margin: float = 0.3
    scale: float = 100.0
    gather_negatives: bool = True
    hard_negatives: int = 0

    def batch_spec(self) -> dict[str, Any]:
        """Returns the shapes of a global batch.

        `keys` and `valid` are those of `PairEmbeddings`. `families` holds the family of the pair,
        and then that of each hard negative.
        """
        shape = self.shape
        leading_axes = (self.layout.groups, shape.chunks)
        per_pair = (*leading_axes, shape.pairs)
        sentences_per_pair = 2 + self.hard_negatives
        slots = sentences_per_pair * shape.pairs
        spec = {
            "rows": packed_spec(leading_axes, shape.rows, shape.length, slots),
            "keys": jax.ShapeDtypeStruct((*per_pair, sentences_per_pair), "uint32"),
            "valid": jax.ShapeDtypeStruct(per_pair, "bool"),
        }
        if self.hard_negatives:
            spec["families"] = jax.ShapeDtypeStruct((*per_pair, 1 + self.hard_negatives), "int32")
        return spec

    def init(self, key: jax.Array) -> Params:
        """Initialises the embedding matrix and the encoder at random."""
        params = init_params(self.config, key, padded_rows(self.config.vocab_size))
        return {"table": params["table"], "encoder": params["encoder"]}

    def embed(self, params: Params, rows: Packed) -> jax.Array:
        """Computes [groups, slots, dimension] sentence embeddings, without dropout."""
        token_embeddings = embed_tokens(self.layout, params, rows.tokens, self.config.dtype)
        return encode(self.config, self.layout, params["encoder"], token_embeddings, rows, None)

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        """Computes the bidirectional additive margin softmax loss of a batch, and metrics."""
        embeddings = self._encode_chunks(params, batch["rows"], key)
        pairs, hard_negatives = self._group_by_pair(embeddings, batch)

        def on_device(pairs: PairEmbeddings, hard_negatives: HardNegatives | None) -> Any:
            return ranking_loss(
                pairs, self.margin, self.scale, DATA, self.gather_negatives, hard_negatives
            )

        sharded_loss = jax.shard_map(
            on_device,
            mesh=self.layout.mesh,
            in_specs=PartitionSpec(DATA),
            out_specs=PartitionSpec(),
        )
        loss, accuracy = sharded_loss(pairs, hard_negatives)
        tokens = (batch["rows"].segments > 0).sum()
        return loss, {"accuracy": accuracy, "examples": pairs.valid.sum(), "tokens": tokens}

    def _encode_chunks(self, params: Params, rows: Packed, key: jax.Array) -> jax.Array:
        """Encodes a batch one chunk at a time, with gradient caching if there are several.

        The forward pass keeps only the sentence embeddings. The backward pass encodes each chunk
        again, with the same dropout key, so the gradient is exact and memory holds the activations
        of one chunk. Reference: Gao et al. (2021), "Scaling Deep Contrastive Learning Batch Size
        under Memory Limited Setup".

        Returns:
            [groups, chunks, slots, dimension], without the axis of chunks if there is only one.
        """

        def encode_chunk(chunk: tuple[jax.Array, Packed, jax.Array]) -> jax.Array:
            return encode(self.config, self.layout, params["encoder"], *chunk)

        token_embeddings = embed_tokens(self.layout, params, rows.tokens, self.config.dtype)
        chunks_first = jax.tree.map(lambda x: x.swapaxes(0, 1), (token_embeddings, rows))
        dropout_keys = jax.random.split(key, self.shape.chunks)
        chunks = (*chunks_first, dropout_keys)
        if self.shape.chunks == 1:
            return encode_chunk(jax.tree.map(lambda x: x[0], chunks))
        return jax.lax.map(jax.checkpoint(encode_chunk), chunks).swapaxes(0, 1)

    def _group_by_pair(
        self, embeddings: jax.Array, batch: Any
    ) -> tuple[PairEmbeddings, HardNegatives | None]:
        """Normalises the slots' embeddings, and sorts them into sources, targets and negatives."""
        valid = batch["valid"].reshape(-1)
        vectors = unit_length(embeddings).reshape(len(valid), -1, self.config.dimension)
        keys = batch["keys"].reshape(len(valid), -1)
        pairs = PairEmbeddings(vectors[:, 0], vectors[:, 1], keys[:, :2], valid)
        if not self.hard_negatives:
            return pairs, None
        families = batch["families"].reshape(len(valid), -1)
        return pairs, HardNegatives(vectors[:, 2:], keys[:, 2:], families[:, 1:], families[:, 0])
