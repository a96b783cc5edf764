"""Zip files: which of their members hold the text."""

import os
import re
import zipfile

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.formats.files import MEMBER, extension
from labse_jax.languages import UNKNOWN, language_or_none

_NOT_TEXT = re.compile(r"(^|/)(__MACOSX/|\.|(README|LICEN[CS]E)[^/]*$)|/$", re.IGNORECASE)


def text_members(path: str, languages: tuple[str, ...]) -> list[tuple[str, ...]]:
    """An OPUS package's files in the order of `languages`, else all TMX, else the only file."""
    try:
        with storage.open_bytes(path) as file, zipfile.ZipFile(file) as archive:
            names = sorted(name for name in archive.namelist() if not _NOT_TEXT.search(name))
    except zipfile.BadZipFile as error:
        raise UserError(f"{path}: cannot be read ({error})") from None
    parts = _opus_parts(path, names, languages)
    parts = parts or [(name,) for name in names if extension(name) == ".tmx" or len(names) == 1]
    require(parts, f"{path} is no OPUS package, and holds neither TMX nor a single file")
    return [tuple(f"{path}{MEMBER}{name}" for name in part) for part in parts]


def _opus_parts(path: str, names: list[str], languages: tuple[str, ...]) -> list[tuple[str, ...]]:
    parts = []
    for stem in dict.fromkeys(os.path.splitext(name)[0] for name in names):
        codes = stem.rpartition(".")[2].split("-")
        if len(codes) != 2 or not all(f"{stem}.{code}" in names for code in codes):
            continue
        if languages != (UNKNOWN, UNKNOWN):
            held = [language_or_none(code) or code for code in codes]
            example = "-".join(held[: len(languages)])
            require(
                set(languages) <= set(held),
                f"{path} holds {' and '.join(held)}; name yours, as {example}=FILE",
            )
            if tuple(held) != languages:
                codes = [codes[held.index(language)] for language in languages]
        parts.append(tuple(f"{stem}.{code}" for code in codes))
    return parts
