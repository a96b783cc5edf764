"""The user's sources, gathered by language or pair, and split into training and held-out rows."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from labse_jax.errors import require
from labse_jax.formats.corpus_folder import parse_monolingual
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts, read_source
from labse_jax.formats.sources import Source, parse_source
from labse_jax.languages import UNKNOWN


@dataclass(frozen=True)
class Group:
    """All text of one language or pair. Each source's sides are turned to match `languages`."""

    name: str
    languages: tuple[str, ...]
    sources: tuple[Source, ...]

    def rows(self, reading: Reading) -> Iterator[Texts]:
        for source in self.sources:
            if source.task:
                from labse_jax.data.user_tasks import read_task

                rows = read_task(source.task, len(source.languages), reading)
            else:
                rows = read_source(source, reading)
            yield from rows if source.languages == self.languages else (row[::-1] for row in rows)


def gather_groups(pairs: Sequence[str], mono: Sequence[str]) -> list[Group]:
    """Sorted by name, so that the order of the flags does not matter. English comes first."""
    found: dict[tuple[str, tuple[str, ...]], list[Source]] = {}
    singles = [source for spec in mono for source in parse_monolingual(spec)]
    for source in [parse_source(spec, 2) for spec in pairs] + singles:
        languages = tuple(sorted(source.languages, key=lambda code: code != "en"))
        name = "-".join(languages)
        if languages[0] == UNKNOWN:
            stem = source.task or os.path.basename(source.paths[0]).split(".")[0]
            name += "." + re.sub(r"[^\w-]", "_", stem)
        found.setdefault((name, languages), []).append(source)
    require(found, "there is no text: give --pairs en-de=FILE, or --mono de=FILE")
    return [Group(*key, tuple(found[key])) for key in sorted(found)]


def in_one_direction(pairs: Sequence[str], languages: tuple[str, ...] | None) -> Group:
    """All as one group, from and into `languages` if those are named, else as the first is."""
    sources = tuple(parse_source(spec, 2) for spec in pairs)
    if not languages or UNKNOWN in (*languages, *sources[0].languages):
        languages = sources[0].languages
    for spec, source in zip(pairs, sources, strict=True):
        require(
            {*source.languages} == {*languages},
            f"a translation model has one language pair, {'-'.join(languages)}, but {spec} is "
            f"{'-'.join(source.languages)}",
        )
    return Group("-".join(languages), languages, sources)


def lot(text: str) -> float:
    """A number from 0 to 1 that depends on the text alone.

    A row is held out by its first side's lot, so an English sentence is held out with all of its
    translations, in every language.
    """
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) / 2**64


class HeldOut:
    """Keeps a bounded sample of held-out rows in which retrieval has one right answer."""

    def __init__(self, fraction: float, limit: int = 1000) -> None:
        self._fraction, self._limit = fraction, limit
        self._rows: list[Texts] = []

    def without(self, rows: Iterator[Texts]) -> Iterator[Texts]:
        """Passes on the rows to train on: all, in a language so rare that none would be left."""
        is_any_left = False
        for row in rows:
            if lot(row[0]) >= self._fraction:
                is_any_left = True
                yield row
            else:
                self.add(row)
        if not is_any_left:
            yield from self._rows
            self._rows = []

    def add(self, row: Texts) -> None:
        if len(set(row)) == len(row):  # An untranslated copy would be a free hit.
            self._rows.append(row)
            if len(self._rows) > 20 * self._limit:
                self._rows = self.sample()

    def sample(self) -> list[Texts]:
        seen: set[str] = set()
        kept = []
        for row in sorted(self._rows, key=lambda row: (lot(row[0]), lot(row[-1]))):
            if seen.isdisjoint(row):
                seen.update(row)
                kept.append(row)
        return kept[: self._limit]
