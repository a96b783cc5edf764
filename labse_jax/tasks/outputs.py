"""Whether a task's file is all there. A full disk or a broken copy can leave one cut short."""

import json
import os
from typing import Any

from labse_jax import storage
from labse_jax.errors import UserError
from labse_jax.formats.array_files import ArrayFile


def has_size(path: str, size: int) -> bool:
    """Checks that a file exists and has exactly this many bytes."""
    return storage.exists(path) and storage.filesystem(path).size(path) == size


def is_whole_file(path: str) -> bool:
    """Checks that JSON parses, safetensors has its full size, and any other file is not empty."""
    if not storage.exists(path):
        return False
    try:
        if path.endswith(".json"):
            json.loads(storage.read_bytes(path))
        if path.endswith(".safetensors"):
            return has_size(path, ArrayFile(path).size)
    except (UserError, ValueError):
        return False
    return not has_size(path, 0)


def is_done(task: Any) -> bool:
    """Checks a task's output. One with further files or its own format has an `is_whole()`."""
    if hasattr(task, "is_whole"):
        return bool(is_whole_file(task.output) and task.is_whole())
    if os.path.splitext(task.output)[1] == ".raw":
        return has_size(task.output, 4 * task.size * getattr(task, "width", 1))
    return is_whole_file(task.output)
