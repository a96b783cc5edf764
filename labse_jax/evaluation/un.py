"""The UN corpus: precision at 1 of retrieving an English sentence's translation among all."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from labse_jax import storage
from labse_jax.bitext.search import best_matches
from labse_jax.errors import require
from labse_jax.evaluation.report import Encode, Report, TableRow, find_files
from labse_jax.evaluation.retrieval import RetrievalTask, embed_to_disk, is_translation
from labse_jax.formats.lines import read_parallel_lines
from labse_jax.formats.reading import Reading
from labse_jax.languages import canonical_language

# The LaBSE paper's precision at 1, and the size of its pool.
_PAPER = {"es": 91.1, "fr": 88.3, "ru": 90.8, "zh": 87.7, "ar": None}
_PAPER_POOL = 9_500_000


@dataclass(frozen=True)
class UnCorpus:
    """Line-parallel files: `stem.en`, and `stem.xx` for each of the `languages`."""

    stem: str
    languages: list[str]


def read(data: str, languages: Sequence[str] = ()) -> list[UnCorpus]:
    """Finds each `.en` file under `data` that has translations beside it. No text is read yet."""
    wanted = [canonical_language(code) for code in languages] or list(_PAPER)
    corpora = []
    for english in find_files(data, "*.en"):
        stem = english.removesuffix(".en")
        present = [code for code in wanted if storage.exists(f"{stem}.{code}")]
        if present:
            corpora.append(UnCorpus(stem, present))
    require(corpora, f"{data} has no .en file with a {' or '.join(wanted)} file beside it")
    return corpora


def _read_task(stem: str, language: str) -> RetrievalTask:
    """Reads English as the queries and one language as the pool, without repeats or empty lines."""
    lines = read_parallel_lines(f"{stem}.en", f"{stem}.{language}", Reading())
    task = RetrievalTask.from_rows(
        (english, other) for _, english, other in lines if english and other
    )
    require(len(task.pairs), f"{stem}.{language} is empty")
    return task


def evaluate(corpora: list[UnCorpus], encode: Encode) -> Report:
    """Reports, for each language, how often the nearest neighbour is a true translation."""
    rows: list[TableRow] = []
    queries: list[str] = []
    for corpus in corpora:
        name = os.path.basename(corpus.stem).removeprefix("UNv1.0.")
        for language in corpus.languages:
            task = _read_task(corpus.stem, language)
            # The English side is usually the same for all languages, and is then encoded once.
            if task.queries != queries:
                queries = task.queries
                query_vectors = embed_to_disk(queries, encode)
            matches, _ = best_matches(query_vectors, embed_to_disk(task.pool, encode))
            rows.append(
                {
                    "set": f"en-{language} {name}",
                    "pool": len(task.pool),
                    "p_at_1": 100 * float(is_translation(matches.nearest, task.pairs).mean()),
                    "paper": _PAPER.get(language),
                }
            )
    notes = []
    if any(row["pool"] < 0.9 * _PAPER_POOL for row in rows):
        notes.append("The paper's pool is 9.5M sentences; a smaller pool is much easier.")
    return Report("un", "p_at_1", "UN: precision at 1, en to xx", {"sets": rows}, notes)
