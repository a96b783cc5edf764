"""The folder where an unfinished job keeps its parts."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

from labse_jax import storage
from labse_jax.errors import require

FORMAT = 1
RECORD = "parts.json"


@contextlib.contextmanager
def scratch_folder(path: str, keep: bool) -> Iterator[str]:
    """Opens and locks a work directory, and yields its absolute path.

    Unless `keep` is set, now or in an earlier run, it is deleted when the job has finished. After
    a failure it stays for the rerun, if it holds anything.
    """
    folder = storage.absolute(path)
    require(
        storage.is_unused_or_holds(folder, RECORD),
        f"{path} exists and holds other things; choose another --workdir",
    )
    with contextlib.ExitStack() as after_unlocking, contextlib.ExitStack() as stack:
        if not storage.is_remote(folder):
            os.makedirs(folder, exist_ok=True)
            refusal = f"another process is working in {path}"
            stack.enter_context(storage.exclusively(f"{folder}/{storage.LOCK}", refusal))
            storage.remove_abandoned_partials(folder)
        if storage.exists(f"{folder}/{RECORD}"):
            keep |= storage.read_versioned(f"{folder}/{RECORD}", FORMAT)["keep"]
        storage.write_json(f"{folder}/{RECORD}", {"format": FORMAT, "keep": keep})
        finished = False
        try:
            yield folder
            finished = True
        finally:
            if not keep and (finished or set(storage.names_in(folder)) <= {RECORD, storage.LOCK}):
                _empty(folder)
                after_unlocking.callback(_remove_emptied, folder)


def _empty(folder: str) -> None:
    """Deletes all in a folder but its lock, which Windows cannot delete while it is held."""
    names = set(storage.names_in(folder)) - {storage.LOCK, RECORD}
    # The record goes last, so that a folder which is half deleted is still known as ours.
    for name in (*names, RECORD):
        storage.filesystem(folder).rm(f"{folder}/{name}", recursive=True)


def _remove_emptied(folder: str) -> None:
    """Removes a local folder and its lock, unless another process has begun to work there."""
    if not storage.is_remote(folder) and os.listdir(folder) == [storage.LOCK]:
        with contextlib.suppress(OSError):
            os.remove(f"{folder}/{storage.LOCK}")
            os.rmdir(folder)


def scratch_beside(output: str) -> contextlib.AbstractContextManager[str]:
    """Opens `OUTPUT.work`, or a temporary folder if the output is a pipe."""
    if storage.is_stream(output):
        return tempfile.TemporaryDirectory(prefix="labse-jax-")
    return scratch_folder(f"{output}.work", keep=False)
