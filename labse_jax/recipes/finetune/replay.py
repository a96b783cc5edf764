"""Reads the text of `--replay`: languages that fine-tuning must not change."""

import heapq
from collections.abc import Iterator

import numpy as np

from labse_jax.config.settings import Corpus
from labse_jax.data.groups import Group
from labse_jax.data.splitting import hash_fraction, is_held_out
from labse_jax.data.word_counts import WordCounts
from labse_jax.formats.reading import Reading
from labse_jax.formats.sources import parse_either
from labse_jax.recipes.context import Context
from labse_jax.recipes.corpus_reading import new_reading, warn_of_skipped_rows


def replay_word_weights(context: Context, replay_ratio: float | None) -> dict[str, float]:
    """Weights each replayed word by `replay_ratio` times its smoothed count, or else infinitely.

    A subword of that word is trained only if the new pairs use it at least that often.
    """
    words = WordCounts()
    reading = new_reading(context.corpus)
    for group in _replay_files(context.corpus):
        columns = range(len(group.languages))
        if replay_ratio:
            # Files need not name their languages, so each column is smoothed as one language.
            languages = tuple(f"{group.name} {column}" for column in columns)
        else:
            languages = tuple("" for _ in columns)
        words.add(group.rows(reading), languages)
    warn_of_skipped_rows("replay", reading)
    counts = words.smoothed_counts(context.vocabulary.smoothing)
    return {word: count * (replay_ratio or np.inf) for word, count in counts.items()}


def sample_replay_sentences(context: Context, limit: int, reading: Reading) -> Iterator[str]:
    """Samples about `limit` sentences, by hash, from `--replay` and from the pairs' known side.

    Each file gives an equal part, so that small languages count as much as large ones. Held-out
    rows are left out.
    """
    all_sides = slice(None)
    known_side = slice(1)
    parts = [(group, all_sides) for group in _replay_files(context.corpus)]
    parts += [(group, known_side) for group in context.groups]
    quota = max(1, limit // len(parts))
    fraction = context.corpus.held_out_fraction
    for group, sides in parts:
        rows = (row[sides] for row in group.rows(reading) if not is_held_out(row, fraction))
        # By a hash of the whole row, or every file would give the same English sentences.
        chosen = heapq.nsmallest(quota, rows, key=lambda row: hash_fraction(" ".join(row) + " "))
        distinct = dict.fromkeys(text for row in chosen for text in row)
        yield from list(distinct)[:quota]


def _replay_files(corpus: Corpus) -> list[Group]:
    """Returns a group for each file of `--replay`, whether it is monolingual or parallel."""
    groups = []
    for number, spec in enumerate(corpus.replay, 1):
        source = parse_either(spec)
        groups += Group(f"replay {number}", source.languages, (source,)).split_by_file()
    return groups
