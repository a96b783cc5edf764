"""What every runner needs: an encoder's layers on all local devices, and its batches' inputs."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from labse_jax.hardware.process import keep_compiled_programs
from labse_jax.inference import onednn
from labse_jax.inference.batching import PackedBatch, packed_batches
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.weights import release_pages
from labse_jax.models.int8 import quantize
from labse_jax.sharding.layout import Params
from labse_jax.tokens.packing import Ids, Packed


@functools.cache
def _jit(function: Callable[..., Any], uses_onednn: bool) -> Callable[..., Any]:
    options = onednn.COMPILER_OPTIONS if uses_onednn else None
    return jax.jit(function, static_argnums=0, compiler_options=options)


_quantize = jax.jit(quantize, static_argnums=1)


class Runner:
    """Holds an encoder's layers on the devices, in the form that multiplies fastest there.

    The embedding matrix stays memory-mapped on the host, so only the rows in use are ever read.
    """

    def __init__(self, model: Model, dtype: str) -> None:
        """Copies the layers to every local device, for float32, bfloat16 or int8 arithmetic."""
        keep_compiled_programs()
        self._model = model
        self._config = dataclasses.replace(model.config, dtype=dtype, remat=False)
        self._uses_onednn = onednn.is_faster(self._config)
        self._mesh = Mesh(np.array(jax.local_devices()), ("data",))
        self._by_group = NamedSharding(self._mesh, PartitionSpec("data"))
        self._params = self._copy_layers_to_devices()

    def _compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compiles, with this runner's options, a function whose first argument is the config."""
        return _jit(function, self._uses_onednn)

    def _pack(self, sequences: Sequence[Ids]) -> Iterator[PackedBatch]:
        return packed_batches(sequences, self._mesh.size, self._model.tokenizer.pad_id)

    def _device_inputs(self, rows: Packed) -> tuple[jax.Array, Packed]:
        """Looks a batch's token embeddings up on the host, and shards them and the batch."""
        token_embeddings = self._model.params["table"][rows.tokens].astype(np.float32, copy=False)
        return jax.device_put((token_embeddings, rows), self._by_group)

    def _copy_layers_to_devices(self) -> Params:
        """Replicates the encoder's parameters, with the blocks' kernels prepared for `Dense`."""
        params = {}
        for path, value in traverse_util.flatten_dict(self._model.params["encoder"]).items():
            *module_path, name = path
            if module_path[0] == "body" and name == "kernel":
                variables = self._prepare_kernel(value)
            else:
                variables = {name: self._replicate(value)}
            release_pages(value)
            for variable_name, array in variables.items():
                params[*module_path, variable_name] = array
        return traverse_util.unflatten_dict(params)

    def _prepare_kernel(self, kernel: np.ndarray) -> dict[str, jax.Array]:
        """Converts a kernel to the variables that `Dense` multiplies fastest at this precision."""
        if self._uses_onednn:
            return {"transposed_kernel": self._replicate(kernel.T)}
        if self._config.dtype == "bfloat16":
            # NumPy rounds without compiling first, and JAX transposes faster as it copies.
            return {"kernel": self._replicate(kernel.astype(jnp.bfloat16))}
        if self._config.dtype == "int8":
            integers, scale = _quantize(self._replicate(kernel), 0)
            return {"kernel": integers, "kernel_scale": scale}
        return {"kernel": self._replicate(kernel)}

    def _replicate(self, array: np.ndarray) -> jax.Array:
        """Copies an array to every device and waits, so that its mapped pages can be released."""
        replicated = NamedSharding(self._mesh, PartitionSpec())
        return jax.device_put(array, replicated, may_alias=False).block_until_ready()
