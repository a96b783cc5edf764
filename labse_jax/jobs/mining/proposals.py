"""Under `--screen`: a student searches all the text, and ranks pairs for the teacher to check.

The text is tokenised once. Each static student then embeds those tokens, and scores every
sentence's nearest neighbours again by matching their tokens.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from labse_jax import storage
from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.screened_mining import NO_TOKEN, TokenMatcher, proposal_scores, token_lengths
from labse_jax.bitext.search import Matches
from labse_jax.formats import vector_files
from labse_jax.formats.array_files import ArrayFile, write_arrays
from labse_jax.formats.vector_files import Part, Vectors
from labse_jax.hardware.processors import usable_cores
from labse_jax.inference.static import token_counts
from labse_jax.jobs.bitext.auto_student import initial_counts, text_tokens
from labse_jax.jobs.bitext.deduplication import DistinctSentences
from labse_jax.jobs.bitext.embedding import plan_embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.neighbours import Merge, Neighbours, Search
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.mining.ranked_pairs import RankedPairs
from labse_jax.jobs.mining.retrieval import MarginRule, retrieve_candidates
from labse_jax.tasks.outputs import is_whole_file
from labse_jax.tasks.stages import Advance, Stage, key_of, names_of

# On BUCC's zh-en sample, twice as many neighbours were no better.
_NEIGHBOURS = 8
# A static student sees this many tokens of a sentence. Set by judgement.
_MAX_TOKENS = 128
# Fewer pairs tell less about the ratio of lengths than the whole text does. Set by judgement.
_MIN_PAIRS_FOR_RATIO = 20
# A bound on memory.
_SENTENCES_AT_ONCE = 2048
# More threads than this would wait for Python's lock. Set by judgement.
_MAX_THREADS = 4


class _Tokenise(TextTask):
    """Writes each sentence's token ids as one padded row of int32."""

    OUTPUT = "tokens/{}.raw"
    width = _MAX_TOKENS

    @property
    def part(self) -> Part:
        """Describes the file that the task writes."""
        return Part(self.output, self.size, self.width, "<i4", key=names_of([self.output])[0])

    def run(self, advance: Advance) -> None:
        """Writes the rows."""
        texts, rows = self.items(), np.full((self.size, self.width), NO_TOKEN, "<i4")
        for start in range(0, self.size, _SENTENCES_AT_ONCE):
            batch = texts[start : start + _SENTENCES_AT_ONCE]
            for row, ids in zip(
                rows[start:], text_tokens(self.encoder.embedder(), batch), strict=False
            ):
                row[: len(ids)] = ids[: self.width]
            advance(len(batch))
        storage.write_bytes(self.output, rows.tobytes())


@dataclass(frozen=True)
class _StudentFile:
    """A static student's embeddings of the tokens that occur, with their sorted ids."""

    path: str

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the embeddings, and each token id's row there. `NO_TOKEN` maps to itself."""
        file = ArrayFile(self.path)
        ids = file.read("ids")
        row_of = np.full(ids[-1] + 2, NO_TOKEN, np.int32)
        row_of[ids] = np.arange(len(ids))
        return file.read("embeddings"), row_of


@dataclass(frozen=True)
class _SumTokens:
    """Embeds one part of a side with a static student."""

    tokens: Part
    student: _StudentFile
    width: int
    output: str

    @property
    def size(self) -> int:
        """The number of sentences."""
        return self.tokens.rows

    @property
    def part(self) -> Part:
        """Describes the file of vectors that the task writes."""
        return Part(self.output, self.size, self.width, key=names_of([self.output])[0])

    def run(self, advance: Advance) -> None:
        """Writes the sum of each sentence's token embeddings. The search normalises them."""
        embeddings, row_of = self.student.read()
        rows = row_of[Vectors([self.tokens])[:]]
        counts = token_counts([row[row != NO_TOKEN].tolist() for row in rows], len(embeddings))
        storage.write_bytes(self.output, (counts @ embeddings).astype("<f4").tobytes())
        advance(self.size)


@dataclass(frozen=True)
class _Rescore(Merge):
    """Stands in for a `Merge`, with `proposal_scores` in place of its neighbours' cosines.

    Attributes:
        by_cosine: That merge.
        start: The number of its first sentence.
        tokens: Those of its own side, and those of the other.
        student: Gives the token embeddings.
        log_ratio: The usual log of the own side's length over its translation's.
    """

    by_cosine: Merge
    start: int
    tokens: tuple[tuple[Part, ...], ...]
    student: _StudentFile
    log_ratio: float

    @property
    def output(self) -> str:
        """The path of the neighbours, named by a hash of the merge, the student and the ratio."""
        key = key_of(names_of([self.by_cosine.output, self.student.path]), self.log_ratio)
        return f"{self.folder}/neighbours/{key}.safetensors"

    def run(self, advance: Advance) -> None:
        """Writes each sentence's neighbours in the order of their new scores."""
        embeddings, row_of = self.student.read()
        matcher, (own, other) = TokenMatcher(embeddings), map(Vectors, self.tokens)
        by_cosine = self.by_cosine.result()

        def rescore(first: int) -> Matches:
            nearest, cosines = (x[first : first + _SENTENCES_AT_ONCE] for x in by_cosine)
            queries = row_of[own[self.start + first : self.start + first + len(nearest)]]
            candidates = row_of[other.take(nearest.ravel()).astype(np.int32)]
            candidates = candidates.reshape(*nearest.shape, -1)
            log_ratios = np.log(token_lengths(queries)[:, None] / token_lengths(candidates))
            matches = matcher(queries, candidates)
            scores = proposal_scores(matches, cosines, log_ratios - self.log_ratio)
            # An unreadable sentence has a vector of zeros.
            return Matches(nearest, np.where(cosines == 0, -np.inf, scores))

        rescored, firsts = Matches.none(self.size, self.k), range(0, self.size, _SENTENCES_AT_ONCE)
        # The matrices are so small that BLAS's own threads would mostly wait for each other.
        with (
            threadpool_limits(1, "blas"),
            ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS)) as pool,
        ):
            for first, block in zip(firsts, pool.map(rescore, firsts), strict=True):
                rescored.absorb(first, block)
                advance(len(block.nearest))
        self.write(rescored)


class Proposals:
    """One student's ranking of pairs, and the neighbours that it found for each sentence."""

    def __init__(self, by_cosine: Neighbours, scored: Neighbours, workspace: Workspace) -> None:
        """Takes a finished search, and the same with the scores to rank by."""
        self.by_cosine, self._scored, self._workspace = by_cosine, scored, workspace
        self._by_retrieval: dict[str, RankedPairs] = {}

    def _retrieved(self, retrieval: str) -> RankedPairs:
        """Ranks the pairs of one retrieval strategy, at first use."""
        if retrieval not in self._by_retrieval:
            rule = MarginRule("distance", retrieval, True, _NEIGHBOURS + 1)
            self._by_retrieval[retrieval], _ = retrieve_candidates(
                self._scored, rule, self._workspace, needs_decoys=False
            )
        return self._by_retrieval[retrieval]

    def bands(self) -> Iterator[MinedPairs]:
        """Streams the one-to-one pairs, best first, and then the larger side's best matches.

        The latter give a second chance to the sentences of a side that is far smaller.
        """
        yield from self._retrieved("max").bands()
        sources, targets = self._scored.rows
        yield from self._retrieved("fwd" if sources >= targets else "bwd").bands()


def _search(
    vectors: Sequence[Sequence[Part]],
    embedding: Stage,
    settings: MineSettings,
    workspace: Workspace,
) -> Neighbours:
    """Runs a student's stage of embedding, and finds both sides' nearest neighbours."""
    search = Search(settings.search, _NEIGHBOURS + 1, settings.probes)
    neighbours = Neighbours(vectors, search, workspace.folder)
    workspace.run([embedding._replace(name="Embedding with the student"), *neighbours.stages])
    return neighbours


def propose_by_cosine(
    sides: Sequence[DistinctSentences], settings: MineSettings, student: Workspace
) -> Proposals:
    """Proposes pairs with a student that has layers, and so no token embeddings to match."""
    vectors, embedding = plan_embedding([side.all_texts() for side in sides], student)
    neighbours = _search(vectors, embedding, settings, student)
    return Proposals(neighbours, neighbours, student)


class TokenisedSides:
    """Both sides as token ids on disk, from which any number of static students can propose pairs.

    Attributes:
        counts: [vocab_size], how often each token occurs.
    """

    def __init__(self, sides: Sequence[DistinctSentences], workspace: Workspace) -> None:
        """Tokenises the sides as the workspace's model does."""
        self._workspace = workspace
        tasks: list[list[_Tokenise]] = []
        for texts in (side.all_texts() for side in sides):
            tasks.append([])
            while batch := list(itertools.islice(texts, vector_files.PART_ROWS)):
                tasks[-1].append(_Tokenise.plan(batch, workspace.encoder, workspace.folder))
        workspace.run([Stage("Tokenising", " sentences", [*tasks[0], *tasks[1]])])
        self._parts = tuple(tuple(task.part for task in own) for own in tasks)

        self.counts = initial_counts(workspace.encoder.embedder().model)
        self._mean_lengths = np.zeros(len(sides))
        for number, side in enumerate(sides):
            for part in self._parts[number]:
                rows = Vectors([part])[:]
                self.counts += np.bincount(rows[rows != NO_TOKEN], minlength=len(self.counts))
                self._mean_lengths[number] += token_lengths(rows).sum() / len(side)

    def _log_ratio(self, confirmed: MinedPairs | None) -> float:
        """Estimates the usual log length ratio: from pairs if there are enough, or all text."""
        if confirmed is None or len(confirmed.score) < _MIN_PAIRS_FOR_RATIO:
            return float(np.log(self._mean_lengths[0] / self._mean_lengths[1]))
        sources, targets = (
            token_lengths(Vectors(parts).take(sentences[:_SENTENCES_AT_ONCE]))
            for parts, sentences in zip(self._parts, confirmed, strict=False)
        )
        return float(np.median(np.log(sources / targets)))

    def propose(
        self,
        student_key: str,
        embeddings_of: Callable[[np.ndarray], np.ndarray],
        settings: MineSettings,
        confirmed: MinedPairs | None = None,
    ) -> Proposals:
        """Searches with a static student, and scores the neighbours by their tokens.

        Args:
            student_key: Identifies the student, for naming files.
            embeddings_of: Gives its embeddings of some token ids. A resumed run does not call it.
            settings: The flags.
            confirmed: The pairs that the teacher has accepted so far.
        """
        folder = self._workspace.folder
        key = key_of(student_key, [part.key for parts in self._parts for part in parts])
        student = _StudentFile(f"{folder}/token_embeddings/{key}.safetensors")
        if not is_whole_file(student.path):
            ids = np.flatnonzero(self.counts)
            embeddings = embeddings_of(ids).astype(np.float32)
            write_arrays(student.path, {"ids": ids, "embeddings": embeddings})
        width = ArrayFile(student.path).read("embeddings", 0, 1).shape[1]
        sums = [
            [
                _SumTokens(x, student, width, f"{folder}/vectors/{key_of(key, x.key)}.raw")
                for x in own
            ]
            for own in self._parts
        ]
        vectors = [[task.part for task in own] for own in sums]
        embedding = Stage("", " sentences", [*sums[0], *sums[1]])
        neighbours = _search(vectors, embedding, settings, self._workspace)

        log_ratio = self._log_ratio(confirmed)
        rescoring = {
            "forward": _plan_rescoring(
                neighbours.merges["forward"], self._parts, student, log_ratio
            ),
            "backward": _plan_rescoring(
                neighbours.merges["backward"], self._parts[::-1], student, -log_ratio
            ),
        }
        tasks = [*rescoring["forward"], *rescoring["backward"]]
        self._workspace.run([Stage("Matching tokens", " sentences", tasks)])
        return Proposals(neighbours, neighbours.with_merges(rescoring), self._workspace)


def _plan_rescoring(
    merges: Sequence[Merge],
    tokens: tuple[tuple[Part, ...], ...],
    student: _StudentFile,
    log_ratio: float,
) -> list[Merge]:
    """Plans a `_Rescore` for each of one direction's merges."""
    starts = itertools.accumulate((merge.size for merge in merges), initial=0)
    return [
        _Rescore(merge.size, merge.k, (), merge.folder, merge, start, tokens, student, log_ratio)
        for merge, start in zip(merges, starts, strict=False)
    ]
