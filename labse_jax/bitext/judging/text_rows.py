"""All of a pair's judgement that needs no encoder. Large batches are spread over the cores."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import joblib
import numpy as np

from labse_jax.bitext.defaults import RULES
from labse_jax.bitext.judging.language_evidence import rival_number
from labse_jax.bitext.judging.mismatches import locate
from labse_jax.bitext.judging.pair import JudgedPair
from labse_jax.bitext.judging.rules import first_broken_rule
from labse_jax.bitext.judging.text_features import text_features

BROKEN = ("", "unreadable", *RULES)
# A process takes a second or two to start, so fewer rows than this are done here.
_MIN_PARALLEL_ROWS = 4096
# Each further process holds a language identifier of its own.
_MAX_PROCESSES, _CHUNK_ROWS = 16, 256


class TextRow(NamedTuple):
    """What the text alone says about a pair.

    Attributes:
        values: The number of the rule that it breaks, its language evidence, and its features.
        value_spans: Where the values are that do not match.
        encoder_texts: Its two sides for the encoder, if it breaks no rule.
    """

    values: dict[str, float]
    value_spans: np.ndarray
    encoder_texts: Sequence[str] = ()


def text_row(
    texts: Sequence[str] | str, languages: Sequence[str], without: Collection[str]
) -> TextRow:
    """Applies the rules to two texts, and computes their features if they pass.

    In place of the texts may stand the name of a rule that the row is known to break.
    """
    if isinstance(texts, str):
        return TextRow({"rule": BROKEN.index(texts)}, locate(((), ()), ("", "")))
    pair = JudgedPair(texts, languages)
    rule, mismatch = first_broken_rule(pair, without)
    values: dict[str, float] = {"rule": BROKEN.index(rule)}
    if rule in ("", "wrong_language", "numbers") and "wrong_language" not in without:
        for side, evidence in enumerate(pair.languages):
            values[f"rival_{side}"] = rival_number(evidence)
            values[f"foreign_{side}"] = evidence.foreign
    if rule:
        return TextRow(values, locate(mismatch, texts))
    spans = locate(pair.unmatched_quantities(), texts)
    return TextRow(values | text_features(pair), spans, pair.encoder_texts())


def _rows_here(
    pairs: Sequence[Sequence[str] | str], languages: Sequence[str], without: Collection[str]
) -> list[TextRow]:
    """Runs `text_row` on each pair, in this process."""
    return [text_row(texts, languages, without) for texts in pairs]


def text_rows(
    pairs: Sequence[Sequence[str] | str], languages: Sequence[str], without: Collection[str]
) -> list[TextRow]:
    """Runs `text_row` on each pair. It is pure Python, so many go to worker processes."""
    if len(pairs) < _MIN_PARALLEL_ROWS:
        return _rows_here(pairs, languages, without)
    chunks = (pairs[start : start + _CHUNK_ROWS] for start in range(0, len(pairs), _CHUNK_ROWS))
    calls = (joblib.delayed(_rows_here)(chunk, languages, without) for chunk in chunks)
    results = joblib.Parallel(min(joblib.cpu_count(), _MAX_PROCESSES))(calls)
    return list(itertools.chain.from_iterable(results))
