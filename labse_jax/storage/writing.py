"""Atomic writes: a file or folder appears under its name only when it is complete."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from labse_jax.errors import UserError, require
from labse_jax.storage.locks import mark_in_use
from labse_jax.storage.partials import new_partial_path, remove_abandoned_partials, report_errors_as
from labse_jax.storage.paths import comparable, exists, filesystem, is_remote, resolve_links
from labse_jax.storage.streams import STANDARD, is_stream


def require_writable(outputs: Iterable[str], inputs: Iterable[str] = ()) -> None:
    """Checks before slow work that files can be written, and that none would replace an input.

    It also deletes what killed runs have left of these outputs.
    """
    inputs = list(inputs)
    require(inputs.count(STANDARD) < 2, "only one input can be standard input")
    taken = {comparable(path) for path in inputs if not is_stream(path)}
    for path in outputs:
        require(path, "an output's name is empty")
        if path != os.devnull:
            require(comparable(path) not in taken, f"{path} is an input or another output")
        taken.add(comparable(path))
        if is_stream(path):
            continue
        is_folder = path.endswith(("/", os.sep)) or filesystem(path).isdir(path)
        require(not is_folder, f"{path} is a folder; name a file")
        if not is_remote(path):
            remove_abandoned_partials(*os.path.split(resolve_links(path)))
            _require_writable_parent(path)


def _require_writable_parent(path: str) -> None:
    """Checks that the nearest existing ancestor of a local path is a writable folder."""
    for ancestor in Path(resolve_links(path)).parents:
        if ancestor.exists():
            require(ancestor.is_dir(), f"{path} cannot be written: {ancestor} is not a folder")
            is_writable = os.access(ancestor, os.W_OK)
            require(is_writable, f"{path} cannot be written: {ancestor} is read-only")
            return
    raise UserError(f"{path} cannot be written: there is no such drive")


def whole_file(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Opens a file for an atomic write: it becomes `path` only if the block ends without an error.

    Standard output (`-`), a pipe or a device is written directly.
    """
    if path == STANDARD:
        return _standard_output()
    if is_stream(path):
        return _stream(path)
    if is_remote(path):
        return _file_to_upload(path)
    return _file_to_rename(path)


@contextlib.contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    """Yields standard output as bytes, after any text that has been printed to it."""
    sys.stdout.flush()
    yield sys.stdout.buffer
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def _stream(path: str) -> Iterator[IO[bytes]]:
    """Yields a pipe or a device, open for writing."""
    with report_errors_as(path), open(path, "wb") as stream:
        yield stream


@contextlib.contextmanager
def _file_to_upload(path: str) -> Iterator[IO[bytes]]:
    """Yields a temporary file, and then uploads it to `path` in a bucket."""
    with tempfile.TemporaryDirectory() as scratch:
        local_path = os.path.join(scratch, "upload")
        with open(local_path, "w+b") as file:
            yield file
        filesystem(path).put_file(local_path, path)


@contextlib.contextmanager
def _file_to_rename(path: str) -> Iterator[IO[bytes]]:
    """Yields a partial file, and then syncs it to disk and renames it to the local `path`."""
    destination = resolve_links(path)
    partial = new_partial_path(destination)
    try:
        with report_errors_as(path), open(partial, "wb") as file, mark_in_use(partial):
            yield file
            file.flush()
            os.fsync(file.fileno())
        # A file that is replaced keeps its permissions.
        with contextlib.suppress(OSError):
            shutil.copymode(destination, partial)
        os.replace(partial, destination)
    finally:
        Path(partial).unlink(missing_ok=True)


def write_bytes(path: str, content: bytes) -> None:
    """Writes a file atomically, creating its folder."""
    if is_remote(path):
        filesystem(path).pipe_file(path, content)
        return
    with whole_file(path) as file:
        file.write(content)


def write_json(path: str, value: Any) -> None:
    """Writes a value atomically, as indented JSON in UTF-8."""
    write_bytes(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode())


def whole_folder(path: str, marker: str) -> contextlib.AbstractContextManager[Path]:
    """Provides an empty local folder, which replaces `path` if the block ends without an error.

    Args:
        path: The folder to create or replace.
        marker: The name of a file in it, without which no reader accepts the folder. A bucket
            cannot rename a folder, so there this file is deleted first and uploaded last.
    """
    if is_remote(path):
        return _folder_to_upload(path, marker)
    return _folder_to_rename(resolve_links(path))


@contextlib.contextmanager
def _folder_to_upload(path: str, marker: str) -> Iterator[Path]:
    """Yields a temporary folder, and then uploads its files to a bucket, `marker` last."""
    bucket = filesystem(path)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield folder
        files = [file for file in folder.rglob("*") if file.is_file()]
        if exists(f"{path}/{marker}"):
            bucket.rm_file(f"{path}/{marker}")
        for file in sorted(files, key=lambda file: file == folder / marker):
            bucket.put_file(str(file), f"{path}/{file.relative_to(folder).as_posix()}")


@contextlib.contextmanager
def _folder_to_rename(path: str) -> Iterator[Path]:
    """Yields a partial folder, and then swaps it for the local folder `path` by two renames."""
    remove_abandoned_partials(*os.path.split(path))
    partial = new_partial_path(path)
    replaced = new_partial_path(path)
    os.mkdir(partial)
    try:
        with report_errors_as(path), mark_in_use(partial):
            yield Path(partial)
        if os.path.isdir(path):
            os.rename(path, replaced)
        os.rename(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(replaced, ignore_errors=True)
