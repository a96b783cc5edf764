"""`mine --screen`: the teacher checks a student's proposals in rounds, while that finds pairs.

After each round, the teacher mines all the sentences that it has encoded. Under `--screen auto`,
the student is made anew from the teacher's hidden states on those.
"""

import itertools
import logging
from collections.abc import Sequence

import numpy as np

from labse_jax.bitext import screened_mining
from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.screened_mining import Yield
from labse_jax.formats import vector_files
from labse_jax.formats.vector_files import Part
from labse_jax.inference.closed_form_student import ClosedFormStudent, studied_layer
from labse_jax.jobs.bitext.auto_student import Study, keep_student
from labse_jax.jobs.bitext.deduplication import DistinctSentences
from labse_jax.jobs.bitext.embedding import Embed
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.bitext.screening import TIMED_TEXTS, student_workspace, teacher_share
from labse_jax.jobs.bitext.sentence_store import in_batches
from labse_jax.jobs.mining.candidates import Candidates, search_vectors
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.mining.proposals import Proposals, TokenisedSides, propose_by_cosine
from labse_jax.jobs.mining.ranked_pairs import RankedPairs
from labse_jax.jobs.mining.thresholds import threshold_without_ratings
from labse_jax.tasks.stages import Stage, key_of, names_of

# The first student is made from this share of the sentences on each side, within these limits.
# The lower limit was chosen on BUCC's zh-en sample, and the rest by judgement.
_SAMPLE_SHARE, _MIN_SAMPLE, _MAX_SAMPLE = 0.005, 200, 4000
# A new student is made when the teacher has studied this many times as much text as for the last,
# unless it confirmed this share of the last round. Chosen on the same sample.
_RELEARN_GROWTH, _GOOD_YIELD = 2, 0.7
# Bounds on memory: the sentences of each side whose states are kept, and those in one task.
_MAX_STUDIED, _STUDIED_AT_ONCE = 16384, 4096
# Past this share of the sentences, screening saves too little to risk any pair. Set by judgement.
_MAX_SHARE = 0.5
# The teacher's margins need some neighbours, however small a share it is given.
_MIN_BUDGET = 300
# The share of a given budget that is kept for the neighbours of doubtful pairs. Set by judgement.
_NEIGHBOURS_SHARE = 0.15
# The threshold moves as those neighbours arrive, so they are looked up this many times.
_NEIGHBOUR_PASSES = 2

log = logging.getLogger(__name__)


class _Teacher:
    """The sentences that the teacher has encoded, and the pairs that it accepts among them.

    Attributes:
        sentences: For each side, their numbers in the order in which they were encoded.
        studies: The tasks that also stored hidden states.
        candidates: What mining those sentences gave, after the latest call of `mine`.
        accepted: Those of the candidates that reach the threshold.
    """

    def __init__(
        self, sides: Sequence[DistinctSentences], settings: MineSettings, workspace: Workspace
    ) -> None:
        self._sides, self._settings, self._workspace = sides, settings, workspace
        self.sentences = [np.zeros(0, np.int64) for _ in sides]
        self.studies: list[Study] = []
        self._parts: list[list[Part]] = [[] for _ in sides]
        # For each round, the proposals that it checked, and each side's size at its end.
        self._checked: list[int] = []
        self._round_ends: list[list[int]] = []
        self._accepted_rows = MinedPairs(*np.zeros((3, 0), np.int64))
        self.accepted = self._accepted_rows
        self.candidates: Candidates

    def __len__(self) -> int:
        return sum(map(len, self.sentences))

    def encode(self, wanted: Sequence[np.ndarray], stage: str, studies: bool = False) -> None:
        """Encodes each side's `wanted` sentences that are new. `studies` keeps their states."""
        encoder, folder = self._workspace.encoder, self._workspace.folder
        studies = studies and studied_layer(encoder.embedder().model) > 0
        tasks: list[Embed] = []
        for number, side in enumerate(self._sides):
            new = np.setdiff1d(wanted[number], self.sentences[number])
            room = max(_MAX_STUDIED - len(self.sentences[number]), 0) if studies else 0
            studied = [
                Study.plan(side.texts(batch), encoder, folder)
                for batch in in_batches(new[:room], _STUDIED_AT_ONCE)
            ]
            embedded = [
                Embed.plan(side.texts(batch), encoder, folder)
                for batch in in_batches(new[room:], vector_files.PART_ROWS)
            ]
            self.studies += studied
            tasks += [*studied, *embedded]
            self._parts[number] += [task.part for task in (*studied, *embedded)]
            self.sentences[number] = np.concatenate([self.sentences[number], new])
        self._workspace.run([Stage(stage, " sentences", tasks)])

    def mine(self) -> None:
        """Mines all the encoded sentences as the flags ask, and applies the threshold."""
        found = search_vectors(self._parts, self._settings, self._workspace)
        sources, targets = self.sentences

        def renumbered(pairs: MinedPairs) -> MinedPairs:
            return MinedPairs(sources[pairs.source], targets[pairs.target], pairs.score)

        pairs = RankedPairs(found.pairs.size, lambda: map(renumbered, found.pairs.bands()))
        decoys = found.decoys and renumbered(found.decoys)
        share = self._searched_share()
        self.candidates = found._replace(pairs=pairs, decoys=decoys, searched_share=share)
        lookups = [side.texts for side in self._sides]
        cut = threshold_without_ratings(
            pairs.sample(), decoys, self._settings, lookups, share, is_interim=True
        )
        self._accepted_rows = MinedPairs.joined(list(found.pairs.bands_above(cut.threshold)))
        self.accepted = renumbered(self._accepted_rows)

    def _searched_share(self) -> float:
        """Returns about how many candidates there are, for each that mining everything gives."""
        if len(self) == sum(map(len, self._sides)):
            return 1
        # Even if all of one side is encoded, the other's sentences are still a student's choice.
        return min(min(map(len, self.sentences)) / min(map(len, self._sides)), _MAX_SHARE)

    def unchecked(self, proposals: Proposals, count: int) -> MinedPairs:
        """Takes the best `count` proposals that have a sentence which is not yet encoded."""
        chosen = []
        for band in proposals.bands():
            is_checked = np.isin(band.source, self.sentences[0])
            is_checked &= np.isin(band.target, self.sentences[1])
            chosen.append(band.take(np.flatnonzero(~is_checked)[:count]))
            count -= len(chosen[-1].score)
            if not count:
                break
        return MinedPairs.joined(chosen)

    def check(self, pairs: MinedPairs) -> None:
        """Runs one round: encodes these proposals, and mines again."""
        stage = f"Checking {len(pairs.score):,} proposals, after {len(self.accepted.score):,} pairs"
        self.encode(pairs[:2], stage, self._settings.makes_student)
        self._checked.append(len(pairs.score))
        self._round_ends.append([len(own) for own in self.sentences])
        self.mine()

    def yield_so_far(self) -> Yield:
        """Credits each accepted pair to the round that encoded the later of its sentences."""
        ends, rounds = np.reshape(self._round_ends, (-1, 2)).T, len(self._checked)
        source_rounds = np.searchsorted(ends[0], self._accepted_rows.source, "right")
        target_rounds = np.searchsorted(ends[1], self._accepted_rows.target, "right")
        found_in = np.maximum(source_rounds, target_rounds).clip(max=rounds - 1)
        return Yield(np.array(self._checked), np.bincount(found_in, minlength=rounds))

    def add_neighbours(self, proposals: Proposals, most: int) -> None:
        """Encodes at most this many of the student's neighbours of the pairs near the threshold.

        A margin is too high while a sentence's nearest neighbours are missing, and more so for a
        false match, whose topic is common, than for a translation.
        """
        ranks = screened_mining.doubtful_ranks(len(self.accepted.score))
        doubtful = self.candidates.pairs.select(
            lambda _, own: (own >= ranks.start) & (own < ranks.stop)
        )
        wanted = []
        searches = ("backward", doubtful.target), ("forward", doubtful.source)
        for encoded, (direction, queries) in zip(self.sentences, searches, strict=True):
            nearest_first = proposals.by_cosine.nearest_to(queries, direction).T.ravel()
            is_new = ~np.isin(nearest_first, encoded)
            wanted.append(nearest_first[is_new][: max(most, 0) // 2])
        self.encode(wanted, "Encoding the neighbours of doubtful pairs")
        self.mine()


class _Student:
    """Ranks pairs for the teacher, in `proposals`."""

    proposals: Proposals

    def learn(self) -> None:
        """Is called when the teacher has rejected much of a round."""

    def keep(self) -> None:
        """Is called at the end."""


class _GivenStudent(_Student):
    """The model that `--screen` names. It proposes once."""

    def __init__(
        self, sides: Sequence[DistinctSentences], settings: MineSettings, workspace: Workspace
    ) -> None:
        student = student_workspace(settings, workspace)
        model, dimension = student.encoder.embedder().model, student.encoder.dimension
        if model.is_static:
            tokens = TokenisedSides(sides, student)
            key, matrix = student.encoder.key(b""), model.params["table"]
            self.proposals = tokens.propose(key, lambda ids: matrix[ids, :dimension], settings)
        else:
            self.proposals = propose_by_cosine(sides, settings, student)


class _AutoStudent(_Student):
    """A student that is made from the teacher's states, and again when there are many more."""

    def __init__(
        self,
        sides: Sequence[DistinctSentences],
        settings: MineSettings,
        workspace: Workspace,
        teacher: _Teacher,
        sample_size: int,
    ) -> None:
        """Has the teacher study a random sample of this size from each side."""
        self._settings, self._workspace, self._teacher = settings, workspace, teacher
        self._tokens = TokenisedSides(sides, workspace)
        random = np.random.default_rng(0)
        sample = [random.choice(len(x), min(sample_size, len(x)), replace=False) for x in sides]
        teacher.encode(sample, "Making a student", studies=True)
        self._studied = 0
        self.proposals = self._propose()

    def _key(self) -> str:
        """Hashes all that the student is made from."""
        files = names_of(task.state_file for task in self._teacher.studies)
        return key_of(self._workspace.encoder.key(self._tokens.counts.tobytes()), files)

    def _fit(self) -> ClosedFormStudent:
        files = [task.state_file for task in self._teacher.studies]
        teacher = self._workspace.encoder.embedder().model
        return ClosedFormStudent(teacher, self._tokens.counts, files)

    def _propose(self) -> Proposals:
        self._studied = sum(task.size for task in self._teacher.studies)
        return self._tokens.propose(
            self._key(),
            lambda _: self._fit().used_embeddings,
            self._settings,
            self._teacher.accepted,
        )

    def learn(self) -> None:
        """Proposes anew, if the teacher has studied enough more text to repay another search."""
        if sum(task.size for task in self._teacher.studies) > _RELEARN_GROWTH * self._studied:
            self.proposals = self._propose()

    def keep(self) -> None:
        """Writes a student of all the states as a model, unless the work directory is to go."""
        if self._settings.workdir:
            keep_student(lambda: self._fit().to_model(), self._key(), self._workspace)


def _given_budget(
    sides: Sequence[DistinctSentences], settings: MineSettings, workspace: Workspace
) -> int | None:
    """Returns how many sentences `--screen_share` or `--screen_minutes` allows, if one is given."""
    if settings.screen_share is None and settings.screen_minutes is None:
        return None
    total = sum(map(len, sides))
    sample = [x for side in sides for x in itertools.islice(side.all_texts(), TIMED_TEXTS // 2)]
    return max(round(total * teacher_share(settings, 1, workspace, sample, total)), _MIN_BUDGET)


def _check_in_rounds(teacher: _Teacher, student: _Student, total: int, budget: int | None) -> bool:
    """Checks proposals until the budget is spent or, without one, until the yield dries up.

    Returns:
        Whether that happened, before the proposals ran out or screening ceased to pay.
    """
    limit = int(_MAX_SHARE * total if budget is None else (1 - _NEIGHBOURS_SHARE) * budget)
    while True:
        so_far = teacher.yield_so_far()
        if budget is None and so_far.has_dried_up(total):
            return True
        count, room = so_far.next_round(total), (limit - len(teacher)) // 2
        # A far smaller round than usual is not worth mining everything again.
        if room < count // 4 and so_far.checked.size:
            return budget is not None
        if so_far.checked.size and so_far.found[-1] < _GOOD_YIELD * so_far.checked[-1]:
            student.learn()
        pairs = teacher.unchecked(student.proposals, min(count, room))
        if not len(pairs.score):
            return budget is not None and so_far.checked.size > 0
        teacher.check(pairs)


def screen(
    sides: Sequence[DistinctSentences], settings: MineSettings, workspace: Workspace
) -> Candidates | None:
    """Finds the candidates among the sentences that a student chooses for the teacher.

    Returns:
        None if the input is too small for screening to save anything.
    """
    total, budget = sum(map(len, sides)), _given_budget(sides, settings, workspace)
    least = 2 * (screened_mining.MIN_CHECKED + _MIN_SAMPLE) / _MAX_SHARE
    if total <= (budget or least):
        log.info("There is too little text to screen, so the teacher encodes all of it")
        return None

    teacher = _Teacher(sides, settings, workspace)
    student: _Student
    if settings.makes_student:
        sample_size = int(np.clip(_SAMPLE_SHARE * total, _MIN_SAMPLE, _MAX_SAMPLE))
        # The two samples take at most a quarter of a budget.
        sample_size = min(sample_size, (budget or total) // 8)
        student = _AutoStudent(sides, settings, workspace, teacher, sample_size)
    else:
        student = _GivenStudent(sides, settings, workspace)

    facts: Facts = {}
    if _check_in_rounds(teacher, student, total, budget):
        for _ in range(_NEIGHBOUR_PASSES):
            teacher.add_neighbours(student.proposals, (budget or total) - len(teacher))
        facts["Pairs from the second half of its work"] = (
            teacher.yield_so_far().found_in_second_half
        )
    else:
        everything = [np.arange(len(side)) for side in sides]
        teacher.encode(everything, "Encoding the rest, since screening would lose pairs")
        teacher.mine()
    student.keep()
    return teacher.candidates._replace(
        is_exact=student.proposals.by_cosine.is_exact,
        facts={"Sentences encoded by the teacher": len(teacher), **facts},
    )
