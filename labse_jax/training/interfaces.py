"""The protocols through which the training loop uses an objective and a stream of batches."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from labse_jax.sharding.layout import Params

# How far a stream has been read, such as the number of examples taken from each shard. The counts
# only grow, so the positions of all hosts are merged by taking their maximum.
Position = dict[str, np.ndarray]


class Objective(Protocol):
    """A model with its loss. `labse_jax.objectives` has the implementations."""

    def batch_spec(self) -> Any:
        """Returns the shapes of a global batch, as a tree of `jax.ShapeDtypeStruct`."""

    def init(self, key: jax.Array) -> Params:
        """Initialises the trained parameters at random."""

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        """Computes the loss of a batch.

        Args:
            params: The trained parameters, together with the stage's frozen ones.
            batch: A global batch, shaped as `batch_spec` says.
            key: This step's random key, for dropout.

        Returns:
            The loss, and scalar metrics. The counts `examples` and `tokens` give the throughput.
        """


@runtime_checkable
class HasOwnGradients(Protocol):
    """An objective whose update is not the gradient of its loss, such as an adversarial one."""

    def gradients(
        self,
        params: Params,
        batch: Any,
        key: jax.Array,
        params_after_update: Callable[[Params], Params],
    ) -> tuple[tuple[jax.Array, dict[str, Any]], Params]:
        """Computes the gradients that the optimiser is to apply.

        Args:
            params: The trained parameters.
            batch: A global batch.
            key: This step's random key.
            params_after_update: Takes gradients, and previews the parameters that an optimiser
                step with them would give.

        Returns:
            `((loss, metrics), gradients)`, as `jax.value_and_grad` does with `has_aux`.
        """


class Stream(Protocol):
    """A source of training batches that can resume exactly."""

    def batches(self, position: Position) -> Iterator[tuple[Any, Position]]:
        """Yields this host's batches from `position` on, each with the position after it."""
