"""Which column, or JSON key, holds which side."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import langcodes

from labse_jax.formats.rows import Wanted
from labse_jax.languages import (
    UNKNOWN,
    is_same_language,
    language_of_word,
    language_or_none,
    region_of,
)

_TEXT = set(
    "text texts txt sentence sentences sent segment words content column col string".split()
)
_LANGUAGE = {"lang", "language"}
_SIDES = (
    set("source src original input inputs anchor msgid 1 ausgangstext quelltext 原文".split()),
    set(
        "target tgt trg translation translated output targets positive msgstr 2 "
        "zieltext übersetzung traduction traducción перевод 译文 訳文".split()
    ),
)
_SCRIPTS = {"simplified": "Hans", "traditional": "Hant", "latin": "Latn", "cyrillic": "Cyrl"}
_LONGEST_LABEL = 60


class Contradiction(ValueError):
    """The labels are a header, and it does not hold what was asked for."""


class _Label(NamedTuple):
    """What a column's name says. `is_weak` marks one that may stand over something else."""

    language: str | None = None
    region: str | None = None
    side: int | None = None
    is_text: bool = False
    is_weak: bool = False


@functools.lru_cache(maxsize=1024)
def _label(text: str) -> _Label:
    text = text.strip()
    if re.fullmatch(r"[a-z]{3,}(?:[A-Z][a-z]+)+", text):
        text = re.sub("(?=[A-Z])", " ", text)
    main, _, aside = text.lower().replace("[", "(").partition("(")
    if len(text) > _LONGEST_LABEL or re.search(r"[.!?,]", main) or text.isdigit():
        return _Label()
    words, asides = (re.findall(r"[^\W\d_]+|\d+", part) for part in (main, aside))
    if words[1:] and words[-1] in ("a", "b") and words[0] in _TEXT:
        words[-1] = "12"[words[-1] == "b"]
    sides = {side for side, names in enumerate(_SIDES) if names.intersection(words)}
    rest = [word for word in words if word not in _TEXT | _LANGUAGE | _SIDES[0] | _SIDES[1]]
    language, region = _language(rest, asides) if rest else _language(asides, [])
    if not words or len(sides) > 1 or (rest and not language):
        return _Label()
    # "id" is also Indonesian, and `source_lang` may hold codes.
    is_weak = rest == ["id"] or not _LANGUAGE.isdisjoint(words)
    side = sides.pop() if sides else None
    return _Label(language, region, side, side is None and not language, is_weak)


def _language(words: list[str], asides: list[str]) -> tuple[str | None, str | None]:
    """From `de`, `pt BR`, `German (Germany)` or `Simplified Chinese`."""
    script = next(
        (_SCRIPTS[word] for word in words[1:] + asides + words[:-1] if word in _SCRIPTS), ""
    )
    words = [word for word in words if not (script and word in _SCRIPTS)]
    if not words:
        return None, None
    tag = "-".join(words)
    if words[1:]:
        is_tag = all(len(word) in (2, 4) for word in words[1:]) and language_or_none(tag)
        tag = tag if is_tag else _tag_of_name(" ".join(words))
    else:
        tag = language_of_word(tag) or ""
    if not tag:
        return None, None
    region = region_of(tag) or _region(asides)
    refined = "-".join(filter(None, (tag, script or (None if region_of(tag) else region))))
    return language_or_none(refined) or language_or_none(tag), region


def _tag_of_name(name: str) -> str:
    try:
        found = langcodes.find(name)
    except LookupError:
        return ""
    # The library also accepts a language's name with any words after it.
    first = language_of_word(name.split()[0])
    is_whole = found.display_name().lower() == name or language_or_none(str(found)) != first
    return str(found) if is_whole else ""


def _region(words: list[str]) -> str | None:
    if len(words) == 1 and len(words[0]) == 2:
        return langcodes.Language.get(f"und-{words[0]}").territory
    try:
        return (
            langcodes.Language.find_name("territory", " ".join(words)).territory if words else None
        )
    except LookupError:
        return None


def find_columns(names: Sequence[str], wanted: Wanted) -> tuple[int, ...] | None:
    """The column of each of one or two languages, if `names` are column names that tell."""
    if chosen := [column for column in wanted.columns if isinstance(column, str)]:
        folded = [name.strip().casefold() for name in names]
        if all(name in names or name.casefold() in folded for name in chosen):
            return tuple(
                names.index(x) if x in names else folded.index(x.casefold()) for x in chosen
            )
        return None
    if "non_english" in names:
        # The columns of sentence-transformers' parallel sets.
        names = [{"english": "english source", "non_english": "target"}.get(x, x) for x in names]
    labels = dict(enumerate(map(_label, names)))
    strong = {at: label for at, label in labels.items() if not label.is_weak}
    found = _told(strong, wanted) or _told(labels, wanted)
    named = (
        [labels[at].language for at in found] if found else [x.language for x in strong.values()]
    )
    if _contradicts(named, wanted.languages, bool(found)):
        raise Contradiction(
            f"the header names the language(s) {', '.join(filter(None, named))}, but "
            f"{'-'.join(wanted.languages)} was given; if this row is text, put a header above it"
        )
    return found


def languages_of_columns(names: Sequence[str], columns: Sequence[int]) -> tuple[str, ...]:
    """The language tag that the name of each of these columns gives, or nothing unless all do."""
    labels = [_label(names[at]) if at < len(names) else _Label() for at in columns]
    if not all(label.language for label in labels):
        return ()
    return tuple("_".join(filter(None, (label.language, label.region))) for label in labels)


def _told(labels: dict[int, _Label], wanted: Wanted) -> tuple[int, ...] | None:
    def only(*tests: Callable[[_Label], object]) -> int | None:
        """The one column that passes the first test that only one passes."""
        passing = ([at for at, label in labels.items() if test(label)] for test in tests)
        return next((found[0] for found in passing if len(found) == 1), None)

    def of(language: str, tag: str) -> int | None:
        return only(
            lambda x: x.language == language and x.region == region_of(tag),
            lambda x: x.language == language,
            lambda x: x.language and is_same_language(x.language, language),
        )

    def distinct(columns: Sequence[int | None]) -> tuple[int, ...] | None:
        found = tuple(at for at in columns if at is not None)
        return found if len(set(found)) == len(wanted.languages) else None

    by_language = list(map(of, wanted.languages, wanted.tags or wanted.languages))
    if found := distinct(by_language):
        return found
    if len(by_language) == 1:
        return distinct([only(lambda x: x.is_text)])
    # One side's language is named, as in `English,Translation`.
    other = only(lambda x: not x.language and (x.is_text or x.side is not None))
    if found := distinct([other if at is None else at for at in by_language]):
        return found
    if found := distinct([only(lambda x: x.side == 0), only(lambda x: x.side == 1)]):
        return found
    named = {at: x.language for at, x in labels.items() if x.language}
    is_sure = UNKNOWN in wanted.languages and _are_languages(list(named.values()), ("en",))
    return distinct(list(named)) if is_sure and len(named) == 2 else None


def _are_languages(named: Sequence[str], expected: Sequence[str]) -> bool:
    """Many a short word is some rare language's code or name."""
    common = {language for language in named if len(language.partition("_")[0]) == 2}
    return len(set(named)) > 1 and (len(common) > 1 or not common.isdisjoint(expected))


def _contradicts(named: Sequence[str | None], languages: tuple[str, ...], is_header: bool) -> bool:
    if UNKNOWN in languages:
        return False
    if is_header:
        pairs = zip(named, languages, strict=True)
        return any(own and not is_same_language(own, language) for own, language in pairs)
    return _are_languages([language for language in named if language], languages)


def are_names(cells: Sequence[str]) -> bool:
    """Whether a row that tells no sides is a header all the same, as `raw_q,clean_a` is."""
    is_name = all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", cell) for cell in cells)
    return is_name and len(set(cells)) > 1 and any("_" in cell for cell in cells)
