"""Finds near duplicates: one template with other numbers, or a sentence with a few edits.

Each text is reduced to its template, and templates are compared by Levenshtein distance. An
inverted index of a few rare word bigrams of each text proposes the candidates, as in prefix
filtering (Chaudhuri, Ganti and Kaushik, 2006).
"""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from labse_jax.bitext.judging.placeholders import separate_codes

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"[a-z]+(?![\p{{L}}\p{{M}}])|[[{_UNSPACED}]&&\p{{L}}]\p{{M}}*"
    rf"|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+|0",
    regex.V1,
)
_NUMBER = regex.compile(r"\d+(?:[.,:]\d+)*")
# The constants are set by judgement.
# A near duplicate differs in at most this share of its characters. The first few bytes earn no
# edit, since one letter is all that parts many short sentences.
_EDIT_SHARE, _EXACT_BYTES = 0.25, 14
# A text of this many bytes also matches a longer one that contains it.
_CONTAINED_BYTES = 48
# Only so much of a text is compared, which bounds the time of the edit distance.
_MAX_CHARACTERS = 3000
# A text is indexed under its rarest bigrams, and under the rarest in each run of so many, by which
# a part of it finds it. An edited word changes two bigrams, so three keys survive that.
_SURE_KEYS, _MAX_KEYS, _RUN_BIGRAMS = 3, 10, 5
# The most texts under one bigram: for those three keys, and for the others. It bounds a query.
_MAX_TEXTS, _FEW_TEXTS = 200, 8


class Template(NamedTuple):
    """A text without its case, spacing and punctuation, and with one stand-in for all numbers.

    Attributes:
        text: Its words, run together. Placeholders and addresses have one stand-in too.
        bigrams: Each two neighbouring words, and the first and the last word. In scripts without
            spaces, each character is a word.
    """

    text: str
    bigrams: list[str]

    @classmethod
    def of(cls, sentence: str) -> "Template":
        """Reduces a sentence to its template."""
        plain = unicodedata.normalize("NFKC", separate_codes(sentence[:_MAX_CHARACTERS]).text)
        words = _WORD.findall(_NUMBER.sub("0", plain.casefold()))
        bigrams = [f"{one} {other}" for one, other in itertools.pairwise(["", *words, ""])]
        return cls("".join(words), bigrams)


def are_near(one: str, other: str) -> bool:
    """Tells whether two templates' texts are few edits apart, or a long one lies in the other."""
    shorter, longer = sorted((one, other), key=len)
    if not shorter:
        return False
    if shorter in longer and len(shorter.encode()) >= _CONTAINED_BYTES:
        return True
    edits = max(int(_EDIT_SHARE * len(longer) * (1 - _EXACT_BYTES / len(longer.encode()))), 0)
    return bool(Levenshtein.distance(one, other, score_cutoff=edits) <= edits)


class NearDuplicateIndex:
    """A growing set of texts, numbered from 0, in which a query's near duplicates are found."""

    def __init__(self, templates: Iterable[Template] = ()) -> None:
        self._size = 0
        self._by_text = defaultdict[str, list[int]](list)
        self._by_bigram: dict[str, list[str]] = {}
        for template in templates:
            self.add(template)

    def add(self, template: Template) -> None:
        """Indexes a text under the next number."""
        is_new = template.text not in self._by_text
        self._by_text[template.text].append(self._size)
        self._size += 1
        if not is_new:
            return

        def rarity(bigram: str) -> tuple[int, int, str]:
            # A long bigram is likely to be rare in texts that have not been seen.
            return len(self._by_bigram.get(bigram, ())), -len(bigram), bigram

        bigrams = template.bigrams
        runs = (bigrams[at : at + _RUN_BIGRAMS] for at in range(0, len(bigrams), _RUN_BIGRAMS))
        keys = [*sorted(set(bigrams), key=rarity)[:_MAX_KEYS], *(min(x, key=rarity) for x in runs)]
        for rank, bigram in enumerate(dict.fromkeys(keys)):
            texts = self._by_bigram.setdefault(bigram, [])
            if len(texts) < (_MAX_TEXTS if rank < _SURE_KEYS else _FEW_TEXTS):
                texts.append(template.text)

    def near(self, template: Template) -> Iterator[int]:
        """Yields the numbers of a text's near duplicates, those with its own template first."""
        if not template.text:
            return
        yield from self._by_text.get(template.text, ())
        tried = {template.text}
        for bigram in template.bigrams:
            for text in self._by_bigram.get(bigram, ()):
                if text not in tried:
                    tried.add(text)
                    if are_near(text, template.text):
                        yield from self._by_text[text]


class DistinctPairs:
    """Remembers the first pair of each group whose sides are both near duplicates."""

    def __init__(self) -> None:
        self._sources = NearDuplicateIndex()
        self._targets: list[str] = []

    def add(self, source: str, target: str) -> bool:
        """Adds a pair and returns True, unless it is a near duplicate of an earlier one."""
        template, target_text = Template.of(source), Template.of(target).text
        if any(are_near(self._targets[at], target_text) for at in self._sources.near(template)):
            return False
        self._sources.add(template)
        self._targets.append(target_text)
        return True
