"""Settings of the whole process that save time. Each yields to what the user has set."""

import contextlib
import ctypes
import hashlib
import os
import platform

import jax
from jax.experimental.compilation_cache import compilation_cache

from labse_jax.hardware.processors import processor_identity, usable_cores

_CACHE_BYTES = 1 << 30
# Environment variables that set the threads or the instructions that XLA and oneDNN compile for.
_COMPILER_VARIABLES = (
    "NPROC",
    "PJRT_NPROC",
    "OMP_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "XLA_FLAGS",
    "ONEDNN_MAX_CPU_ISA",
    "DNNL_MAX_CPU_ISA",
)
# The parameters of glibc's mallopt.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8


def cache_folder(name: str) -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return f"{home}/labse-jax/{name}"


def compilation_cache_key() -> str:
    """A hash of what a program compiled for a CPU depends on, and JAX's own cache key leaves out.

    oneDNN sizes a kernel's scratch memory for the threads that it sees while compiling, so a
    program compiled on one core dies with SIGSEGV when it is loaded on two. Slurm, containers,
    Beam workers and shared home folders all change the cores or the processor under one cache.
    """
    variables = {name: os.environ.get(name) for name in _COMPILER_VARIABLES}
    machine = processor_identity(), usable_cores(), os.cpu_count(), variables
    return hashlib.sha256(repr(machine).encode()).hexdigest()[:16]


def keep_compiled_programs() -> None:
    """Turns on JAX's persistent compilation cache, in a folder for this processor and core count.

    If the user has named a cache folder, that folder holds ours, and keeps the user's limits.
    """
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    subfolder = f"machine-{compilation_cache_key()}"
    if current := jax.config.values["jax_compilation_cache_dir"]:
        if not os.path.basename(current).startswith("machine-"):
            _use_cache(f"{current.rstrip('/')}/{subfolder}")
        return
    folder = cache_folder(f"compiled/{subfolder}")
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
        _use_cache(folder)


def _use_cache(folder: str) -> None:
    jax.config.update("jax_compilation_cache_dir", folder)
    compilation_cache.reset_cache()


def keep_freed_memory() -> None:
    """On a CPU, each step would get its buffers from the kernel anew, a page fault at a time."""
    _set_allocator({_ARENA_MAX: 1, _MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1})


def return_large_buffers() -> None:
    """For a large model, whose freed buffers would leave holes of gigabytes, for little gain."""
    _set_allocator({_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2 << 20, _TRIM_THRESHOLD: 64 << 20})


def _set_allocator(values: dict[int, int]) -> None:
    is_set = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_set:
        for parameter, value in values.items():
            ctypes.CDLL(None).mallopt(parameter, value)
