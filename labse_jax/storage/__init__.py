"""Files on a local disk or in a `gs://` bucket, behind one interface: use it as `storage.NAME`.

Paths are strings. They may be joined with `/` on every platform, and the absolute paths that come
from here use `/` on Windows too. Writes are atomic: a file appears whole or not at all.
"""

from labse_jax.storage.locks import LOCK, exclusively
from labse_jax.storage.partials import (
    PARTIAL_SUFFIX,
    is_unused_or_holds,
    remove_abandoned_partials,
    report_errors_as,
)
from labse_jax.storage.paths import (
    absolute,
    exists,
    files_under,
    filesystem,
    glob,
    glob_in,
    is_remote,
    is_within,
    names_in,
    resolve_links,
)
from labse_jax.storage.reading import fingerprint, open_bytes, read_bytes, read_json, read_versioned
from labse_jax.storage.streams import STANDARD, is_stream, rereadable_streams
from labse_jax.storage.writing import (
    require_writable,
    whole_file,
    whole_folder,
    write_bytes,
    write_json,
)

__all__ = [
    "LOCK",
    "PARTIAL_SUFFIX",
    "STANDARD",
    "absolute",
    "exclusively",
    "exists",
    "files_under",
    "filesystem",
    "fingerprint",
    "glob",
    "glob_in",
    "is_remote",
    "is_stream",
    "is_unused_or_holds",
    "is_within",
    "names_in",
    "open_bytes",
    "read_bytes",
    "read_json",
    "read_versioned",
    "remove_abandoned_partials",
    "report_errors_as",
    "require_writable",
    "rereadable_streams",
    "resolve_links",
    "whole_file",
    "whole_folder",
    "write_bytes",
    "write_json",
]
