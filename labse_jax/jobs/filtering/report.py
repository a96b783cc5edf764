"""Gathers what the filter's page shows, while the rows go by."""

import collections
import math
import random
from typing import Any, Generic, TypeVar

import numpy as np

from labse_jax.bitext.selection import RatedScores, precision_recall_curve
from labse_jax.formats.source_rows import Texts
from labse_jax.jobs.filtering.verdicts import Verdict

_EXAMPLES, _SAMPLE, _QUANTILES = 5, 2000, 10
MEANINGS = {
    "unreadable": "the row could not be read",
    "empty": "a side has no letters or digits",
    "duplicate": "a kept row is the same, apart from case, spacing and punctuation",
    "near_duplicate": "a kept row is the same, apart from numbers or a few letters",
    "excluded": "a side copies, nearly copies or translates a sentence of --exclude",
    "too_long": "a side is longer than any sentence",
    "mojibake": "the text was decoded in the wrong charset",
    "markup": "a tag of one side is missing from the other",
    "placeholders": "a variable such as %d or {name} is missing or changed",
    "addresses": "a URL or e-mail address differs",
    "copy": "one side is, or nearly is, a copy of the other",
    "swapped": "each side is in the other's language",
    "wrong_language": "a side is in another language or script",
    "misaligned": "the sides do not mean the same",
    "omission": "one side says something that the other leaves out",
    "numbers": "quantities or codes differ",
    "names": "names differ",
    "meaning": "a word is replaced, or a negation is missing",
    "tokenisation": "words are glued together or broken",
    "poor_text": "it reads like a menu, keywords or machine translation",
    "over_budget": "better rows filled the budget",
}


Item = TypeVar("Item")
Example = tuple[Verdict, Texts]
# Each text as consecutive pieces, with whether each is highlighted.
MarkedExample = tuple[Verdict, list[list[tuple[str, bool]]]]


class Reservoir(Generic[Item]):
    """A uniform sample of a stream, by reservoir sampling (Vitter's algorithm R)."""

    def __init__(self, size: int, generator: random.Random) -> None:
        self.items: list[Item] = []
        self._size, self._seen, self._generator = size, 0, generator

    def add(self, item: Item) -> None:
        """Offers the stream's next item, which is kept with probability size / seen."""
        self._seen += 1
        if self._seen <= self._size:
            self.items.append(item)
        elif (at := self._generator.randrange(self._seen)) < self._size:
            self.items[at] = item


def _marked(verdict: Verdict, texts: Texts) -> MarkedExample:
    """Cuts an example's texts into pieces, so that the page can highlight what does not match."""
    sides = []
    for side, text in enumerate(texts):
        pieces, done = [], 0
        for fragment in verdict.mismatch:
            if fragment.side == side and fragment.start >= done:
                pieces += [(text[done : fragment.start], False), (fragment.text, True)]
                done = fragment.end
        sides.append([*pieces, (text[done:], False)])
    return verdict, sides


class VerdictTally:
    """Counts the rows by reason, and samples them for the report. Kept rows have the reason ""."""

    def __init__(self) -> None:
        self.counts = collections.Counter[str]()
        generator = random.Random(0)
        self._all = Reservoir[Example](_SAMPLE, generator)
        self._by_reason = collections.defaultdict[str, Reservoir[Example]](
            lambda: Reservoir(_EXAMPLES, generator)
        )

    def add(self, verdict: Verdict, texts: Texts) -> None:
        """Counts one row, and offers it to both samples."""
        self.counts[verdict.reason] += 1
        self._by_reason[verdict.reason].add((verdict, texts))
        self._all.add((verdict, texts))

    def examples(self) -> dict[str, Any]:
        """Returns the page's examples: a few for each reason, and for each decile of the scores."""
        reasons = [
            (reason, MEANINGS[reason], count, [_marked(*x) for x in self._by_reason[reason].items])
            for reason, count in self.counts.most_common()
            if reason
        ]
        sample, quantiles = sorted(self._all.items, reverse=True), []
        for rows in np.array_split(np.arange(len(sample)), min(_QUANTILES, len(sample))):
            name = f"{rows[0] / len(sample):.0%} to {(rows[-1] + 1) / len(sample):.0%}"
            step = math.ceil(len(rows) / _EXAMPLES)
            quantiles.append((name, [_marked(*sample[at]) for at in rows[::step]]))
        return {"reasons": reasons, "quantiles": quantiles}


def precision_recall_points(rated: RatedScores) -> list[tuple[float, float]]:
    """Returns recall and precision on the rated pairs, at up to 200 thresholds."""
    _, kept, hits = precision_recall_curve(rated.scores, rated.good, rated.weights)
    points = list(zip(hits / hits[-1], hits / kept, strict=True))
    return points[:: math.ceil(len(points) / 200)]
