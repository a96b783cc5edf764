"""`mine` with early exit: every sentence goes to a low layer, and only some go on from there.

`bitext.early_exit_mining` chooses those. This module has the tasks that run the two ranges of
layers, with the saved states in the work directory between them.
"""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from labse_jax import storage
from labse_jax.bitext import margins
from labse_jax.bitext.defaults import NEIGHBOURS
from labse_jax.bitext.early_exit_mining import EarlyExitMiner
from labse_jax.bitext.margins import MinedPairs
from labse_jax.bitext.mixed_depth_search import MixedDepthSearch
from labse_jax.bitext.threshold import MIN_CANDIDATES
from labse_jax.display.progress import progress_bar
from labse_jax.formats.array_files import ArrayFile, ArrayFiles, packed_arrays, write_arrays
from labse_jax.inference.text_embedder import FAULTS, TextEmbedder, counted
from labse_jax.inference.token_states import token_states
from labse_jax.jobs.bitext.deduplication import DistinctSentences
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.bitext.sentence_store import in_batches
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.jobs.mining.candidates import Candidates
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.mining.ranked_pairs import RankedPairs
from labse_jax.jobs.mining.thresholds import threshold_without_ratings
from labse_jax.models.config import EncoderConfig
from labse_jax.models.unit_vectors import centred, unit_rows
from labse_jax.tasks.stages import Advance, Stage, names_of

# Layer 4 of LaBSE lost pairs of the development sets, and layer 6 saved less. The mean of the
# states would cost less than `[CLS]`'s way through the other layers, but its threshold was off.
_EXIT_LAYER = 5
# An early embedding costs as much as four more tokens at full depth, which shorter sentences than
# this do not repay.
_MIN_MEAN_TOKENS = 22
# In a smaller model than LaBSE, the second search would cost too much of what is saved.
_MIN_LAYERS, _MIN_WIDTH = 12, 768
# The fewest sentences on a side, and the most on both, whose vectors and neighbours are in memory.
_MIN_SIDE, _MAX_SENTENCES = 400, 1 << 17
# The disk space for saved states: about 45,000 sentences of news. Any others start again.
_SAVED_BYTES = 2 << 30
# The sentences in one task. It bounds the memory of their float32 states.
_SENTENCES_AT_ONCE = 1024

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _LowerLayers(TextTask):
    """Encodes sentences up to the exit layer.

    Attributes:
        room: The bytes for their states. The sentences after those get an empty array.
    """

    OUTPUT = "states/{}.safetensors"

    room: int

    def run(self, advance: Advance) -> None:
        """Writes each sentence's early embedding, its faults and its states."""
        embedder = self.encoder.embedder()
        sequences, faults = embedder.tokenised(self.items())
        early, states = token_states(embedder, sequences, (_EXIT_LAYER,), advance, exit_early=True)
        states = [own.astype(np.float16) for (own,) in states]
        fits = np.cumsum([own.nbytes for own in states]) <= self.room
        saved = [own if own_fits else own[:0] for own, own_fits in zip(states, fits, strict=True)]
        # safetensors has no records, so the faults are stored as their bytes.
        arrays = {"early": unit_rows(embedder.checked(early)), "faults": faults.view(np.uint8)}
        write_arrays(self.output, arrays | packed_arrays("states", saved))


@dataclass(frozen=True)
class _UpperLayers(TextTask):
    """Finishes the embeddings of some sentences of a side.

    Attributes:
        lower: The tasks that began that side.
        sentences: Their numbers in it.
    """

    OUTPUT = "finished/{}.raw"

    lower: tuple[_LowerLayers, ...]
    sentences: tuple[int, ...]

    @property
    def width(self) -> int:
        """The number of values in each written row."""
        return self.encoder.dimension

    def run(self, advance: Advance) -> None:
        """Goes on from each sentence's saved states or, without any, starts from its text."""
        embedder, texts = self.encoder.embedder(), self.items()
        files = ArrayFiles([task.output for task in self.lower], [task.size for task in self.lower])
        states = files.arrays("states", np.array(self.sentences))
        is_saved = np.array([len(own) > 0 for own in states])
        saved = list(itertools.compress(states, is_saved))
        final = np.empty((self.size, self.width), "<f4")
        continued, _ = token_states(embedder, saved, (), advance, start=_EXIT_LAYER)
        final[is_saved] = embedder.checked(continued)
        final[~is_saved], _ = embedder.embed(list(itertools.compress(texts, ~is_saved)), advance)
        storage.write_bytes(self.output, final.tobytes())

    def result(self) -> np.ndarray:
        """Reads the embeddings of the finished task."""
        return np.frombuffer(storage.read_bytes(self.output), "<f4").reshape(self.size, self.width)


class _PausedSides:
    """Both sides after the exit layer, from where any of their sentences can go on.

    Attributes:
        is_readable: For each side, which sentences are mostly in characters that the model knows.
    """

    def __init__(self, sides: Sequence[DistinctSentences], workspace: Workspace) -> None:
        """Runs the lower layers. Each task has its sentences' share of the room for states."""
        self._sides, self._workspace = sides, workspace
        room_for_one = _SAVED_BYTES // sum(map(len, sides))
        self._lower = [
            tuple(
                _LowerLayers.plan(
                    side.texts(batch),
                    workspace.encoder,
                    workspace.folder,
                    room_for_one * len(batch),
                    settings=(_EXIT_LAYER, room_for_one),
                )
                for batch in in_batches(np.arange(len(side)), _SENTENCES_AT_ONCE)
            )
            for side in sides
        ]
        tasks = [*self._lower[0], *self._lower[1]]
        workspace.run([Stage("Embedding with the lower layers", " sentences", tasks)])
        self._faults = [_column(own, "faults").view(FAULTS) for own in self._lower]
        self.is_readable = [~faults["unreadable"] for faults in self._faults]

    def warn(self) -> None:
        """Logs how many sentences were cut short or unreadable."""
        self._workspace.encoder.embedder().warn(*counted(np.concatenate(self._faults)))

    def early_embeddings(self) -> list[np.ndarray]:
        """Loads each side's early embeddings, less their mean. An unreadable sentence has zeros."""
        return [
            centred(_column(tasks, "early"), is_readable)
            for tasks, is_readable in zip(self._lower, self.is_readable, strict=True)
        ]

    def finish(self, wanted: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Computes the final embeddings of each side's `wanted` sentences."""
        encoder, folder = self._workspace.encoder, self._workspace.folder
        tasks = [
            [
                _UpperLayers.plan(
                    side.texts(batch),
                    encoder,
                    folder,
                    lower,
                    tuple(batch.tolist()),
                    settings=names_of(task.output for task in lower),
                )
                for batch in in_batches(sentences, _SENTENCES_AT_ONCE)
            ]
            for side, lower, sentences in zip(self._sides, self._lower, wanted, strict=True)
        ]
        stage = f"Taking {sum(map(len, wanted)):,} sentence(s) through the upper layers"
        self._workspace.run([Stage(stage, " sentences", [*tasks[0], *tasks[1]])])
        none = np.zeros((0, encoder.dimension), np.float32)
        return [np.concatenate([none, *(task.result() for task in own)]) for own in tasks]


def _column(tasks: Sequence[_LowerLayers], name: str) -> np.ndarray:
    """Joins one array of the finished tasks."""
    return np.concatenate([ArrayFile(task.output).read(name) for task in tasks])


def _flags_allow_exit(settings: MineSettings) -> bool:
    """Tells whether the flags leave the rule and the threshold at their defaults.

    Doubt is judged by those, so others need exact vectors, as do the later runs for which
    `--workdir` keeps them.
    """
    if settings.full_depth or settings.workdir or settings.search == "approximate":
        return False
    rule = settings.margin, settings.retrieval, settings.neighbours
    has_default_cut = settings.threshold in (None, "auto") and not settings.target_precision
    return rule == ("distance", "max", NEIGHBOURS) and has_default_cut


def _is_like_labse(config: EncoderConfig) -> bool:
    """Tells whether a model is a BERT with `[CLS]` pooling, of at least LaBSE's size."""
    is_large = config.layers >= _MIN_LAYERS and config.width >= _MIN_WIDTH
    return is_large and config.pooling == "cls" and not config.rotary


def _mean_tokens(sides: Sequence[DistinctSentences], embedder: TextEmbedder) -> float:
    """Estimates the tokens in a sentence, from about `_MIN_SIDE` evenly spaced ones."""
    step = sum(map(len, sides)) // _MIN_SIDE
    sample = [text for side in sides for text in side.texts(np.arange(0, len(side), step))]
    sequences, _ = embedder.tokenised(sample)
    return float(np.mean([len(ids) for ids in sequences]))


def can_exit_early(
    sides: Sequence[DistinctSentences], settings: MineSettings, workspace: Workspace
) -> bool:
    """Tells whether the flags, the text, the model and the hardware allow early exit."""
    has_fitting_size = min(map(len, sides)) >= _MIN_SIDE and sum(map(len, sides)) <= _MAX_SENTENCES
    if not (_flags_allow_exit(settings) and has_fitting_size):
        return False
    embedder = workspace.encoder.embedder()
    # An accelerator would wait for the states on disk.
    if jax.default_backend() != "cpu" or not _is_like_labse(embedder.model.config):
        return False
    return _mean_tokens(sides, embedder) >= _MIN_MEAN_TOKENS


def mine_with_early_exit(
    sides: Sequence[DistinctSentences], settings: MineSettings, workspace: Workspace
) -> Candidates | None:
    """Finds the candidates, whose scores are estimates if any sentence stopped early.

    Returns:
        None if a side has too few readable sentences to estimate a threshold.
    """
    paused = _PausedSides(sides, workspace)
    if min(side.sum() for side in paused.is_readable) < 2 * MIN_CANDIDATES:
        return None
    paused.warn()
    log.info("Searching exactly")
    with progress_bar(len(sides[0]) * len(sides[1]), " cosines", scale=True) as bar:
        search = MixedDepthSearch(paused.early_embeddings(), settings.neighbours + 1, bar.update)

    def estimate_threshold(pairs: MinedPairs, decoys: MinedPairs) -> float:
        lookups = [side.texts for side in sides]
        return threshold_without_ratings(pairs, decoys, settings, lookups).threshold

    neighbours = EarlyExitMiner(search, paused.finish, estimate_threshold).run()
    pairs, decoys = margins.with_decoys(*neighbours, settings.margin, settings.retrieval)
    stopped = int((np.concatenate(paused.is_readable) & ~np.concatenate(search.is_finished)).sum())
    facts: Facts = {"Sentences that stopped early": stopped, "Scores": "estimated"}
    ranked = RankedPairs.in_memory(pairs)
    return Candidates(ranked, decoys, is_exact=True, facts=facts if stopped else None)
