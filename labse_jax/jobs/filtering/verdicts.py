"""What `filter` says about a pair."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Fragment(NamedTuple):
    """A word or value that the other side does not match.

    Attributes:
        side: 0 for the source, and 1 for the target.
        start, end: Its place in that text, as the bounds of a slice.
        text: The word or value.
    """

    side: int
    start: int
    end: int
    text: str


class Verdict(NamedTuple):
    """What `filter` decides about one pair.

    Attributes:
        score: The probability that a person would call the pair valid.
        keep: Whether the pair is kept.
        reason: Why not: a rule, or the likeliest fault. Empty if it is kept.
        mismatch: The words or values that the reason is about, where it is about some.
        matched: For the reason `excluded`, how the pair matches which test sentence.
    """

    score: float
    keep: bool
    reason: str
    mismatch: tuple[Fragment, ...] = ()
    matched: str = ""

    def explanation(self) -> str:
        """Spells out the reason with its words, as in "numbers: 5 mg ≠ 5 g"."""
        if self.matched:
            return f"{self.reason}: {self.matched}"
        if not self.mismatch:
            return self.reason
        source, target = (
            ", ".join(" ".join(x.text.split()) for x in self.mismatch if x.side == side)
            for side in (0, 1)
        )
        return f"{self.reason}: {source or '∅'} ≠ {target or '∅'}"


def fragments_at(spans: np.ndarray, texts: Sequence[str]) -> tuple[Fragment, ...]:
    """Cuts `[2, spans, 2]` spans out of a pair's texts. Empty spans are padding."""
    return tuple(
        Fragment(side, start, end, texts[side][start:end])
        for side, own in enumerate(spans.tolist())
        for start, end in own
        if start < end
    )
