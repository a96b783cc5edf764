"""The shape of an encoder."""

from dataclasses import dataclass
from typing import Literal

from labse_jax.errors import require


@dataclass(frozen=True)
class Projection:
    """A dense layer on the pooled vector."""

    width: int
    tanh: bool = True


@dataclass(frozen=True)
class Normalize:
    """Scales the pooled vector to unit length."""


@dataclass(frozen=True)
class EncoderConfig:
    """A post-norm BERT encoder, its pooling, and the steps of `head` that follow.

    With no layers, it is a deep averaging network.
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
        widths = [step.width for step in self.head if isinstance(step, Projection)]
        return widths[-1] if widths else self.width
