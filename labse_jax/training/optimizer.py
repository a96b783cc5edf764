"""AdamW (Loshchilov and Hutter, 2019) with gradient clipping, linear warm-up and linear decay."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from labse_jax.sharding.layout import Params


@dataclass(frozen=True)
class Schedule:
    """The optimiser's hyperparameters for one stage of training.

    The defaults of `weight_decay`, `max_gradient_norm` and `epsilon` are those of BERT's optimiser.

    Attributes:
        steps: The number of updates.
        learning_rate: The peak learning rate.
        table_learning_rate: If set, the peak rate of embedding matrices, which are the parameters
            whose name ends in `table`.
        warmup_fraction: The share of the steps over which the rate rises to its peak.
        weight_decay: Decoupled weight decay. Biases and layer norms have none.
        max_gradient_norm: The global norm that gradients are clipped to.
        decays: Whether the rate falls linearly to zero after the warm-up, or stays constant.
        epsilon: Adam's epsilon.
        map_learning_rate: If set, the peak rate of fine-tuning's shared affine map, `row_map`.
    """

    steps: int
    learning_rate: float
    table_learning_rate: float | None = None
    warmup_fraction: float = 0.0
    weight_decay: float = 0.01
    max_gradient_norm: float = 1.0
    decays: bool = True
    epsilon: float = 1e-6
    map_learning_rate: float | None = None

    def factor(self, step: Any) -> jax.Array:
        """Computes the learning rate, as a share of its peak, once `step` updates are done."""
        warmup_steps = int(self.warmup_fraction * self.steps)
        decay = (self.steps - step) / max(self.steps - warmup_steps, 1) if self.decays else 1.0
        warmup = (step + 1) / (warmup_steps + 1)
        return jnp.minimum(warmup, decay)

    def peak_learning_rate(self, path: Any) -> float:
        """Returns the peak learning rate of the parameter at a `jax.tree` key path."""
        if path[0].key == "row_map" and self.map_learning_rate is not None:
            return self.map_learning_rate
        if path[-1].key.endswith("table") and self.table_learning_rate is not None:
            return self.table_learning_rate
        return self.learning_rate


def build_optimizer(schedule: Schedule) -> optax.GradientTransformation:
    """Builds AdamW with global-norm clipping, and a peak learning rate for each parameter."""

    def weight_decay_mask(params: Params) -> Params:
        return jax.tree.map(lambda parameter: parameter.ndim > 1, params)

    def scale_by_peak_rate(updates: Any, params: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, update: -schedule.peak_learning_rate(path) * update, updates
        )

    # Checkpoints store each transformation's state under its index in this chain.
    return optax.chain(
        optax.clip_by_global_norm(schedule.max_gradient_norm),
        optax.scale_by_adam(eps=schedule.epsilon),
        optax.add_decayed_weights(schedule.weight_decay, weight_decay_mask),
        optax.scale_by_schedule(schedule.factor),
        optax.stateless(scale_by_peak_rate),
    )
