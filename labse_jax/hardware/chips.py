"""The published limits of TPUs and GPUs, and TPU slices to compile for without a TPU."""

import importlib.util
import os
import re
from dataclasses import dataclass
from typing import Any

from labse_jax.errors import UserError, require

GIB = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Chip:
    """The published specification of one TPU generation, per chip.

    Attributes:
        topology_name: The generation's name in `jax.experimental.topologies`.
        device_kinds: The values of `device.device_kind` that it has in JAX.
        bfloat16_flops: The peak FLOPs a second in bfloat16.
        memory_bytes: The capacity of its high-bandwidth memory.
        bytes_per_second: The bandwidth of that memory.
        link_bytes_per_second: The bandwidth of one link to a neighbouring chip, in one direction,
            from the book "How to Scale Your Model".
        size_per_chip: What one chip adds to the number in a slice's name. It is 2 where names
            count TensorCores: `v3-32` has 16 chips.
        devices: The number of JAX devices on a chip.
        topology_axes: Whether chips are connected in 2 or in 3 dimensions.
        max_chips: The largest slice that can be planned for.
    """

    topology_name: str
    device_kinds: tuple[str, ...]
    bfloat16_flops: float
    memory_bytes: int
    bytes_per_second: float
    link_bytes_per_second: float
    size_per_chip: int = 1
    devices: int = 1
    topology_axes: int = 2
    max_chips: int = 256

    def chip_counts(self) -> list[int]:
        """Lists the numbers of chips that a slice can be planned with: 1, 4, 8, 16 and so on."""
        counts = [1 << power for power in range(2, self.max_chips.bit_length())]
        has_single_chip_slice = self.size_per_chip == 1
        return [1, *counts] if has_single_chip_slice else counts


# By the prefix of a slice's name in gcloud.
CHIPS = {
    "v3": Chip(
        topology_name="v3",
        device_kinds=("TPU v3",),
        bfloat16_flops=123e12,
        memory_bytes=32 * GIB,
        bytes_per_second=900e9,
        link_bytes_per_second=100e9,
        size_per_chip=2,
        devices=2,
        max_chips=1024,
    ),
    "v4": Chip(
        topology_name="v4",
        device_kinds=("TPU v4",),
        bfloat16_flops=275e12,
        memory_bytes=32 * GIB,
        bytes_per_second=1200e9,
        link_bytes_per_second=45e9,
        size_per_chip=2,
        topology_axes=3,
        max_chips=2048,
    ),
    "v5litepod": Chip(
        topology_name="v5e",
        device_kinds=("TPU v5 lite", "TPU v5e"),
        bfloat16_flops=197e12,
        memory_bytes=16 * GIB,
        bytes_per_second=819e9,
        link_bytes_per_second=45e9,
    ),
    "v5p": Chip(
        topology_name="v5p",
        device_kinds=("TPU v5", "TPU v5p"),
        bfloat16_flops=459e12,
        memory_bytes=95 * GIB,
        bytes_per_second=2765e9,
        link_bytes_per_second=90e9,
        size_per_chip=2,
        topology_axes=3,
        max_chips=4096,
    ),
    "v6e": Chip(
        topology_name="v6e",
        device_kinds=("TPU v6 lite", "TPU v6e"),
        bfloat16_flops=918e12,
        memory_bytes=32 * GIB,
        bytes_per_second=1640e9,
        link_bytes_per_second=90e9,
    ),
}
# NVIDIA's peak bfloat16 FLOPs a second without sparsity, by a pattern of `device.device_kind`.
_GPU_FLOPS = {
    r"\bA100\b": 312e12,
    r"\bH100 PCIe\b": 756e12,
    r"\bH100 80GB HBM3\b|\bH200$": 989e12,
    r"\bL4$": 121e12,
    r"\bL40S$": 362e12,
}


def peak_flops(device: Any) -> float | None:
    """Returns a JAX device's peak bfloat16 FLOPs a second, or None if that is not known."""
    for chip in CHIPS.values():
        if device.device_kind in chip.device_kinds:
            return chip.bfloat16_flops / chip.devices
    for pattern, flops in _GPU_FLOPS.items():
        if re.search(pattern, device.device_kind):
            return flops
    return None


@dataclass(frozen=True)
class Slice:
    """A TPU slice: its name in gcloud, its kind of chip, and its number of chips."""

    name: str
    chip: Chip
    chips: int

    @classmethod
    def parse(cls, name: str) -> "Slice":
        """Parses a name such as `v3-32` or `v5litepod-8`, for which `v5e-8` is accepted too.

        Raises:
            UserError: If the generation or the size is unknown. It lists the choices.
        """
        match = re.fullmatch(r"(\w+)-(\d{1,6})", name.lower().replace("v5e-", "v5litepod-"))
        if not match or match[1] not in CHIPS:
            kinds = ", ".join(f"{kind}-N" for kind in CHIPS)
            raise UserError(f"{name!r} is not a TPU type that can be planned for: {kinds}")
        kind, size = match.groups()
        chip = CHIPS[kind]
        sizes = [count * chip.size_per_chip for count in chip.chip_counts()]
        require(
            int(size) in sizes,
            f"{kind} can be planned in the sizes {', '.join(map(str, sizes))}, not {size}",
        )
        return cls(match[0], chip, int(size) // chip.size_per_chip)

    @property
    def topology(self) -> tuple[int, ...]:
        """The grid that Cloud TPU arranges the chips in: as near a square or cube as possible."""
        axes = self.chip.topology_axes
        if axes == 3 and self.chips == 4:
            return 2, 2, 1
        # The doublings are shared out evenly, and later axes get those that are left over.
        doublings = self.chips.bit_length() - 1
        return tuple(2 ** ((doublings + axis) // axes) for axis in range(axes))

    @property
    def incoming_bytes_per_second(self) -> float:
        """The total bandwidth into one chip, from its up to two neighbours along each axis."""
        links = sum(min(size - 1, 2) for size in self.topology)
        return links * self.chip.link_bytes_per_second

    def compile_only_devices(self) -> list[Any]:
        """Creates JAX devices for which libtpu compiles as for this slice, with no chip present."""
        require(
            importlib.util.find_spec("libtpu"),
            "planning needs the TPU compiler: install labse-jax's [tpu] extra, on x86-64 Linux",
        )
        from jax.experimental import topologies

        # With these set, libtpu does not ask a cloud metadata server for them.
        os.environ.update(
            TPU_SKIP_MDS_QUERY="1",
            TPU_ACCELERATOR_TYPE=self.name,
            TPU_WORKER_HOSTNAMES="localhost",
            ALLOW_MULTIPLE_LIBTPU_LOAD="1",
        )
        name = f"{self.chip.topology_name}:{'x'.join(map(str, self.topology))}"
        options = {"chips_per_host_bounds": (1, 1, 1)} if self.chips == 1 else {}
        return list(topologies.get_topology_desc(name, "tpu", **options).devices)
