"""Learns a cased WordPiece vocabulary with tensorflow-text's learner."""

import math
from collections.abc import Callable, Container, Mapping

from tensorflow_text.tools.wordpiece_vocab import wordpiece_tokenizer_learner_lib as learner

from labse_jax.errors import require
from labse_jax.tokens.repair import JOINER
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer

# The learner takes whole counts, and smoothed ones are fractions, so they are scaled up first.
_COUNT_SCALE = 16
# The search for a count threshold. These values were set by judgement.
_MAX_TRIES = 12
_TARGET_EXCESS = 1.02
_MAX_EXCESS = 1.05
# Of the logarithm of the vocabulary's size, against that of the threshold.
_FIRST_SLOPE = -0.7
_FLATTEST_SLOPE = -0.2


def learn_tokenizer(counts: Mapping[str, float], size: int, max_characters: int) -> Tokenizer:
    """Learns a WordPiece tokenizer of `size` tokens, special ones included, from word counts.

    It is smaller only if the text has too few subwords that occur twice.
    """
    subwords = learn_subwords(counts, size - len(RESERVED), max_characters)
    return Tokenizer.from_pieces([*RESERVED, *subwords])


def learn_subwords(
    counts: Mapping[str, float],
    size: int,
    max_characters: int = 50_000,
    known: Container[str] = (),
    min_count: int = 2,
) -> list[str]:
    """Learns WordPiece subwords from word counts.

    Args:
        counts: How often each word occurs.
        size: The most subwords to return.
        max_characters: The most distinct characters.
        known: Subwords to leave out, because a vocabulary has them already.
        min_count: How often a subword of several characters must occur.

    Returns:
        Every character, and then the longer subwords from the most frequent down.
    """
    words = sorted((word, max(1, round(count * _COUNT_SCALE))) for word, count in counts.items())
    require(words, "the text holds no words to learn a vocabulary from")
    inner_characters = {character for word, _ in words for character in word[1:]}
    word_splitter = Tokenizer.from_pieces(RESERVED)

    def can_occur(subword: str) -> bool:
        """False for `##` before punctuation or a Chinese character, which are whole words."""
        text = subword.removeprefix(JOINER)
        if text == subword or len(text) > 1 or text in inner_characters:
            return True
        return len(word_splitter.words("a" + text)) == 1

    def learn_at(threshold: int) -> list[str]:
        subwords = learner.learn(
            words, size, [], threshold, threshold, max_unique_chars=max_characters, joiner=JOINER
        )
        return [subword for subword in subwords if subword not in known and can_occur(subword)]

    total = sum(count for _, count in words)
    subwords = _search_threshold(learn_at, size, min_count * _COUNT_SCALE, total)
    alphabet = [subword for subword in subwords if len(subword.removeprefix(JOINER)) == 1]
    longer = [subword for subword in subwords if len(subword.removeprefix(JOINER)) != 1]
    require(
        len(alphabet) <= size,
        f"the text's characters alone need {len(alphabet):,} subwords; raise the vocabulary's size",
    )
    return (alphabet + longer)[:size]


def _search_threshold(
    learn_at: Callable[[int], list[str]], size: int, lowest: int, total_count: int
) -> list[str]:
    """Searches for the count threshold that gives slightly more than `size` subwords.

    The learner's own bisection takes some twenty passes. The size falls roughly as a power of the
    threshold, so the secant method on their logarithms takes three or four.

    Returns:
        The smallest vocabulary found that has at least `size` subwords, or else the largest.
    """
    target = _TARGET_EXCESS * size
    threshold = max(lowest, total_count // (12 * size))
    slope = _FIRST_SLOPE
    tried: dict[int, list[str]] = {}
    previous = None
    while threshold not in tried and len(tried) < _MAX_TRIES:
        subwords = learn_at(threshold)
        tried[threshold] = subwords
        if size <= len(subwords) <= _MAX_EXCESS * size or not subwords:
            break
        if previous is not None:
            rise = math.log(len(subwords) / len(tried[previous]))
            slope = min(_FLATTEST_SLOPE, rise / math.log(threshold / previous))
        previous = threshold
        estimate = round(threshold * (target / len(subwords)) ** (1 / slope))
        threshold = min(total_count, max(lowest, estimate))
    large_enough = [subwords for subwords in tried.values() if len(subwords) >= size]
    if large_enough:
        return min(large_enough, key=len)
    return max(tried.values(), key=len)
