"""Distils a sentence encoder into a static student, which only sums token embeddings."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from labse_jax.models.unit_vectors import unit_length
from labse_jax.sharding.layout import Params
from labse_jax.sharding.table import padded_rows

# Added before normalising, so that a text with no tokens has a direction.
_EPSILON = 1e-6


@dataclass(frozen=True)
class Distiller:
    """The student's objective: bidirectional additive margin softmax, with in-batch negatives.

    A parallel example ranks its translation first. A monolingual one has no tokens on its second
    side, and ranks first the teacher's sentence embedding, projected by `from_vectors`.

    A token's student embedding is its teacher embedding projected by `from_rows`, plus a residual
    of its own in `table`. The projection also serves tokens that training never sees. It is
    linear, so a batch only needs each text's weighted sum of teacher embeddings.

    Attributes:
        rows: The number of distinct tokens in the training text.
        width: The size of the student's embeddings.
        teacher_width: The size of the teacher's token embeddings.
        teacher_dimension: The size of the teacher's sentence embeddings.
        batch_size: The number of examples in a batch.
        length: The most tokens of one side.
        margin: The additive margin.
        scale: The inverse temperature.
    """

    rows: int
    width: int
    teacher_width: int
    teacher_dimension: int
    batch_size: int
    length: int
    margin: float
    scale: float

    def batch_spec(self) -> Any:
        """Returns the shapes of a global batch. The axis of size 2 holds an example's sides."""
        size = self.batch_size
        return {
            # Each token's row in `table`, and its weight, which is 0 at padding.
            "tokens": jax.ShapeDtypeStruct((size, 2, self.length), "int32"),
            "weights": jax.ShapeDtypeStruct((size, 2, self.length), "float32"),
            # The weighted sum of the teacher's token embeddings.
            "sums": jax.ShapeDtypeStruct((size, 2, self.teacher_width), "float32"),
            # The teacher's sentence embedding, or zeros for a parallel example.
            "teacher": jax.ShapeDtypeStruct((size, self.teacher_dimension), "float32"),
            # The example's index in its corpus.
            "examples": jax.ShapeDtypeStruct((size,), "int32"),
        }

    def init(self, key: jax.Array) -> Params:
        """Initialises the residuals to zero, and the two projections to be orthogonal."""
        orthogonal = jax.nn.initializers.orthogonal()
        return {
            "table": jnp.zeros((padded_rows(self.rows), self.width)),
            "from_rows": orthogonal(key, (self.teacher_width, self.width)),
            "from_vectors": orthogonal(key, (self.teacher_dimension, self.width)),
        }

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        """Computes the mean cross-entropy of `scale * (cosines - margin * I)` over both axes."""
        cosines = self._cosines(params, batch)
        labels = jnp.arange(self.batch_size)
        identity = labels[:, None] == labels
        logits = self.scale * (cosines - self.margin * identity)
        # An example of a small corpus can be in a batch twice, and is not its own negative.
        is_repeat = (batch["examples"][:, None] == batch["examples"]) & ~identity
        logits = jnp.where(is_repeat, -1e9, logits)
        forward = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        backward = optax.softmax_cross_entropy_with_integer_labels(logits.T, labels)
        loss = (forward + backward).mean() / 2
        metrics = {"examples": jnp.array(self.batch_size), "tokens": (batch["weights"] > 0).sum()}
        return loss, metrics

    def _cosines(self, params: Params, batch: Any) -> jax.Array:
        """Computes the [batch, batch] cosines between all first sides and all second sides."""
        residuals = jnp.einsum("bsl,bsld->bsd", batch["weights"], params["table"][batch["tokens"]])
        embeddings = residuals + batch["sums"] @ params["from_rows"]
        projected_teacher = batch["teacher"] @ params["from_vectors"]
        first = unit_length(embeddings[:, 0] + _EPSILON)
        second = unit_length(embeddings[:, 1] + projected_teacher + _EPSILON)
        return first @ second.T
