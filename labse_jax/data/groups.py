"""Sorts the user's text files into groups: one for each language or language pair."""

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from labse_jax.data.dependencies import require_tensorflow
from labse_jax.errors import require
from labse_jax.formats.corpus_folder import parse_monolingual
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts, read_source
from labse_jax.formats.sources import Source, parse_source
from labse_jax.languages import UNKNOWN


@dataclass(frozen=True)
class Group:
    """All text of one language or language pair.

    Attributes:
        name: Such as `de` or `en-de`. It names the group's shards and its row of results.
        languages: One language code, or two for parallel text.
        sources: The files or seqio tasks that hold the text.
    """

    name: str
    languages: tuple[str, ...]
    sources: tuple[Source, ...]

    @property
    def is_parallel(self) -> bool:
        """Whether the rows are translation pairs, and not single sentences."""
        return len(self.languages) == 2

    def rows(self, reading: Reading) -> Iterator[Texts]:
        """Reads the rows of every source, with their sides in the order of `languages`."""
        for source in self.sources:
            rows = _read_rows(source, reading)
            if source.languages == self.languages:
                yield from rows
            else:
                yield from (row[::-1] for row in rows)

    def split_by_file(self) -> list["Group"]:
        """Returns a group of the same name for each file, pair of parallel files or seqio task."""
        sources = []
        for source in self.sources:
            if source.files:
                sources += [source.only(part) for part in source.files]
            else:
                sources.append(source)
        return [dataclasses.replace(self, sources=(source,)) for source in sources]


def _read_rows(source: Source, reading: Reading) -> Iterator[Texts]:
    """Reads a source's files, or its seqio task, for which alone TensorFlow is imported."""
    if not source.task:
        return read_source(source, reading)
    require_tensorflow("reading a seqio task")
    from labse_jax.data.user_tasks import read_task

    return read_task(source.task, len(source.languages), reading)


def gather_groups(pairs: Sequence[str], mono: Sequence[str]) -> list[Group]:
    """Groups the values of `--pairs` and `--mono` by their languages.

    English becomes the first side of any pair that has it, so `de-en` joins `en-de`. Text whose
    languages are not named is grouped by the name of its file.

    Returns:
        The groups sorted by name, so that the order of the flags does not matter.
    """
    monolingual = [source for spec in mono for source in parse_monolingual(spec)]
    parallel = [parse_source(spec, 2) for spec in pairs]
    sources_of: dict[tuple[str, tuple[str, ...]], list[Source]] = {}
    for source in parallel + monolingual:
        languages = tuple(sorted(source.languages, key=lambda code: code != "en"))
        name = "-".join(languages)
        if languages[0] == UNKNOWN:
            stem = source.task or os.path.basename(source.paths[0]).split(".")[0]
            name += "." + re.sub(r"[^\w-]", "_", stem)
        sources_of.setdefault((name, languages), []).append(source)
    require(sources_of, "there is no text: give --pairs en-de=FILE, or --mono de=FILE")
    return [
        Group(name, languages, tuple(sources_of[name, languages]))
        for name, languages in sorted(sources_of)
    ]


def gather_one_direction(pairs: Sequence[str], languages: tuple[str, ...] | None) -> Group:
    """Joins the values of `--pairs` into the one group that a translation model trains on.

    Args:
        pairs: Parallel text of one language pair, in either direction.
        languages: The source and the target language. If they are not known, the first of
            `pairs` sets the direction.
    """
    sources = tuple(parse_source(spec, 2) for spec in pairs)
    if not languages or UNKNOWN in (*languages, *sources[0].languages):
        languages = sources[0].languages
    for spec, source in zip(pairs, sources, strict=True):
        require(
            set(source.languages) == set(languages),
            f"a translation model has one language pair, {'-'.join(languages)}, but {spec} is "
            f"{'-'.join(source.languages)}",
        )
    return Group("-".join(languages), languages, sources)
