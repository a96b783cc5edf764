"""Counts words by language, and sums the counts with small languages weighted up."""

import collections
from collections.abc import Iterable, Mapping

from labse_jax.formats.source_rows import Texts
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer

# Bounds on memory, for each language, set by judgement.
_MAX_PENDING_STRINGS = 500_000
_MAX_WORDS = 4_000_000


class WordCounts:
    """Counts words as our WordPiece tokenizers split them, in bounded memory.

    Attributes:
        by_language: Each language's word counts. Past `_MAX_WORDS`, the rarer half is dropped.
        totals: Each language's number of word tokens, the dropped ones included.
    """

    def __init__(self) -> None:
        self._word_splitter = Tokenizer.from_pieces(RESERVED)
        self.by_language: dict[str, collections.Counter[str]] = {}
        self.totals: collections.Counter[str] = collections.Counter()

    def add(self, rows: Iterable[Texts], languages: tuple[str, ...]) -> None:
        """Counts the words of `rows`, whose sides are in these languages."""
        # No word spans a space, so each distinct string between spaces is split only once.
        pending: list[collections.Counter[str]] = [collections.Counter() for _ in languages]
        for row in rows:
            for text, strings, language in zip(row, pending, languages, strict=True):
                strings.update(text.split(" "))
                if len(strings) > _MAX_PENDING_STRINGS:
                    self._flush(strings, language)
        for strings, language in zip(pending, languages, strict=True):
            self._flush(strings, language)

    def merge(
        self, by_language: Mapping[str, Mapping[str, int]], totals: Mapping[str, int]
    ) -> None:
        """Adds the attributes of another `WordCounts`, such as a Beam worker's."""
        self.totals.update(totals)
        for language, words in by_language.items():
            self.by_language.setdefault(language, collections.Counter()).update(words)
            self._drop_rare_words(language)

    def pop(self, language: str) -> collections.Counter[str]:
        """Removes a language, and returns its word counts."""
        del self.totals[language]
        return self.by_language.pop(language)

    def smoothed_counts(self, exponent: float) -> dict[str, float]:
        """Sums the languages' counts under exponential smoothing (Lample and Conneau, 2019).

        If a language has the share p of all word tokens, each occurrence in it weighs
        `p**a / (p * sum(p_k**a))`, where a is the exponent. An exponent of 1 changes nothing.
        """
        shares = {language: total / self.totals.total() for language, total in self.totals.items()}
        normalizer = sum(share**exponent for share in shares.values())
        counts: dict[str, float] = collections.defaultdict(float)
        for language, share in sorted(shares.items()):
            for word, count in self.by_language[language].items():
                counts[word] += count * share**exponent / (share * normalizer)
        return counts

    def _flush(self, strings: collections.Counter[str], language: str) -> None:
        """Splits the counted strings into words, counts those, and empties `strings`."""
        words = self.by_language.setdefault(language, collections.Counter())
        for string, count in strings.items():
            for word in self._word_splitter.words(string):
                words[word] += count
                self.totals[language] += count
        strings.clear()
        self._drop_rare_words(language)

    def _drop_rare_words(self, language: str) -> None:
        words = self.by_language[language]
        if len(words) > _MAX_WORDS:
            most_common = words.most_common(_MAX_WORDS // 2)
            self.by_language[language] = collections.Counter(dict(most_common))
