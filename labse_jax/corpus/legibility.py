"""Tells garbled text by how a subword tokenizer cuts it.

A tokenizer has long subwords for the languages that it was trained on, and needs many short ones
for anything else. How many depends on the language, so a text is never compared with a fixed
rate, only with itself: with its words reversed, or with their letters shuffled.

`benchmarks/pdf.py legibility` prints the measurements behind the thresholds.
"""

import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from labse_jax.tokens.tokenizer import Tokenizer

# Scripts with about one subword for each character give no evidence.
_NO_EVIDENCE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}]--[{_NO_EVIDENCE}]]{{3,}}", regex.V1)
_is_latin = regex.compile(r"\p{Latin}+").fullmatch
# Distinct words. Fewer are too noisy, and more only cost time.
_LEAST_WORDS, _LEAST_WORDS_TO_SHUFFLE, _MOST_WORDS = 30, 300, 2000

# With LaBSE's tokenizer, sound text scores 0.95 or more in every language tried, also in those
# that it does not know, and reversed text typically 0.56.
_MIN_REVERSED = 0.85
# Sound text scores 1.08 or more, and text with its letters exchanged typically 1.00.
_MIN_SHUFFLED = 1.03
# A tokenizer that cannot tell these from their anagrams cannot tell scrambled text either.
_ENGLISH = "the and with from have people between government information something".split()


class Legibility(NamedTuple):
    """Each measure is None if the text is too short for it.

    Attributes:
        reversed: The subwords of the words spelt backwards, for each subword of the words.
        shuffled: As `reversed`, for Latin words with their letters in a random order.
    """

    reversed: float | None
    shuffled: float | None


def why_illegible(texts: Iterable[str], tokenizer: Tokenizer) -> str | None:
    """Returns the cause if the texts of a document are garbled, and otherwise None.

    The cause is worded to follow the name of the file in a message.
    """
    measures = legibility(texts, tokenizer)
    if measures.reversed is not None and measures.reversed < _MIN_REVERSED:
        symptom = "its words are spelt backwards"
    elif measures.shuffled is not None and measures.shuffled < _MIN_SHUFFLED:
        symptom = "its letters form no words"
    else:
        return None
    return f"{symptom}; use the file that it was made from, or run OCR on it first"


def legibility(texts: Iterable[str], tokenizer: Tokenizer) -> Legibility:
    tokenizer = tokenizer.changed(prompt="")
    found = (word.lower() for text in texts for word in _WORD.findall(text))
    words = list(dict.fromkeys(found))
    latin = [word for word in words if _is_latin(word)]
    is_mostly_latin = 2 * len(latin) > len(words)
    return Legibility(
        reversed=_reversed_cost(_sample(words), tokenizer),
        shuffled=_shuffled_cost(_sample(latin), tokenizer) if is_mostly_latin else None,
    )


def _sample(items: list[str]) -> list[str]:
    return items[:: 1 + len(items) // _MOST_WORDS]


def _reversed_cost(words: Sequence[str], tokenizer: Tokenizer) -> float | None:
    if len(words) < _LEAST_WORDS:
        return None
    return _cost([word[::-1] for word in words], words, tokenizer)


def _shuffled_cost(words: Sequence[str], tokenizer: Tokenizer) -> float | None:
    generator = random.Random(0)

    def cost(originals: Sequence[str]) -> float:
        anagrams = ["".join(generator.sample(word, len(word))) for word in originals]
        return _cost(anagrams, originals, tokenizer)

    if len(words) < _LEAST_WORDS_TO_SHUFFLE or cost(_ENGLISH) < 2:
        return None
    return cost(words)


def _cost(changed: Sequence[str], originals: Sequence[str], tokenizer: Tokenizer) -> float:
    """The number of subwords in the changed words, for each one in the originals."""
    changed_ids, original_ids = tokenizer.ids([" ".join(changed), " ".join(originals)])
    return len(changed_ids) / max(1, len(original_ids))
