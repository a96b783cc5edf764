"""What a language pair's rows say together: its usual length ratio, and what the encoder is worth.

A cosine of 0.4 is a misalignment in German and a good translation in Santali. So the classifier is
told what a true translation can be expected to score, and has learnt to lean on lengths and numbers
where that is little.
"""

from typing import NamedTuple

import numpy as np

from labse_jax.bitext.weights import Features

# From this expected cosine on, LaBSE knows a language in full. Clipping there keeps a corpus's
# share of junk out of the feature. At the lower one, translations are like unrelated sentences.
_WELL_KNOWN, _UNKNOWN = 0.85, 0.2
# Even in a crawl, this quantile of the cosines lies among the true translations.
_TOP_QUANTILE = 0.8
# Set by judgement: how many rows weigh as much as the prior, in each shrinkage estimate.
_PRIOR_ROWS = 6
# Standard deviations of unrelated pairs' cosines by which an encoder that knows both languages
# sets translations apart. Set by judgement.
_FULL_SEPARATION = 6


class CorpusStatistics(NamedTuple):
    """Estimates from the rows of one language pair that break no rule.

    Attributes:
        length_ratio: The usual log ratio of the sides' lengths.
        unrelated: The median cosine of unrelated sentences.
        translated: The cosine that a true translation can be expected to have.
        trust: From 0 to 1, how much the encoder's opinion is worth.
    """

    length_ratio: float = 0.0
    unrelated: float = 0.0
    translated: float = 1.0
    trust: float = 0.0

    @classmethod
    def estimate(cls, sample: Features) -> "CorpusStatistics":
        """Estimates from a sample of any size, shrinking towards no knowledge where it is small.

        LaBSE's rows have a `familiarity`: the cosine that a probe expects from each side alone.
        That tells a language that it lacks from a corpus of junk, even in one row. Other encoders
        have only the corpus to go by.
        """
        cosines = sample["cosine"]
        if not len(cosines):
            return cls()
        weight = len(cosines) / (len(cosines) + _PRIOR_ROWS)
        better_half = cosines >= np.median(cosines)
        length_ratio = weight * float(np.median(sample["length_ratio"][better_half]))
        unrelated, top = (
            float(np.median(sample["unrelated"])),
            float(np.quantile(cosines, _TOP_QUANTILE)),
        )
        if "familiarity" in sample:
            expected = max(float(np.median(sample["familiarity"])), top - 0.07)
            translated = float(np.clip(expected, _UNKNOWN, _WELL_KNOWN))
            trust = (translated - _UNKNOWN) / (_WELL_KNOWN - _UNKNOWN)
            return cls(length_ratio, unrelated, translated, trust)
        # A few rows tell no spread, which is at least about a twelfth of what is left above them.
        spread = max(float(sample["unrelated"].std()), (1 - unrelated) / 12, 1e-6)
        trust = float(np.clip(weight * (top - unrelated) / spread / _FULL_SEPARATION, 0, 1))
        return cls(length_ratio, unrelated, max(top, unrelated + spread), trust)

    def features(self, table: Features) -> Features:
        """Computes the features that relate each row to these statistics."""
        gap = abs(table["length_ratio"] - self.length_ratio)
        relative = (table["cosine"] - self.unrelated) / (self.translated - self.unrelated + 1e-6)
        features = {
            "trust": np.full_like(gap, self.trust),
            "length_gap": gap,
            # Lengths differ by about the root of their size (Gale and Church, 1993).
            "length_deviation": np.log1p(gap * np.exp(table["length"] / 2)),
        }
        if "familiarity" in table:
            features["cosine_shortfall"] = self.trust * (self.translated - table["cosine"])
        else:
            features["cosine_shortfall"] = self.trust * (1 - relative).clip(-0.5, 1.5)
        return features
