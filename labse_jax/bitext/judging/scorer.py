"""Scores measured pairs, with the model that suits their encoder."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.judging.measuring import BROKEN, cosine_levels, is_labse, with_cosines
from labse_jax.bitext.judging.model import PairModel, imitating, refitted
from labse_jax.bitext.selection import RatedScores, as_written
from labse_jax.bitext.weights import Features, shipped
from labse_jax.errors import require
from labse_jax.inference.text_embedder import TextEmbedder

log = logging.getLogger(__name__)


class ScoredBatch(NamedTuple):
    """`reasons` holds the rule that a row breaks, or else the strongest evidence against it."""

    scores: np.ndarray
    reasons: np.ndarray
    passes: np.ndarray
    words: np.ndarray


def _has_close_pairs(tables: Sequence[Callable[[], Features]]) -> bool:
    """In the languages that LaBSE knows, a tenth of even a crawl's cosines exceed 0.88."""
    first = (table for read in tables[:1] if "cosine" in (table := read()))
    cosines = [x for table in first for x in table["cosine"][table["rule"] == 0]]
    return len(cosines) < 100 or bool(np.quantile(cosines, 0.9) > 0.85)


class Scorer:
    def __init__(self, embedder: TextEmbedder, tables: Sequence[Callable[[], Features]]) -> None:
        knows = is_labse(embedder)
        self.model = PairModel.of(shipped("filter"), "labse" if knows else "any")
        self._levels = None if knows else cosine_levels(read() for read in tables)

        if knows and not _has_close_pairs(tables):
            log.warning(
                "Hardly a pair is close. Either few are translations, or the model knows one of "
                "the languages poorly and good pairs will be lost; --rated corrects for that"
            )

    @property
    def is_calibrated(self) -> bool:
        return self._levels is None or self.model.refit is not None

    def _columns(self, table: Features) -> np.ndarray:
        if "cosine" not in table:
            return np.zeros((len(table["rule"]), len(self.model.names)))
        return self.model.columns(with_cosines(table, self._levels))

    def refit(self, table: Features, good: np.ndarray) -> RatedScores:
        """Returns the rated pairs' scores, each by a fit that did not see it."""
        passes, scores = table["rule"] == 0, np.zeros(len(good))
        require(
            len(set(good[passes])) == 2,
            "--rated needs both good and bad pairs among those that break no rule",
        )
        refit, scores[passes] = refitted(self.model, self._columns(table)[passes], good[passes])
        self.model = dataclasses.replace(self.model, refit=refit)
        return RatedScores(scores, good, passes)

    def imitate(self, table: Features, odds: np.ndarray) -> np.ndarray:
        """Fits the scores to another model's log `odds`. Returns each pair's pull on its own."""
        refit, pulls = imitating(self.model, self._columns(table), odds)
        self.model = dataclasses.replace(self.model, refit=refit)
        return pulls

    def __call__(self, table: Features) -> ScoredBatch:
        columns, rules = self._columns(table), table["rule"].astype(int)
        by_rule = np.array([shipped("filter")["rules"].get(name, 0) for name in BROKEN])[rules]
        scores = np.where(rules, by_rule, self.model.chances(columns))
        reasons = np.where(rules, np.array(BROKEN)[rules], self.model.reasons(columns))
        return ScoredBatch(as_written(scores), reasons, rules == 0, table["words"])
