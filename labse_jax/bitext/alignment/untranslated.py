"""Finds prose that a translator left in the source's language.

Names, numbers and addresses are rightly the same in both languages, and do not count as prose. The
constants of this module are set by judgement.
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
# In a script without capitals, only its shortness marks a name.
_MAX_CASELESS_NAME_WORDS = 4
_MAX_UNSPACED_NAME_LETTERS = 10
# The most letters of a unit that stands beside a number, as in "5 mg, 10 ml".
_MAX_UNIT_LETTERS = 3
# How many pairs decide whether two texts are in different languages.
_IDENTIFICATION_SAMPLE = 1000
# Two sides that share this much of their words, and are in one language, differ only in what
# software has localised, such as a cross-reference. Real translations into a close relative can
# share as much, so the rule holds only where the translated pairs usually share less than half.
_NEAR_COPY_OVERLAP = 0.6


def untranslated_prose(pairs: Sequence[Pair], languages: Sequence[str]) -> np.ndarray:
    """Flags the aligned pairs that are prose and are copies, exactly or by word overlap.

    Args:
        pairs: The source and target text of each aligned group.
        languages: The two sides' language codes. If one is unknown, language identification decides
            whether they differ. Between two texts in one language, nothing is flagged.

    Returns:
        A boolean for each pair.
    """
    is_copied = np.array([is_copy(*pair) for pair in pairs], bool)
    differing = [pair for pair, copied in zip(pairs, is_copied, strict=True) if not copied]
    if not pairs or not _is_bilingual(differing, languages):
        return np.zeros(len(pairs), bool)

    is_copied[_find_near_copies(pairs, is_copied)] = True
    common_words = {word for text, _ in pairs for word in _WORD.findall(text) if word.islower()}
    is_untranslated = np.zeros(len(pairs), bool)
    for index in np.flatnonzero(is_copied).tolist():
        is_untranslated[index] = is_prose(pairs[index][0], common_words)
    return is_untranslated


def is_prose(text: str, common_words: set[str]) -> bool:
    """Tells ordinary words from names, numbers and addresses, by case, length and punctuation.

    Args:
        text: A sentence or heading.
        common_words: Words that the document writes in lower case elsewhere. They tell a heading
            in title case from a name.
    """
    words = _WORD.findall(text)
    is_sentence = ends_with_mark(text)
    if _CASELESS_LETTER.search(text):
        is_long = len(_UNSPACED_LETTER.findall(text)) > _MAX_UNSPACED_NAME_LETTERS
        return is_sentence or is_long or len(words) > _MAX_CASELESS_NAME_WORDS
    if len(words) < 2:
        return False
    lower_case = [word for word in words if word.islower() and word not in _PARTICLES]
    if not lower_case:
        return all(word.lower() in common_words for word in words)
    if not any(map(str.isdigit, text)):
        return True
    # Beside numbers, short lower-case words may be units.
    if len(lower_case) == 1:
        return is_sentence and len(lower_case[0]) > 2
    return is_sentence or any(len(word) > _MAX_UNIT_LETTERS for word in lower_case)


def _is_bilingual(differing: Sequence[Pair], languages: Sequence[str]) -> bool:
    """Tells whether the sides' languages differ: by their codes, or else by identifying them.

    Args:
        differing: The pairs that are not copies.
        languages: The two sides' language codes.
    """
    if UNKNOWN not in languages:
        return languages[0] != languages[1]
    if not differing:
        return False
    sources, targets = zip(*differing[:_IDENTIFICATION_SAMPLE], strict=True)
    return not _is_in_one_language((" ".join(sources), " ".join(targets)))


def _find_near_copies(pairs: Sequence[Pair], is_copied: np.ndarray) -> list[int]:
    """Returns the indices of the pairs whose sides share most words and are in one language.

    There are none if the other pairs share many words too, as between closely related languages,
    unless most of the text is an exact copy.
    """
    overlaps = np.array([_word_overlap(pair) for pair in pairs])
    overlapping = np.flatnonzero(overlaps >= _NEAR_COPY_OVERLAP).tolist()
    near_copies = [index for index in overlapping if _is_in_one_language(pairs[index])]
    of_translations = np.delete(overlaps, [*near_copies, *np.flatnonzero(is_copied)])
    if is_copied.mean() > 0.5:
        return near_copies
    if len(of_translations) and statistics.median(of_translations) < _NEAR_COPY_OVERLAP / 2:
        return near_copies
    return []


def _word_overlap(pair: Pair) -> float:
    """Computes the fraction of the longer side's words that the other side has too, in any case."""
    source, target = (Counter(regex.findall(r"\w+", text.casefold())) for text in pair)
    return (source & target).total() / max(source.total(), target.total(), 1)


def _is_in_one_language(pair: Pair) -> bool:
    """Tells whether language identification is sure of one and the same language on both sides."""
    source, target = pair
    language = main_language([source])
    return language != UNKNOWN and language == main_language([target])
