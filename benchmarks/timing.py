"""Times contestants in turn, so that a change in the machine's load hits them alike."""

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

import numpy as np

# A process's peak memory starts from its parent's, so a small one stands in between.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[2:]).returncode
open(sys.argv[1], "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


def hardware() -> str:
    name = platform.processor()
    with contextlib.suppress(OSError, IndexError):
        name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return f"{name}, {os.cpu_count()} cores"


def in_turn(contestants: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, np.ndarray]:
    """Each one's seconds in every round."""
    seconds = {name: np.zeros(rounds) for name in contestants}
    for index in range(rounds):
        for name, run in contestants.items():
            start = time.perf_counter()
            run()
            seconds[name][index] = time.perf_counter() - start
    return seconds


def with_spread(values: np.ndarray) -> str:
    return f"{np.median(values):.2f} ({values.min():.2f} to {values.max():.2f})"


def run_command(*arguments: object, quiet: bool = False) -> tuple[float, float]:
    return measured([sys.executable, "-m", "labse_jax", *arguments], quiet)


def measured(command: Sequence[object], quiet: bool = False) -> tuple[float, float]:
    """Its seconds, and the peak gigabytes of its largest process."""
    with tempfile.NamedTemporaryFile() as peak:
        start, output = time.perf_counter(), subprocess.DEVNULL if quiet else None
        wrapped = [sys.executable, "-c", _MEASURE, peak.name, *map(str, command)]
        # JAX, once imported here, would pass on a chattier level.
        environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
        subprocess.run(wrapped, stdout=output, env=environment, check=True)
        unit = 1 if sys.platform == "darwin" else 1024
        return time.perf_counter() - start, int(peak.read()) * unit / 1e9
