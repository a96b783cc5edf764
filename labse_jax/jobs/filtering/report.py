"""Gathers what the filter's page shows, while the rows go by."""

import collections
import random
from typing import Any

import numpy as np

from labse_jax.bitext.selection import kept_by_threshold
from labse_jax.formats.source_rows import Texts
from labse_jax.jobs.filtering.verdicts import Verdict

_EXAMPLES, _SAMPLE, _QUANTILES = 5, 2000, 10
MEANINGS = {
    "unreadable": "the row could not be read",
    "empty": "a side has no letters or digits",
    "duplicate": "the pair came before, apart from case, spacing and punctuation",
    "too_long": "a side is longer than any sentence",
    "mojibake": "the text was decoded in the wrong charset",
    "markup": "it holds HTML tags or entities",
    "copy": "one side is, or nearly is, a copy of the other",
    "swapped": "each side is in the other's language",
    "wrong_language": "a side is in another language or script",
    "misaligned": "the sides do not mean the same",
    "omission": "one side says something that the other leaves out",
    "numbers": "numbers or codes differ",
    "names": "names differ",
    "punctuation": "marks or endings differ",
    "tokenisation": "words are glued together or broken",
    "poor_text": "it reads like a menu, keywords or machine translation",
    "over_budget": "better rows filled the budget",
}


class ReasonCounts:
    def __init__(self) -> None:
        self.counts = collections.Counter[str]()
        self._examples = collections.defaultdict[str | None, list[tuple[Verdict, Texts]]](list)
        self._rows, self._random = 0, random.Random(0)

    def add(self, verdict: Verdict, texts: Texts) -> None:
        self._rows += 1
        self.counts[verdict.reason] += 1
        own = (verdict.reason, _EXAMPLES, self.counts[verdict.reason])
        for key, room, seen in (own, (None, _SAMPLE, self._rows)):
            at = seen - 1 if seen <= room else self._random.randrange(seen)
            if at < room:
                self._examples[key][at : at + 1] = [(verdict, texts)]

    def details(self) -> dict[str, Any]:
        sample = sorted(self._examples[None], reverse=True)
        tenths = np.array_split(np.arange(len(sample)), min(_QUANTILES, len(sample)))
        return {
            "reasons": [
                (reason, MEANINGS[reason], count, self._examples[reason])
                for reason, count in self.counts.most_common()
                if reason
            ],
            "quantiles": [
                (
                    f"{rows[0] / len(sample):.0%} to {(rows[-1] + 1) / len(sample):.0%}",
                    [sample[at] for at in rows[:: -(-len(rows) // _EXAMPLES)]],
                )
                for rows in tenths
            ],
        }


def curve(scores: np.ndarray, good: np.ndarray) -> list[tuple[float, float]]:
    """Recall and precision, at up to 200 thresholds."""
    _, kept, hits = kept_by_threshold(scores, good)
    return list(zip(hits / good.sum(), hits / kept, strict=True))[:: -(-len(kept) // 200)]
