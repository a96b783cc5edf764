"""Chooses the subwords that a vocabulary already has, but that a new language should retrain.

A new language's short words are often rare subwords already, with a meaning from another language.
"""

import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from labse_jax.model_folders.vocabulary_edits import Pieces
from labse_jax.tokens.repair import JOINER
from labse_jax.tokens.tokenizer import Tokenizer

# By Zipf's law, the subword of rank r makes up about `_ZIPF_CONSTANT / r` of all tokens. This is
# about 1 / ln(n) for a vocabulary of some hundred thousand.
_ZIPF_CONSTANT = 0.08
# The most frequent subwords, up to this share of the vocabulary, never train. Set by judgement.
_NEVER_TRAINED_SHARE = 0.002
# An ideograph counts as ranking at the vocabulary's size divided by this. Set by judgement.
_IDEOGRAPH_RANK_DIVISOR = 100


def find_overused_subwords(
    tokenizer: Tokenizer,
    vocabulary: Pieces,
    counts_by_language: Sequence[Mapping[str, int]],
    ratio: float,
    counts: Mapping[str, float],
    protected: Mapping[str, float],
) -> list[int]:
    """Finds the old subwords that some language uses `ratio` times as often as Zipf's law predicts.

    A vocabulary lists its subwords by frequency, and that rank is all that is known of the text
    that it was learnt from.

    Args:
        tokenizer: The starting model's tokenizer, perhaps with new subwords after the old.
        vocabulary: The old subwords.
        counts_by_language: The word counts of each new language.
        ratio: The least ratio of a subword's relative frequency to the predicted one.
        counts: The smoothed word counts of all new languages together.
        protected: Words of other languages, each with a weight that may be infinite. A subword is
            not chosen if its weighted count in them is above its count in `counts`.

    Returns:
        The subwords' ids, in ascending order.
    """
    old_size = len(vocabulary.spellings)
    without_prompt = tokenizer.changed(prompt="")
    frequencies = _highest_frequencies(without_prompt, counts_by_language, old_size)
    harm = _count_tokens(without_prompt, {**protected, tokenizer.prompt: np.inf})
    harm[list(tokenizer.special_ids)] = np.inf
    is_protected = harm > _count_tokens(without_prompt, counts)
    frequencies[is_protected[:old_size]] = 0
    ranks = _frequency_ranks(vocabulary, is_wanted=frequencies > 0)
    is_overused = frequencies * ranks > ratio * _ZIPF_CONSTANT
    return np.flatnonzero(is_overused & (ranks > _NEVER_TRAINED_SHARE * old_size)).tolist()


def _highest_frequencies(
    tokenizer: Tokenizer, counts_by_language: Sequence[Mapping[str, int]], old_size: int
) -> np.ndarray:
    """Returns [old_size]: each old subword's highest relative frequency in any one language.

    A subword that a language uses only once has the frequency 0 in it. A language with less text
    than the mean is counted as if it had the mean, since in a few sentences any subword that
    occurs would seem frequent.
    """
    highest = np.zeros(old_size)
    mean_words = np.mean([sum(words.values()) for words in counts_by_language])
    for words in counts_by_language:
        token_counts = _count_tokens(tokenizer, words)
        total = token_counts.sum() * max(1, mean_words / sum(words.values()))
        old_counts = token_counts[:old_size]
        highest = np.maximum(highest, np.where(old_counts > 1, old_counts / total, 0))
    return highest


def _frequency_ranks(vocabulary: Pieces, is_wanted: np.ndarray) -> np.ndarray:
    """Returns each subword's frequency rank: its place among the subwords of several characters.

    Single characters are listed apart and are all frequent, so they get the rank 0. An ideograph
    is more like a word, and gets a fixed rank; that is looked up only where `is_wanted` is true.
    """
    texts = [subword.removeprefix(JOINER) for subword in vocabulary.spellings]
    is_long = np.array([len(text) > 1 for text in texts])
    ranks = np.where(is_long, np.cumsum(is_long), 0)
    for index in np.flatnonzero(is_wanted & ~is_long):
        if texts[index].isalpha() and unicodedata.east_asian_width(texts[index]) == "W":
            ranks[index] = len(texts) // _IDEOGRAPH_RANK_DIVISOR
    return ranks


def _count_tokens(tokenizer: Tokenizer, word_counts: Mapping[str, float]) -> np.ndarray:
    """Tokenises counted words, and returns [vocab_size]: how often each token id then occurs."""
    token_counts = np.zeros(tokenizer.size)
    for ids, count in zip(tokenizer.ids(list(word_counts)), word_counts.values(), strict=True):
        np.add.at(token_counts, ids, count)
    return token_counts
