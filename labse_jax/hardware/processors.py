"""What the hardware at hand is good at."""

import contextlib
import os
import platform
import re
from pathlib import Path

import jax

from labse_jax.errors import require

PRECISIONS = ("auto", "float32", "bfloat16", "int8")


def resolve_precision(precision: str) -> str:
    """`auto` is bfloat16 where there are instructions for it; elsewhere that is no faster."""
    require(
        precision in PRECISIONS, f"precision is one of {', '.join(PRECISIONS)}, not {precision!r}"
    )
    if precision != "auto":
        return precision
    return "bfloat16" if _multiplies_bfloat16() else "float32"


def _multiplies_bfloat16() -> bool:
    device = jax.local_devices()[0]
    if device.platform == "gpu":
        return float(getattr(device, "compute_capability", "8").removeprefix("gfx")[:3]) >= 8
    if device.platform == "tpu":
        return True
    return "avx512_bf16" in instruction_sets()


def is_intel_with_avx512() -> bool:
    return "GenuineIntel" in _processor("vendor_id") and "avx512f" in instruction_sets()


def usable_cores() -> int:
    """The cores that this process may run on, which `taskset`, Slurm and containers restrict."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def processor_identity() -> list[str]:
    """Words that tell one kind of processor from another: its model, caches and instructions."""
    fields = ("vendor_id|CPU implementer", "cpu family", "model|CPU part", "cache size")
    described = [" ".join(sorted(_processor(field))) for field in fields]
    return [platform.machine(), platform.processor(), *described, *sorted(instruction_sets())]


def instruction_sets() -> set[str]:
    return _processor("flags|Features")


def _processor(field: str) -> set[str]:
    """The words that Linux has for it; elsewhere none."""
    with contextlib.suppress(OSError, IndexError):
        described = Path("/proc/cpuinfo").read_text()
        return set(re.findall(rf"^(?:{field})\s*:(.*)", described, re.MULTILINE)[0].split())
    return set()
