"""All of a pair's judgement that needs no encoder. Large batches are spread over the cores."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import joblib
import numpy as np

from labse_jax.bitext.defaults import RULES
from labse_jax.bitext.judging.duplicates import pair_hash
from labse_jax.bitext.judging.language_evidence import rival_number
from labse_jax.bitext.judging.mismatches import locate
from labse_jax.bitext.judging.pair import JudgedPair
from labse_jax.bitext.judging.rules import first_broken_rule
from labse_jax.bitext.judging.text_features import text_features
from labse_jax.bitext.weights import Features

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


class TextTable(NamedTuple):
    """The `TextRow`s of many pairs, as columns.

    Attributes:
        features: Their values, `value_spans`, and `wording_hash`, which identifies the two texts
            apart from their case, spacing and punctuation.
        encoder_texts: For each pair, its two sides, or nothing if it breaks a rule.
    """

    features: Features
    encoder_texts: list[Sequence[str]]


def _text_row(pair: JudgedPair, without: Collection[str]) -> TextRow:
    """Applies the rules to a pair, and computes its features if it passes."""
    texts = [side.given for side in pair.sides]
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


def _chunk_table(
    pairs: Sequence[Sequence[str] | str], languages: Sequence[str], without: Collection[str]
) -> TextTable:
    """Computes a part of `text_table`, in this process."""
    judged = iter(JudgedPair.many([x for x in pairs if not isinstance(x, str)], languages))
    rows, wordings = [], []
    for texts in pairs:
        if isinstance(texts, str):
            rows.append(TextRow({"rule": BROKEN.index(texts)}, locate(((), ()), ("", ""))))
            wordings.append(0)
        else:
            pair = next(judged)
            rows.append(_text_row(pair, without))
            wordings.append(pair_hash(side.wording for side in pair.sides))
    table = as_table([row.values for row in rows])
    table["value_spans"] = np.array([row.value_spans for row in rows])
    table["wording_hash"] = np.array(wordings, np.uint64)
    return TextTable(table, [row.encoder_texts for row in rows])


def text_table(
    pairs: Sequence[Sequence[str] | str], languages: Sequence[str], without: Collection[str] = ()
) -> TextTable:
    """Applies the rules to pairs, and computes the text features of those that pass.

    That is pure Python, so many pairs go to worker processes.

    Args:
        pairs: Two texts each, or the name of a rule that the row is known to break.
        languages: Those of the two sides.
        without: The rules that are switched off.
    """
    chunks = [pairs[start : start + _CHUNK_ROWS] for start in range(0, len(pairs), _CHUNK_ROWS)]
    processes = min(joblib.cpu_count(), _MAX_PROCESSES) if len(pairs) >= _MIN_PARALLEL_ROWS else 1
    calls = (joblib.delayed(_chunk_table)(chunk, languages, without) for chunk in chunks)
    parts = joblib.Parallel(processes)(calls)
    texts = [own for part in parts for own in part.encoder_texts]
    return TextTable(stack_tables([part.features for part in parts]), texts)


def as_table(rows: Sequence[Mapping[str, float]]) -> Features:
    """Turns rows of named values into float32 columns. What a row lacks is 0."""
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return {name: np.array([row.get(name, 0) for row in rows], np.float32) for name in names}


def stack_tables(tables: Sequence[Features]) -> Features:
    """Puts tables one below another. Where one lacks a column, its rows are 0 in that."""
    names = dict.fromkeys(itertools.chain.from_iterable(tables))
    zeros = [np.zeros(len(next(iter(table.values()))), np.float32) for table in tables]
    return {
        name: np.concatenate([x.get(name, own) for x, own in zip(tables, zeros, strict=True)])
        for name in names
    }
