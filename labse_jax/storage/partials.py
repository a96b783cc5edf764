"""Partial files: the hidden files in which atomic writes gather, and which a killed run leaves."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from glob import escape
from pathlib import Path

from labse_jax.storage.locks import LOCK, mark_in_use
from labse_jax.storage.paths import filesystem, names_in

PARTIAL_SUFFIX = ".partial"
# So much of the final name is kept, which leaves room within a file system's limit.
_NAME_CHARACTERS = 50
_RANDOM_DIGITS = 8


def new_partial_path(path: str) -> str:
    """Returns a unique hidden name beside a local path, and creates their folder."""
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    digits = uuid.uuid4().hex[:_RANDOM_DIGITS]
    return os.path.join(folder, f".{name[:_NAME_CHARACTERS]}.{digits}{PARTIAL_SUFFIX}")


def remove_abandoned_partials(folder: str, name: str | None = None) -> None:
    """Deletes the partial files and folders that no process is writing any more.

    Args:
        folder: A local folder.
        name: If given, only the partials of this file in `folder`. Otherwise all, at any depth.
    """
    stem = "**/.*" if name is None else f".{escape(name[:_NAME_CHARACTERS])}"
    digits = "[0-9a-f]" * _RANDOM_DIGITS
    for partial in list(Path(folder).glob(f"{stem}.{digits}{PARTIAL_SUFFIX}")):
        with contextlib.suppress(OSError), mark_in_use(str(partial)):
            if partial.is_dir():
                shutil.rmtree(partial)
            else:
                partial.unlink()


def is_unused_or_holds(folder: str, record: str) -> bool:
    """Tells whether a folder is absent, empty, or contains the file named `record`.

    Lock files and partial files, which a killed run leaves, do not count as content.
    """
    names = [name for name in names_in(folder) if not name.endswith((LOCK, PARTIAL_SUFFIX))]
    if names:
        return record in names
    return not filesystem(folder).isfile(folder)


@contextlib.contextmanager
def report_errors_as(path: str) -> Iterator[None]:
    """Puts `path` into an `OSError` that names a partial file, or none, as a full disk's does."""
    try:
        yield
    except OSError as error:
        names_another_file = error.filename and not str(error.filename).endswith(PARTIAL_SUFFIX)
        if error.errno and not names_another_file:
            raise OSError(error.errno, error.strerror, path) from None
        raise
