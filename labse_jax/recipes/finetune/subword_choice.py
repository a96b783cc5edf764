"""Decides once which subwords a fine-tuning run trains, and stores that in `new_pieces.json`."""

import logging
from typing import NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.config.settings import Finetuning
from labse_jax.errors import require
from labse_jax.recipes.context import Context
from labse_jax.recipes.corpus_reading import new_reading
from labse_jax.recipes.finetune.familiarity import measure_familiarity
from labse_jax.recipes.finetune.new_subwords import choose_distinctive_subwords
from labse_jax.recipes.finetune.old_subwords import find_overused_subwords
from labse_jax.recipes.finetune.replay import replay_word_weights
from labse_jax.recipes.finetune.starting_model import StartingModel
from labse_jax.recipes.vocabulary import count_words
from labse_jax.sharding import hosts

FORMAT = 2
# The first side of every pair is counted under this name, whatever its language.
_KNOWN_SIDE = "the known side"
# A new subword whose smoothed count is at most this is rare. Set by judgement.
_MAX_RARE_COUNT = 3.5

log = logging.getLogger(__name__)


class SubwordChoice(NamedTuple):
    """The subwords whose embeddings are trained.

    Attributes:
        added: The new subwords, the most frequent first.
        common_count: How many of them, from the first, are not rare.
        retrained: The ids of the old subwords to train.
        familiarity: How well the starting model knows each language pair, from 0 to 1.
    """

    added: list[str]
    common_count: int
    retrained: list[int]
    familiarity: dict[str, float]


def load_or_choose_subwords(
    context: Context, settings: Finetuning, start: StartingModel
) -> SubwordChoice:
    """Reads the run's choice of subwords to train, which the first host makes if there is none."""
    path = f"{context.workdir}/vocabulary/new_pieces.json"

    def write_choice() -> None:
        """Chooses the subwords, and stores them in the work directory."""
        choice = _choose_subwords(context, settings, start)
        record = {
            "format": FORMAT,
            "pieces": choice.added,
            "common": choice.common_count,
            "retrained": choice.retrained,
            "familiarity": choice.familiarity,
        }
        storage.write_json(path, record)

    hosts.once(path, write_choice)
    record = storage.read_versioned(path, FORMAT)
    choice = SubwordChoice(
        record["pieces"], record["common"], record["retrained"], record["familiarity"]
    )
    log.info(
        "Training %s new and %s old subwords",
        f"{len(choice.added):,}",
        f"{len(choice.retrained):,}",
    )
    return choice


def _choose_subwords(context: Context, settings: Finetuning, start: StartingModel) -> SubwordChoice:
    """Chooses new subwords and overused old ones, from the word counts of the pairs' new side.

    No word of the known side may hold a chosen subword, and replayed words weigh against one.
    """
    adds_subwords = settings.new_pieces > 0
    familiarity = {
        group.name: measure_familiarity(
            group, new_reading(context.corpus), start.embedder(), adds_subwords
        )
        for group in context.groups
    }
    words = count_words(context.groups, context.corpus, first_side_as=_KNOWN_SIDE)
    protected = replay_word_weights(context, settings.replay_ratio)
    protected |= dict.fromkeys(words.pop(_KNOWN_SIDE), np.inf)
    counts = words.smoothed_counts(context.vocabulary.smoothing)

    added: dict[str, float] = {}
    if adds_subwords:
        _warn_if_languages_lack_room(len(context.groups), len(counts), settings.new_pieces)
        added = choose_distinctive_subwords(
            start.model.tokenizer,
            start.vocabulary,
            counts,
            settings.new_pieces,
            protected,
            settings.both_cases,
        )
    common = [subword for subword, count in added.items() if count > _MAX_RARE_COUNT]

    retrained: list[int] = []
    if settings.retraining_ratio:
        retrained = find_overused_subwords(
            start.tokenizer_with(common),
            start.vocabulary,
            [language_counts for language_counts in words.by_language.values() if language_counts],
            settings.retraining_ratio,
            counts,
            protected,
        )
    require(
        added or retrained or settings.train_layers,
        "there is no subword to train, as the known side uses them all; "
        "set Finetuning.train_layers = True",
    )
    return SubwordChoice(list(added), len(common), retrained, familiarity)


def _warn_if_languages_lack_room(languages: int, distinct_words: int, limit: int) -> None:
    """Logs a warning if several languages have more distinct words than may be added."""
    if languages > 1 and distinct_words > limit:
        log.warning(
            "The languages have %s distinct words, but share %s new subwords; "
            "raise Finetuning.new_pieces",
            f"{distinct_words:,}",
            f"{limit:,}",
        )
