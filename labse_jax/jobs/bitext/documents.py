"""The sentences of a file, be it a document, a table or lines of text."""

import itertools
from collections.abc import Iterable, Iterator

from labse_jax.corpus.legibility import why_illegible
from labse_jax.corpus.sentences import PlacedSentence, sentences_of
from labse_jax.errors import require
from labse_jax.formats import spacing
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.files import extension
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import format_of
from labse_jax.formats.source_rows import read_rows
from labse_jax.formats.sources import Source
from labse_jax.jobs.bitext.job import Job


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


def read_legible_sentences(
    file: Source, job: Job, split: bool, unwrap: bool
) -> Iterable[PlacedSentence]:
    """Runs `read_sentences`, and refuses a PDF whose text the model's tokenizer finds garbled."""
    sentences = read_sentences(file, job.reading, split, unwrap)
    if extension(file.paths[0]) != ".pdf":
        return sentences
    listed = list(sentences)
    tokenizer = job.encoder.embedder().model.tokenizer
    cause = why_illegible((sentence.text for sentence in listed), tokenizer)
    require(not cause, f"{file.paths[0]}: {cause}")
    return listed
