"""Detects what the local processor or accelerator can do, and chooses a precision from that.

A CPU's instruction sets are read from Linux's `/proc/cpuinfo`. On macOS and Windows none are
detected, so `auto` means float32 there, and oneDNN is not used.
"""

import os
import platform
import re
from pathlib import Path

import jax

from labse_jax.errors import require

PRECISIONS = ("auto", "float32", "bfloat16", "int8")


def resolve_precision(precision: str, allows_int8: bool = False) -> str:
    """Checks a precision's name, and replaces `auto` by the fastest that the job allows.

    Neither bfloat16 nor int8 is faster than float32 on hardware without instructions for it.

    Args:
        precision: One of `PRECISIONS`.
        allows_int8: Whether the job writes decisions and not vectors, which int8 hardly changes.
    """
    require(
        precision in PRECISIONS, f"precision is one of {', '.join(PRECISIONS)}, not {precision!r}"
    )
    if precision != "auto":
        return precision
    if allows_int8 and _has_fast_int8():
        return "int8"
    return "bfloat16" if _has_native_bfloat16() else "float32"


def _has_fast_int8() -> bool:
    """Tells whether XLA multiplies int8 matrices with VNNI here, as it does from JAX 0.12."""
    is_recent = jax.version.__version_info__ >= (0, 12)
    return is_recent and jax.default_backend() == "cpu" and "avx512_vnni" in instruction_sets()


def _has_native_bfloat16() -> bool:
    """Tells whether JAX's first local device multiplies bfloat16 matrices in hardware."""
    device = jax.local_devices()[0]
    if device.platform == "gpu":
        # NVIDIA's GPUs do from Ampere, which reports "8.0". AMD's report a name like "gfx90a".
        capability = getattr(device, "compute_capability", "8")
        return capability.startswith("gfx") or float(capability) >= 8
    if device.platform == "tpu":
        return True
    return "avx512_bf16" in instruction_sets()


def is_intel_with_avx512() -> bool:
    """Tells whether the CPU is Intel's and has AVX-512."""
    return "GenuineIntel" in _cpuinfo_words("vendor_id") and "avx512f" in instruction_sets()


def usable_cores() -> int:
    """Counts the cores that this process may run on, which `taskset`, Slurm or Docker may limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def encoding_processes() -> int:
    """Chooses how many local Beam processes encode text.

    On a CPU each uses every core, so a second one only fills the first one's pauses. A TPU serves
    one process at a time, and on a GPU the first would reserve most of the memory.
    """
    return 2 if jax.default_backend() == "cpu" else 1


def processor_identity() -> list[str]:
    """Lists strings that identify the kind of CPU: its model, cache size and instruction sets."""
    fields = ("vendor_id|CPU implementer", "cpu family", "model|CPU part", "cache size")
    values = [" ".join(sorted(_cpuinfo_words(field))) for field in fields]
    return [platform.machine(), platform.processor(), *values, *sorted(instruction_sets())]


def instruction_sets() -> set[str]:
    """Returns the CPU's feature flags, such as `avx512f`, as Linux names them."""
    return _cpuinfo_words("flags|Features")


def _cpuinfo_words(field: str) -> set[str]:
    """Returns the words of a field of `/proc/cpuinfo`, or none if the file or field is missing.

    Args:
        field: A regular expression for the field's name, which differs between x86 and Arm.
    """
    try:
        cpuinfo = Path("/proc/cpuinfo").read_text("utf-8", "replace")
    except OSError:
        return set()
    match = re.search(rf"^(?:{field})\s*:(.*)", cpuinfo, re.MULTILINE)
    return set(match[1].split()) if match else set()
