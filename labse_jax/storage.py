"""Paths that are local or in a bucket, and writes that appear whole or not at all."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from glob import escape
from pathlib import Path
from typing import IO, Any

import filelock
import fsspec

from labse_jax.errors import UserError, require

PARTIAL_SUFFIX = ".partial"
LOCK = ".lock"
STANDARD = "-"
_copies: dict[str, IO[bytes]] = {}
# Hosts write to one bucket, so no listing stays true. Orbax reaches it through fsspec too.
for _protocol in ("gs", "gcs"):
    fsspec.config.conf.setdefault(_protocol, {}).setdefault("use_listings_cache", False)


def is_remote(path: str) -> bool:
    return path.startswith("gs://")


def is_stream(path: str) -> bool:
    """Standard input or output, a pipe or a device: what cannot be replaced or read twice."""
    try:
        return path == STANDARD or stat.S_IFMT(os.stat(path).st_mode) in (
            stat.S_IFIFO,
            stat.S_IFCHR,
        )
    except (OSError, ValueError):
        return False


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
    if is_stream(pattern) or files.isfile(pattern):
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


@contextlib.contextmanager
def rereadable_streams() -> Iterator[None]:
    """Jobs read their input more than once, so a stream's copy lasts until the block ends."""
    try:
        yield
    finally:
        while _copies:
            _copies.popitem()[1].close()


def _copy_of(stream: str) -> str:
    if stream not in _copies:
        copy = _copies[stream] = tempfile.NamedTemporaryFile(prefix="labse-jax-")  # noqa: SIM115
        is_standard = stream == STANDARD
        with (
            contextlib.nullcontext(sys.stdin.buffer) if is_standard else open(stream, "rb") as file
        ):
            shutil.copyfileobj(file, copy)
        copy.flush()
    return _copies[stream].name


def open_bytes(path: str) -> IO[bytes]:
    if is_stream(path):
        return open(_copy_of(path), "rb")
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


def require_writable(outputs: Iterable[str], inputs: Iterable[str] = ()) -> None:
    """Finds before the work what would stop these files from being written, or lose an input."""
    inputs = list(inputs)
    require(inputs.count(STANDARD) < 2, "only one input can be standard input")
    taken = {real(path) for path in inputs if not is_stream(path)}
    for path in outputs:
        require(path, "an output's name is empty")
        require(
            path == os.devnull or real(path) not in taken, f"{path} is an input or another output"
        )
        taken.add(real(path))
        if is_stream(path):
            continue
        is_folder = path.endswith("/") or filesystem(path).isdir(path)
        require(not is_folder, f"{path} is a folder; name a file")
        if not is_remote(path):
            remove_abandoned_partials(*os.path.split(real(path)))
            folder = next(parent for parent in Path(real(path)).parents if parent.exists())
            require(folder.is_dir(), f"{path} cannot be written: {folder} is not a folder")
            require(os.access(folder, os.W_OK), f"{path} cannot be written: {folder} is read-only")


def real(path: str) -> str:
    """Where links lead. Writing there keeps a link a link."""
    return absolute(path) if is_remote(path) else os.path.realpath(absolute(path))


def is_within(path: str, folder: str) -> bool:
    return f"{real(path)}/".startswith(f"{real(folder)}/")


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """A full disk's error names no file, and a refusal names the hidden one."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename or PARTIAL_SUFFIX).endswith(PARTIAL_SUFFIX):
            raise OSError(error.errno, error.strerror, path) from None
        raise


def _partial_name(path: str) -> str:
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, f".{name[:50]}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")


@contextlib.contextmanager
def _in_use(path: str) -> Iterator[None]:
    """Holds an advisory lock on a file or folder, which ends with the process however that ends.

    Raises:
        BlockingIOError: If another writer holds it.
    """
    if sys.platform == "win32":
        # There an open file cannot be deleted, which protects it as well.
        yield
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some network file systems have no locks.
            if isinstance(error, BlockingIOError):
                raise
        yield
    finally:
        os.close(descriptor)


def remove_abandoned_partials(folder: str, name: str | None = None) -> None:
    """Deletes what killed runs left of the local file `name`, or of all in and below `folder`."""
    stem = "**/.*" if name is None else f".{escape(name[:50])}"
    for partial in list(Path(folder).glob(f"{stem}.{'[0-9a-f]' * 8}{PARTIAL_SUFFIX}")):
        with contextlib.suppress(OSError), _in_use(str(partial)):
            if partial.is_dir():
                shutil.rmtree(partial)
            else:
                partial.unlink()


@contextlib.contextmanager
def whole_file(path: str) -> Iterator[IO[bytes]]:
    """Yields a local file that becomes `path` once the block has finished, or else the stream."""
    if path == STANDARD:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if is_stream(path):
        with naming(path), open(path, "wb") as stream:
            yield stream
        return
    if is_remote(path):
        with tempfile.NamedTemporaryFile() as scratch:
            yield scratch
            scratch.flush()
            filesystem(path).put_file(scratch.name, path)
        return
    partial = _partial_name(real(path))
    try:
        with naming(path), open(partial, "wb") as file, _in_use(partial):
            yield file
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(OSError):
            shutil.copymode(real(path), partial)
        os.replace(partial, real(path))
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
    path = real(path)
    remove_abandoned_partials(*os.path.split(path))
    partial, replaced = _partial_name(path), _partial_name(path)
    os.mkdir(partial)
    try:
        with naming(path), _in_use(partial):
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
