"""Finds the quantities in a sentence: numbers with their sign, scale and unit, months, weekdays."""

import functools
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import regex

from labse_jax.bitext.judging.cldr import Lexicon, WordList, lexicon

Meaning = TypeVar("Meaning")
_DIGITS = regex.compile(r"\d+(?:[.,:'’٫٬]\d+|(?<!\d{4})[ \xa0\u2009\u202f]\d{3}(?!\d))*")
# Groups of three, or of two as in India, and then perhaps decimals.
_GROUPED = regex.compile(r"(\d{1,3}(?:([^\d:])\d\d)*(?:([^\d:])\d{3})+)(?:(?!\3)[.,٫](\d+))?")
_DECIMAL = regex.compile(r"(\d+)(?:([.,٫])(\d+))?")
_DIGIT_RUN = regex.compile(r"\d+")
_HAN_DIGITS, _HAN_SMALL, _HAN_LARGE = (
    "〇零一二两兩三四五六七八九",
    "十百千십백천",
    "万萬億亿兆만억조",
)
# Digits and East Asian numerals that make one number, as in 2万5千 or 1억 2000만.
_EAST_ASIAN = regex.compile(
    rf"(?:\d[\d,]*(?:\.\d+)? ?[{_HAN_SMALL}{_HAN_LARGE}]++ ?)+(?:\d{{3,4}}(?![\d年月]))?"
    rf"|[{_HAN_DIGITS}十百千][{_HAN_DIGITS}十百千万萬億亿]*"
)
_KOREAN_NUMERALS = {"십": 10, "백": 100, "천": 1000, "만": 10**4, "억": 10**8, "조": 10**12}
_BURMESE = regex.compile(r"\p{Myanmar}")
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_ROMAN = regex.compile(r"(?<!\p{L})(?=[IVX]{2}|[VX])X{0,3}(?:IX|IV|V?I{0,3})(?!\p{Lu})")
_SYMBOL_BEFORE = regex.compile(r"(?r)(\p{Sc}|%|\b(?:usd|eur|gbp|chf)) ?\Z")
_SIGN_BEFORE = regex.compile(
    r"(?r)(?:^|(?<!\d) |[(:=\p{Han}\p{Hiragana}\p{Katakana}])([-−–]\p{Sc}?)\Z"
)
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
)
# Little words between a scale and its unit, as in "3 millions de dollars".
_LINK = regex.compile(r"[ -]?(?:(?:de|di|of|din) |d['’])?")
# The year before each era's first. CLDR has these, but Babel does not.
_ERAS = {
    "明治": 1867,
    "大正": 1911,
    "昭和": 1925,
    "平成": 1988,
    "令和": 2018,
    "民國": 1911,
    "民国": 1911,
}
# A word of this length may have an inflection or a particle of up to so many letters after it.
_SHORTEST_STEM, _LONGEST_ENDING = 4, 4
_LONGEST_CONJUNCTION = 5


@dataclass(frozen=True)
class Quantity:
    """One quantity as it is written.

    Attributes:
        start, end: Its span in the text, with its sign, scale word and unit.
        kind: How it is written. A Roman numeral counts as words.
        values: Its absolute value, or several where the writing is ambiguous.
        parts: For digits, the numbers between its separators, as of a time or a date.
        units: What it may count, such as `mass-gram`. Empty if no unit was recognised.
        is_scaled: Whether it has a scale word.
        is_negative: Whether it has a minus sign or word.
        is_sure: False for what may be no quantity at all, such as "may" or "one".
    """

    start: int
    end: int
    kind: Literal["digits", "words", "month", "weekday"]
    values: frozenset[float]
    parts: tuple[int, ...] = ()
    units: frozenset[str] = frozenset()
    is_scaled: bool = False
    is_negative: bool = False
    is_sure: bool = True


def _look_up(words: WordList[Meaning], text: str, start: int) -> tuple[Meaning, int] | None:
    """Finds the longest entry that begins at `start`, perhaps inflected. Returns it and its end."""
    for entry in words.beginning(text, start):
        end = start + len(entry)
        ending = _WORD.match(text, end)
        if not ending or (not entry[-1].isalpha() and not _WORD.match(entry[-1])):
            return words[entry], end
        if _UNSPACED.match(entry[-1]) or _UNSPACED.match(ending[0]):
            return words[entry], end
        if len(entry) >= _SHORTEST_STEM and len(ending[0]) <= _LONGEST_ENDING:
            return words[entry], ending.end()
    return None


def _readings(written: str, decimal_mark: str) -> set[float]:
    """Returns the values that digits with separators may stand for. A time or date has none."""
    values = set()
    if grouped := _GROUPED.fullmatch(written):
        values.add(float("".join(_DIGIT_RUN.findall(grouped[1])) + "." + (grouped[4] or "0")))
    if decimal := _DECIMAL.fullmatch(written):
        # 1,500 may also be one and a half, if the comma is the language's decimal mark.
        may_be_decimal = decimal_mark in (decimal[2], "") and decimal[3] != "000"
        if not values or may_be_decimal or decimal[1] == "0":
            values.add(float(f"{decimal[1]}.{decimal[3] or 0}"))
    return values


def _east_asian_value(written: str) -> float:
    """Evaluates digits and numerals by their positional multipliers: 2万5千 is 25,000."""
    total = group = digits = 0.0
    for token in regex.findall(r"\d+(?:\.\d+)?|\S", written.replace(",", "")):
        if token[0].isdigit():
            digits = float(token)
            continue
        value = _KOREAN_NUMERALS.get(token) or unicodedata.numeric(token, 2)
        if token in _HAN_LARGE:
            # 万亿 is a scale of its own.
            total = total + (group + digits) * value if group + digits else (total or 1) * value
            group = digits = 0
        elif token in _HAN_SMALL:
            group, digits = group + (digits or 1) * value, 0
        else:
            digits = 10 * digits + value
    return total + group + digits


def _with_context(text: str, number: Quantity, words: Lexicon) -> Quantity:
    """Extends a bare number by its sign before it, and its scale words and unit on either side."""
    start, end, values, is_scaled = number.start, number.end, set(number.values), number.is_scaled
    units: frozenset[str] = frozenset()
    while scale := _look_up(words.scales, text, end + text[end : end + 1].count(" ")):
        scaled = {value * factor for value in values for factor in scale[0]}
        # A letter, as in 5 m, may be a unit just as well.
        is_ambiguous = scale[1] - end <= 2 and text[scale[1] - 1].isascii()
        if is_ambiguous:
            values |= scaled | {value * 10**6 for value in values if text[scale[1] - 1] == "m"}
            break
        values, end, is_scaled = scaled, scale[1] + text[scale[1] : scale[1] + 1].count("."), True
    link = _LINK.match(text, end)
    if link and (unit := _look_up(words.units, text, link.end())):
        units, end = unit
    before = text[max(start - 12, 0) : start]
    if symbol := _SYMBOL_BEFORE.search(before):
        units = words.units.get(symbol[1], units)
        start -= len(symbol[0])
    before = text[max(start - 12, 0) : start]
    sign = _SIGN_BEFORE.search(before)
    is_negative = bool(sign) or before.rstrip().endswith(words.minus)
    if sign:
        start -= len(sign[1])
    if (era := before[-2:]) in _ERAS:
        values |= {value + _ERAS[era] for value in values}
        start -= len(era)
    return Quantity(
        start,
        end,
        number.kind,
        frozenset(values),
        number.parts,
        units,
        is_scaled,
        is_negative,
        number.is_sure,
    )


def _written_numbers(text: str, words: Lexicon) -> Iterator[Quantity]:
    """Yields the bare numbers that are written in digits or in East Asian numerals."""
    if not text.isascii():
        for found in _EAST_ASIAN.finditer(text):
            value = frozenset([_east_asian_value(found[0])])
            if found[0][0].isdigit():
                yield Quantity(found.start(), found.end(), "digits", value, is_scaled=True)
            else:
                # Numerals are also parts of ordinary words.
                yield Quantity(found.start(), found.end(), "words", value, is_sure=False)
    for found in _DIGITS.finditer(text):
        if len(found[0]) > 40:
            continue
        parts = tuple(int(part) for part in _DIGIT_RUN.findall(found[0]))
        values = frozenset(_readings(found[0], words.decimal_mark))
        # In Burmese, digits are typed for the letters that they look like.
        is_in_word = len(found[0]) == 1 and _BURMESE.match(text, max(found.start() - 1, 0))
        yield Quantity(found.start(), found.end(), "digits", values, parts, is_sure=not is_in_word)


@functools.cache
def _first_words(language: str) -> frozenset[str]:
    """The first three letters of every number word, month and weekday, for a quick rejection."""
    words = lexicon(language)
    entries = (*words.numbers, *words.months, *words.weekdays, *words.scales)
    return frozenset(entry.split()[0][:3] for entry in entries if entry)


def _named_quantities(text: str, language: str) -> Iterator[Quantity]:
    """Yields the number words, months and weekdays."""
    words, spaced = lexicon(language), text.replace("-", " ")
    first_words, has_unspaced = _first_words(language), _UNSPACED.search(text)
    for word in _WORD.finditer(text):
        if word[0][:3] not in first_words and not (has_unspaced and _UNSPACED.match(word[0])):
            continue
        start = word.start()
        if month := _look_up(words.months, text, start):
            # Many a month's name is another word too, unless it stands beside a number.
            is_dated = bool(_DIGITS.search(text[max(start - 7, 0) : month[1] + 6]))
            value = frozenset([float(month[0])])
            yield Quantity(start, month[1], "month", value, is_sure=is_dated)
        if day := _look_up(words.weekdays, text, start):
            yield Quantity(start, day[1], "weekday", frozenset([float(day[0])]))
        if number := _look_up(words.numbers, spaced, start):
            # "One" is also an article, "second" a unit, and an inflected match may be another word.
            is_sure = number[0] > 2 and spaced[start : number[1]] in words.numbers
            yield Quantity(
                start, number[1], "words", frozenset([float(number[0])]), is_sure=is_sure
            )
        elif len(word[0]) > 3 and (scale := _look_up(words.scales, text, start)):
            values = frozenset(map(float, scale[0]))
            yield Quantity(start, scale[1], "words", values, is_scaled=True, is_sure=False)


def _roman_value(numeral: str) -> float:
    """Evaluates a Roman numeral of I, V and X."""
    values = [{"I": 1, "V": 5, "X": 10}[letter] for letter in numeral]
    following = [*values[1:], 0]
    return float(sum(-x if x < after else x for x, after in zip(values, following, strict=True)))


def find_quantities(text: str, language: str) -> list[Quantity]:
    """Returns the quantities of a sentence in their order. None lies within another.

    Args:
        text: In NFC, with single spaces.
        language: Chooses the lexicon.
    """
    # Character by character, so that spans hold in the text as it is.
    lowered = text.lower() if text.isascii() else "".join(map(_folded_character, text))
    words = lexicon(language)
    found = [*_written_numbers(lowered, words), *_named_quantities(lowered, language)]
    for numeral in _ROMAN.finditer(text):
        value = frozenset([_roman_value(numeral[0])])
        found.append(Quantity(numeral.start(), numeral.end(), "words", value, is_sure=False))
    quantities: list[Quantity] = []
    last_start = -1
    for quantity in sorted(found, key=lambda x: (x.start, -x.end)):
        # A word may be both a number and a month, but what lies inside a longer one is its part.
        if quantities and quantity.end <= quantities[-1].end:
            is_other_reading = quantity.start == last_start and quantity.kind != "digits"
            if not (is_other_reading and quantity.kind != quantities[-1].kind):
                continue
        last_start = quantity.start
        is_number = quantity.kind in ("digits", "words")
        quantities.append(_with_context(lowered, quantity, words) if is_number else quantity)
    return _with_compounds(quantities)


def _with_compounds(quantities: list[Quantity]) -> list[Quantity]:
    """Handles numbers that follow each other closely, as in "forty and one" or "2 million 400".

    The first also gets the sum as a value. Neither is sure to be a whole number by itself.
    """
    for at in range(len(quantities) - 1, 0, -1):
        first, second = quantities[at - 1], quantities[at]
        is_close = 0 <= second.start - first.end <= _LONGEST_CONJUNCTION and not first.units
        kinds = {first.kind, second.kind}
        if is_close and (kinds == {"words"} or (first.is_scaled and kinds <= {"words", "digits"})):
            sums = {x + y for x in first.values for y in second.values}
            is_sure = first.is_sure and first.kind == "digits"
            quantities[at - 1] = replace(first, values=first.values | sums, is_sure=is_sure)
            quantities[at] = replace(second, is_sure=False)
    return quantities


@functools.cache
def _folded_character(character: str) -> str:
    """Lower-cases a character, and turns a digit of any script into ASCII's."""
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    lowered = unicodedata.normalize("NFKC", character).lower()
    # NFKC would turn ² and ½ into digits.
    return lowered if len(lowered) == 1 and not lowered.isdigit() else character.lower()[0]
