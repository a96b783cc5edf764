"""What `--pairs` and `--mono` name, and the rows in it. Every command reads through here."""

import importlib.util
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.text import catalogues, json_lines
from labse_jax.text.delimited import read_delimited
from labse_jax.text.languages import UNKNOWN, canonical_language, language_pair
from labse_jax.text.lines import BadRows, extension, numbered_lines, read_lines, read_parallel_lines

Texts = tuple[str, ...]
_TASK_PREFIX = "seqio:"
_PACKAGE_PREFIX = "package:"


@dataclass(frozen=True)
class Source:
    """Text in one or two languages: files (each alone, or two in parallel), or a seqio task."""

    languages: tuple[str, ...]
    files: tuple[tuple[str, ...], ...] = ()
    task: str = ""

    @property
    def paths(self) -> list[str]:
        return [path for part in self.files for path in part]


def parse_source(spec: str, sides: int) -> Source:
    """Parses `en-de=pairs.tsv`, `en-de=a.en,a.de`, `de=text.txt` or a bare path."""
    codes, equals, location = spec.partition("=")
    languages: tuple[str, ...] = (UNKNOWN,) * sides
    if equals and re.fullmatch(r"[\w-]+", codes) and not os.path.isfile(spec):
        languages = language_pair(codes) if sides == 2 else (canonical_language(codes),)
    else:
        location = spec
    require(location, f"{spec!r} names no file")
    if location.startswith(_TASK_PREFIX):
        return Source(languages, task=location.removeprefix(_TASK_PREFIX))
    if sides == 1 or location.count(",") != 1 or storage.glob(location):
        return Source(languages, tuple((path,) for path in _expand(location)))
    lefts, rights = map(_expand, location.split(","))
    require(
        len(lefts) == len(rights),
        f"{spec}: the two patterns match {len(lefts)} and {len(rights)} files",
    )
    return Source(languages, tuple(zip(lefts, rights, strict=True)))


def parse_either(spec: str) -> Source:
    """Pairs or single sentences: the languages, or else the file's name, tell which."""
    if named := re.match(r"([\w-]+)=", spec):
        return parse_source(
            spec, 2 if re.search(r"-[a-z]{2,3}\b", named[1].replace("_", "-")) else 1
        )
    return parse_source(spec, 2 if extension(spec) in (".tsv", ".csv") else 1)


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
        raise UserError(f"{pattern} is a folder; name its files, as '{pattern.rstrip('/')}/*'")
    require(paths, f"{pattern}: no such file")
    return paths


def read_source(source: Source, bad_rows: BadRows) -> Iterator[Texts]:
    """Streams one stripped, non-empty text per language. Wholly blank rows are passed over."""
    for part in source.files:
        for number, cells in _read_part(part, source.languages, bad_rows):
            texts = tuple(cell.strip() for cell in cells)
            if all(texts):
                yield texts
            elif any(texts):
                empty = texts.index("")
                side = ("first", "second")[empty]
                bad_rows.report(part[empty % len(part)], number, f"the {side} side is empty")


def _read_part(
    part: tuple[str, ...], languages: tuple[str, ...], bad_rows: BadRows
) -> Iterator[tuple[int, list[str]]]:
    path, kind = part[0], extension(part[0])
    if len(part) == 2:
        lines = read_parallel_lines(part[0], part[1], bad_rows)
        return ((n, [a, b]) for n, a, b in lines if a is not None and b is not None)
    if kind in json_lines.EXTENSIONS:
        return json_lines.read_json_lines(path, languages, bad_rows)
    if kind in catalogues.EXTENSIONS:
        # A catalogue says which side is which, so `de-en=de.po` must not be taken column-wise.
        sides = [int(code != "en") for code in languages] if languages.count("en") == 1 else [0, 1]
        entries = catalogues.read_catalogue(path)
        return ((n, [texts[side] for side in sides[-len(languages) :]]) for n, texts in entries)
    if len(languages) == 2 or kind in (".csv", ".tsv"):
        return read_delimited(path, languages, bad_rows)
    return ((number, [text or ""]) for number, text in numbered_lines(path, bad_rows))


def read_in_place(path: str) -> Iterator[str]:
    """One text for every line of a plain or JSON Lines file, blank lines included."""
    if extension(path) in json_lines.EXTENSIONS:
        return (texts[0] for _, texts in json_lines.read_json_lines(path, (UNKNOWN,), BadRows()))
    return read_lines(path)
