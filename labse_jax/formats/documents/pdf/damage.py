"""Tells text that a PDF has garbled, from the text itself.

A PDF draws glyphs, and says only on the side which characters they stand for. Where it does not
say, or says it wrongly, the page looks right and its text is beyond repair.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from labse_jax.formats.documents.pdf.records import UNKNOWN, UNKNOWN_SYMBOL
from labse_jax.formats.documents.units import Unit


class _Symptom(NamedTuple):
    """A pattern that sound text hardly ever has.

    Attributes:
        damaged: Matches once or more in a damaged word.
        word: Matches each word that could show the symptom.
        max_share: A document with more matches for each such word is refused.
        least: Fewer matches prove nothing, however short the text.
        cause: The message, with the two counts to fill in.
    """

    damaged: regex.Pattern[str]
    word: regex.Pattern[str]
    max_share: float
    least: int
    cause: str


def _compile(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.V1)


# Scripts that are written without spaces count as a word for every five characters.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = _compile(rf"[{_UNSPACED}]{{1,5}}|[^\s{_UNSPACED}]+")
_LETTER = r"[\p{L}\p{M}]"
_INDIC, _BURMESE_OR_KHMER = r"[\u0900-\u0dff]", r"[\u1000-\u109f\u1780-\u17ff]"
_VOWEL_SIGN = rf"[\p{{InSC=Vowel_Dependent}}&&\p{{M}}&&[{_INDIC}{_BURMESE_OR_KHMER}]]"
_PRE_BASE_VOWEL_SIGN = rf"[\p{{InPC=Left}}&&{_VOWEL_SIGN}]"
_SHAPED_LETTER = rf"[{_LETTER}&&[\u0590-\u0dff]]"
_ACCENTED_LATIN = r"[\p{L}&&[\u00c0-\u024f]]"
# Much Burmese is typed in Zawgyi, an encoding in glyph order that has further characters,
# and stacks nothing under its virama.
_ZAWGYI = _compile(r"[\u1000-\u1021][\u1033\u1034\u1060-\u1097]|\u1039(?![\u1000-\u1021])")
_BURMESE = _compile(r"\p{Myanmar}+")

_SYMPTOMS = (
    # A lone unknown glyph is a symbol or a bullet. One inside a word, or several, are letters.
    # The share keeps the promise that 99% of the words come back.
    _Symptom(
        _compile(rf"{UNKNOWN}(?:{UNKNOWN}+|(?={_LETTER})|(?<={_LETTER}.))"),
        _WORD,
        max_share=0.01,
        least=1,
        cause="its fonts do not say which letters they draw, in {:,} places among {:,} words",
    ),
    # A vowel sign belongs after a consonant. In glyph order, one that is drawn to the left of its
    # consonant lands at the start of a word, or after the previous syllable's vowel. Typing
    # errors do that to at most 0.7% of the words, in any 20 lines of NTREX's 12 such languages.
    _Symptom(
        _compile(
            rf"{_VOWEL_SIGN}(?<![{_LETTER}\p{{Cf}}].)"
            rf"|({_VOWEL_SIGN}|\p{{InSC=Virama}}|\p{{InSC=Bindu}})(?!\1){_PRE_BASE_VOWEL_SIGN}"
        ),
        _compile(rf"{_INDIC}+|{_BURMESE_OR_KHMER}{{1,5}}"),
        max_share=0.015,
        least=3,
        cause="its text is garbled, with {:,} vowel signs out of place among {:,} words",
    ),
    # Glyph numbers or bytes of another code page, taken for characters: "Ïðèâåò". No 20 lines
    # of any NTREX language have this in more than 0.6% of their words.
    _Symptom(
        _compile(
            rf"{_ACCENTED_LATIN}{{5,}}"
            rf"|[{_ACCENTED_LATIN}\p{{Han}}](?:{_SHAPED_LETTER}|(?<={_SHAPED_LETTER}.))"
        ),
        _WORD,
        max_share=0.02,
        least=3,
        cause="its fonts name the wrong letters, in {:,} places among {:,} words",
    ),
)
# A paragraph of an otherwise sound document is left out above this share of damaged words.
_MAX_SHARE_IN_A_PARAGRAPH = 0.2


def refuse_if_garbled(texts: Iterable[str]) -> None:
    """Raises a `ValueError` that names the cause, if too many of the words are damaged."""
    cause = _diagnosis("\n".join(texts))
    if cause:
        raise ValueError(f"{cause}; use the file that it was made from, or run OCR on it first")


def legible(units: Iterable[Unit], left_out: Counter[str]) -> Iterator[Unit]:
    """Leaves out garbled paragraphs. A single unknown glyph stays visible, as U+FFFD."""
    for unit in units:
        if _diagnosis(unit.text, _MAX_SHARE_IN_A_PARAGRAPH):
            left_out["garbled paragraphs"] += 1
            continue
        text = unit.text.replace(UNKNOWN_SYMBOL, UNKNOWN)
        if UNKNOWN in text:
            left_out["glyphs that name no character"] += text.count(UNKNOWN)
        yield unit._replace(text=text)


def _diagnosis(text: str, max_share: float | None = None) -> str | None:
    """The first symptom that is above `max_share`, or by default above its own limit."""
    if text.isascii():
        return None
    if _ZAWGYI.search(text):
        text = _BURMESE.sub("", text)
    for symptom in _SYMPTOMS:
        damaged = len(symptom.damaged.findall(text))
        if damaged >= symptom.least:
            words = len(symptom.word.findall(text))
            if damaged > (max_share or symptom.max_share) * words:
                return symptom.cause.format(damaged, words)
    return None
