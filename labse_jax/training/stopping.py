"""The best weights so far, and early stopping. They lie in a file, and so outlast a restart."""

import math
from collections.abc import Mapping

import numpy as np
import safetensors.numpy
from flax import traverse_util

from labse_jax import storage
from labse_jax.errors import UserError
from labse_jax.sharding import hosts
from labse_jax.training.interfaces import Params


class EarlyStopping:
    """Keeps the weights with the lowest weighted sum of the `watched` metrics.

    A resumed run repeats its steps exactly, so a best step after the checkpoint stays true.
    With `from_start`, the weights before the first step compete too.
    """

    def __init__(
        self,
        path: str,
        watched: Mapping[str, float],
        patience_steps: float = math.inf,
        from_start: bool = False,
    ) -> None:
        self._path, self._watched, self._patience_steps = path, watched, patience_steps
        self.from_start = from_start
        self.step, self.value = 0, math.inf
        self.params: Params = {}
        if storage.exists(path):
            try:
                tensors = safetensors.numpy.load(storage.read_bytes(path))
            except safetensors.SafetensorError as error:
                raise UserError(f"{path} is damaged ({error}); choose another --workdir") from None
            self.step, self.value = int(tensors.pop("step")[0]), float(tensors.pop("value")[0])
            self.params = traverse_util.unflatten_dict(tensors, sep="/")
        hosts.wait_for_all("read the best weights")

    def observe(self, step: int, metrics: dict[str, float], params: Params) -> None:
        value = math.fsum(weight * metrics[name] for name, weight in self._watched.items())
        # Accuracies often tie, and the later weights have seen more. A tie earns no patience.
        wins_tie = value == self.value and step > self.step and self._patience_steps == math.inf
        if not (value < self.value or wins_tie):
            return
        self.step, self.value, self.params = step, value, hosts.to_host(params)
        if hosts.is_first():
            tensors = traverse_util.flatten_dict(self.params, sep="/")
            tensors |= {"step": np.array([step]), "value": np.array([self.value])}
            contiguous = {name: np.ascontiguousarray(x) for name, x in tensors.items()}
            storage.write_bytes(self._path, safetensors.numpy.save(contiguous))

    def is_reached(self, step: int) -> bool:
        return step - self.step >= self._patience_steps
