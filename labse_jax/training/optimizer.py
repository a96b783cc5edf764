"""AdamW with a linear warm-up and, unless the rate is constant, a linear decay to zero."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax


@dataclass(frozen=True)
class Schedule:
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
        """The share of the peak rate that the update after `step` updates uses."""
        warmup = int(self.warmup_fraction * self.steps)
        falling = (self.steps - step) / max(self.steps - warmup, 1) if self.decays else 1.0
        return jnp.minimum((step + 1) / (warmup + 1), falling)


def build_optimizer(schedule: Schedule) -> optax.GradientTransformation:
    def peak_rate(path: Any, update: jax.Array) -> jax.Array:
        own = schedule.table_learning_rate if path[-1].key.endswith("table") else None
        own = schedule.map_learning_rate if path[0].key == "row_map" else own
        return -(schedule.learning_rate if own is None else own) * update

    return optax.chain(
        optax.clip_by_global_norm(schedule.max_gradient_norm),
        optax.scale_by_adam(eps=schedule.epsilon),
        optax.add_decayed_weights(
            schedule.weight_decay, lambda params: jax.tree.map(lambda x: x.ndim > 1, params)
        ),
        optax.scale_by_schedule(schedule.factor),
        optax.stateless(lambda updates, _: jax.tree.map_with_path(peak_rate, updates)),
    )
