"""Locks on local files. The operating system releases them however their process ends."""

import contextlib
import os
import sys
from collections.abc import Iterator

import filelock

from labse_jax.errors import UserError

# The name of a folder's lock file, and the suffix of a file's.
LOCK = ".lock"


@contextlib.contextmanager
def exclusively(lock_path: str, refusal: str) -> Iterator[None]:
    """Holds a lock file during the block. Windows cannot delete that file until the block ends.

    Raises:
        UserError: With the message `refusal`, if another process holds the lock.
    """
    try:
        lock = filelock.FileLock(lock_path, blocking=False).acquire()
    except filelock.Timeout:
        raise UserError(refusal) from None
    with lock:
        yield


@contextlib.contextmanager
def mark_in_use(path: str) -> Iterator[None]:
    """Holds an advisory lock on an existing file or folder itself, where the platform has those.

    Raises:
        BlockingIOError: If another writer holds it.
    """
    if sys.platform == "win32":
        # There an open file cannot be deleted, which protects it as well.
        yield
    else:
        import fcntl

        descriptor = os.open(path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise
            except OSError:
                pass  # Some network file systems have no locks.
            yield
        finally:
            os.close(descriptor)
