"""The first stage of `corpus harvest`: reads the inputs' pages, and identifies their languages."""

import gzip
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from labse_jax import __version__, storage
from labse_jax.corpus.page_languages import profile_of
from labse_jax.display.tables import printable
from labse_jax.errors import require
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.dumps.documents import holds_pages, read_pages
from labse_jax.formats.reading import Reading
from labse_jax.formats.sources import Source
from labse_jax.tasks.stages import Advance, key_of

# Raised when the same files come to give other pages, so that no stored result is reused.
_METHOD_VERSION = 1
# A task reads about this many bytes, or one larger file.
_TASK_BYTES = 16 << 20
_LOGGED_DAMAGE = 10


class Page(NamedTuple):
    """One web page or document.

    Attributes:
        address: Its URL or path.
        paragraphs: Its main content.
        headings: Those of the paragraphs that are headings.
        menus: The text around the content.
        profile: The bytes of its content in each language.
        named: Its language, if the user has named that, or else `und`.
        declared: The language tag that the page gives itself, if any.
        alternates: The addresses of its translations, by `hreflang`.
    """

    address: str
    paragraphs: list[str]
    headings: list[str]
    menus: list[str]
    profile: dict[str, int]
    named: str
    declared: str
    alternates: list[str]

    def units_not_in(self, other: "Page") -> list[Unit]:
        """Returns the paragraphs that another page does not have word for word."""
        shared, headings = set(other.paragraphs), set(self.headings)
        numbered = enumerate(self.paragraphs, 1)
        return [Unit(text, at, text in headings) for at, text in numbered if text not in shared]


@dataclass(frozen=True)
class ReadPages:
    """Reads some files into gzipped JSON Lines: a `Page` on each, and last a record of faults.

    Attributes:
        files: Each file's path, and the language that the user has named for it.
        encodings: The values of `--encoding`.
        output: The path of the result.
        size: The files' bytes.
    """

    files: tuple[tuple[str, str], ...]
    encodings: tuple[str, ...]
    output: str
    size: int

    def run(self, advance: Advance) -> None:
        """Writes the pages that have any text."""
        reading, damage = Reading(encodings=self.encodings), list[str]()
        with storage.whole_file(self.output) as raw, gzip.open(raw, "wt", 1, "ascii") as file:
            for path, language in self.files:
                for page in _pages_of(path, language, reading, damage):
                    file.write(json.dumps(page) + "\n")
                advance(storage.filesystem(path).size(path))
            file.write(json.dumps({"damage": damage, "left_out": reading.left_out}) + "\n")

    def pages(self, left_out: Counter[str], damage: list[str]) -> Iterator[Page]:
        """Yields the finished task's pages, and then adds its faults to the two arguments."""
        with storage.open_bytes(self.output) as raw, gzip.open(raw) as file:
            for line in file:
                value: Any = json.loads(line)
                if isinstance(value, list):
                    yield Page(*value)
                else:
                    left_out.update(value["left_out"])
                    damage += value["damage"][: _LOGGED_DAMAGE - len(damage)]


def _pages_of(path: str, language: str, reading: Reading, damage: list[str]) -> Iterator[Page]:
    """Reads one file's pages. A damaged record is counted, and the first few are described."""

    def report_damage(place: str, cause: str) -> None:
        reading.left_out["damaged records"] += 1
        if len(damage) < _LOGGED_DAMAGE:
            damage.append(printable(f"{path}, {place}: {cause}"))

    for document in read_pages(path, report_damage, reading):
        paragraphs = [line.strip() for line in document.lines if line.strip()]
        if not paragraphs:
            reading.left_out["pages without text"] += 1
            continue
        yield Page(
            printable(document.address or path),
            paragraphs,
            list(document.headings),
            list(document.around),
            profile_of(paragraphs),
            language,
            document.declared_language,
            list(document.alternates),
        )


def plan_reading(
    sources: Sequence[Source], reading: Reading, folder: str, report: str
) -> list[ReadPages]:
    """Deals the inputs' files into tasks. A folder's pictures, scripts and the like are counted.

    Args:
        sources: The inputs.
        reading: Has the encodings, and counts the files that are left out.
        folder: The work directory.
        report: The path of the run's report. Neither is read, if it lies in an input.
    """
    batches: list[list[tuple[str, str]]] = []
    sizes: list[int] = []
    for source in sources:
        for path in source.paths:
            if source.folder and (
                storage.is_within(path, folder) or storage.is_within(path, report)
            ):
                continue
            if not holds_pages(path):
                require(source.folder, f"{path}: is no WARC, web page, document or .txt file")
                reading.left_out["files that are no pages or documents"] += 1
                continue
            if not sizes or sizes[-1] >= _TASK_BYTES:
                batches.append([])
                sizes.append(0)
            batches[-1].append((path, source.tags[0]))
            sizes[-1] += storage.filesystem(path).size(path)
    tasks, encodings = [], tuple(reading.encodings)
    for files, size in zip(batches, sizes, strict=True):
        contents = [storage.fingerprint(path) for path, _ in files]
        key = key_of(__version__, _METHOD_VERSION, files, contents, encodings)
        tasks.append(ReadPages(tuple(files), encodings, f"{folder}/pages/{key}.jsonl.gz", size))
    return tasks
