"""Keeps memory-mapped weights from staying in memory beside their copies."""

import mmap
import sys

import numpy as np

# Bounds the mapped pages in memory during a copy: 100 MB at LaBSE's width. Set by judgement.
_ROWS_PER_COPY = 32768


def release_pages(array: np.ndarray) -> None:
    """Drops from memory the pages of the file that `array` is mapped from, if it is mapped.

    The array stays valid: pages are read again when they are needed. Windows has no `madvise`,
    so there this does nothing, and the system trims the pages when it needs the memory.
    """
    if sys.platform == "win32":
        return
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap):
        owner.madvise(mmap.MADV_DONTNEED)


def joined_rows(*parts: np.ndarray) -> np.ndarray:
    """Concatenates arrays along their first axis into a new float32 array.

    It copies in steps, so that a mapped embedding matrix is never resident beside its copy.
    """
    total_rows = sum(len(part) for part in parts)
    result = np.empty((total_rows, *parts[0].shape[1:]), np.float32)
    copied = 0
    for part in parts:
        for start in range(0, len(part), _ROWS_PER_COPY):
            rows = part[start : start + _ROWS_PER_COPY]
            result[copied : copied + len(rows)] = rows
            copied += len(rows)
            release_pages(part)
    return result
