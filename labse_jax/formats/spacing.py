"""Joins pieces of text with the space that their script would have there, or none."""

from collections.abc import Iterable

import regex

# Chinese and Japanese, which have no spaces at all, and their full-width punctuation.
_CJK_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}ー・"
_CJK_MARKS = r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff20\uff5b-\uff65"
# These scripts have no spaces between words, but they do have one between sentences.
_UNSPACED_SCRIPTS = (
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Tai_Tham}\p{Javanese}\p{Balinese}"
)
# Punctuation that many scripts use, and so says nothing about a text's script.
_COMMON_PUNCTUATION = "“”‘’\"'…—·()[]"
_CJK_CHARACTER = regex.compile(f"[{_CJK_SCRIPTS}{_CJK_MARKS}]")
_CJK_PUNCTUATION = regex.compile(f"[{_CJK_MARKS}]")
_KOREAN_CHARACTER = regex.compile(r"\p{Hangul}")
# Two characters of an unspaced script, of which the first is not a sentence's or a clause's mark.
_INSIDE_UNSPACED_PHRASE = regex.compile(
    rf"(?V1)[[{_UNSPACED_SCRIPTS}\u200b]--[។៕။၊།༎]][{_UNSPACED_SCRIPTS}]"
)


def joined(sentences: Iterable[str]) -> str:
    """Joins sentences with spaces between them, except in Chinese and Japanese."""
    return _join(sentences, were_wrapped=False)


def unwrapped(lines: Iterable[str]) -> str:
    """Joins lines that were broken to fit a width. Thai, Khmer and the like get no space either."""
    return _join(lines, were_wrapped=True)


def _join(texts: Iterable[str], were_wrapped: bool) -> str:
    """Strips the texts, and joins those that are not blank, with a space where one is needed."""
    parts: list[str] = []
    for text in filter(None, map(str.strip, texts)):
        if parts and needs_space(parts[-1], text, were_wrapped):
            parts.append(" ")
        parts.append(text)
    return "".join(parts)


def needs_space(left: str, right: str, were_wrapped: bool = False) -> bool:
    """Decides from the scripts of their facing ends whether a space goes between two texts."""
    if left.isascii() and right.isascii():
        return True
    edges = left.rstrip(_COMMON_PUNCTUATION)[-1:] + right.lstrip(_COMMON_PUNCTUATION)[:1]
    if _KOREAN_CHARACTER.search(edges):
        return True
    if _CJK_PUNCTUATION.search(edges):
        return False
    # A number or a Latin name may stand at the edge of Chinese text, as may Chinese in English.
    if all(_CJK_CHARACTER.search(text) for text in (edges, left, right)):
        return False
    return not (were_wrapped and _INSIDE_UNSPACED_PHRASE.fullmatch(left[-1] + right[0]))
