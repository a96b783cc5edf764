"""Runs an encoder over token sequences, on every local device."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from labse_jax.inference.batching import in_input_order, packed_batches
from labse_jax.inference.model import Model
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Encoder, Params
from labse_jax.text.packing import Ids, Packed


@functools.partial(jax.jit, static_argnums=0)
def _forward(config: EncoderConfig, params: Params, vectors: jax.Array, rows: Packed) -> Any:
    return Encoder(config).apply({"params": params}, vectors, rows)


class Runner:
    """Keeps the layers on the devices, and the vocabulary table on the host."""

    def __init__(self, model: Model, dtype: str) -> None:
        self._model = model
        self._config = dataclasses.replace(model.config, dtype=dtype, remat=False)
        self._devices = jax.local_devices()
        mesh = Mesh(np.array(self._devices), ("data",))
        self._by_group = NamedSharding(mesh, PartitionSpec("data"))

        def place(path: Any, value: np.ndarray) -> jax.Array:
            narrow = path[0].key == "body" and path[-1].key == "kernel"
            value = np.ascontiguousarray(value.astype(dtype) if narrow else value)
            return jax.device_put(value, NamedSharding(mesh, PartitionSpec()))

        self._params = jax.tree.map_with_path(place, model.params["encoder"])

    def __call__(
        self, sequences: Sequence[Ids], advance: Callable[[int], object] = lambda _: None
    ) -> np.ndarray:
        """One vector for each sequence. `advance` is told how many more are done."""
        table = self._model.params["table"]

        def forward(rows: Packed) -> Any:
            vectors = table[rows.tokens].astype(np.float32, copy=False)
            inputs = jax.device_put((vectors, rows), self._by_group)
            return _forward(self._config, self._params, *inputs)

        batches = packed_batches(sequences, len(self._devices), self._model.tokenizer.pad_id)
        return in_input_order(forward, batches, (len(sequences), self._config.dimension), advance)
