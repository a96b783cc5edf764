"""Faults of a pair that need no model to see. A rule must be sure: the doubtful go to the model."""

import re
from collections.abc import Callable, Collection

import regex

from labse_jax.bitext.judging.sides import PairSide, languages_in
from labse_jax.bitext.selection import is_copy
from labse_jax.corpus.mojibake import is_garbled

MAX_CHARACTERS = 1500
_NEAR_COPY = 0.8
# Fewer words than this, names aside, do not tell a language.
_TELLING_WORDS = 3
_CONTENT = regex.compile(r"[\p{L}\p{N}]")
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}--\p{Common}]", regex.V1)
_MARKUP = re.compile(
    r"</[a-zA-Z][\w:-]*>|<[a-zA-Z][\w:-]*(?:\s+[\w:-]+=[^<>]{0,500}|\s?/)>"
    r"|<(?:br|hr|p|b|i|u|li|ul|td|tr|div|span|em|strong|h[1-6])>|<!--|\[/(?:b|i|u|url|img|quote)\]"
    r"|&(?:nbsp|amp|lt|gt|quot|apos|[lr]aquo|[lr][sd]quo|[nm]dash|hellip|euro|copy|reg|szlig"
    r"|[a-z](?:uml|acute|grave|circ|tilde|cedil|caron|ring|slash)|#\d{2,6}|#x[\da-f]{2,5});",
    re.IGNORECASE,
)


def _is_copy(left: PairSide, right: PairSide) -> bool:
    if is_copy(left.given, right.given):
        return True
    longest, shared = max(len(left.words), len(right.words)), left.folded & right.folded
    # Names stay in a translation, and close relatives share most of their words.
    common = sum(word in shared for word in left.common_words + right.common_words) / 2
    is_near = shared.total() >= _NEAR_COPY * longest and common >= max(_TELLING_WORDS, longest / 2)
    return is_near and left.family != right.family


def _is_foreign(side: PairSide) -> bool:
    if not side.is_identifiable or side.family in side.guessed or not side.words:
        return False
    is_telling = len(side.common_words) >= _TELLING_WORDS
    if not side.in_own_script and (is_telling or len(_NOT_LATIN.findall(side.text)) > 2):
        return True
    if not is_telling or not side.found or side.family in side.found:
        return False
    unnamed = regex.sub(r"\b\p{Lu}\w*", "", side.text)
    return side.family not in languages_in(unnamed, side.language, guess=True)


def _is_swapped(left: PairSide, right: PairSide) -> bool:
    def is_in(side: PairSide, other: PairSide) -> bool:
        return next(iter(side.found), None) == other.family

    def may_be_in(side: PairSide, other: PairSide) -> bool:
        if side.is_identifiable and side.family in side.found:
            return False
        guessed = languages_in(side.text, other.language, guess=True)
        return other.family in guessed or (not other.is_identifiable and _is_foreign(side))

    return left.family != right.family and any(
        is_in(one, other)
        and may_be_in(other, one)
        and (_is_foreign(one) or is_in(other, one) or _is_foreign(other))
        for one, other in ((left, right), (right, left))
    )


def _either(test: Callable[[PairSide], object]) -> Callable[[PairSide, PairSide], bool]:
    return lambda left, right: bool(test(left) or test(right))


# In the order of their turns. Garbled text and markup would mislead the rules after them.
RULES: dict[str, Callable[[PairSide, PairSide], bool]] = {
    "empty": _either(lambda side: not _CONTENT.search(side.given)),
    "too_long": _either(lambda side: len(side.given) > MAX_CHARACTERS),
    "mojibake": _either(lambda side: "\ufffd" in side.given or is_garbled(side.given)),
    "markup": _either(lambda side: _MARKUP.search(side.text)),
    "copy": _is_copy,
    "swapped": _is_swapped,
    "wrong_language": _either(_is_foreign),
}


def broken_rule(left: PairSide, right: PairSide, without: Collection[str] = ()) -> str:
    """The name of the first one, or nothing."""
    return next((x for x, breaks in RULES.items() if x not in without and breaks(left, right)), "")
