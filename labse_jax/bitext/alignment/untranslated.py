"""Finds prose that a translator left in the source's language.

Names, numbers and addresses are the same in both languages by right, and are no such prose.
"""

import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex

from labse_jax.bitext.selection import is_copy
from labse_jax.corpus.identification import main_language
from labse_jax.formats.punctuation import ends_with_mark
from labse_jax.languages import UNKNOWN

Pair = tuple[str, str]
# A word with only punctuation around it: no part of an address, a path or an identifier.
_WORD = regex.compile(r"(?<!\S)\p{P}*+([\p{L}\p{M}]++(?:['’-][\p{L}\p{M}]++)*+)\p{P}*+(?!\S)")
_CASELESS_LETTER = regex.compile(r"\p{Lo}")
_UNSPACED_LETTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
# Words that stay in lower case inside names, addresses and citations.
_PARTICLES = set(
    "al am an and bin d da das de dei del della den der des di do dos du el et for im l la le les "
    "of on rue the ten ter und v van von vs y zu".split()
)
# Set by judgement: a script without capitals has no other sign of a name than its shortness.
_LONGEST_CASELESS_NAME, _LONGEST_UNSPACED_NAME = 4, 10
# Two sides that share this much of their words, and are in one language, differ only in what
# software has localised, such as a cross-reference. Real translations into a close relative can
# share as much, so the rule holds only where the translated pairs usually share less than half.
_NEAR_COPY = 0.6


def is_prose(text: str, common_words: set[str]) -> bool:
    """Whether a text has ordinary words, as against only names, numbers and addresses.

    Args:
        text: A sentence or heading.
        common_words: Words that the document writes in lower case elsewhere. They tell a heading
            in title case from a name.
    """
    words = _WORD.findall(text)
    is_sentence = ends_with_mark(text)
    if _CASELESS_LETTER.search(text):
        is_long = len(_UNSPACED_LETTER.findall(text)) > _LONGEST_UNSPACED_NAME
        return is_sentence or is_long or len(words) > _LONGEST_CASELESS_NAME
    if len(words) < 2:
        return False
    lower = [word for word in words if word.islower() and word not in _PARTICLES]
    has_digits = any(map(str.isdigit, text))
    if len(lower) > 1:
        # Units stand beside numbers, as in "5 mg, 10 ml".
        return not has_digits or any(len(word) > 3 for word in lower) or is_sentence
    if lower:
        return (is_sentence and len(lower[0]) > 2) or not has_digits
    return all(word.lower() in common_words for word in words)


def _shared_words(pair: Pair) -> float:
    left, right = (Counter(regex.findall(r"\w+", text.casefold())) for text in pair)
    return (left & right).total() / max(left.total(), right.total(), 1)


def _is_in_one_language(pair: Pair) -> bool:
    return UNKNOWN != main_language([pair[0]]) == main_language([pair[1]])


def untranslated_prose(pairs: Sequence[Pair], languages: Sequence[str]) -> np.ndarray:
    """Which aligned pairs are prose that is the same, or nearly, on both sides.

    Between two texts in one language, none is. If `languages` are not named, the pairs that differ
    tell whether there are two.
    """
    copies = np.array([is_copy(*pair) for pair in pairs], bool)
    differing = [pair for pair, copy in zip(pairs, copies, strict=True) if not copy]
    if UNKNOWN in languages:
        left, right = ([pair[side] for pair in differing[:1000]] for side in (0, 1))
        is_bilingual = bool(differing) and not _is_in_one_language(
            (" ".join(left), " ".join(right))
        )
    else:
        is_bilingual = languages[0] != languages[1]
    if not is_bilingual:
        return np.zeros(len(pairs), bool)

    shares = np.array(list(map(_shared_words, pairs)))
    similar = np.flatnonzero(shares >= _NEAR_COPY).tolist()
    near = [at for at in similar if _is_in_one_language(pairs[at])]
    translated = np.delete(shares, [*near, *np.flatnonzero(copies)])
    if len(translated) and statistics.median(translated) < _NEAR_COPY / 2:
        copies[near] = True
    common_words = {word for text, _ in pairs for word in _WORD.findall(text) if word.islower()}
    for at in np.flatnonzero(copies).tolist():
        copies[at] = is_prose(pairs[at][0], common_words)
    return copies
