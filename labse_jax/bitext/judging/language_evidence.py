"""Whether a side is in the language that it is said to be in."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import langcodes
import numpy as np
import regex

from labse_jax.bitext.judging.sides import PairSide
from labse_jax.corpus import identification
from labse_jax.languages import UNKNOWN

# The log likelihood ratio at which a side is foreign in any corpus. It was chosen on clean
# news, interface strings and short sentences, so that hardly any of those reach it.
SURELY_FOREIGN = 6.0
# The lead over the second language at which one is named without a rival to compare it with.
_CLEAR_LEAD = 3.0
# py3langid knows these only in their usual script.
_SEVERAL_SCRIPTS = {"az", "crh", "kk", "ks", "ku", "ky", "mn", "ms", "pa", "tg", "tk", "tt", "ug"}
_SCRIPTS = {
    "Jpan": "Hani Hira Kana",
    "Kore": "Hang Hani",
    "Hans": "Hani",
    "Hant": "Hani",
    "Aran": "Arab",
}
_NAME_OR_NUMBER = regex.compile(r"(\p{Lu}[\p{L}\p{M}]*|\d+)")
_LETTERS = regex.compile(r"\p{L}+")
_TWO_LETTERS = regex.compile(r"\p{L}\P{L}*\p{L}")


class LanguageEvidence(NamedTuple):
    """What the identifier says about one side.

    Attributes:
        best: The likeliest language group, or `und` if the side has too little text.
        rival: The likeliest one besides the side's own.
        foreign: The log likelihood ratio of the rival to the side's own language. It is 0 where
            the identifier cannot tell.
    """

    best: str = UNKNOWN
    rival: str = UNKNOWN
    foreign: float = 0.0


@functools.cache
def _letters_of(language: str) -> regex.Pattern[str]:
    """Matches a run of the language's script, or of any letters if Unicode has no such script."""
    script = langcodes.Language.get(language).maximize().script or "Latn"
    scripts = "".join(rf"\p{{sc={x}}}" for x in _SCRIPTS.get(script, script).split())
    try:
        return regex.compile(f"[{scripts}]+")
    except regex.error:
        return _LETTERS


def share_in_own_script(side: PairSide) -> float:
    """Returns the share of a side's letters that are in its language's usual script."""
    if side.language == UNKNOWN or not side.words:
        return 1.0
    own_letters = _letters_of(side.language)
    if side.text.isascii():
        return 1.0 if own_letters.match("a") else 0.0
    own = len("".join(own_letters.findall(side.text)))
    return min(own / max(sum(map(str.isalpha, side.text)), 1), 1.0)


def _without_shared_names(left: PairSide, right: PairSide) -> list[str]:
    """Drops the numbers, and the names that both sides have, which are in no language."""
    # Every second piece is a name or a number.
    left_pieces, right_pieces = (_NAME_OR_NUMBER.split(side.text) for side in (left, right))
    shared, texts = set(left_pieces[1::2]).intersection(right_pieces[1::2]), []
    for pieces in (left_pieces, right_pieces):
        pieces[1::2] = ["" if x in shared or x.isdigit() else x for x in pieces[1::2]]
        texts.append(" ".join("".join(pieces).split()))
    return texts


def language_evidence(pairs: Sequence[Sequence[PairSide]]) -> list[list[LanguageEvidence]]:
    """Compares each side's own language with the likeliest other one, for many pairs at once."""
    sides = [side for pair in pairs for side in pair]
    texts = [text for pair in pairs for text in _without_shared_names(*pair)]
    scores = identification.group_log_likelihoods(texts)
    rows, best = np.arange(len(texts)), scores.argmax(axis=1)
    others = scores.copy()
    others[rows, best] = -np.inf
    ranks = zip(best.tolist(), others.argmax(axis=1).tolist(), strict=True)
    evidence = list(map(_side_evidence, sides, texts, scores, ranks))
    return [evidence[start : start + 2] for start in range(0, len(evidence), 2)]


def _side_evidence(
    side: PairSide, text: str, scores: np.ndarray, two_best: tuple[int, int]
) -> LanguageEvidence:
    """Reads one side's evidence from the scores of all groups, and the indices of the two best.

    A language that py3langid lacks has no likelihood. Such a side is foreign only if CLD2 agrees
    on another language: any, if CLD2 knows the side's own, and else only English, since a dialect
    or a small language looks like its larger neighbour to both.
    """
    if side.language == UNKNOWN or not _TWO_LETTERS.search(text):
        return LanguageEvidence()
    groups, (first, second) = identification.scored_groups(), two_best
    best = groups[first]
    rival = second if best == side.group else first
    base = side.language.partition("_")[0]
    is_in_other_script = base != side.language and base not in ("sr", "zh", "yue", "uz")
    is_in_other_script |= base in _SEVERAL_SCRIPTS and share_in_own_script(side) < 0.5
    own = _group_indices().get(side.group)
    if own is not None and not is_in_other_script:
        return LanguageEvidence(best, groups[rival], float(scores[rival] - scores[own]))
    may_be_told = best == "en" or (
        side.group in identification.cld2_groups() and not is_in_other_script
    )
    if may_be_told and best != side.group and scores[first] - scores[second] >= _CLEAR_LEAD:
        by_cld2 = next(iter(identification.cld2_shares(text)), UNKNOWN)
        if identification.language_group(by_cld2) == best:
            return LanguageEvidence(best, best, SURELY_FOREIGN)
    return LanguageEvidence(best, groups[rival])


def rival_number(evidence: LanguageEvidence) -> int:
    """Numbers the rival for a table: from 1 in the order of `scored_groups`, or 0 for none."""
    return _group_indices().get(evidence.rival, -1) + 1


@functools.cache
def _group_indices() -> dict[str, int]:
    """Maps the identifier's language groups to their places in `scored_groups`."""
    return {group: index for index, group in enumerate(identification.scored_groups())}


class ForeignShares:
    """Empirical Bayes for close relatives: how often each other language occurs in one column.

    A short Slovak sentence is only somewhat likelier as Slovak than as Czech. That is enough to
    reject it in a file where a third of the rows are Slovak, and not in a file that has none.
    """

    # A row counts towards its rival's share from this log likelihood ratio on. These constants
    # were chosen on Tatoeba Challenge's training pairs and NTREX's second half, clean and mixed.
    _COUNTED_FROM = 2.0
    # The pseudo-count of a language that has not been seen, and the share from which the
    # likelihood alone decides.
    _PSEUDO_COUNT, _COMMON = 0.02, 0.2
    _MARGIN = 0.1
    _MAX_GROUPS = 256

    def __init__(self) -> None:
        self._counts, self._rows = np.zeros(self._MAX_GROUPS), 0

    def add(self, rivals: np.ndarray, foreign: np.ndarray) -> None:
        """Counts the sides of a batch, given their `rival_number` and their likelihood ratio."""
        counted = rivals[foreign > self._COUNTED_FROM].astype(int)
        self._counts += np.bincount(counted, minlength=self._MAX_GROUPS)
        self._rows += int(np.count_nonzero(rivals))

    def are_foreign(self, rivals: np.ndarray, foreign: np.ndarray) -> np.ndarray:
        """Decides each side by its posterior odds. Its own count is left out of its prior."""
        others = self._counts[rivals.astype(int)] - np.where(foreign > self._COUNTED_FROM, 1, 0)
        share = (others.clip(0) + self._PSEUDO_COUNT) / (self._rows + 1)
        return np.asarray(foreign + np.log(np.minimum(share / self._COMMON, 1)) > self._MARGIN)
