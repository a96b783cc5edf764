"""Faults of a pair that need no model to see. A rule must be sure: the doubtful go to the model.

Each rule returns None if the pair passes, and otherwise what does not match, which may be nothing.
"""

from collections.abc import Callable, Collection

import regex

from labse_jax.bitext.judging import placeholders
from labse_jax.bitext.judging.code_pages import words_in_wrong_code_page
from labse_jax.bitext.judging.language_evidence import SURELY_FOREIGN
from labse_jax.bitext.judging.mismatches import Mismatch
from labse_jax.bitext.judging.pair import JudgedPair
from labse_jax.corpus.mojibake import is_garbled

MAX_CHARACTERS = 1500
# Set by judgement: a near copy shares this much of its words, of which this many are no names.
_NEAR_COPY, _TELLING_WORDS = 0.8, 3
# The log likelihood ratio against its own language that a side needs where there is more evidence:
# that it shares nearly all its words with the other side, or that the other is in its language.
_PROBABLY_FOREIGN = 3.0
_CONTENT = regex.compile(r"[\p{L}\p{N}]")
_WHOLE_PAIR: Mismatch = (), ()
Rule = Callable[[JudgedPair], Mismatch | None]


def _empty(pair: JudgedPair) -> Mismatch | None:
    """Rejects a side without a letter or digit."""
    return None if all(_CONTENT.search(side.given) for side in pair.sides) else _WHOLE_PAIR


def _too_long(pair: JudgedPair) -> Mismatch | None:
    """Rejects a side that is longer than any sentence."""
    return _WHOLE_PAIR if any(len(side.given) > MAX_CHARACTERS for side in pair.sides) else None


def _mojibake(pair: JudgedPair) -> Mismatch | None:
    """Rejects UTF-8 that was decoded as a code page, and one code page decoded as another."""
    if any(is_garbled(side.given) for side in pair.sides):
        return _WHOLE_PAIR
    left = words_in_wrong_code_page(pair.left.text, pair.left.language, pair.right.text)
    right = words_in_wrong_code_page(pair.right.text, pair.right.language, pair.left.text)
    return (left, right) if left or right else None


def _must_agree(unmatched: Callable[[placeholders.Codes, placeholders.Codes], list[str]]) -> Rule:
    """Makes the rule that rejects codes of one kind which either side has and the other lacks."""

    def rule(pair: JudgedPair) -> Mismatch | None:
        left, right = pair.left.codes, pair.right.codes
        mismatch = unmatched(left, right), unmatched(right, left)
        return mismatch if any(mismatch) else None

    return rule


def _copy(pair: JudgedPair) -> Mismatch | None:
    """Rejects the same text on both sides, or nearly the same text in the same language.

    Close relatives share most of their words by right, so a near copy needs the identifier's word.
    """
    left, right = pair.sides
    if left.wording == right.wording:
        return _WHOLE_PAIR
    longest, shared = max(len(left.words), len(right.words)), pair.shared_words
    if shared.total() < _NEAR_COPY * longest or left.group == right.group:
        return None
    lower_case = sum(word in shared for word in left.lower_case_words + right.lower_case_words) / 2
    is_one_language = any(evidence.foreign >= _PROBABLY_FOREIGN for evidence in pair.languages)
    is_telling = lower_case >= max(_TELLING_WORDS, longest / 2)
    return _WHOLE_PAIR if is_one_language and is_telling else None


def _swapped(pair: JudgedPair) -> Mismatch | None:
    """Rejects a pair with one side surely in the other's language, and the other not in its own."""
    for own, other in ((0, 1), (1, 0)):
        found, opposite = pair.languages[own], pair.languages[other]
        is_in_others = found.best == pair.sides[other].group and found.foreign >= _PROBABLY_FOREIGN
        if is_in_others and opposite.best == pair.sides[own].group != found.best:
            return _WHOLE_PAIR
    return None


def _wrong_language(pair: JudgedPair) -> Mismatch | None:
    """Rejects a side that is surely foreign. `ForeignShares` finds those that take the corpus."""
    return _WHOLE_PAIR if any(x.foreign >= SURELY_FOREIGN for x in pair.languages) else None


def _numbers(pair: JudgedPair) -> Mismatch | None:
    """Rejects quantities that conflict in value, sign, scale or unit."""
    return pair.unmatched_quantities() if pair.quantities.conflict else None


# In the order in which they apply. Garbled text would mislead the rules after it.
RULES: dict[str, Rule] = {
    "empty": _empty,
    "too_long": _too_long,
    "mojibake": _mojibake,
    "copy": _copy,
    "markup": _must_agree(placeholders.unmatched_tags),
    "placeholders": _must_agree(placeholders.unmatched_variables),
    "addresses": _must_agree(placeholders.unmatched_addresses),
    "swapped": _swapped,
    "wrong_language": _wrong_language,
    "numbers": _numbers,
}


def first_broken_rule(pair: JudgedPair, without: Collection[str] = ()) -> tuple[str, Mismatch]:
    """Returns the name of the first rule that a pair breaks, or "", and what does not match."""
    for name, rule in RULES.items():
        if name not in without and (mismatch := rule(pair)) is not None:
            return name, mismatch
    return "", _WHOLE_PAIR
