"""Resolves, compares and lists paths, whether they are local or in a bucket."""

import os
import sys
from glob import escape
from typing import Any

import fsspec

from labse_jax.storage.streams import is_stream

_BUCKET_PREFIX = "gs://"
# The default file systems of Windows and macOS take `A.txt` and `a.txt` for one file.
_IGNORES_CASE = sys.platform in ("win32", "darwin")

# Several hosts write to one bucket, so a cached listing would go stale. This is set for all of
# fsspec, because Orbax reaches buckets through it too.
for _protocol in ("gs", "gcs"):
    fsspec.config.conf.setdefault(_protocol, {}).setdefault("use_listings_cache", False)


def is_remote(path: str) -> bool:
    """Tells whether a path is in a Google Cloud Storage bucket."""
    return path.startswith(_BUCKET_PREFIX)


def filesystem(path: str) -> Any:
    """Returns the fsspec file system that holds a path."""
    return fsspec.filesystem("gs" if is_remote(path) else "file")


def absolute(path: str) -> str:
    """Makes a path absolute, with `~` expanded, `/` as its separator and none at its end."""
    if is_remote(path):
        return path.rstrip("/")
    return os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")


def resolve_links(path: str) -> str:
    """Makes a path absolute and follows its symbolic links. Writing there keeps a link a link."""
    if is_remote(path):
        return absolute(path)
    return os.path.realpath(absolute(path)).replace(os.sep, "/")


def comparable(path: str) -> str:
    """Returns a spelling that is the same for all paths to one file. It is not for opening."""
    resolved = resolve_links(path)
    return resolved.lower() if _IGNORES_CASE and not is_remote(path) else resolved


def is_within(path: str, folder: str) -> bool:
    """Tells whether a path is a folder itself, or lies at any depth below it."""
    return f"{comparable(path)}/".startswith(f"{comparable(folder)}/")


def exists(path: str) -> bool:
    """Tells whether there is a file or a folder at a path."""
    return bool(filesystem(path).exists(path))


def names_in(folder: str) -> list[str]:
    """Lists the names directly inside a folder, sorted. There are none if it is no folder."""
    if not filesystem(folder).isdir(folder):
        return []
    listing = filesystem(folder).ls(folder, detail=False)
    return sorted(os.path.basename(entry.rstrip("/")) for entry in listing)


def glob(pattern: str) -> list[str]:
    """Lists the files that match a pattern, sorted. A file with exactly that name wins."""
    files = filesystem(pattern)
    if is_stream(pattern) or files.isfile(pattern):
        return [pattern]
    matches = files.glob(pattern, detail=True)
    prefix = _BUCKET_PREFIX if is_remote(pattern) else ""
    return sorted(prefix + name for name in matches if files.isfile(name))


def glob_in(folder: str, pattern: str) -> list[str]:
    """Lists the files in a folder that match a pattern. The folder's name is taken literally."""
    return glob(f"{escape(folder)}/{pattern}")


def files_under(folder: str) -> list[str]:
    """Lists the files at any depth below a folder, sorted, without hidden files and folders.

    Each path begins with `folder` as the caller spelt it.
    """
    root = absolute(folder).removeprefix(_BUCKET_PREFIX).rstrip("/")
    suffixes = (path.removeprefix(root) for path in filesystem(folder).find(absolute(folder)))
    return sorted(folder.rstrip("/") + suffix for suffix in suffixes if "/." not in suffix)
