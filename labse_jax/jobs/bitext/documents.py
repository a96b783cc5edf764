"""The sentences of a file, be it a document, a table or lines of text."""

import itertools
from collections.abc import Iterator

from labse_jax.corpus.sentences import PlacedSentence, sentences_of
from labse_jax.formats import spacing
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import format_of
from labse_jax.formats.source_rows import read_rows
from labse_jax.formats.sources import Source


def _unwrapped(lines: Iterator[Unit]) -> Iterator[Unit]:
    for _, run in itertools.groupby(lines, lambda line: bool(line.text)):
        texts, places, _ = zip(*run, strict=True)
        yield Unit(spacing.unwrapped(texts), places[0])


def read_sentences(
    source: Source, reading: Reading, split: bool, unwrap: bool
) -> Iterator[PlacedSentence]:
    """Of one file. Lines that are not split begin a paragraph after a blank one."""
    if read_document := format_of(source.paths[0]).read_document:
        yield from sentences_of(read_document(source.paths[0], reading), source.languages[0])
        return
    lines = (Unit(row.texts[0], row.line) for row in read_rows(source, reading))
    units, follows_blank = _unwrapped(lines) if unwrap else lines, True
    for unit in units:
        if unit.text and split:
            yield from sentences_of([unit], source.languages[0])
        elif unit.text:
            yield PlacedSentence(unit.text, unit.place, False, follows_blank)
        follows_blank = not unit.text
