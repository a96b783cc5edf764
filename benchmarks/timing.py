"""Timing helpers for the benchmarks. Measuring a process's memory needs Linux or macOS."""

import contextlib
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

Name = TypeVar("Name")

# Runs a command, and writes its peak resident memory to the file that is its first argument. A
# process's peak starts from its parent's, so this small process stands in between.
_PEAK_MEMORY_WRAPPER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[2:]).returncode
open(sys.argv[1], "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


def hardware() -> str:
    """Describes the processor and its number of cores, for the heading of a result."""
    name = platform.processor()
    with contextlib.suppress(OSError, IndexError):
        name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"))[0]
    return f"{name}, {os.cpu_count()} cores"


def in_turn(
    contestants: Mapping[Name, Callable[[], object]], rounds: int
) -> dict[Name, np.ndarray]:
    """Times functions in interleaved rounds, so that a change in load affects them all alike.

    Returns:
        For each name in `contestants`, its seconds in each round.
    """
    seconds = {name: np.zeros(rounds) for name in contestants}
    for index in range(rounds):
        for name, run in contestants.items():
            start = time.perf_counter()
            run()
            seconds[name][index] = time.perf_counter() - start
    return seconds


def with_spread(values: np.ndarray) -> str:
    """Formats measurements as `median (minimum to maximum)`."""
    return f"{np.median(values):.2f} ({values.min():.2f} to {values.max():.2f})"


def run_command(*arguments: object, quiet: bool = False) -> tuple[float, float]:
    """Runs a labse-jax command in a new process, and returns its seconds and peak gigabytes."""
    return measured([sys.executable, "-m", "labse_jax", *arguments], quiet)


def measured(command: Sequence[object], quiet: bool = False) -> tuple[float, float]:
    """Runs a program, and returns its seconds and the peak gigabytes of its largest process.

    Args:
        command: The program and its arguments.
        quiet: Whether its standard output is discarded.
    """
    stdout = subprocess.DEVNULL if quiet else None
    # JAX, once imported here, would pass on a more verbose log level.
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    with tempfile.NamedTemporaryFile() as peak_file:
        wrapped = [sys.executable, "-c", _PEAK_MEMORY_WRAPPER, peak_file.name, *map(str, command)]
        start = time.perf_counter()
        subprocess.run(wrapped, stdout=stdout, env=environment, check=True)
        seconds = time.perf_counter() - start
        return seconds, int(peak_file.read()) * bytes_per_unit / 1e9
