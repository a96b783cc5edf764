"""Reads a monolingual corpus on disk, which has a folder of text files for each language."""

import os

from labse_jax import storage
from labse_jax.errors import require
from labse_jax.formats.sources import Source, parse_source
from labse_jax.languages import UNKNOWN, language_or_none

FORMAT = 1
# Lists the shards. It is written last.
MANIFEST = "corpus.json"
# Each input after cleaning, which a rerun reuses.
PARTS_FOLDER = "_parts"
# Sentences whose language could not be identified. Training does not read them.
UNSURE_FOLDER = "_unsure"


def parse_monolingual(spec: str) -> list[Source]:
    """Parses a `--mono` argument. A corpus folder gives a source for each of its languages."""
    if not storage.filesystem(spec).isdir(spec):
        return [parse_source(spec, 1, folders=True)]
    root = spec.rstrip("/")
    files_by_folder: dict[str, list[tuple[str]]] = {}
    for path in _text_files(spec):
        folder, slash, _ = path.removeprefix(f"{root}/").partition("/")
        names_language = folder in (UNSURE_FOLDER, UNKNOWN) or language_or_none(folder)
        require(
            slash and names_language,
            f"{spec} is a folder, and {os.path.basename(path)} lies in none of a language; "
            f"name the language or the files, as de={root} or '{root}/*'",
        )
        files_by_folder.setdefault(folder, []).append((path,))
    files_by_folder.pop(UNSURE_FOLDER, None)
    require(files_by_folder, f"{spec} holds no sentences")
    return [
        Source((language_or_none(folder) or UNKNOWN,), files=tuple(files), tags=(folder,))
        for folder, files in files_by_folder.items()
    ]


def _text_files(folder: str) -> list[str]:
    """Lists the shards in a corpus's manifest, or all files of a folder that the user arranged."""
    root = folder.rstrip("/")
    names = storage.names_in(folder)
    if MANIFEST in names:
        shards = storage.read_versioned(f"{root}/{MANIFEST}", FORMAT)["shards"]
        return [f"{root}/{name}" for name in shards]
    require(PARTS_FOLDER not in names, f"{folder} is unfinished; repeat its corpus clean command")
    return storage.files_under(root)
