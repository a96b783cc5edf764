"""Decides whether a line of Korean ended at a space.

Korean has spaces between words, yet browsers break its lines between any two syllables, and do
not draw the space where they break at one. A naive Bayes classifier on the two syllables decides,
trained on the insides of the document's own lines.
"""

import math
from collections import Counter
from collections.abc import Sequence

import regex

_SYLLABLE_PAIR = regex.compile(r"([가-힣])(?=( ?)([가-힣]))")
# Particles and verb endings, which end most words, and the syllables of those that begin none.
# They stand in for the counts that a short document lacks.
_FINAL_SYLLABLES = "은는을를의에로와과도고며면한된할될던게서가이"
_BOUND_SYLLABLES = "은는을를에로와과며면던게서습니다했었았됩으"
# Korean words have about three syllables, so a space follows about a third of them.
_SPACE_RATE = 0.3
# A program that breaks only at spaces has most of its breaks classified as spaces, and one that
# breaks anywhere about a third.
_BREAKS_ONLY_AT_SPACES = 0.6


def is_syllable(character: str) -> bool:
    return "가" <= character <= "힣"


class KoreanSpacing:
    """The spacing of one document.

    Args:
        text: Its lines, joined by line feeds.
        breaks: The syllables before and after each line end that falls between two.
    """

    def __init__(self, text: str, breaks: Sequence[tuple[str, str]]) -> None:
        # Keyed by the two syllables, either of which may be "", and by whether a space is between.
        self._counts: Counter[tuple[str, str, bool]] = Counter()
        for left, space, right in _SYLLABLE_PAIR.findall(text) if breaks else ():
            for before, after in ((left, right), (left, ""), ("", right)):
                self._counts[before, after, bool(space)] += 1
        for syllable in _FINAL_SYLLABLES:
            self._counts[syllable, "", True] += 3
        for syllable in _BOUND_SYLLABLES:
            self._counts["", syllable, False] += 6
        spaces = [pair for pair in breaks if self._probability(*pair) > 0.5]
        self._breaks_only_at_spaces = len(spaces) > _BREAKS_ONLY_AT_SPACES * len(breaks)

    def has_space(self, left: str, right: str) -> bool:
        return self._breaks_only_at_spaces or self._probability(left, right) > 0.5

    def _probability(self, left: str, right: str) -> float:
        after_left = self._smoothed(left, "", _SPACE_RATE)
        before_right = self._smoothed("", right, _SPACE_RATE)
        logit = _logit(after_left) + _logit(before_right) - _logit(_SPACE_RATE)
        return self._smoothed(left, right, 1 / (1 + math.exp(-logit)))

    def _smoothed(self, left: str, right: str, prior: float) -> float:
        """The share of spaces in a context, with the prior counted as one more observation."""
        spaces, others = self._counts[left, right, True], self._counts[left, right, False]
        return (spaces + prior) / (spaces + others + 1)


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
