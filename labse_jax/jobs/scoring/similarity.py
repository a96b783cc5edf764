"""Scores pairs with an encoder: by their cosine, or by a margin over their neighbours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax.bitext.margins import margin_score, neighbourhood
from labse_jax.errors import require
from labse_jax.formats.vector_files import Vectors
from labse_jax.jobs.bitext.deduplication import deduplicate
from labse_jax.jobs.bitext.embedding import Cosines, WordMatches, plan_embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.neighbours import Neighbours, Search
from labse_jax.jobs.bitext.options import WrittenPairs
from labse_jax.jobs.bitext.report import score_name
from labse_jax.jobs.scoring.corpora import PairCorpus
from labse_jax.jobs.scoring.options import ScoreOptions, ScoreSettings
from labse_jax.jobs.scoring.run import score_and_select
from labse_jax.languages import UNKNOWN
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.stages import Stage


@dataclass(frozen=True)
class SimilarityScorer:
    """The `PairScorer` of the `score` command."""

    settings: ScoreSettings

    @property
    def name(self) -> str:
        """What the report calls the score."""
        return "word match" if self.settings.match_words else score_name(self.settings.margin)

    @property
    def is_directed(self) -> bool:
        """A word match depends on which side is the translation."""
        return self.settings.match_words

    def __call__(self, corpora: Sequence[PairCorpus], workspace: Workspace) -> None:
        """Sets each corpus's scores, by the method that the settings name."""
        if self.settings.margin == "absolute":
            _score_pairwise(
                corpora, WordMatches if self.settings.match_words else Cosines, workspace
            )
            return
        for corpus in corpora:
            _score_by_margin(corpus, self.settings.margin, Search.of(self.settings), workspace)


def _score_pairwise(
    corpora: Sequence[PairCorpus], task_type: type[Cosines], workspace: Workspace
) -> None:
    """Scores each pair by itself, with a task for each batch."""
    tasks = {
        corpus: [
            task_type.plan(corpus.pairs(rows), workspace.encoder, workspace.folder)
            for rows in corpus.complete_batches()
        ]
        for corpus in corpora
    }
    workspace.run([Stage("Scoring", " pairs", [task for own in tasks.values() for task in own])])
    for corpus, own in tasks.items():
        corpus.set_scores([task.result() for task in own])


def _score_by_margin(corpus: PairCorpus, margin: str, search: Search, workspace: Workspace) -> None:
    """Compares each pair's cosine with the mean cosines of its sentences' nearest neighbours.

    This is the margin score of Artetxe and Schwenk (2019), with neighbours from the same corpus.
    """
    if not corpus.complete.any():
        corpus.set_scores([])
        return
    sides = deduplicate(corpus.sides, workspace)
    require(
        max(map(len, sides)) > 1,
        "there is one distinct pair, which leaves a margin nothing to compare with; "
        "use --margin absolute",
    )
    parts, embedding = plan_embedding([side.all_texts() for side in sides], workspace)
    neighbours = Neighbours(parts, search, workspace.folder)
    workspace.run([embedding, *neighbours.stages])
    source_means, target_means = map(neighbourhood, neighbours.results())
    source_vectors, target_vectors = map(Vectors, parts)
    source_of_row, target_of_row = (side.sentence_of_each_row() for side in sides)
    batches = []
    for rows in corpus.complete_batches():
        sources, targets = source_of_row[rows], target_of_row[rows]
        left, right = source_vectors.take(sources), target_vectors.take(targets)
        cosines = np.vecdot(unit_rows(left), unit_rows(right))
        batches.append(margin_score(margin, cosines, source_means[sources], target_means[targets]))
    corpus.set_scores(batches)


def score_texts(
    pairs: Iterable[Sequence[str]], settings: ScoreSettings, workspace: Workspace
) -> np.ndarray:
    """Scores pairs in memory, as one corpus."""
    corpus = PairCorpus((UNKNOWN, UNKNOWN), workspace.folder)
    for texts in pairs:
        corpus.add(texts)
    corpus.flush()
    SimilarityScorer(settings)([corpus], workspace)
    return corpus.scores


def score_files(options: ScoreOptions) -> WrittenPairs:
    """Runs the `score` command."""
    return score_and_select(options, options, SimilarityScorer(options))
