"""Hashes a model's weights, and caches a large model's hash so that its files are read once."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np

from labse_jax import storage
from labse_jax.hardware.process import cache_folder
from labse_jax.model_folders.weights import release_pages
from labse_jax.sharding.layout import Params

# Smaller weights hash too quickly to be worth caching. Set by judgement.
_MIN_CACHED_BYTES = 32 << 20
# Bounds the memory that hashing takes: 50 MB at LaBSE's width. It does not affect the hash.
_ROWS_PER_UPDATE = 16384
_SHA256_HEX_DIGITS = 64


def hash_file_metadata(files: Iterable[Path]) -> str:
    """Hashes the files' paths, inodes, sizes and times, so that any write changes the result.

    On Linux and macOS, no program can set a file's `ctime` back. On Windows that is the time of
    creation, so a write that also restores the modification time goes unnoticed there.
    """
    metadata = []
    for file in sorted(files):
        stat = file.stat()
        path = str(file.resolve())
        metadata.append((path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return hashlib.sha256(repr(metadata).encode()).hexdigest()[:32]


def weights_digest(params: Params, cache_key: str = "") -> str:
    """Computes the SHA-256 of all shapes and values in `params`, through a cache on disk.

    Args:
        params: A tree of NumPy arrays.
        cache_key: `hash_file_metadata` of the files that `params` were read from, if they have not
            been changed since. Without it, the cache is not used.
    """
    arrays = jax.tree.leaves(params)
    if not cache_key or sum(array.nbytes for array in arrays) <= _MIN_CACHED_BYTES:
        return _hash_arrays(arrays)
    cache_file = Path(cache_folder("digests"), cache_key)
    with contextlib.suppress(OSError):
        cached = cache_file.read_text("ascii", "replace")
        if len(cached) == _SHA256_HEX_DIGITS:
            return cached
    digest = _hash_arrays(arrays)
    with contextlib.suppress(OSError):
        storage.write_bytes(str(cache_file), digest.encode())
    return digest


def _hash_arrays(arrays: list[np.ndarray]) -> str:
    """Computes the SHA-256 of the arrays' shapes and their values as little-endian float32."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        for start in range(0, len(array), _ROWS_PER_UPDATE):
            rows = array[start : start + _ROWS_PER_UPDATE]
            digest.update(np.ascontiguousarray(rows, "<f4").data)
            release_pages(array)
    return digest.hexdigest()
