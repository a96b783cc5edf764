"""The device mesh, with a data and a model axis, and the sharding of each array on it.

A batch is split over the data axis; each part is called a group. Parameters and optimiser moments
are fully sharded (FSDP) over both axes, and gathered over the data axis for each step. The model
axis is tensor parallelism as in Megatron-LM (Shoeybi et al., 2019): it splits the attention heads
and the hidden units of the feed-forward networks.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from labse_jax.errors import require

# A tree of parameters: nested dictionaries with arrays as leaves.
Params = dict[str, Any]
# For each dimension of an array, the mesh axes that it is split over.
_MeshAxes = tuple[tuple[str, ...], ...]

DATA = "data"
MODEL = "model"

# The first pattern that matches a parameter's path applies; other parameters are replicated.
# Patterns match the end of a path, so optimiser moments are sharded like their parameters.
_SHARDING_RULES: dict[str, _MeshAxes] = {
    r"(table|mlm_bias)$": ((DATA, MODEL),),  # Embedding matrices, by rows over all devices.
    r"(attention_out|contract)/kernel$": ((MODEL,), (DATA,)),  # Row-parallel.
    r"kernel$": ((DATA,), (MODEL,)),  # Column-parallel.
    r"(qkv|expand|cross_query|key_value_\d+)/bias$": ((MODEL,),),
    r"positions$": ((), (DATA,)),
}


def _mesh_axes_for(path: str) -> _MeshAxes:
    """Looks up the sharding rule of a parameter path such as `encoder/body/layer_0/qkv/kernel`."""
    for pattern, mesh_axes in _SHARDING_RULES.items():
        if re.search(pattern, path):
            return mesh_axes
    return ()


@dataclass(frozen=True)
class Layout:
    """A device mesh, and the methods that shard parameters and batches over it.

    It works alike on real chips, simulated CPU devices and the compile-only devices of `plan`.
    """

    mesh: Mesh

    @classmethod
    def create(cls, model_shards: int = 1, devices: Sequence[Any] | None = None) -> "Layout":
        """Arranges devices in a [data, model] mesh.

        Args:
            model_shards: The size of the model axis. It must divide the devices of one host.
            devices: By default, those of all hosts.
        """
        devices = list(devices or jax.devices())
        require(
            len(devices) % model_shards == 0,
            f"Run.model_shards = {model_shards} does not divide the {len(devices)} device(s)",
        )
        shape = (len(devices) // model_shards, model_shards)
        if model_shards == 1:
            grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
        else:
            # The devices that share a group stay on one host, which alone then feeds that group.
            by_host = sorted(devices, key=lambda device: (device.process_index, device.id))
            grid = np.reshape(by_host, shape)
        require(
            all(len({device.process_index for device in row}) == 1 for row in grid),
            f"Run.model_shards = {model_shards} must divide the number of devices of one host",
        )
        auto = jax.sharding.AxisType.Auto
        return cls(Mesh(grid, (DATA, MODEL), axis_types=(auto, auto)))

    @property
    def groups(self) -> int:
        """The number of data-parallel shards of a batch, which is the size of its leading axis."""
        return int(self.mesh.shape[DATA])

    @property
    def by_group(self) -> NamedSharding:
        """The sharding of a batch: its leading axis is split over the data axis."""
        return NamedSharding(self.mesh, PartitionSpec(DATA))

    @property
    def replicated(self) -> NamedSharding:
        """The sharding that gives every device a whole copy."""
        return NamedSharding(self.mesh, PartitionSpec())

    def shardings(self, tree: Any, axes: Sequence[str] = (DATA, MODEL)) -> Any:
        """Chooses a sharding for each array in a tree of parameters, by the rule for its path.

        A dimension that its mesh axes do not divide evenly is replicated.

        Args:
            tree: Parameters or a training state, as arrays or as shapes.
            axes: The mesh axes that may be used. Arrays are replicated over the others.
        """

        def choose_sharding(path: Any, leaf: Any) -> NamedSharding:
            rule = _mesh_axes_for(jax.tree_util.keystr(path, simple=True, separator="/"))
            partitions: list[tuple[str, ...] | None] = []
            for rule_axes, size in zip(rule, leaf.shape, strict=False):
                usable_axes = tuple(axis for axis in rule_axes if axis in axes)
                shard_count = math.prod(self.mesh.shape[axis] for axis in usable_axes)
                partitions.append(usable_axes if usable_axes and size % shard_count == 0 else None)
            return NamedSharding(self.mesh, PartitionSpec(*partitions))

        return jax.tree.map_with_path(choose_sharding, tree)

    def specs(self, shapes: Any) -> Any:
        """Attaches its sharding to each `jax.ShapeDtypeStruct` in a tree."""
        return jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            shapes,
            self.shardings(shapes),
        )

    def gather_for_compute(self, params: Any) -> Any:
        """All-gathers parameters over the data axis, inside a compiled step.

        Without this constraint, the compiler may move the activations between devices instead.
        """
        return jax.lax.with_sharding_constraint(params, self.shardings(params, axes=(MODEL,)))

    def place(self, tree: Any, shardings: Any = None) -> Any:
        """Copies host arrays to the devices. Each host has them whole, and copies its own shards.

        Args:
            tree: NumPy arrays.
            shardings: One sharding for all arrays, or a tree of them. By default, the rules apply.
        """
        if shardings is None:
            shardings = self.shardings(tree)

        def put(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
            return jax.make_array_from_callback(
                array.shape, sharding, lambda index: np.array(array[index])
            )

        if isinstance(shardings, NamedSharding):
            return jax.tree.map(lambda array: put(array, shardings), tree)
        return jax.tree.map(put, tree, shardings)

    def global_batch(self, host_batch: Any) -> Any:
        """Assembles the global, sharded batch from the groups that each host has read."""
        return jax.make_array_from_process_local_data(self.by_group, host_batch)
