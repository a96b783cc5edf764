"""Parses a column's name, such as `Source text` or `German (Austria)`, for language and side."""

import functools
import re
from typing import NamedTuple

import langcodes

from labse_jax.languages import language_of_word, language_or_none, region_of

SOURCE = 0
TARGET = 1

_TEXT_WORDS = set(
    "text texts txt sentence sentences sent segment words content column col string".split()
)
_LANGUAGE_WORDS = {"lang", "language"}
_SIDE_WORDS = {
    SOURCE: set(
        "source src original input inputs anchor msgid 1 ausgangstext quelltext 原文".split()
    ),
    TARGET: set(
        "target tgt trg translation translated output targets positive msgstr 2 "
        "zieltext übersetzung traduction traducción перевод 译文 訳文".split()
    ),
}
_GENERIC_WORDS = _TEXT_WORDS | _LANGUAGE_WORDS | _SIDE_WORDS[SOURCE] | _SIDE_WORDS[TARGET]
# These are the codes of small languages too, but a column of that name holds no text.
_METADATA_WORDS = set("doc idx key len num ref row uid uri url".split())
# As in `text_a` and `text_b`.
_LETTERS_AS_NUMBERS = {"a": "1", "b": "2"}
_SCRIPTS = {"simplified": "Hans", "traditional": "Hant", "latin": "Latn", "cyrillic": "Cyrl"}
# A longer cell is taken for text. Set by judgement.
_MAX_LABEL_CHARACTERS = 60
_CAMEL_CASE = re.compile(r"[a-z]{3,}(?:[A-Z][a-z]+)+")
_WORD_OR_NUMBER = re.compile(r"[^\W\d_]+|\d+")


class Label(NamedTuple):
    """What a column's name says about its content. The default says nothing.

    Attributes:
        language: The canonical code of the language that it names.
        region: The region that it names with that language.
        side: `SOURCE` or `TARGET`, if it names one.
        is_text: Whether it says only that the column holds text.
        is_ambiguous: Whether the column may well hold something else: `id` is also the code of
            Indonesian, and `source_lang` may hold language codes.
    """

    language: str | None = None
    region: str | None = None
    side: int | None = None
    is_text: bool = False
    is_ambiguous: bool = False


@functools.lru_cache(maxsize=1024)
def parse_label(name: str) -> Label:
    """Parses a column's name. It says something only if all its words are understood."""
    words, bracketed = _split_words(name.strip())
    if not _METADATA_WORDS.isdisjoint(words):
        return Label()
    sides = [side for side, side_words in _SIDE_WORDS.items() if side_words.intersection(words)]
    specific = [word for word in words if word not in _GENERIC_WORDS]
    if specific:
        language, region = _parse_language(specific, bracketed)
    else:
        language, region = _parse_language(bracketed, [])
    if not words or len(sides) > 1 or (specific and not language):
        return Label()
    return Label(
        language=language,
        region=region,
        side=sides[0] if sides else None,
        is_text=not (sides or language),
        is_ambiguous=specific == ["id"] or not _LANGUAGE_WORDS.isdisjoint(words),
    )


def _split_words(name: str) -> tuple[list[str], list[str]]:
    """Returns a name's lower-case words before and after a bracket, or none if it is prose."""
    if _CAMEL_CASE.fullmatch(name):
        name = re.sub("(?=[A-Z])", " ", name)
    main, _, bracketed = name.lower().replace("[", "(").partition("(")
    if len(name) > _MAX_LABEL_CHARACTERS or re.search(r"[.!?,]", main) or name.isdigit():
        return [], []
    words = _WORD_OR_NUMBER.findall(main)
    if len(words) > 1 and words[0] in _TEXT_WORDS:
        words[-1] = _LETTERS_AS_NUMBERS.get(words[-1], words[-1])
    return words, _WORD_OR_NUMBER.findall(bracketed)


def _parse_language(words: list[str], bracketed: list[str]) -> tuple[str | None, str | None]:
    """Finds the language and region in `pt BR`, `German (Austria)` or `Simplified Chinese`."""
    # A script's name qualifies another word: "Latin" by itself is the language.
    qualifiers = [*words[1:], *bracketed, *words[:-1]]
    script = next((_SCRIPTS[word] for word in qualifiers if word in _SCRIPTS), None)
    if script:
        words = [word for word in words if word not in _SCRIPTS]
    tag = _tag_of_words(words)
    if not tag:
        return None, None
    region = region_of(tag) or _parse_region(bracketed)
    # A region can imply a script, as Taiwan does for Chinese.
    subtag = script or (None if region_of(tag) else region)
    with_subtag = language_or_none(f"{tag}-{subtag}") if subtag else None
    return with_subtag or language_or_none(tag), region


def _tag_of_words(words: list[str]) -> str | None:
    """Returns the language tag that some words spell out as subtags, or that they name."""
    if not words:
        return None
    if len(words) == 1:
        return language_of_word(words[0])
    tag = "-".join(words)
    # Regions have two letters, and scripts four.
    if all(len(word) in (2, 4) for word in words[1:]) and language_or_none(tag):
        return tag
    return _tag_of_name(" ".join(words))


def _tag_of_name(name: str) -> str | None:
    """Looks up a language's name of several words, such as `swiss german`."""
    try:
        language = langcodes.find(name)
    except LookupError:
        return None
    # The library also accepts a language's name with any words after it.
    is_exact = language.display_name().lower() == name
    needs_all_words = language_or_none(str(language)) != language_of_word(name.split()[0])
    return str(language) if is_exact or needs_all_words else None


def _parse_region(words: list[str]) -> str | None:
    """Returns the code of the region that some words name, or are the code of."""
    if not words:
        return None
    if len(words) == 1 and len(words[0]) == 2:
        return langcodes.Language.get(f"und-{words[0]}").territory
    try:
        return langcodes.Language.find_name("territory", " ".join(words)).territory
    except LookupError:
        return None
