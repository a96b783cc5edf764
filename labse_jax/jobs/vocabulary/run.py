"""Runs the `vocab` commands: learns a vocabulary, or measures, trims or extends a model's."""

import collections
import dataclasses
import itertools
import logging
import string
from collections.abc import Iterator, Sequence
from typing import Any

from labse_jax import storage
from labse_jax.config.settings import Corpus, Vocabulary
from labse_jax.data.dependencies import require_tensorflow
from labse_jax.data.groups import Group, gather_groups
from labse_jax.data.shards import in_chunks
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
from labse_jax.recipes.corpus_reading import new_reading, rows_with_progress, warn_of_skipped_rows
from labse_jax.recipes.finetune.new_subwords import learn_additional_subwords
from labse_jax.recipes.vocabulary import count_words, learn_vocabulary
from labse_jax.tokens.repair import JOINER
from labse_jax.tokens.tokenizer import Tokenizer

# The rows that are tokenised in one call.
_CHUNK_ROWS = 2048

log = logging.getLogger(__name__)


def learn(options: LearnOptions) -> WrittenVocabulary:
    """Learns a WordPiece vocabulary from smoothed word counts, and writes its `tokenizer.json`."""
    require_tensorflow("learning a vocabulary")
    groups, corpus = _gather_text(options)
    output = options.output
    require(not storage.filesystem(output).isdir(output), "--output is a folder")
    vocabulary = Vocabulary(options.size, options.smoothing)
    tokenizer = learn_vocabulary(groups, corpus, vocabulary, options.runner(), f"{output}.work")
    storage.write_bytes(output, tokenizer.definition.encode())
    log.info("Wrote %s subwords to %s", f"{tokenizer.size:,}", output)
    return WrittenVocabulary(output, tokenizer.size)


def measure(options: MeasureOptions) -> Table:
    """Tokenises the text, and tabulates each language's unknown rate, token and sentence length."""
    groups, corpus = _gather_text(options)
    if options.model.endswith(".json"):
        tokenizer = Tokenizer.read(options.model)
    else:
        tokenizer = read_tokenizer(hub.locate(options.model, weights=False), prompt="")
    sentences: collections.Counter[str] = collections.Counter()
    counts: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for language, texts in _sentence_chunks(groups, corpus):
        sentences[language] += len(texts)
        counts[language].update(itertools.chain.from_iterable(tokenizer.ids(texts)))
    rows = [
        {"language": language} | _token_statistics(tokenizer, counts[language], sentences[language])
        for language in sorted(counts)
    ]
    return Table(rows)


def trim_model(options: TrimOptions) -> WrittenVocabulary:
    """Writes a copy of a model with only the subwords that the text uses, and its characters.

    The text is tokenised exactly as before. The characters, in both cases, spell other words.
    """
    groups, corpus = _gather_text(options)
    require_free(options.output)
    model = load_model(options.model)
    used_tokens: set[int] = set()
    characters = set(string.printable)
    for _, texts in _sentence_chunks(groups, corpus):
        used_tokens.update(*model.tokenizer.ids(texts))
        joined = "".join(texts)
        characters.update(joined, joined.swapcase())
    edited = trimmed(model, used_tokens, characters)
    return _save_edited_model(edited, model, "trimmed to", groups, options.output)


def extend_model(options: ExtendOptions) -> WrittenVocabulary:
    """Writes a copy of a model with further WordPiece subwords that are learnt from the text.

    A new subword's embedding is the mean of those of its old segmentation, and is not trained.
    """
    require_tensorflow("learning subwords")
    groups, corpus = _gather_text(options)
    require_free(options.output)
    model = load_model(options.model)
    vocabulary = Pieces(model.tokenizer)
    counts = count_words(groups, corpus).smoothed_counts(Vocabulary.smoothing)
    added = learn_additional_subwords(model.tokenizer, vocabulary, counts, options.size)
    edited = extended(model, vocabulary, added)
    change = "extended, with no training, for"
    return _save_edited_model(edited, model, change, groups, options.output)


def _gather_text(options: TextOptions) -> tuple[Sequence[Group], Corpus]:
    """Returns the text that the flags name, and settings that read it with nothing held out."""
    corpus = Corpus(
        skip_bad_rows=options.skip_bad_rows, encoding=tuple(options.encoding), held_out_fraction=0
    )
    return gather_groups(options.pairs, options.mono), corpus


def _sentence_chunks(
    groups: Sequence[Group], corpus: Corpus
) -> Iterator[tuple[str, Sequence[str]]]:
    """Yields all sentences in chunks of one language, each with that language's code."""
    for group in groups:
        reading = new_reading(corpus)
        has_text = False
        for chunk in in_chunks(rows_with_progress(group, reading), _CHUNK_ROWS):
            has_text = True
            yield from zip(group.languages, zip(*chunk, strict=True), strict=True)
        require(has_text, f"{group.name} has no text")
        warn_of_skipped_rows(group.name, reading)


def _token_statistics(
    tokenizer: Tokenizer, counts: collections.Counter[int], sentences: int
) -> dict[str, Any]:
    """Computes the LaBSE paper's three measures of a vocabulary, from one language's token counts.

    A token's length leaves out the marks that join subwords, and unknown tokens have none.
    """
    tokens = counts.total()
    unknown = counts[tokenizer.unknown_id]
    characters = sum(
        count * len(tokenizer.piece(token).removeprefix(JOINER).lstrip("▁"))
        for token, count in counts.items()
        if token != tokenizer.unknown_id
    )
    return {
        "sentences": sentences,
        "unknown_percent": 100 * unknown / max(tokens, 1),
        "characters_per_token": characters / max(tokens - unknown, 1),
        "tokens_per_sentence": tokens / sentences,
    }


def _save_edited_model(
    edited: Model, original: Model, change: str, groups: Sequence[Group], output: str
) -> WrittenVocabulary:
    """Saves a model whose vocabulary was edited, with a note of that in its card.

    Args:
        edited: The model to save.
        original: The model that it is a copy of.
        change: Completes "This copy's vocabulary was ... de, en".
        groups: The text that it was edited for.
        output: The new folder.
    """
    languages = sorted({language for group in groups for language in group.languages})
    size = edited.tokenizer.size
    old_size = original.tokenizer.size
    note = (
        f"\n## Vocabulary\n\nThis copy's vocabulary was {change} "
        f"{markdown_text(', '.join(languages))} with labse-jax: it has {size:,} subwords, and the "
        f"original {old_size:,}. Anything above describes the original.\n"
    )
    save_model(dataclasses.replace(edited, card=edited.card + note), output)
    log.info("Wrote %s with %s subwords; the original has %s", output, f"{size:,}", f"{old_size:,}")
    return WrittenVocabulary(output, size)
