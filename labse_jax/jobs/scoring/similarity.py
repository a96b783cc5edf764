"""Scores pairs with an encoder: by their cosine, or by a margin over their neighbours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax.bitext.margins import margin_score, neighbourhood
from labse_jax.errors import require
from labse_jax.formats.vector_files import Vectors
from labse_jax.jobs.bitext.embedding import Cosines, WordMatches, embedded, embedding_stage
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.neighbours import Neighbours, Search
from labse_jax.jobs.bitext.options import WrittenPairs
from labse_jax.jobs.bitext.report import score_name
from labse_jax.jobs.scoring.options import ScoreOptions, Similarity
from labse_jax.jobs.scoring.run import ScoredRows, score
from labse_jax.languages import UNKNOWN
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.stages import Stage


@dataclass(frozen=True)
class SimilarityScorer:
    how: Similarity

    @property
    def name(self) -> str:
        return "word match" if self.how.match_words else score_name(self.how.margin)

    def __call__(self, corpora: Sequence[ScoredRows], job: Workspace) -> None:
        if self.how.margin == "absolute":
            _score_each(corpora, WordMatches if self.how.match_words else Cosines, job)
            return
        for corpus in corpora:
            _score_by_margin(corpus, self.how.margin, Search.of(self.how), job)


def _score_each(corpora: Sequence[ScoredRows], kind: type[Cosines], job: Workspace) -> None:
    tasks = [
        [kind.of(corpus.pairs(rows), job.encoder, job.folder) for rows in corpus.in_batches()]
        for corpus in corpora
    ]
    job.run([Stage("Scoring", " pairs", [task for own in tasks for task in own])])
    for corpus, own in zip(corpora, tasks, strict=True):
        corpus.set_scores([task.result() for task in own])


def _score_by_margin(corpus: ScoredRows, margin: str, search: Search, job: Workspace) -> None:
    if not corpus.complete.any():
        corpus.set_scores([])
        return
    require(
        max(len(side.distinct.first_rows) for side in corpus.sides) > 1,
        "there is one distinct pair, which leaves a margin nothing to compare with; "
        "use --margin absolute",
    )
    made = [embedded(side.distinct_texts(), job.encoder, job.folder) for side in corpus.sides]
    parts, tasks = zip(*made, strict=True)
    neighbours = Neighbours(parts, search, job.folder)
    job.run([embedding_stage(tasks[0] + tasks[1]), *neighbours.stages])
    around_sources, around_targets = map(neighbourhood, neighbours.results())
    source_vectors, target_vectors = map(Vectors, parts)
    batches = []
    for rows in corpus.in_batches():
        sources, targets = (side.distinct.of_row[rows] for side in corpus.sides)
        cosines = np.vecdot(
            unit_rows(source_vectors.take(sources)), unit_rows(target_vectors.take(targets))
        )
        batches.append(
            margin_score(margin, cosines, around_sources[sources], around_targets[targets])
        )
    corpus.set_scores(batches)


def score_texts(pairs: Iterable[Sequence[str]], how: Similarity, job: Workspace) -> np.ndarray:
    rows = ScoredRows((UNKNOWN, UNKNOWN), job)
    for texts in pairs:
        rows.add(texts)
    SimilarityScorer(how)([rows], job)
    return rows.scores


def score_files(options: ScoreOptions) -> WrittenPairs:
    """Runs the `score` command."""
    return score(options, options, SimilarityScorer(options))
