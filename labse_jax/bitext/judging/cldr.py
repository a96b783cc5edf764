"""The words with which a language writes quantities, from the Unicode CLDR.

Babel gives units, currencies, months, weekdays and scale words, and unicode-rbnf spells numbers.
"""

import contextlib
import functools
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import babel
import babel.numbers
import babel.units
from unicode_rbnf import FormatPurpose, RbnfEngine

_UNITS = {
    "length": "kilometer meter centimeter millimeter micrometer nanometer mile yard foot inch",
    "mass": "tonne kilogram gram milligram microgram pound ounce",
    "volume": "liter deciliter centiliter milliliter gallon",
    "area": "square-kilometer square-meter hectare acre square-mile square-foot",
    "speed": "kilometer-per-hour mile-per-hour",
    "temperature": "celsius fahrenheit generic",
    "duration": "year month week day hour minute second millisecond",
    "digital": "terabyte gigabyte megabyte kilobyte",
    "power": "megawatt kilowatt watt",
    "frequency": "gigahertz megahertz kilohertz hertz",
    "electric": "volt ampere milliampere",
    "concentr": "percent",
}
# Currencies are compared by the noun that they share, since text seldom says which dollar it means.
_CURRENCIES = {
    "dollar": "USD AUD CAD",
    "pound": "GBP EGP SDG",
    "euro": "EUR",
    "yen": "JPY",
    "yuan": "CNY",
    "won": "KRW KPW",
    "rupee": "INR PKR NPR",
    "rouble": "RUB BYN",
    "franc": "CHF DJF RWF",
    "peso": "MXN ARS CLP",
    "crown": "SEK DKK NOK CZK",
    "zloty": "PLN",
}
# One number of each plural category that these languages have.
_PLURAL_SAMPLES = (1, 2, 3, 5, 11, 1.5, 1_000_000)
_SPELT_NUMBERS = (*range(101), *range(200, 1000, 100))
_NUMBER = re.compile(r"\d(?:[\d.,'’\s٫٬]*\d)?")


_LONGEST_ENTRY = 32
Meaning = TypeVar("Meaning")


class WordList(dict[str, Meaning]):
    """Words or phrases with their meanings, indexed by their first two characters."""

    @functools.cached_property
    def _by_beginning(self) -> dict[str, tuple[str, ...]]:
        """Lists the entries with each beginning, the longest first."""
        entries = defaultdict(list)
        for entry in sorted(self, key=len, reverse=True):
            if 0 < len(entry) <= _LONGEST_ENTRY:
                entries[entry[:2]].append(entry)
        return {beginning: tuple(own) for beginning, own in entries.items()}

    def beginning(self, text: str, start: int) -> list[str]:
        """Lists the entries that stand in `text` at `start`, the longest first."""
        candidates = self._by_beginning.get(text[start : start + 2], ())
        found = []
        if text.startswith(candidates, start):
            found = [entry for entry in candidates if text.startswith(entry, start)]
        if start + 1 < len(text) and text[start] in self:
            found.append(text[start])
        return found


class Lexicon(NamedTuple):
    """Words in `folded` form, and what they stand for.

    Attributes:
        units: What may follow a number. An ambiguous one, such as `m` or `pounds`, has several.
        scales: Words such as `million` or `万`, with their factors.
        numbers: Cardinals and ordinals.
        months: From 1.
        weekdays: From 0.
        minus: The words that make a number negative.
        decimal_mark: Of the language's usual region.
    """

    units: WordList[frozenset[str]]
    scales: WordList[frozenset[int]]
    numbers: WordList[int]
    months: WordList[int]
    weekdays: WordList[int]
    minus: tuple[str, ...]
    decimal_mark: str


def folded(text: str) -> str:
    """Normalises a word for look-up: its case, width and invisible marks, and a final full stop."""
    visible = (x for x in unicodedata.normalize("NFKC", text) if unicodedata.category(x) != "Cf")
    return " ".join("".join(visible).lower().split()).strip(". ")


@functools.cache
def locale_of(language: str) -> babel.Locale | None:
    """Finds CLDR's data for a language, in its script if there is any."""
    for name in (language, language.partition("_")[0]):
        if babel.localedata.exists(name) and name != "und":
            return babel.Locale.parse(name)
    return None


def _unit_words(locale: babel.Locale) -> Iterator[tuple[str, str]]:
    """Formats sample amounts of each unit at each length, and keeps what is beside the number."""
    for category, names in _UNITS.items():
        for unit in (f"{category}-{name}" for name in names.split()):
            for length in ("long", "short"):
                for amount in _PLURAL_SAMPLES:
                    text = babel.units.format_unit(amount, unit, length, locale=locale)
                    parts = [folded(part) for part in _NUMBER.split(text)]
                    # An amount without a number, or a unit around one, cannot be looked up.
                    if len(parts) == 2 and not all(parts):
                        yield parts[0] + parts[1], unit


def _currency_words(locale: babel.Locale) -> Iterator[tuple[str, str]]:
    """Yields each currency's codes, symbols and names, and the noun that its names share."""
    for noun, codes in _CURRENCIES.items():
        unit, words = f"currency-{noun}", Counter[str]()
        for code in codes.split():
            names = {folded(babel.numbers.get_currency_name(code, n, locale)) for n in (1, 2, 5)}
            symbol = folded(babel.numbers.get_currency_symbol(code, locale))
            yield from ((name, unit) for name in (*names, symbol, code.lower()))
            words.update({word for name in names for word in re.split(r"[\s-]", name)})
        yield from ((word, unit) for word, count in words.items() if count > 1 and len(word) > 2)
        # Where there are no spaces, the noun ends the name.
        endings = [babel.numbers.get_currency_name(x, 2, locale)[::-1] for x in codes.split()]
        shared = folded(os.path.commonprefix(endings)[::-1])  # noqa: RUF071 (these are no paths)
        if len(shared) > 1 and not shared.isascii():
            yield shared, unit


def _scale_words(locale: babel.Locale) -> Iterator[tuple[str, int]]:
    """Reads the compact number patterns, such as `00 million` for 10,000,000."""
    for by_plural in locale.compact_decimal_formats.values():
        for patterns in by_plural.values():
            for magnitude, pattern in patterns.items():
                positive = pattern.pattern.partition(";")[0]
                word, zeros = folded(re.sub("[0']", "", positive)), positive.count("0")
                if word and zeros:
                    yield word, int(magnitude) // 10 ** (zeros - 1)


def _speller(language: str) -> RbnfEngine | None:
    """Loads CLDR's rules for spelling numbers in a language, if there are any."""
    names = (language, language.partition("_")[0], {"nb": "no"}.get(language, ""))
    supported = RbnfEngine.get_supported_languages()
    return next((RbnfEngine.for_language(name) for name in names if name in supported), None)


def _number_words(speller: RbnfEngine) -> dict[str, int]:
    """Spells the small and the round numbers in every gender and case that CLDR has."""
    words = {}
    for purpose, numbers in (
        (FormatPurpose.ORDINAL, range(1, 32)),
        (FormatPurpose.CARDINAL, _SPELT_NUMBERS),
    ):
        for number in numbers:
            # Not every language has ordinals, and the library fails on a few of CLDR's rules.
            with contextlib.suppress(Exception):
                for text in speller.format_number(number, purpose).text_by_ruleset.values():
                    if not any(map(str.isdigit, text)):
                        words[folded(text).replace("-", " ")] = number
    return words


def _calendar_words(
    contexts: babel.localedata.LocaleDataDict, widths: tuple[str, ...]
) -> dict[str, int]:
    """Gathers the names of months or weekdays, leaving out those that are written with digits."""
    names = (x for context in contexts.values() for width in widths for x in context[width].items())
    words = {folded(name).removeprefix("de "): number for number, name in names}
    return {word: number for word, number in words.items() if not any(map(str.isdigit, word))}


@functools.cache
def lexicon(language: str) -> Lexicon:
    """Builds a language's lexicon. English's symbols and units count in every language."""
    english, own = babel.Locale("en"), locale_of(language)
    units, scales = defaultdict[str, set[str]](set), defaultdict[str, set[int]](set)
    for locale in {english, own or english}:
        for word, unit in (*_unit_words(locale), *_currency_words(locale)):
            units[word].add(unit)
    for word, factor in _scale_words(own or english):
        scales[word].add(factor)
    # English's scale words are borrowed widely, and then keep their values.
    for word, factor in _scale_words(english):
        if word not in scales and len(word) > 1:
            scales[word].add(factor)
    # What CLDR lacks: signs that several currencies share, and the usual abbreviations.
    for word, nouns in {"$": "dollar peso", "¥": "yen yuan", "元": "yuan yen dollar"}.items():
        units[word] |= {f"currency-{noun}" for noun in nouns.split()}
    for word, factor in {"bn": 10**9, "mn": 10**6, "lakh": 10**5, "crore": 10**7}.items():
        scales[word].add(factor)

    speller = _speller(language)
    numbers = _number_words(speller) if speller else {}
    minus = []
    with contextlib.suppress(Exception):
        assert speller
        minus.append(
            folded(speller.format_number(-7).text.replace(speller.format_number(7).text, ""))
        )
    return Lexicon(
        WordList({word: frozenset(found) for word, found in units.items() if word}),
        WordList({word: frozenset(found) for word, found in scales.items()}),
        WordList(numbers),
        WordList(_calendar_words(own.months, ("abbreviated", "wide")) if own else {}),
        WordList(_calendar_words(own.days, ("wide",)) if own else {}),
        tuple(filter(None, minus)),
        babel.numbers.get_decimal_symbol(own) if own else "",
    )


@functools.cache
def alphabet(language: str) -> frozenset[str]:
    """Estimates a language's letters: those that recur in its names of countries and languages."""
    locale = locale_of(language)
    names = [*locale.territories.values(), *locale.languages.values()] if locale else []
    words = lexicon(language)
    text = "".join([*names, *words.numbers, *words.months, *words.weekdays, *words.units]).lower()
    return frozenset(x for x, count in Counter(text).items() if x.isalpha() and count > 3)
