"""Times contestants in turn, so that a change in the machine's load hits them alike."""

import contextlib
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np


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
    """Runs labse-jax. Gives its seconds, and the peak gigabytes of its largest process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "labse_jax", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL if quiet else None)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("labse-jax failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e9
