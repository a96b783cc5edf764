"""The hyperparameters that define an encoder's architecture."""

from dataclasses import dataclass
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
class EncoderConfig:
    """The architecture of a BERT encoder, with its pooling and the layers after pooling.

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
        pooling: Whether a sentence's vector is the first token's state, or the mean of all.
        head: The layers that are applied to the pooled vector, in order.
        dtype: The precision of matrix multiplications' operands: float32, bfloat16 or int8.
        remat: Whether the backward pass recomputes each block's activations, to save memory.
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
    pooling: Literal["cls", "mean"] = "cls"
    head: tuple[Projection | Normalize, ...] = ()
    dtype: str = "float32"
    remat: bool = False

    def __post_init__(self) -> None:
        for name in ("vocab_size", "width", "heads", "feed_forward", "max_positions"):
            value = getattr(self, name)
            require(isinstance(value, int) and value > 0, f"{name} must be a positive integer")
        require(isinstance(self.layers, int) and self.layers >= 0, "layers must be a count")
        require(self.layers or self.pooling == "mean", "without layers, pooling must be mean")
        require(self.width % self.heads == 0, f"{self.heads} heads do not divide {self.width}")
        require(self.pooling in ("cls", "mean"), f"pooling is cls or mean, not {self.pooling!r}")
        require(0 <= self.dropout < 1, f"dropout must be from 0 to below 1, not {self.dropout}")

    @property
    def dimension(self) -> int:
        """The size of a sentence embedding, after the layers of `head`."""
        widths = [step.width for step in self.head if isinstance(step, Projection)]
        return widths[-1] if widths else self.width
