"""The cleaning rules of C4 (Raffel et al., 2020), adapted to other scripts. Each takes one string.

Applied literally, C4's rules delete most Chinese, Japanese, Thai and Hindi. The constants that
adapt them are set by judgement; docs/benchmarks.md has what survives in each language.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable

import regex

from labse_jax.corpus import mojibake
from labse_jax.formats.punctuation import ends_with_mark

# Scripts without spaces between words, and about how many characters a word has in them.
_IDEOGRAPHS = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー]")
_UNSPACED = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
_IDEOGRAPHS_PER_WORD = 1.6
_UNSPACED_PER_WORD = 4.5
# Thai and Lao do not end sentences with a mark, so there only length tells one from a label.
_THAI_OR_LAO = re.compile(r"[\u0e01-\u0eff]")
_MIN_THAI_OR_LAO_LETTERS = 35
_QUOTES = "\"'”“’‘»«」』"
_CITATION = re.compile(r"\[(?:\d{1,3}|[a-z]|edit|citation needed|note \d{1,2})\]")
# These are not text, and the language identifier refuses them.
_CONTROLS = regex.compile(r"[[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}\ufeff\xad]--\s]", regex.V1)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_MARKUP = re.compile(
    r"[{}\ufffc\ufffd]|\[\[|\]\]|'''|</?[a-zA-Z][^<>]{0,200}>|&(?:[a-z]{2,8}|#\w{2,6});"
    r"|\|\w|\w\|\||==|^[|!*#:]"
)
# Brackets whose content, such as a pronunciation, was lost in extraction: "Paris ( ; ) is". The
# first pattern is a fast test for the second.
_EMPTY_BRACKETS_START = re.compile(r"\([ ,;:)]")
_EMPTY_BRACKETS = re.compile(r" ?\([\s,;:]*\)|(?<=\()(?:\s*[,;])+\s*")


def normalise_line(line: str) -> str:
    """Repairs mojibake, applies NFC, and removes control characters, extra spaces and empty ()."""
    line = unicodedata.normalize("NFC", mojibake.repair(line))
    if not line.isprintable():
        line = " ".join(_CONTROLS.sub("", line).split())
    elif "  " in line:
        line = " ".join(line.split())
    if _EMPTY_BRACKETS_START.search(line):
        line = _EMPTY_BRACKETS.sub("", line)
    return line.strip()


def deduplication_key(sentence: bytes) -> bytes:
    """Removes invisible characters from UTF-8 and applies NFC, so that look-alikes are equal."""
    if sentence.isascii():
        return sentence
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", sentence.decode())).encode()


def strip_citations(line: str) -> str:
    """Removes Wikipedia's marks, such as `[12]` and `[citation needed]`."""
    return _CITATION.sub("", line).strip() if "[" in line else line


def ends_a_sentence(line: str) -> bool:
    """Tells whether a line ends in a quote or any script's final mark, other than an ellipsis.

    A long line of mostly Thai or Lao needs no mark.
    """
    if not line or line.endswith(("...", "…")):
        return False
    # Two fast answers for the commonest lines.
    last = line[-1]
    if last in _QUOTES or last == ".":
        return True
    if line.isascii() and last.isalnum():
        return False
    if ends_with_mark(line):
        return True
    return len(_THAI_OR_LAO.findall(line)) >= max(_MIN_THAI_OR_LAO_LETTERS, len(line) / 2)


def has_enough_words(line: str, minimum: int) -> bool:
    """Tells whether a line has `minimum` words. Scripts without spaces count by characters."""
    spaces = line.count(" ")
    if spaces + 1 >= minimum:
        return True
    if line.isascii():
        return False
    ideographic_words = len(_IDEOGRAPHS.findall(line)) / _IDEOGRAPHS_PER_WORD
    other_unspaced_words = len(_UNSPACED.findall(line)) / _UNSPACED_PER_WORD
    return spaces + ideographic_words + other_unspaced_words >= minimum


def phrase_finder(phrases: Iterable[str]) -> Callable[[str], bool]:
    """Returns a function that tells whether a lower-case text contains one of the phrases."""
    lower_case = [phrase.lower() for phrase in phrases]
    # Most phrases are about cookies, and one search rules all of those out.
    prefilter = {"cookie" if "cookie" in phrase else phrase for phrase in lower_case}

    def has_phrase(text: str) -> bool:
        if not any(part in text for part in prefilter):
            return False
        return any(phrase in text for phrase in lower_case)

    return has_phrase


def word_pattern(words: Iterable[str]) -> regex.Pattern[str]:
    """Compiles a search for whole words in lower-case text, or substrings in unspaced scripts."""
    lower_case = {word.strip().lower() for word in words} - {""}
    unspaced = {word for word in lower_case if _IDEOGRAPHS.search(word) or _UNSPACED.search(word)}
    # Neither list may be empty, and NUL is in no normalised line.
    return regex.compile(
        r"\b\L<spaced>\b|\L<unspaced>",
        spaced=(lower_case - unspaced) or {"\0"},
        unspaced=unspaced or {"\0"},
    )


def has_markup(sentence: str) -> bool:
    """Detects leftovers of HTML or wiki markup, the gap of a template, and undecodable bytes."""
    return bool(_MARKUP.search(sentence)) or mojibake.is_garbled(sentence)
