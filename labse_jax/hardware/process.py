"""Process-wide settings that save time: JAX's compilation cache and glibc's allocator.

Each function respects what the user has already configured.
"""

import contextlib
import ctypes
import hashlib
import os
import platform
import sys

import jax
from jax.experimental.compilation_cache import compilation_cache

from labse_jax.hardware.processors import processor_identity, usable_cores

# Both set by judgement. JAX's own minimum, a second, would leave out the program of one layer.
_MAX_CACHE_BYTES = 1 << 30
_MIN_CACHED_COMPILE_SECONDS = 0.03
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
# Parameter numbers of `mallopt`, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def cache_folder(name: str) -> str:
    """Returns the path of `labse-jax/<name>` under `$XDG_CACHE_HOME`, or else under `~/.cache`."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return f"{home}/labse-jax/{name}"


def compilation_cache_key() -> str:
    """Hashes what a program compiled for a CPU depends on, but JAX's own cache key leaves out.

    oneDNN sizes a kernel's scratch memory for the threads that it sees while compiling, so a
    program compiled on one core dies with SIGSEGV when it is loaded on two. Slurm, containers,
    Beam workers and shared home folders all change the cores or the processor under one cache.
    """
    variables = {name: os.environ.get(name) for name in _COMPILER_VARIABLES}
    machine = processor_identity(), usable_cores(), os.cpu_count(), variables
    return hashlib.sha256(repr(machine).encode()).hexdigest()[:16]


def keep_compiled_programs() -> None:
    """Turns on JAX's persistent compilation cache, in a folder for this processor and core count.

    If the user has named a cache folder, this one goes inside it, and the user's limits stay.
    """
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    subfolder = f"machine-{compilation_cache_key()}"
    configured_folder = jax.config.values["jax_compilation_cache_dir"]
    if configured_folder:
        is_already_keyed = os.path.basename(configured_folder).startswith("machine-")
        if not is_already_keyed:
            _set_cache_folder(f"{configured_folder.rstrip('/')}/{subfolder}")
        return
    folder = cache_folder(f"compiled/{subfolder}")
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_max_size", _MAX_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _MIN_CACHED_COMPILE_SECONDS)
        _set_cache_folder(folder)


def _set_cache_folder(folder: str) -> None:
    jax.config.update("jax_compilation_cache_dir", folder)
    compilation_cache.reset_cache()


def keep_freed_memory() -> None:
    """Makes glibc's `malloc` keep freed memory for reuse, which speeds up training on a CPU.

    Otherwise every step would get its buffers from the kernel anew, one page fault at a time.
    """
    _configure_malloc({_M_ARENA_MAX: 1, _M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1})


def return_large_buffers() -> None:
    """Makes glibc's `malloc` give buffers of 2 MiB or more back to the system when they are freed.

    This undoes most of `keep_freed_memory` for a large model, which would gain little speed from
    it and lose gigabytes to fragmentation. The thresholds were set by judgement.
    """
    _configure_malloc({_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 2 << 20, _M_TRIM_THRESHOLD: 64 << 20})


def _configure_malloc(parameters: dict[int, int]) -> None:
    """Calls `mallopt`, unless the C library is not glibc or the user has tuned its allocator."""
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        return
    if any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ):
        return
    libc = ctypes.CDLL(None)
    for parameter, value in parameters.items():
        libc.mallopt(parameter, value)
