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
    """Joins each run of hard-wrapped lines between blank ones into a paragraph."""
    for _, run in itertools.groupby(lines, lambda line: bool(line.text)):
        units = list(run)
        yield Unit(spacing.unwrapped(unit.text for unit in units), units[0].place)


def sentences_of_lines(
    lines: Iterator[Unit], language: str, split: bool, unwrap: bool
) -> Iterator[PlacedSentence]:
    """Turns plain lines into sentences.

    Args:
        lines: Each with its line number.
        language: Chooses the rules for splitting.
        split: Whether lines are paragraphs to split. Otherwise each is a sentence, and a blank
            line ends a paragraph.
        unwrap: Whether to first join the lines between blank ones.
    """
    follows_blank = True
    for unit in _unwrapped(lines) if unwrap else lines:
        if unit.text and split:
            yield from sentences_of([unit], language)
        elif unit.text:
            yield PlacedSentence(unit.text, unit.place, False, follows_blank)
        follows_blank = not unit.text


def read_sentences(
    file: Source, reading: Reading, split: bool, unwrap: bool
) -> Iterator[PlacedSentence]:
    """Reads the sentences of one file. A document is always split, and plain lines if asked."""
    path, language = file.paths[0], file.languages[0]
    if read_document := format_of(path).read_document:
        yield from sentences_of(read_document(path, reading), language)
    else:
        lines = (Unit(row.texts[0], row.line) for row in read_rows(file, reading))
        yield from sentences_of_lines(lines, language, split, unwrap)
