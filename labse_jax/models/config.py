"""The hyperparameters that define an encoder's architecture."""

from dataclasses import dataclass, field
from typing import Literal

from labse_jax.errors import require


@dataclass(frozen=True)
class Projection:
    """A dense layer with `width` outputs on the pooled vector, and optionally a tanh."""

    width: int
    tanh: bool = True


@dataclass(frozen=True)
class Normalize:
    """L2 normalisation of the pooled vector."""


@dataclass(frozen=True)
class RotaryLayer:
    """What may differ between the blocks of a rotary encoder.

    Attributes:
        theta: The base of the rotary position embedding's wavelengths.
        window: How far a token attends to each side, or None for its whole sentence.
        normalises_input: Whether a normalisation precedes the attention.
    """

    theta: float
    window: int | None = None
    normalises_input: bool = True


@dataclass(frozen=True, kw_only=True)
class RotaryConfig:
    """The variant of `labse_jax.models.rotary` that an encoder has in place of BERT's layers.

    Attributes:
        model_type: The architecture's name in Hugging Face's `config.json`.
        layers: An entry for each block, at least.
        head_size: The width of one attention head.
        key_value_heads: The heads of keys and values, each shared by some heads of queries.
        activation: That of the feed-forward network's gate.
        is_causal: Whether a token attends only to itself and to earlier ones.
        has_rms_norm: Whether normalisations leave the mean in, unlike layer normalisation.
        normalises_embeddings: Whether the token embeddings are normalised.
        normalises_queries_and_keys: Whether those of each head are normalised.
        normalises_outputs: Whether each sublayer's output is normalised too, before it is added.
        embedding_scale: Multiplies the token embeddings.
        query_scale: Multiplies the attention logits, besides the usual `1 / sqrt(head_size)`.
        original_config: The text of `config.json`, whose other entries are written back unchanged.
    """

    model_type: str
    layers: tuple[RotaryLayer, ...]
    head_size: int
    key_value_heads: int
    activation: str
    is_causal: bool = False
    has_rms_norm: bool = False
    normalises_embeddings: bool = False
    normalises_queries_and_keys: bool = False
    normalises_outputs: bool = False
    embedding_scale: float = 1.0
    query_scale: float = 1.0
    original_config: str = field(default="{}", repr=False, compare=False)


@dataclass(frozen=True)
class EncoderConfig:
    """The architecture of an encoder, with its pooling and the layers after pooling.

    The defaults are BERT-base, as in LaBSE. With no Transformer layers, the model is a deep
    averaging network (Iyyer et al., 2015). A translation model uses one such config for both its
    encoder and its decoder, and ignores `position_offset`, `token_types`, `pooling` and `head`.

    Attributes:
        vocab_size: The number of subwords in the vocabulary.
        width: The size of a token's hidden state.
        layers: The number of Transformer blocks.
        heads: The number of attention heads.
        feed_forward: The hidden size of the feed-forward networks.
        max_positions: The length of the longest sequence, in tokens.
        position_offset: The position embedding that a first token gets: 0 in BERT, 2 in XLM-R.
        token_types: The number of token type (segment) embeddings. Only the first is used.
        norm_epsilon: The epsilon of layer normalisation.
        dropout: The dropout rate in training.
        pooling: Whether a sentence's vector is the first token's state, the mean of all, or, in a
            rotary encoder, the last token's.
        head: The layers that are applied to the pooled vector, in order.
        dtype: The precision of matrix multiplications' operands: float32, bfloat16 or int8.
        remat: Whether the backward pass recomputes each block's activations, to save memory.
        rotary: If set, the layers are not BERT's, and have no position or token type embeddings.
    """

    vocab_size: int
    width: int = 768
    layers: int = 12
    heads: int = 12
    feed_forward: int = 3072
    max_positions: int = 512
    position_offset: int = 0
    token_types: int = 2
    norm_epsilon: float = 1e-12
    dropout: float = 0.1
    pooling: Literal["cls", "mean", "last"] = "cls"
    head: tuple[Projection | Normalize, ...] = ()
    dtype: str = "float32"
    remat: bool = False
    rotary: RotaryConfig | None = None

    def __post_init__(self) -> None:
        for name in ("vocab_size", "width", "heads", "feed_forward", "max_positions"):
            value = getattr(self, name)
            require(isinstance(value, int) and value > 0, f"{name} must be a positive integer")
        require(isinstance(self.layers, int) and self.layers >= 0, "layers must be a count")
        require(self.layers or self.pooling == "mean", "without layers, pooling must be mean")
        if self.rotary:
            shared = self.rotary.key_value_heads
            require(self.layers, "a rotary encoder needs a layer")
            require(
                shared > 0 and self.heads % shared == 0,
                f"{shared} heads of keys and values do not divide {self.heads} heads",
            )
        else:
            require(self.width % self.heads == 0, f"{self.heads} heads do not divide {self.width}")
            require(
                self.pooling in ("cls", "mean"), f"pooling is cls or mean, not {self.pooling!r}"
            )
        require(0 <= self.dropout < 1, f"dropout must be from 0 to below 1, not {self.dropout}")

    @property
    def dimension(self) -> int:
        """The size of a sentence embedding, after the layers of `head`."""
        widths = [step.width for step in self.head if isinstance(step, Projection)]
        return widths[-1] if widths else self.width
