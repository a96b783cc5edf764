"""Keeps the weights with the best validation metrics, and decides when to stop early."""

import math
from collections.abc import Mapping

import numpy as np
import safetensors.numpy
from flax import traverse_util

from labse_jax import storage
from labse_jax.errors import UserError
from labse_jax.sharding import hosts
from labse_jax.sharding.layout import Params


class EarlyStopping:
    """Tracks the weights that minimise a weighted sum of validation metrics.

    They are saved in a file, and so survive a restart. A resumed run repeats its steps exactly,
    so the file is still right if its step is later than the last checkpoint.

    Attributes:
        step: The best step so far.
        value: The weighted sum at that step.
        params: The parameters at that step, on the host. Empty before the first evaluation.
        from_start: Whether the weights before the first step are evaluated and compete too.
    """

    def __init__(
        self,
        path: str,
        watched: Mapping[str, float],
        patience_steps: float = math.inf,
        from_start: bool = False,
    ) -> None:
        """Loads the best weights of an earlier attempt, if there are any. Every host must call it.

        Args:
            path: The safetensors file for the best weights.
            watched: The weight of each metric in the sum: negative where higher is better.
            patience_steps: Training stops after this many steps without an improvement.
            from_start: Whether the weights before the first step compete too.
        """
        self._path = path
        self._watched = watched
        self._patience_steps = patience_steps
        self.from_start = from_start
        self.step = 0
        self.value = math.inf
        self.params: Params = {}
        if storage.exists(path):
            self._load()
        hosts.wait_for_all("read the best weights")

    def observe(self, step: int, metrics: dict[str, float], params: Params) -> None:
        """Records an evaluation, and saves `params` if they are the best so far."""
        value = math.fsum(weight * metrics[name] for name, weight in self._watched.items())
        # Accuracies often tie, and the later weights have seen more data. But with early stopping
        # a tie must not win, because it would restart the patience.
        wins_tie = value == self.value and step > self.step and self._patience_steps == math.inf
        if value < self.value or wins_tie:
            self.step = step
            self.value = value
            self.params = hosts.to_host(params)
            if hosts.is_first():
                self._save()

    def should_stop(self, step: int) -> bool:
        """Tells whether the patience has run out at `step`."""
        return step - self.step >= self._patience_steps

    def _load(self) -> None:
        try:
            tensors = safetensors.numpy.load(storage.read_bytes(self._path))
        except safetensors.SafetensorError as error:
            message = f"{self._path} is damaged ({error}); choose another --workdir"
            raise UserError(message) from None
        self.step = int(tensors.pop("step")[0])
        self.value = float(tensors.pop("value")[0])
        self.params = traverse_util.unflatten_dict(tensors, sep="/")

    def _save(self) -> None:
        tensors = traverse_util.flatten_dict(self.params, sep="/")
        tensors |= {"step": np.array([self.step]), "value": np.array([self.value])}
        contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
        storage.write_bytes(self._path, safetensors.numpy.save(contiguous))
