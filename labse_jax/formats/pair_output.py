"""Writes scored pairs to one table or memory, or to two parallel files."""

import contextlib
import functools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from labse_jax.errors import require
from labse_jax.formats.files import extension, open_compressed
from labse_jax.formats.parallel_files import languages_in_names
from labse_jax.formats.registry import FORMATS, format_of, holds_lines
from labse_jax.formats.rows import OutputColumns, PairWriter, ScoredPair
from labse_jax.languages import UNKNOWN, is_same_language, language_or_none, region_of

# The score of a row that has only one side. No cosine is lower, so any threshold removes it.
UNPAIRED = -1.0
# These are lines of text to a reader, but nobody who names one wants pairs between tabs.
NOT_PAIRS = (".xml", ".npy")
Tags = tuple[str, ...]

log = logging.getLogger(__name__)


def output_paths(spec: str) -> tuple[str, ...]:
    """`a.de,a.en` names two files. `scores, final.tsv` and `de,en/scores.tsv` name one."""
    first, _, second = spec.partition(",")
    is_table = format_of(second).extensions and format_of(second).writer
    is_one = is_table and extension(first) != extension(second)
    if spec.count(",") != 1 or second.startswith(" ") or is_one:
        paths: tuple[str, ...] = (spec,)
    else:
        paths = os.path.expanduser(first), os.path.expanduser(second)
    require(all(paths), f"--output {spec!r} names no file")
    require(len(set(paths)) == len(paths), "--output names one file twice")
    return paths


def _agreement(tags: Tags, columns: Tags) -> int:
    """For each side, a point for the column's language, and more for its script and region."""
    points = 0
    for tag, column in zip(tags, columns, strict=True):
        own, wanted = language_or_none(tag), language_or_none(column)
        if own and wanted and is_same_language(own, wanted):
            points += 2 if own == wanted else 1
            points += 1 if own == wanted and region_of(tag) == region_of(column) else 0
    return points


@functools.lru_cache(maxsize=1024)
def is_turned(tags: Tags, columns: Tags) -> bool:
    """Whether a pair in these languages fits the output's `columns` better the other way round."""
    return _agreement(tags[::-1], columns) > _agreement(tags, columns)


def column_languages(paths: Sequence[str], inputs: Sequence[Tags]) -> Tags:
    """The language of each output file by its name, or else of each column by the first input."""
    known = [tags for tags in inputs if UNKNOWN not in tags]
    expected = [language_or_none(tag) or tag for tags in known for tag in tags]
    named = languages_in_names(paths[0], paths[1], expected) if len(paths) == 2 else ()
    if not named or not any(_agreement(named, x) or _agreement(named[::-1], x) for x in known):
        return known[0] if known else (UNKNOWN, UNKNOWN)
    for tags in known:
        sides = tags[::-1] if is_turned(tags, named) else tags
        for tag, column, path in zip(sides, named, paths, strict=True):
            require(
                _agreement((tag,), (column,)),
                f"{path} is named for {column}, but would get {tag} from an input; "
                "rename it, or give each language pair a run of its own",
            )
    return named


@dataclass(frozen=True)
class PairOutput:
    """Where pairs go. Each is turned so that its sides fall under `languages`."""

    paths: tuple[str, ...]
    languages: Tags

    @classmethod
    def parse(cls, spec: str, inputs: Sequence[Tags], has_others: bool) -> "PairOutput":
        """Checks that the output can hold what is to be written.

        Args:
            spec: One table or memory, or two files, as `out.de,out.en`.
            inputs: The two language tags of each input.
            has_others: Whether rows have further columns.
        """
        paths = output_paths(spec)
        require(
            not (len(paths) == 2 and has_others),
            "two parallel files have no room for further columns; write .tsv or .tmx",
        )
        writable = ", ".join(name for x in FORMATS if x.writer for name in x.extensions)
        for path in paths:
            fits = format_of(path).writer and (len(paths) == 1 or holds_lines(path))
            require(
                fits and extension(path) not in NOT_PAIRS,
                f"{path}: pairs are written as {writable} or two files, out.de,out.en",
            )
        output = cls(paths, column_languages(paths, inputs))
        require(
            not (output.writer.is_memory and any(UNKNOWN in tags for tags in inputs)),
            "TMX needs the languages: name them before each input, as de=FILE or de-en=FILE",
        )
        return output

    @property
    def writer(self) -> PairWriter:
        writer = format_of(self.paths[0]).writer
        assert writer
        return writer

    def write(
        self, pairs: Iterable[ScoredPair], columns: OutputColumns, keeps_one_sided: bool = False
    ) -> int:
        """Returns the number of rows written. A memory takes none with an empty side unasked."""
        counts = Counter[str]()
        rows = self._fitted(pairs, keeps_one_sided, counts)
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(open_compressed(path)) for path in self.paths]
            if len(files) == 1:
                self.writer.write(files[0], rows, columns)
            else:
                for pair in rows:
                    files[0].write(f"{pair.source}\n".encode())
                    files[1].write(f"{pair.target}\n".encode())
        if counts["changed"]:
            what, changed = self.writer.unfit_name, f"{counts['changed']:,}"
            log.warning("%s was written as a space in %s row(s)", what, changed)
        if counts["one-sided"]:
            log.warning(
                "TMX holds translations: %s row(s) with an empty side are left out",
                counts["one-sided"],
            )
        return counts["written"]

    def _fitted(
        self, pairs: Iterable[ScoredPair], keeps_one_sided: bool, counts: Counter[str]
    ) -> Iterator[ScoredPair]:
        """Turns each pair to the columns' languages, and replaces what the format cannot hold."""
        writer = self.writer
        for score, source, target, tags, others in pairs:
            if writer.is_memory and not (keeps_one_sided or (source and target)):
                counts["one-sided"] += 1
                continue
            if not writer.is_memory and is_turned(tags, self.languages):
                source, target, tags = target, source, tags[::-1]
            cells = [source, target, *others]
            fitted = [writer.unfit.sub(" ", cell) for cell in cells]
            counts["written"] += 1
            if fitted != cells:
                counts["changed"] += 1
            yield ScoredPair(score, fitted[0], fitted[1], tags, fitted[2:])
