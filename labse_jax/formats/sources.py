"""Parses the arguments that name text, such as `en-de=pairs.tsv`, into files and languages."""

import importlib.util
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.formats import archives, bucc_ids
from labse_jax.formats.files import extension
from labse_jax.formats.parallel_files import languages_in_names
from labse_jax.formats.registry import ZIP, format_of
from labse_jax.formats.rows import Part, Wanted
from labse_jax.languages import UNKNOWN, canonical_language, language_or_none, region_of, split_pair

_TASK_PREFIX = "seqio:"
_PACKAGE_PREFIX = "package:"
_JOB_MARKER = re.compile(r"/(_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|_temporary/.*)$")
_SHARD = re.compile(r"^part[-.]|-\d{5}-of-\d{5}")


@dataclass(frozen=True)
class Source(Wanted):
    """Text in one or two languages: files (each alone, or two in parallel), or a seqio task."""

    files: tuple[Part, ...] = ()
    task: str = ""
    # The folder that was named, if the files were found in one.
    folder: str = ""

    @property
    def paths(self) -> list[str]:
        named = [path for part in self.files for path in part]
        return named + [side for path in named for side in bucc_ids.sides_of(path).values()]

    @property
    def named(self) -> list[str]:
        return [self.folder] if self.folder else self.paths

    def require_files(self, command: str) -> None:
        for path in filter(storage.is_stream, self.paths):
            raise UserError(f"{path}: {command} needs a file, which it can read again to resume")

    def only(self, part: Part) -> "Source":
        return replace(self, files=(part,))

    def parts(self) -> Iterator[Part]:
        """The files, with each zip archive replaced by its members that hold the text."""
        for part in self.files:
            if len(part) == 1 and format_of(part[0]) is ZIP:
                yield from archives.text_members(part[0], self.languages)
            else:
                yield part

    @property
    def choices(self) -> list[object]:
        """What else decides the text that the files give."""
        has_regions = any(extension(path) in (".tmx", ".zip") for path in self.paths)
        return [*self.columns, *(filter(None, map(region_of, self.tags)) if has_regions else ())]


def parse_source(spec: str, sides: int, folders: bool = False) -> Source:
    """Parses `en-de=pairs.tsv`, `en-de=a.en,a.de`, `en-de=wide.tsv:3,4`, `de=text.txt` or a path.

    With `folders`, a folder stands for the files in and below it.
    """
    codes, equals, location = spec.partition("=")
    source = Source((UNKNOWN,) * sides, tags=(UNKNOWN,) * sides)
    if equals and re.fullmatch(r"[\w-]+", codes) and not os.path.exists(spec):
        tags = split_pair(codes) if sides == 2 else (codes,)
        source = Source(tuple(map(canonical_language, tags)), tags=tags)
    else:
        location = spec
    require(location, f"{spec!r} names no file")
    if location.startswith(_TASK_PREFIX):
        return replace(source, task=location.removeprefix(_TASK_PREFIX))
    chosen = re.fullmatch(r"(.*?[^/:]):([^/:]+)", location)
    if chosen and not storage.glob(location) and _is_table(chosen[1], chosen[2]):
        names = chosen[2].split(",")
        are_places = all(re.fullmatch(r"[0-9]{1,4}", name) for name in names)
        location, columns = chosen[1], tuple(int(x) - 1 if are_places else x for x in names)
        require(
            len(set(columns)) == len(columns) == sides and not {-1, ""} & set(columns),
            f"{spec}: choose {sides} different column(s), by name or counting from 1",
        )
        source = replace(source, columns=columns)
    if folders and storage.filesystem(location).isdir(location):
        require(paths := _without_markers(location), f"{location} holds no files")
        return replace(source, files=tuple((path,) for path in paths), folder=location)
    if sides == 1 or source.columns or location.count(",") != 1 or storage.glob(location):
        return replace(source, files=tuple((path,) for path in _expand(location)))
    lefts, rights = map(_expand, location.split(","))
    require(
        len(lefts) == len(rights),
        f"{spec}: the two patterns match {len(lefts)} and {len(rights)} files",
    )
    parts = (_in_language_order(part, source.languages) for part in zip(lefts, rights, strict=True))
    return replace(source, files=tuple(parts))


def _in_language_order(part: tuple[str, str], languages: tuple[str, ...]) -> Part:
    """In `en-de=a.de,a.en`, the files' own names say which is English."""
    named = tuple(map(language_or_none, languages_in_names(*part, languages)))
    return part[::-1] if named == languages[::-1] != languages else part


def _without_markers(folder: str) -> list[str]:
    """The files under a folder, less those that Spark and Hadoop write beside their shards."""
    return [path for path in storage.files_under(folder) if not _JOB_MARKER.search(path)]


def _shards(folder: str) -> list[str]:
    """The files of a folder that is one table in parts, as Spark, Dask and Hugging Face write."""
    paths = _without_markers(folder)
    shards = [path for path in paths if _SHARD.search(os.path.basename(path))]
    extensions = set(map(extension, paths))
    require(
        shards == paths != [] or extensions == {".parquet"},
        f"{folder} is a folder; name its files, as '{folder.rstrip('/')}/*'",
    )
    return paths


def _is_table(location: str, columns: str) -> bool:
    return bool(re.fullmatch(r"[\d,]+", columns) or storage.glob(location))


def parse_either(spec: str) -> Source:
    """Pairs or single sentences: the languages, or else the file's name, tell which."""
    if named := re.match(r"([\w-]+)=", spec):
        return parse_source(
            spec, 2 if re.search(r"-[a-z]{2,3}\b", named[1].replace("_", "-")) else 1
        )
    is_memory = format_of(spec).is_memory and extension(spec) not in (".po", ".mo")
    has_two_columns = re.search(r":[^/:,]+,[^/:,]+$", spec)
    is_pairs = is_memory or has_two_columns or extension(spec) in (".tsv", ".csv", ".zip")
    return parse_source(spec, 2 if is_pairs else 1)


def _expand(pattern: str) -> list[str]:
    if pattern.startswith(_PACKAGE_PREFIX):
        name, _, inside = pattern.removeprefix(_PACKAGE_PREFIX).partition("/")
        package = importlib.util.find_spec(name) if name.isidentifier() else None
        if package is None or not package.submodule_search_locations:
            raise UserError(
                f"the Python package {name} is not installed; "
                "the demo's text comes with labse-jax's [demo] extra"
            )
        pattern = f"{package.submodule_search_locations[0]}/{inside}"
    paths = storage.glob(os.path.expanduser(pattern))
    if not paths and storage.filesystem(pattern).isdir(pattern):
        return _shards(pattern)
    require(paths, f"{pattern}: no such file")
    return paths
