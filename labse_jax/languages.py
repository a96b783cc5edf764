"""Parses language codes and names, and gives each language one canonical code.

A canonical code is the shortest ISO 639 code, such as `de`. It has a script only if that is not the
language's usual one, as in `zh_Hant`, and never a region.
"""

import functools

import langcodes

from labse_jax.errors import UserError

# The ISO 639 code for an undetermined language.
UNKNOWN = "und"
# Up to this distance in CLDR's language matching, two codes are synonyms. Set by judgement.
_MAX_SYNONYM_DISTANCE = 10


@functools.lru_cache(maxsize=4096)
def language_or_none(code: str) -> str | None:
    """Returns the canonical code, such as `de` for `deu` or `deu_Latn`, or None if invalid."""
    try:
        parsed = langcodes.Language.get(code.strip()).prefer_macrolanguage()
    except ValueError:
        return None
    if not parsed.language or not parsed.is_valid():
        return None
    script = parsed.maximize().script
    usual_script = langcodes.Language.make(language=parsed.language).maximize().script
    return parsed.language if script == usual_script else f"{parsed.language}_{script}"


def canonical_language(code: str) -> str:
    """Returns the canonical code, and raises a `UserError` if `code` names no language."""
    language = language_or_none(code)
    if language is None:
        raise UserError(
            f"{code!r} is not a language code; use ISO 639, such as de, deu or zh_Hant "
            "(qaa to qtz are free for languages that have none)"
        )
    return language


@functools.lru_cache(maxsize=4096)
def region_of(code: str) -> str | None:
    """Returns the region that a code names, such as `BR` for `pt-BR`, if it names one."""
    if not language_or_none(code):
        return None
    return langcodes.Language.get(code.strip()).territory


def is_same_language(first: str, second: str) -> bool:
    """Tells whether two canonical codes are one language in any script, as `no` and `nb` are."""
    first = first.partition("_")[0]
    second = second.partition("_")[0]
    if first == second:
        return True
    # The distance is not symmetric.
    distance = max(langcodes.tag_distance(first, second), langcodes.tag_distance(second, first))
    return distance <= _MAX_SYNONYM_DISTANCE


@functools.lru_cache(maxsize=4096)
def tag_of(code: str) -> str:
    """Returns the BCP 47 tag, as XML formats need it, with any region: `en-GB` for `eng_GB`."""
    tag = canonical_language(code).replace("_", "-")
    region = region_of(code)
    return f"{tag}-{region}" if region else tag


def split_pair(codes: str) -> tuple[str, str]:
    """Splits a language pair into its two codes: `en-de`, and also `en-pt-BR` or `zh-Hant-en`."""
    parts = codes.split("-")
    if len(parts) == 2:
        return parts[0], parts[1]
    # Scripts and regions have capitals, so the second code begins at the next lower-case part.
    starts = [index for index in range(1, len(parts)) if parts[index].islower()]
    if len(starts) != 1:
        raise UserError(f"{codes!r} does not name two languages; write them as en-de or en-pt_BR")
    return "-".join(parts[: starts[0]]), "-".join(parts[starts[0] :])


def language_of_word(word: str) -> str | None:
    """Returns the canonical code for a code or a one-word name (`German`, `Deutsch`), or None."""
    if language := language_or_none(word):
        return language
    try:
        return language_or_none(str(langcodes.find(word)))
    except LookupError:
        return None


def name_of(code: str) -> str:
    """Returns a language's English name."""
    return langcodes.Language.get(code).display_name()
