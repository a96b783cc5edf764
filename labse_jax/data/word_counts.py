"""Word counts by language, and their smoothed sum."""

import collections
from collections.abc import Iterable, Mapping

from labse_jax.formats.source_rows import Texts
from labse_jax.tokens.tokenizer import Tokenizer

_MAX_CHUNKS = 500_000
_MAX_WORDS = 4_000_000


class WordCounts:
    """Counts words as `tokenizer` splits them, in bounded memory."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.by_language: dict[str, collections.Counter[str]] = {}
        self.totals: collections.Counter[str] = collections.Counter()

    def add(self, rows: Iterable[Texts], languages: tuple[str, ...]) -> None:
        # No word spans a space, so each distinct chunk between spaces is split only once.
        chunks: list[collections.Counter[str]] = [collections.Counter() for _ in languages]
        for row in rows:
            for text, counter, language in zip(row, chunks, languages, strict=True):
                counter.update(text.split(" "))
                if len(counter) > _MAX_CHUNKS:
                    self._split(counter, language)
        for counter, language in zip(chunks, languages, strict=True):
            self._split(counter, language)

    def _split(self, chunks: collections.Counter[str], language: str) -> None:
        words = self.by_language.setdefault(language, collections.Counter())
        for chunk, count in chunks.items():
            for word in self._tokenizer.words(chunk):
                words[word] += count
                self.totals[language] += count
        chunks.clear()
        self._prune(language)

    def absorb(
        self, by_language: Mapping[str, Mapping[str, int]], totals: Mapping[str, int]
    ) -> None:
        self.totals.update(totals)
        for language, words in by_language.items():
            self.by_language.setdefault(language, collections.Counter()).update(words)
            self._prune(language)

    def _prune(self, language: str) -> None:
        if len(words := self.by_language[language]) > _MAX_WORDS:
            self.by_language[language] = collections.Counter(
                dict(words.most_common(_MAX_WORDS // 2))
            )

    def pop(self, language: str) -> collections.Counter[str]:
        del self.totals[language]
        return self.by_language.pop(language)

    def smoothed(self, exponent: float) -> dict[str, float]:
        """Each occurrence in a language with share p weighs `p**a / (p * sum(p_k**a))`."""
        shares = {name: total / self.totals.total() for name, total in self.totals.items()}
        norm = sum(share**exponent for share in shares.values())
        merged: dict[str, float] = collections.defaultdict(float)
        for language, share in sorted(shares.items()):
            for word, count in self.by_language[language].items():
                merged[word] += count * share**exponent / (share * norm)
        return merged
