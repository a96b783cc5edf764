"""Chooses which files of two folders `align` and `mine` read: text in the named language."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from labse_jax.corpus.identification import language_group
from labse_jax.corpus.page_languages import Profile, profile_of, translated_into
from labse_jax.corpus.sites import language_in_address
from labse_jax.errors import UserError, require
from labse_jax.formats.files import extension
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import JSON, format_of
from labse_jax.formats.sources import Source
from labse_jax.jobs.bitext.documents import read_sentences
from labse_jax.languages import UNKNOWN, canonical_language, language_or_none

_PLAIN_TEXT = re.compile(r"|\.(txt|text|rst|adoc|tex|sents?|snt|tok|src|tgt|trg|\d+)")
# A page that has this many bytes in other languages and none in its own was not translated. Set by
# judgement.
_TELLING_BYTES = 60


def _is_text(path: str, language: str) -> bool:
    """Tells by its extension whether a file in a folder is a document, a table or plain text."""
    entry, ending = format_of(path), extension(path)
    # A site's JSON is its programs' data.
    is_known = bool(entry.read_document or entry.read_rows) and entry is not JSON
    if entry.extensions:
        return is_known
    return bool(_PLAIN_TEXT.fullmatch(ending)) or language_or_none(ending[1:]) == language


def _text_files(source: Source, reading: Reading) -> Source:
    """Leaves out stylesheets, scripts, pictures and the like, unless there is nothing else."""
    files = tuple(part for part in source.files if _is_text(part[0], source.languages[0]))
    if not (source.folder and files):
        return source
    reading.left_out["files that are no documents or text"] += len(source.files) - len(files)
    return replace(source, files=files)


def _profile(file: Source, reading: Reading) -> Profile:
    """Identifies the language of each sentence of a file, and sums their bytes by language."""
    try:
        sentences = read_sentences(file, reading.again(), split=False, unwrap=False)
        return profile_of((sentence.text for sentence in sentences), language_group)
    except (UserError, PermissionError):
        # It is named when it is read in earnest.
        return Profile()


def _language_of_page(path: str, profile: Profile, totals: Profile, named: set[str]) -> str | None:
    """Decides which language a page of a multilingual site stands for: by its path, or its text.

    A partly translated page keeps text in the site's main language, so of the languages that it
    has in earnest, it stands for the one that is rarest on the site.
    """
    if tag := language_in_address(path, named | set(totals)):
        return language_group(canonical_language(tag))
    return min(translated_into(profile), key=lambda x: (x not in named, totals[x]), default=None)


def _pages_in_language(
    source: Source, other: Source, reading: Reading, keeps_untranslated: bool
) -> Source:
    """Leaves out the pages of a folder that have no text in its language, or are the other's."""
    own, others = language_group(source.languages[0]), language_group(other.languages[0])
    shared = {os.path.realpath(path) for path in other.paths}
    profiles = {part[0]: _profile(source.only(part), reading) for part in source.files}
    totals = sum(profiles.values(), Profile())
    languages = {
        path: _language_of_page(
            os.path.relpath(path, source.folder), profile, totals, {own, others}
        )
        for path, profile in profiles.items()
    }
    # A language that neither a path nor the identifier names gets all but the other side's pages.
    is_found = own in totals or own in languages.values()

    def is_wanted(path: str) -> bool:
        profile, language = profiles[path], languages[path]
        is_anothers = language != own and (is_found or language == others)
        if is_anothers and os.path.realpath(path) in shared:
            return False
        if keeps_untranslated and profile[others]:
            return True
        return bool(profile[own] or profile.total() < _TELLING_BYTES or own not in totals)

    files = tuple(part for part in source.files if is_wanted(part[0]))
    require(files, f"{source.folder} holds no page in {source.tags[0]}")
    if others_count := len(source.files) - len(files):
        reading.left_out[f"pages that are not in {source.tags[0]}"] += others_count
    return replace(source, files=files)


def choose_files(sources: Sequence[Source], reading: Reading, keeps_copies: bool) -> list[Source]:
    """Narrows each side that is a folder. A file that the user has named is always read.

    Args:
        sources: The two sides.
        reading: Counts the files that are left out.
        keeps_copies: Whether a page that was left in the other side's language is read too.
    """
    sources = [_text_files(source, reading) for source in sources]
    groups = [language_group(source.languages[0]) for source in sources]
    if groups[0] == groups[1] or UNKNOWN in groups:
        overlap = set(map(os.path.realpath, sources[0].paths))
        overlap &= set(map(os.path.realpath, sources[1].paths))
        require(
            not (overlap and all(source.folder for source in sources)),
            f"{sources[0].folder} and {sources[1].folder} share pages; name two different "
            "languages to tell them apart, as en=FOLDER de=FOLDER",
        )
        return sources
    return [
        _pages_in_language(source, other, reading, keeps_copies) if source.folder else source
        for source, other in (sources, sources[::-1])
    ]
