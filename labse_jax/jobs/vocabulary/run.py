"""Measures, trims and extends a model's vocabulary on the user's text."""

import collections
import dataclasses
import functools
import itertools
import logging
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from labse_jax import storage
from labse_jax.config.settings import Corpus, Vocabulary
from labse_jax.data.groups import Group, gather_groups
from labse_jax.display.tables import markdown_text
from labse_jax.errors import require
from labse_jax.jobs.shared_options import Table, TextOptions
from labse_jax.jobs.vocabulary.options import (
    ExtendOptions,
    LearnOptions,
    MeasureOptions,
    TrimOptions,
    WrittenVocabulary,
)
from labse_jax.model_folders import hub
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model, read_tokenizer
from labse_jax.model_folders.vocabulary_edits import Pieces, extended, trimmed
from labse_jax.model_folders.writer import require_free, save_model
from labse_jax.recipes.finetune.new_pieces import learnt_pieces
from labse_jax.recipes.preparation import count_words, learn_vocabulary, reading_of, watched_rows
from labse_jax.tokens.repair import JOINER
from labse_jax.tokens.tokenizer import Tokenizer

_CHUNK_ROWS = 2048

log = logging.getLogger(__name__)


def _texts(groups: Sequence[Group], corpus: Corpus) -> Iterator[tuple[str, Sequence[str]]]:
    """Chunks of sentences, each with its language."""
    for group in groups:
        reading = reading_of(corpus)
        rows = watched_rows(group, reading)
        chunk = list(itertools.islice(rows, _CHUNK_ROWS))
        require(chunk, f"{group.name} has no text")
        while chunk:
            yield from zip(group.languages, zip(*chunk, strict=True), strict=True)
            chunk = list(itertools.islice(rows, _CHUNK_ROWS))
        if reading.skipped:
            log.warning("%s: skipped %d bad row(s)", group.name, reading.skipped)


def statistics(
    tokenizer: Tokenizer, groups: Sequence[Group], corpus: Corpus
) -> list[dict[str, Any]]:
    """By language. Token length leaves out unknown tokens, and the marks that join pieces."""
    sentences: collections.Counter[str] = collections.Counter()
    counts: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for language, texts in _texts(groups, corpus):
        sentences[language] += len(texts)
        counts[language].update(itertools.chain.from_iterable(tokenizer.ids(texts)))
    rows = []
    for language, used in sorted(counts.items()):
        tokens, unknown = used.total(), used.pop(tokenizer.unknown_id, 0)
        characters = sum(
            count * len(tokenizer.piece(index).removeprefix(JOINER).lstrip("▁"))
            for index, count in used.items()
        )
        rows.append(
            {
                "language": language,
                "sentences": sentences[language],
                "unknown_percent": 100 * unknown / max(tokens, 1),
                "characters_per_token": characters / max(tokens - unknown, 1),
                "tokens_per_sentence": tokens / sentences[language],
            }
        )
    return rows


def trim(model: Model, groups: Sequence[Group], corpus: Corpus) -> Model:
    """The text keeps its very tokens. Its characters stay too, to spell the words that it lacks."""
    used: set[int] = set()
    characters = set(string.printable)
    for _, texts in _texts(groups, corpus):
        used.update(*model.tokenizer.ids(texts))
        joined = "".join(texts)
        characters.update(joined, joined.swapcase())
    return _noted(trimmed(model, used, characters), model, "trimmed to", groups)


def extend(model: Model, groups: Sequence[Group], corpus: Corpus, limit: int) -> Model:
    pieces = Pieces(model.tokenizer)
    counts = count_words(groups, corpus).smoothed(Vocabulary.smoothing)
    added = learnt_pieces(model.tokenizer, pieces, counts, limit)
    return _noted(extended(model, pieces, added), model, "extended, with no training, for", groups)


def _noted(model: Model, original: Model, change: str, groups: Sequence[Group]) -> Model:
    languages = markdown_text(", ".join(sorted({code for g in groups for code in g.languages})))
    note = (
        f"\n## Vocabulary\n\nThis copy's vocabulary was {change} {languages} with labse-jax: "
        f"it has {model.tokenizer.size:,} pieces, and the original {original.tokenizer.size:,}. "
        "Anything above describes the original.\n"
    )
    return dataclasses.replace(model, card=model.card + note)


def _text_of(options: TextOptions) -> tuple[Sequence[Group], Corpus]:
    corpus = Corpus(
        skip_bad_rows=options.skip_bad_rows, encoding=tuple(options.encoding), held_out_fraction=0
    )
    return gather_groups(options.pairs, options.mono), corpus


def learn(options: LearnOptions) -> WrittenVocabulary:
    text, output = _text_of(options), options.output
    require(not storage.filesystem(output).isdir(output), "--output is a folder")
    vocabulary = Vocabulary(options.size, options.smoothing)
    tokenizer = learn_vocabulary(*text, vocabulary, options.runner(), f"{output}.work")
    storage.write_bytes(output, tokenizer.definition.encode())
    log.info("Wrote %s pieces to %s", f"{tokenizer.size:,}", output)
    return WrittenVocabulary(output, tokenizer.size)


def measure(options: MeasureOptions) -> Table:
    text = _text_of(options)
    if options.model.endswith(".json"):
        return Table(statistics(Tokenizer.read(options.model), *text))
    tokenizer = read_tokenizer(hub.locate(options.model, weights=False), prompt="")
    return Table(statistics(tokenizer, *text))


def edit(options: TrimOptions, change: Callable[..., Model]) -> WrittenVocabulary:
    text = _text_of(options)
    require_free(options.output)
    model = load_model(options.model)
    edited = change(model, *text)
    save_model(edited, options.output)
    sizes = f"{edited.tokenizer.size:,}", f"{model.tokenizer.size:,}"
    log.info("Wrote %s with %s pieces; the original has %s", options.output, *sizes)
    return WrittenVocabulary(options.output, edited.tokenizer.size)


def trim_model(options: TrimOptions) -> WrittenVocabulary:
    return edit(options, trim)


def extend_model(options: ExtendOptions) -> WrittenVocabulary:
    return edit(options, functools.partial(extend, limit=options.size))
