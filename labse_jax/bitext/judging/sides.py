"""One side of a pair, with what the rules and the features both need to know about it."""

import functools
import unicodedata
from collections import Counter

import regex

from labse_jax.bitext.judging.mismatches import NARROWED
from labse_jax.bitext.judging.placeholders import separate_codes
from labse_jax.bitext.judging.quantities import Quantity, find_quantities
from labse_jax.bitext.selection import wording
from labse_jax.corpus.identification import language_group

# Only under `--without too_long` can a side be longer. This bounds the cost of its features.
_MAX_CHARACTERS = 20_000
_IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_WORD = regex.compile(rf"{_IDEOGRAPH}|[[\p{{L}}\p{{M}}]--{_IDEOGRAPH}]+", regex.V1)
_CONTROL = regex.compile(r"[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]")
_FORMAT = regex.compile(r"\p{Cf}")
_INVISIBLE_OR_WIDE = regex.compile(r"[\p{Cf}…\uff01-\uff5e]")
_NARROWED = NARROWED | {ord("…"): "..."}


class PairSide:
    """A text, and the language that it is said to be in.

    Attributes:
        given: The text as it came.
        language: Its code.
        group: The group of languages that cannot be told from that one.
        codes: Its variables, tags and addresses.
        encoder_text: The rest, for the encoder.
        text: The same without invisible or full-width characters, for the rules and features.
        words: Runs of letters, or single ideographs.
        letters: Their total length.
    """

    def __init__(self, text: str, language: str) -> None:
        self.given, self.language, self.group = text, language, language_group(language)
        normalised = unicodedata.normalize("NFC", _CONTROL.sub(" ", text[:_MAX_CHARACTERS]))
        self.codes = separate_codes(" ".join(normalised.split()))
        self.encoder_text = self.codes.text
        self.text = self.encoder_text
        if not self.text.isascii() and _INVISIBLE_OR_WIDE.search(self.text):
            self.text = " ".join(_FORMAT.sub("", self.text).translate(_NARROWED).split())
        self.words: list[str] = _WORD.findall(self.text)
        self.letters = len("".join(self.words))

    @functools.cached_property
    def wording(self) -> str:
        """The given text without its case, spacing and punctuation."""
        return wording(self.given)

    @functools.cached_property
    def word_counts(self) -> Counter[str]:
        """Its words, whatever their case."""
        return Counter(map(str.casefold, self.words))

    @functools.cached_property
    def lower_case_words(self) -> list[str]:
        """Its words without the names, and the titles in capitals, that any language may quote."""
        return [word for word in self.words if word == word.lower()]

    @functools.cached_property
    def quantities(self) -> list[Quantity]:
        """Its numbers with their units, and its months and weekdays."""
        return find_quantities(self.text, self.language)
