"""Standard input and pipes, which are copied to temporary files so that they can be read twice."""

import contextlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator

# The path that stands for standard input or standard output.
STANDARD = "-"

# By stream, the folder that holds its copy. Windows cannot reopen a `NamedTemporaryFile`.
_copy_folders: dict[str, tempfile.TemporaryDirectory[str]] = {}


def is_stream(path: str) -> bool:
    """Tells whether a path is `-`, a pipe or a device, which cannot be replaced or read twice."""
    if path == STANDARD:
        return True
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)


@contextlib.contextmanager
def rereadable_streams() -> Iterator[None]:
    """Deletes the copies of streams when the block ends. A job runs inside such a block."""
    try:
        yield
    finally:
        while _copy_folders:
            _, folder = _copy_folders.popitem()
            folder.cleanup()


def copy_of_stream(stream: str) -> str:
    """Returns the path of a file with all of a stream's content. The first call reads it."""
    if stream in _copy_folders:
        return os.path.join(_copy_folders[stream].name, "copy")
    folder = tempfile.TemporaryDirectory(prefix="labse-jax-", ignore_cleanup_errors=True)
    _copy_folders[stream] = folder
    path = os.path.join(folder.name, "copy")
    with open(path, "wb") as copy:
        if stream == STANDARD:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with open(stream, "rb") as pipe:
                shutil.copyfileobj(pipe, copy)
    return path
