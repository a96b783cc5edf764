"""Reads one device's memory use and communication from a compiled XLA program.

`text` is always the optimised HLO, as `jax.stages.Compiled.as_text()` prints it.
"""

import collections
import math
import re
from collections.abc import Iterator
from typing import Any

Shape = tuple[int, ...]

# An array type such as `f32[8,128]`: the first captures its dimensions, the second its bits.
_ARRAY_DIMENSIONS = re.compile(r"\b(?:pred|[a-z]+\d+)\[([\d,]*)\]")
_ARRAY_BITS = re.compile(r"\b(?:pred|[a-z]+(\d+))\[")
_COLLECTIVE = re.compile(
    r"= (?P<result>.*?) "
    r"(?P<kind>all-gather|all-reduce|reduce-scatter|all-to-all|collective-permute)(?:-done)?\("
)
# XLA writes the devices of a collective as lists, `{{0,1},{2,3}}`, or as `[groups,size]`.
_REPLICA_GROUPS = re.compile(
    r"replica_groups=(?:\{\{(?P<first_group>[\d,]+)\}|\[\d+,(?P<size>\d+)\])"
)
# From JAX 0.12, it may name axes of a mesh instead: `mesh['a'=2,'b'=4] {'b'}`. A part of an axis
# has its own size, as in `'b':(1)2`.
_MESH_GROUPS = re.compile(r"replica_groups=mesh\[(?P<mesh>[^\]]*)\][^{]*\{(?P<axes>[^}]*)\}")
_AXIS = re.compile(r"'([^']*)'(?:(?:=|:\(\d+\))(\d+))?")
_BYTES_IN_UNIT = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def shapes_in(text: str) -> Iterator[Shape]:
    """Yields the shape of every array type that occurs in HLO text."""
    for dimensions in _ARRAY_DIMENSIONS.findall(text):
        yield tuple(int(size) for size in re.findall(r"\d+", dimensions))


def collectives(text: str) -> dict[str, list[Shape]]:
    """Lists the result shapes of each kind of collective operation, largest first."""
    shapes: dict[str, list[Shape]] = collections.defaultdict(list)
    for line in text.split("\n"):
        if collective := _COLLECTIVE.search(line):
            shapes[collective["kind"]] += shapes_in(collective["result"])
    return {kind: sorted(shapes[kind], key=math.prod, reverse=True) for kind in sorted(shapes)}


def received_bytes(text: str, devices: int) -> float:
    """Computes a lower bound on the bytes that one device receives, assuming ring collectives.

    A collective inside a loop is counted once.

    Args:
        text: The program's HLO.
        devices: The size of the mesh, assumed for a collective that names no group of devices.
    """
    total = 0.0
    for line in text.split("\n"):
        if collective := _COLLECTIVE.search(line):
            factor = _received_per_result_byte(collective["kind"], _group_size(line, devices))
            total += _array_bytes(collective["result"]) * factor
    return total


def _array_bytes(types: str) -> float:
    """Adds up the sizes of the array types in HLO text. A boolean takes one byte."""
    arrays = zip(shapes_in(types), _ARRAY_BITS.findall(types), strict=True)
    return sum(math.prod(shape) * int(bits or 8) / 8 for shape, bits in arrays)


def _group_size(line: str, devices: int) -> int:
    """Reads how many devices take part in the collective on this line of HLO."""
    if named := _MESH_GROUPS.search(line):
        sizes = dict(_AXIS.findall(named["mesh"]))
        return math.prod(int(part or sizes[axis]) for axis, part in _AXIS.findall(named["axes"]))
    groups = _REPLICA_GROUPS.search(line)
    if groups is None:
        return devices
    if groups["size"]:
        return int(groups["size"])
    return len(groups["first_group"].split(","))


def _received_per_result_byte(kind: str, group_size: int) -> float:
    """Returns the bytes that a device receives in a ring, for each byte of its own result."""
    if kind == "collective-permute":
        return 1
    if kind == "reduce-scatter":
        return group_size - 1
    if kind == "all-reduce":  # A reduce-scatter, and then an all-gather.
        return 2 * (group_size - 1) / group_size
    return (group_size - 1) / group_size


def memory_bytes(compiled: Any) -> int:
    """Returns the memory that a `jax.stages.Compiled` needs on one device, by XLA's analysis."""
    analysis = compiled.memory_analysis()
    inputs_and_outputs = analysis.argument_size_in_bytes + analysis.output_size_in_bytes
    scratch = analysis.temp_size_in_bytes + analysis.generated_code_size_in_bytes
    return int(inputs_and_outputs - analysis.alias_size_in_bytes + scratch)


def refused_bytes(error: Exception) -> int | None:
    """Parses the memory that a program needs from the compiler's out-of-memory error.

    Returns:
        The bytes, or None if the error is of another kind or states no size.
    """
    message = str(error)
    if "RESOURCE_EXHAUSTED" not in message:
        return None
    if total := re.search(r"(?:Used |temporaries \()([\d.]+)([KMGT])", message):
        return int(float(total[1]) * _BYTES_IN_UNIT[total[2]])
    if allocation := re.search(r"size=(\d+)", message):
        return int(allocation[1])
    return None
