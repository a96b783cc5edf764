"""What a pair's text says about its quality, in any language and with any encoder.

No feature depends on which side comes first, but for the signed `length_ratio`.
"""

import math
import re
from collections import Counter

import regex

from labse_jax.bitext.judging.language_evidence import share_in_own_script
from labse_jax.bitext.judging.pair import JudgedPair
from labse_jax.bitext.judging.sides import PairSide

Values = dict[str, float]
# About how many Latin letters say as much as one character of these scripts.
_WIDTHS = (
    (regex.compile(r"\p{Han}"), 3.2),
    (regex.compile(r"[\p{Hangul}\p{Ethiopic}]"), 2.1),
    (regex.compile(r"[\p{Hiragana}\p{Katakana}]"), 1.4),
)
# All of those lie above this, and `re` finds a range much faster than `regex` finds a script.
_BEYOND_ALPHABETS = re.compile(r"[^\0-\u10ff\u2000-\u2bff]")
_PRODUCT_CODE = re.compile(r"\b(?=[A-Za-z]*\d)(?=\d*[A-Z])[A-Za-z\d]+\b", re.ASCII)
_ENDING = regex.compile(
    r"(?r)(?:(?P<ellipsis>\.\.+)|(?P<question>[?؟;])|(?P<stop>[\p{STerm}។།])|(?P<colon>:))"
    r"[\p{Pe}\p{Pf}\p{Pi}\"'\s]*\Z"
)
_SENTENCE_BREAK = regex.compile(r"(?<=[\p{Ll}\p{Lo}\p{M}]{3})(?:[.!?] \p{Lu}|[。！？।] ?\w)")
_MARK = re.compile(r"[()\[\]|/:*+=<>#@%©®™€$£•·►»_]|(?<= )[-–—](?= )")
_SEPARATOR = re.compile(r"[|>»•·*/]| [-–—] |::")
_GLUED_WORDS = regex.compile(r"\p{Ll}{2}[.,:!?]?\p{Lu}\p{Ll}|\p{Ll}{3}\d|\d\p{Lu}\p{Ll}{2}")
_STRAY_SYMBOL = regex.compile(
    r"\p{Ll}[\p{S}\p{No}¶§¿?]\p{Ll}|[¹³¼¾¨¸]\p{Ll}|\p{Ll}[ÃÂÅÄ]|[ÃÅÄ] \p{Ll}"
)
_LOOSE_MARK = re.compile(r" [,.)](?: |$)|\( ")
_LATIN = regex.compile(r"\p{Latin}+")


def _width(side: PairSide) -> float:
    """Measures a side's length in Latin letters, plus two to steady the ratios of short texts."""
    width = len(side.text) + 2.0
    if _BEYOND_ALPHABETS.search(side.text):
        width += sum(len(script.findall(side.text)) * (factor - 1) for script, factor in _WIDTHS)
    return width


def _lengths(pair: JudgedPair) -> Values:
    """Compares the sides' lengths, and their numbers of sentences."""
    left, right = map(_width, pair.sides)
    breaks = [len(_SENTENCE_BREAK.findall(side.text)) for side in pair.sides]
    return {
        "length": math.log((left + right) / 2),
        "length_ratio": math.log(right / left),
        "sentence_gap": min(abs(breaks[0] - breaks[1]), 2),
    }


def _numbers(pair: JudgedPair) -> Values:
    """Counts the quantities and product codes, and those of them that lack a partner."""
    # Many languages write "a" and "both" as numbers.
    digits = [
        sum(x.kind == "digits" and not x.values & {1, 2} for x in own)
        for own in pair.quantities.unmatched
    ]
    words = [sum(x.kind != "digits" for x in own) for own in pair.quantities.unmatched]
    in_digits = [sum(x.kind == "digits" for x in side.quantities) for side in pair.sides]
    left, right = (set(_PRODUCT_CODE.findall(side.text)) for side in pair.sides)
    return {
        "numbers": math.log1p(min(in_digits)),
        "numbers_missing": math.log1p(max(digits)),
        "numbers_missing_on_both_sides": min(digits) > 0,
        "numbers_missing_share": sum(digits) / max(sum(in_digits), 1),
        "number_words_missing": math.log1p(max(words)),
        "quantities_missing_on_both_sides": all(pair.quantities.unmatched),
        "codes_conflict": bool(left - right and right - left),
        "codes_missing": left != right,
    }


def _is_latin(side: PairSide) -> bool:
    """Tells whether most of a side's letters are Latin."""
    return side.text.isascii() or 2 * len("".join(_LATIN.findall(side.text))) > side.letters


def _names(pair: JudgedPair) -> Values:
    """Counts capitalised words whose first three letters begin no word of the other side.

    The smaller count tells most, since German gives every noun a capital and Hindi none.
    """
    lost, found = [], []
    is_one_script = _is_latin(pair.left) == _is_latin(pair.right)
    for own, other in (pair.sides, pair.sides[::-1]):
        stems = {word[:3] for word in other.word_counts}
        names = [word for word in own.words[1:] if word[0].isupper() and is_one_script]
        lost.append([name for name in names if name.casefold()[:3] not in stems])
        found.append(len(names) - len(lost[-1]))
    acronyms = [sum(len(name) > 1 and name.isupper() for name in own) for own in lost]
    return {
        "one_script": is_one_script,
        "names_found": math.log1p(min(found)),
        "names_lost": math.log1p(min(map(len, lost))),
        "names_lost_most": math.log1p(max(map(len, lost))),
        "acronyms_lost": math.log1p(min(acronyms)),
    }


def _ending(side: PairSide) -> str | None:
    """Names the kind of mark that ends a side: ellipsis, question, stop or colon."""
    found = _ENDING.search(side.text[-12:])
    return found.lastgroup if found else None


def _punctuation(pair: JudgedPair) -> Values:
    """Compares the sides' marks, their endings, and the case of their first letters."""
    texts = [side.text.replace("–", "-").replace("—", "-") for side in pair.sides]
    left, right = (Counter(_MARK.findall(text)) for text in texts)
    # Thai and Lao end a sentence with no mark.
    endings = {_ending(side) for side in pair.sides if side.group not in ("th", "lo")}
    cased = [text[0] for text in texts if text[:1].lower() != text[:1].upper()]
    return {
        "marks_differ": math.log1p((left - right).total() + (right - left).total()),
        "endings_differ": len(endings) > 1,
        "question_differs": len(endings) > 1 and "question" in endings,
        "cut_off": "ellipsis" in endings,
        "is_sentence": bool(endings & {"question", "stop"}),
        "first_case_differs": len({letter.isupper() for letter in cased}) > 1,
        "open_bracket": any(text.count("(") != text.count(")") for text in texts),
    }


def _copying(pair: JudgedPair) -> Values:
    """Measures how much of the text is the same on both sides, unless they are one language."""
    left, right = pair.sides
    shared = pair.shared_words if left.group != right.group else Counter[str]()
    letters = sum(len(word) * count for word, count in shared.items())
    shortest = min(side.letters for side in pair.sides)
    long_words = {word for word in shared if len(word) > 2}
    lower_case = [sum(map(long_words.__contains__, x.lower_case_words)) for x in pair.sides]
    return {
        "copied": min(letters / max(shortest, 1), 1),
        "copied_lower_case": math.log1p(min(lower_case)),
    }


def _languages(pair: JudgedPair) -> Values:
    """Reports the identifier's doubts, and the share of letters in the expected scripts."""
    foreign = [max(evidence.foreign, -8) for evidence in pair.languages]
    left, right = (evidence.best for evidence in pair.languages)
    return {
        "foreign": max(foreign),
        "foreign_least": min(foreign),
        "same_language": left == right and pair.left.group != pair.right.group and any(foreign),
        "own_script": min(map(share_in_own_script, pair.sides)),
    }


def _spacing(pair: JudgedPair) -> Values:
    """Counts the signs of broken text extraction, on the worse side."""
    signs: dict[str, regex.Pattern[str] | re.Pattern[str]] = {
        "glued_words": _GLUED_WORDS,
        "stray_symbols": _STRAY_SYMBOL,
        "loose_marks": _LOOSE_MARK,
    }
    return {
        name: math.log1p(max(len(pattern.findall(side.text)) for side in pair.sides))
        for name, pattern in signs.items()
    }


def _style(pair: JudgedPair) -> Values:
    """Measures how far a pair is from running text. Menus and keywords are often mistranslated."""
    sides = pair.sides
    spaced = [side for side in sides if side.text.count(" ") * 2 >= len(side.words) - 1] or sides
    return {
        "letters": max(side.letters / len(side.text or " ") for side in sides),
        "capitalised": min(1 - len(x.lower_case_words) / max(len(x.words), 1) for x in spaced),
        "repeated_words": min(1 - len(x.word_counts) / max(len(x.words), 1) for x in spaced),
        "separators": math.log1p(min(len(_SEPARATOR.findall(side.text)) for side in sides)),
        "starts_in_lower_case": any(side.text[:1].islower() for side in sides),
        "starts_without_letter": not any(side.text[:1].isalpha() for side in sides),
        "commas": min(side.text.count(",") / max(len(side.words), 1) for side in spaced),
    }


def text_features(pair: JudgedPair) -> Values:
    """Computes all features of a pair's text, by name."""
    groups = _lengths, _numbers, _names, _punctuation, _copying, _languages, _spacing, _style
    return {name: float(value) for group in groups for name, value in group(pair).items()}
