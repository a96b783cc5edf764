"""Paths that are local or in a bucket, and writes that appear whole or not at all."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from glob import escape
from pathlib import Path
from typing import IO, Any

import filelock
import fsspec

from labse_jax.errors import UserError

PARTIAL_SUFFIX = ".partial"
LOCK = ".lock"
# Hosts write to one bucket, so no listing stays true. Orbax reaches it through fsspec too.
for _protocol in ("gs", "gcs"):
    fsspec.config.conf.setdefault(_protocol, {}).setdefault("use_listings_cache", False)


def is_remote(path: str) -> bool:
    return path.startswith("gs://")


def filesystem(path: str) -> Any:
    return fsspec.filesystem("gs" if is_remote(path) else "file")


def absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.abspath(os.path.expanduser(path))


def exists(path: str) -> bool:
    return bool(filesystem(path).exists(path))


def names_in(folder: str) -> list[str]:
    if not filesystem(folder).isdir(folder):
        return []
    listing = filesystem(folder).ls(folder, detail=False)
    return sorted(os.path.basename(entry.rstrip("/")) for entry in listing)


def is_unused_or_holds(folder: str, record: str) -> bool:
    """A lock or an unfinished write, which a kill leaves behind, does not make a folder used."""
    names = [name for name in names_in(folder) if not name.endswith((LOCK, PARTIAL_SUFFIX))]
    return record in names or not (names or filesystem(folder).isfile(folder))


def glob(pattern: str) -> list[str]:
    """The files that match, sorted. A file with exactly this name wins, brackets and all."""
    files = filesystem(pattern)
    if files.isfile(pattern):
        return [pattern]
    matches = files.glob(pattern, detail=True)
    prefix = "gs://" if is_remote(pattern) else ""
    return sorted(prefix + name for name in matches if files.isfile(name))


def glob_in(folder: str, pattern: str) -> list[str]:
    """The folder's own name is no pattern, whatever it holds."""
    return glob(f"{escape(folder)}/{pattern}")


def files_under(folder: str) -> list[str]:
    """At any depth, sorted, and without hidden files and folders."""
    root = absolute(folder).removeprefix("gs://")
    inside = (path.removeprefix(root) for path in filesystem(folder).find(absolute(folder)))
    return sorted(folder.rstrip("/") + path for path in inside if "/." not in path)


def open_bytes(path: str) -> IO[bytes]:
    try:
        file = filesystem(path).open(path, "rb")
    except FileNotFoundError:
        raise UserError(f"{path}: no such file") from None
    except IsADirectoryError:
        raise UserError(f"{path}: is a folder, not a file") from None
    # A bucket's file is slow at lines, and cannot limit their length.
    return io.BufferedReader(file, 1 << 20) if is_remote(path) else file


def read_bytes(path: str) -> bytes:
    with open_bytes(path) as file:
        return file.read()


def fingerprint(path: str) -> str:
    """Identifies a file by its content, so that a moved or touched file is still the same."""
    if is_remote(path) and (checksum := filesystem(path).info(path).get("crc32c")):
        return str(checksum)
    digest = hashlib.sha256()
    with open_bytes(path) as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()[:32]


def read_json(path: str) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path}: damaged JSON ({error})") from None


def read_versioned(path: str, newest_format: int) -> dict[str, Any]:
    """Reads a record of ours, refusing one that a later release wrote."""
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise UserError(f"{path}: damaged, it has no format version")
    if record["format"] > newest_format:
        raise UserError(f"{path}: format {record['format']} needs a newer labse-jax; upgrade it")
    return record


def _partial_name(path: str) -> str:
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")


@contextlib.contextmanager
def whole_file(path: str) -> Iterator[IO[bytes]]:
    """Yields a local file that becomes `path` once the block has finished."""
    if is_remote(path):
        with tempfile.NamedTemporaryFile() as scratch:
            yield scratch
            scratch.flush()
            filesystem(path).put_file(scratch.name, path)
        return
    partial = _partial_name(path)
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def write_bytes(path: str, content: bytes) -> None:
    if is_remote(path):
        filesystem(path).pipe_file(path, content)
        return
    with whole_file(path) as file:
        file.write(content)


def write_json(path: str, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode())


@contextlib.contextmanager
def whole_folder(path: str, marker: str) -> Iterator[Path]:
    """Yields a local folder that replaces `path` once the block has finished.

    Buckets cannot rename a folder, so there the file `marker`, which readers need, goes up last.
    """
    if is_remote(path):
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
            files = [file for file in Path(scratch).rglob("*") if file.is_file()]
            if exists(f"{path}/{marker}"):
                filesystem(path).rm_file(f"{path}/{marker}")
            for file in sorted(files, key=lambda file: file == Path(scratch, marker)):
                filesystem(path).put_file(str(file), f"{path}/{file.relative_to(scratch)}")
        return
    partial, replaced = _partial_name(path), _partial_name(path)
    os.mkdir(partial)
    try:
        yield Path(partial)
        if os.path.isdir(path):
            os.rename(path, replaced)
        os.rename(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(replaced, ignore_errors=True)


@contextlib.contextmanager
def exclusively(lock_path: str, refusal: str) -> Iterator[None]:
    """Holds a local lock, which ends with the process however that ends."""
    try:
        lock = filelock.FileLock(lock_path, blocking=False).acquire()
    except filelock.Timeout:
        raise UserError(refusal) from None
    with lock:
        yield
