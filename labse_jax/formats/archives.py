"""Finds the members of a zip archive that hold the text."""

import os
import re
import zipfile

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.formats.files import MEMBER, extension
from labse_jax.languages import UNKNOWN, language_or_none

# Folders, hidden files, macOS's metadata, and READMEs and licences.
_NOT_TEXT = re.compile(r"(^|/)(__MACOSX/|\.|(README|LICEN[CS]E)[^/]*$)|/$", re.IGNORECASE)


def text_members(path: str, languages: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Chooses an archive's members: an OPUS package's parallel files, else TMX, else the only file.

    Args:
        path: The zip file.
        languages: The canonical code of each side that is wanted, or `und`.

    Returns:
        For each part of the text, the path of its one member, or those of its two parallel members
        in the order of `languages`.
    """
    try:
        with storage.open_bytes(path) as file, zipfile.ZipFile(file) as archive:
            names = sorted(name for name in archive.namelist() if not _NOT_TEXT.search(name))
    except zipfile.BadZipFile as error:
        raise UserError(f"{path}: cannot be read ({error})") from None
    parts = _opus_parts(path, names, languages)
    if not parts:
        parts = [(name,) for name in names if extension(name) == ".tmx" or len(names) == 1]
    require(parts, f"{path} is no OPUS package, and holds neither TMX nor a single file")
    return [tuple(f"{path}{MEMBER}{name}" for name in part) for part in parts]


def _opus_parts(path: str, names: list[str], languages: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Finds the parallel files that are named as `Corpus.de-en.de` and `Corpus.de-en.en` are."""
    parts = []
    for stem in dict.fromkeys(os.path.splitext(name)[0] for name in names):
        codes = stem.rpartition(".")[2].split("-")
        if len(codes) == 2 and all(f"{stem}.{code}" in names for code in codes):
            parts.append(tuple(f"{stem}.{code}" for code in _choose_codes(path, codes, languages)))
    return parts


def _choose_codes(path: str, codes: list[str], languages: tuple[str, ...]) -> list[str]:
    """Returns a package's own code for each wanted language, or both codes if none is named."""
    if languages == (UNKNOWN, UNKNOWN):
        return codes
    available = [language_or_none(code) or code for code in codes]
    example = "-".join(available[: len(languages)])
    require(
        set(languages) <= set(available),
        f"{path} holds {' and '.join(available)}; name yours, as {example}=FILE",
    )
    # Two variants of one language have the same canonical code, and keep their order.
    if tuple(available) == languages:
        return codes
    return [codes[available.index(language)] for language in languages]
