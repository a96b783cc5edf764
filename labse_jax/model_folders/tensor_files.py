"""Reads safetensors files through a memory map, and writes them."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy

from labse_jax import storage
from labse_jax.errors import UserError
from labse_jax.sharding.layout import Params

Tensors = dict[str, np.ndarray]

_FLOAT_DTYPES = {"F32": np.float32, "F16": np.float16, "BF16": jnp.bfloat16, "F64": np.float64}
_INTEGER_DTYPES = {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind in "iu"
    for size in (1, 2, 4, 8)
}
# Released checkpoints name the same tensors in several ways. Each is read under BERT's name.
_NAME_ALIASES = {
    "LayerNorm.gamma": "LayerNorm.weight",
    "LayerNorm.beta": "LayerNorm.bias",
    "lm_head.dense": "cls.predictions.transform.dense",
    "lm_head.layer_norm": "cls.predictions.transform.LayerNorm",
    "lm_head.bias": "cls.predictions.bias",
}


class TensorFile:
    """A memory-mapped safetensors file, of which only the parts in use are read from disk.

    Every method raises `UserError` if a tensor is missing or has another shape than expected.

    Attributes:
        path: The file, or the JSON index of a checkpoint that is sharded over several files.
        tensors: Its floating-point tensors, as read-only views, under their canonical names.
        integer_tensors: Likewise, those of integers. No method reads them.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tensors: Tensors = {}
        self.integer_tensors: Tensors = {}
        for shard in _shard_paths(path):
            for name, tensor in _map_tensors(shard).items():
                is_integer = np.issubdtype(tensor.dtype, np.integer)
                (self.integer_tensors if is_integer else self.tensors)[name] = tensor

    def view(self, name: str, *shape: int) -> np.ndarray:
        """Returns a tensor in its stored dtype, without reading or copying it."""
        if name not in self.tensors:
            raise UserError(f"{self.path}: the tensor {name} is missing")
        tensor = self.tensors[name]
        if tensor.shape != shape:
            raise UserError(
                f"{self.path}: {name} has shape {tensor.shape}, but the config says {shape}"
            )
        return tensor

    def read(self, name: str, *shape: int) -> np.ndarray:
        """Returns a tensor as float32, copying it only if it is stored in another dtype."""
        return self.view(name, *shape).astype(np.float32, copy=False)

    def read_dense(self, name: str, inputs: int, outputs: int) -> Params:
        """Reads a PyTorch `Linear` as Flax's [inputs, outputs] `kernel` and its `bias`."""
        kernel = self.read(f"{name}.weight", outputs, inputs).T
        return {"kernel": kernel, "bias": self.read(f"{name}.bias", outputs)}

    def read_layer_norm(self, name: str, width: int) -> Params:
        """Reads a PyTorch `LayerNorm` as Flax's `scale` and `bias`."""
        scale = self.read(f"{name}.weight", width)
        return {"scale": scale, "bias": self.read(f"{name}.bias", width)}


def _shard_paths(path: Path) -> list[Path]:
    """Lists the files beside it that an index names. A safetensors file is its own only shard."""
    if path.suffix != ".json":
        return [path]
    names = set(storage.read_json(str(path))["weight_map"].values())
    return [path.parent / Path(name).name for name in sorted(names)]


def _map_tensors(path: Path) -> Tensors:
    """Maps a file's tensors. The format is a 64-bit header size, a JSON header, and the data."""
    try:
        # The library only validates the file here. It would copy a tensor whole to return it.
        with safetensors.safe_open(path, "numpy"):
            pass
    except (safetensors.SafetensorError, OSError) as error:
        raise UserError(f"{path}: damaged or missing weights ({error})") from None
    dtypes: dict[str, Any] = {**_FLOAT_DTYPES, **_INTEGER_DTYPES}
    content = np.memmap(path, np.uint8, "r")
    (header_size,) = struct.unpack("<Q", content[:8].tobytes())
    header = json.loads(content[8 : 8 + header_size].tobytes())
    data = content[8 + header_size :]
    tensors = {}
    for name, entry in header.items():
        if name != "__metadata__" and entry["dtype"] in dtypes:
            start, end = entry["data_offsets"]
            values = np.asarray(data[start:end]).view(dtypes[entry["dtype"]])
            tensors[_canonical_name(name)] = values.reshape(entry["shape"])
    return tensors


def _canonical_name(name: str) -> str:
    """Converts a tensor's name to the one in a bare model, such as `transformers.BertModel`."""
    name = name.removeprefix("bert.").removeprefix("roberta.").removeprefix("model.")
    for alias, canonical in _NAME_ALIASES.items():
        name = name.replace(alias, canonical)
    return name


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray]) -> None:
    """Writes tensors as a float32 safetensors file that PyTorch loads."""
    contiguous = {name: np.ascontiguousarray(value, np.float32) for name, value in tensors.items()}
    safetensors.numpy.save_file(contiguous, path, metadata={"format": "pt"})
    # The library makes its files private, whatever the umask. Use the folder's permissions.
    path.chmod(path.parent.stat().st_mode & 0o666)


def module_tensors(name: str, module: Params) -> Tensors:
    """Converts a Flax dense or layer-norm module to PyTorch's `name.weight` and `name.bias`."""
    weight = module["kernel"].T if "kernel" in module else module["scale"]
    return {f"{name}.weight": weight, f"{name}.bias": module["bias"]}
