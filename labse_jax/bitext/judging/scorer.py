"""Scores tables of features, with the classifier that suits their encoder."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from labse_jax.bitext.judging import refitting
from labse_jax.bitext.judging.corpus_statistics import CorpusStatistics
from labse_jax.bitext.judging.language_evidence import ForeignShares
from labse_jax.bitext.judging.model import PairModel
from labse_jax.bitext.judging.text_rows import BROKEN, stack_tables
from labse_jax.bitext.selection import RatedScores, as_written
from labse_jax.bitext.weights import Features
from labse_jax.errors import require

Languages = tuple[str, ...]
# The statistics of a language pair come from about this many of its rows, spread over the corpus.
_SAMPLE_ROWS = 20_000
_SAMPLED = ("cosine", "unrelated", "length_ratio", "familiarity")
# A row under the threshold for clean text is plain junk. Clean text has up to the first share of
# that, and a crawl at least the second. Both were chosen by cross-validation over languages.
_JUNK_SHARES = (0.03, 0.07)
# The prior: a corpus is taken to have begun with so many rows of a crawl.
_PRIOR_ROWS = 20


class ScoredBatch(NamedTuple):
    """The scores of a table's rows.

    Attributes:
        scores: Each row's probability of being valid.
        reasons: The rule that it breaks, or else its likeliest fault.
        passes: Whether it breaks no rule.
        spans: `[rows, 2, MAX_SHOWN, 2]` where the words or values are that the reason is about.
    """

    scores: np.ndarray
    reasons: np.ndarray
    passes: np.ndarray
    spans: np.ndarray

    def reject(self, rows: np.ndarray, rule: str) -> None:
        """Marks rows as breaking a rule that only the whole corpus can show."""
        self.scores[rows], self.reasons[rows], self.passes[rows], self.spans[rows] = (
            0,
            rule,
            False,
            0,
        )


def default_threshold(
    model: PairModel, batches: Iterable[ScoredBatch], is_sample: bool = False
) -> float:
    """Chooses a corpus's threshold by its share of plain junk, as a prior on its other rows.

    Where there is hardly any, a middling score is more often a free translation than a fault. Rows
    that break a rule do not count: untranslated strings say nothing about the translated ones.
    If the batches are only a sample, a standard error is added, so that a crawl is seldom taken for
    clean text.
    """
    junk, rows = _PRIOR_ROWS * _JUNK_SHARES[1], _PRIOR_ROWS
    for batch in batches:
        junk += int((batch.scores[batch.passes] < model.thresholds[0]).sum())
        rows += int(batch.passes.sum())
    if is_sample:
        junk += junk**0.5
    return round(float(np.exp(np.interp(junk / rows, _JUNK_SHARES, np.log(model.thresholds)))), 2)


class Scorer:
    """A classifier, the statistics of each language pair, and any correction that was fitted."""

    def __init__(
        self,
        model: PairModel,
        tables: Iterable[tuple[Languages, Features]],
        batches: int,
        checks_languages: bool = True,
    ) -> None:
        """Makes one pass over a corpus, to estimate the statistics of each language pair.

        Args:
            model: The classifier.
            tables: The corpus's features, a batch at a time.
            batches: How many of those there are.
            checks_languages: False for a sample of rows whose languages have been checked.
        """
        self.model, self._correction = model, np.empty(0)
        self._checks_languages = checks_languages
        self._shares = defaultdict[tuple[Languages, int], ForeignShares](ForeignShares)
        samples = defaultdict[Languages, list[Features]](list)
        for languages, table in tables:
            for side in (0, 1) if "rival_0" in table else ():
                self._shares[languages, side].add(table[f"rival_{side}"], table[f"foreign_{side}"])
            rows = np.flatnonzero(table["rule"] == 0)
            if len(rows):
                rows = rows[:: len(rows) * batches // _SAMPLE_ROWS + 1]
                samples[languages].append({x: table[x][rows] for x in _SAMPLED if x in table})
        self.statistics = {
            languages: CorpusStatistics.estimate(stack_tables(own))
            for languages, own in samples.items()
        }

    def in_context(self, table: Features, languages: Languages) -> Features:
        """Adds the features that need the corpus, and rejects the sides it shows to be foreign."""
        if "cosine" not in table:
            return table
        rule = table["rule"].copy()
        for side in (0, 1) if self._checks_languages and "rival_0" in table else ():
            evidence = table[f"rival_{side}"], table[f"foreign_{side}"]
            is_foreign = self._shares[languages, side].are_foreign(*evidence)
            rule[is_foreign & (rule == 0)] = BROKEN.index("wrong_language")
        passing = {name: table[name][table["rule"] == 0] for name in _SAMPLED if name in table}
        statistics = self.statistics.get(languages) or CorpusStatistics.estimate(passing)
        return {**table, **statistics.features(table), "rule": rule}

    def _design_and_reasons(self, table: Features) -> tuple[np.ndarray, np.ndarray]:
        """Runs the classifier, and returns a correction's design matrix and each row's fault."""
        inputs = self.model.standardise(table)
        logits, reasons = self.model.predict(inputs)
        return refitting.design_matrix(logits, inputs), reasons

    def __call__(self, table: Features) -> ScoredBatch:
        """Scores a table that is `in_context`. A row that breaks a rule gets that rule's score."""
        rules = table["rule"].astype(int)
        scores = np.array([self.model.rule_scores.get(name, 0.0) for name in BROKEN])[rules]
        reasons, passes = np.array(BROKEN, object)[rules], rules == 0
        if passes.any():
            design, faults = self._design_and_reasons(table)
            logits = design @ self._correction if len(self._correction) else design[:, 1]
            scores[passes], reasons[passes] = expit(logits[passes]), faults[passes]
        is_unrelated = passes & (table.get("stopped_early", 0) > 0)
        scores[is_unrelated], reasons[is_unrelated] = 0, "misaligned"
        spans = table["value_spans"].copy()
        is_about_words = passes & np.isin(reasons, ["omission", "names", "meaning", "misaligned"])
        # A number that the lexicon does not know is among the words too.
        is_about_words |= passes & (reasons == "numbers") & ~spans.any(axis=(1, 2, 3))
        spans[is_about_words] = table["word_spans"][is_about_words]
        spans[np.isin(reasons, ["wrong_language", "tokenisation", "poor_text"])] = 0
        return ScoredBatch(as_written(scores), reasons, passes, spans)

    def refit(self, table: Features, good: np.ndarray) -> RatedScores:
        """Fits the correction to rated pairs, and returns their cross-validated scores."""
        passes, scores = table["rule"] == 0, np.zeros(len(good))
        require(
            len(set(good[passes])) == 2,
            "--rated needs both good and bad pairs among those that break no rule",
        )
        design, _ = self._design_and_reasons(table)
        self._correction, scores[passes] = refitting.fit_to_ratings(design[passes], good[passes])
        return RatedScores(scores, good, passes, np.ones(len(good)))

    def imitate(self, table: Features, teacher_logits: np.ndarray) -> np.ndarray:
        """Fits the correction to a teacher's logits. Returns each row's pull on its own logit."""
        design, _ = self._design_and_reasons(table)
        self._correction, pulls = refitting.fit_to_teacher(design, teacher_logits)
        return pulls


def take_rows(table: Features, rows: np.ndarray) -> Features:
    """Selects rows of a table."""
    return {name: column[rows] for name, column in table.items()}
