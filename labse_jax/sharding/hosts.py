"""Coordinates the hosts (JAX processes) of a run. Every function also works with a single host."""

import atexit
import os
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from labse_jax import storage


def is_first() -> bool:
    """Tells whether this is host 0, which alone writes the files that hosts share."""
    return jax.process_index() == 0


def wait_for_all(name: str) -> None:
    """Blocks until every host has reached the barrier called `name`."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def leave_without_waiting() -> None:
    """Makes a failed host exit at once with status 1. JAX would wait minutes for the others."""
    if jax.process_count() > 1:
        atexit.register(os._exit, 1)


def once(marker: str, make: Callable[[], object]) -> None:
    """Has the first host create a file that is missing, while the other hosts wait for it.

    They poll the file, because a barrier would time out on work that takes hours.

    Args:
        marker: The path of the file that shows that the work is done.
        make: Does the work, and writes `marker` last.
    """
    if is_first():
        if not storage.exists(marker):
            make()
        return
    while not storage.exists(marker):
        time.sleep(1)


def to_host(tree: Any) -> Any:
    """Gathers a tree of sharded arrays into whole NumPy arrays. Every host must call it."""
    if jax.process_count() > 1:
        return multihost_utils.process_allgather(tree, tiled=True)
    return jax.tree.map(np.asarray, tree)


def max_over_hosts(counts: np.ndarray) -> np.ndarray:
    """Computes the element-wise maximum of all hosts' int64 vectors. Every host must call it."""
    if jax.process_count() == 1:
        return counts
    # JAX would cut int64 to int32, so each number travels as its two halves.
    halves = multihost_utils.process_allgather(counts.astype(np.int64).view(np.int32))
    return np.ascontiguousarray(halves).view(np.int64).max(axis=0)


def all_hosts_agree(numbers: Sequence[int]) -> bool:
    """Tells whether all hosts passed the same numbers, by comparing their checksums."""
    checksum = zlib.crc32(repr(list(numbers)).encode())
    largest, negated_smallest = max_over_hosts(np.array([checksum, -checksum]))
    return bool(largest == -negated_smallest)
