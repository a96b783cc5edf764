"""The United Nations corpus: find an English sentence's translation in the whole pool."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax import storage
from labse_jax.bitext.search import best_matches
from labse_jax.errors import require
from labse_jax.evaluation.report import Encode, Report, TableRow, find_files
from labse_jax.evaluation.retrieval import distinct_sides, embed_to_disk, is_translation
from labse_jax.formats.lines import read_parallel_lines
from labse_jax.formats.reading import Reading
from labse_jax.languages import canonical_language

_PAPER = {"es": 91.1, "fr": 88.3, "ru": 90.8, "zh": 87.7, "ar": None}
_PAPER_POOL = 9_500_000


@dataclass(frozen=True)
class UnCorpus:
    """`stem.en`, and `stem.xx` for each of the languages."""

    stem: str
    languages: list[str]


def read(data: str, languages: Sequence[str] = ()) -> list[UnCorpus]:
    wanted = [canonical_language(code) for code in languages] or list(_PAPER)
    corpora = []
    for english in find_files(data, "*.en"):
        stem = english.removesuffix(".en")
        if present := [code for code in wanted if storage.exists(f"{stem}.{code}")]:
            corpora.append(UnCorpus(stem, present))
    require(corpora, f"{data} has no .en file with a {' or '.join(wanted)} file beside it")
    return corpora


def _distinct_pairs(stem: str, language: str) -> tuple[list[str], list[str], np.ndarray]:
    lines = read_parallel_lines(f"{stem}.en", f"{stem}.{language}", Reading())
    english, pool, pairs = distinct_sides(
        (left, right) for _, left, right in lines if left and right
    )
    require(len(pairs), f"{stem}.{language} is empty")
    return english, pool, pairs


def evaluate(corpora: list[UnCorpus], encode: Encode) -> Report:
    rows: list[TableRow] = []
    embedded: list[str] = []
    for corpus in corpora:
        for language in corpus.languages:
            english, pool, pairs = _distinct_pairs(corpus.stem, language)
            if english != embedded:
                embedded, queries = english, embed_to_disk(english, encode)
            found, _ = best_matches(queries, embed_to_disk(pool, encode))
            name = os.path.basename(corpus.stem).removeprefix("UNv1.0.")
            rows.append(
                {
                    "set": f"en-{language} {name}",
                    "pool": len(pool),
                    "p_at_1": 100 * float(is_translation(found.nearest, pairs).mean()),
                    "paper": _PAPER.get(language),
                }
            )
    notes = []
    if any(row["pool"] < 0.9 * _PAPER_POOL for row in rows):
        notes.append("The paper's pool is 9.5M sentences; a smaller pool is much easier.")
    return Report("un", "p_at_1", "UN: precision at 1, en to xx", {"sets": rows}, notes)
