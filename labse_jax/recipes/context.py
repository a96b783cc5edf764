"""The state that all stages of a run share: settings, device mesh, work directory and text."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.config.settings import Corpus, Encoder, Run, Settings, Vocabulary
from labse_jax.data.groups import Group
from labse_jax.data.mixture_reader import MixtureSpec
from labse_jax.errors import UserError, require
from labse_jax.hardware.processors import resolve_precision
from labse_jax.model_folders.model import Model
from labse_jax.models.config import EncoderConfig, Normalize, Projection
from labse_jax.models.encoder import Params
from labse_jax.recipes.held_out import PairSample
from labse_jax.sharding import hosts
from labse_jax.sharding.layout import Layout
from labse_jax.sharding.table import padded_rows
from labse_jax.tasks.beam import Beam
from labse_jax.training.interfaces import Objective, Position
from labse_jax.training.loop import Intervals, TrainingStage, train
from labse_jax.training.stopping import EarlyStopping

# The parameters with a row for each token or n-gram. On the devices, their rows are padded.
_VOCABULARY_PARAMS = ("table", "ngram_table", "mlm_bias")


class StagePlan(NamedTuple):
    """What can be known of a training stage without any text, which is enough to compile it.

    Attributes:
        objective: The model and its loss.
        steps: The number of steps, or None if that depends on the text.
        frozen: The shapes of the parameters that reach the loss but are not trained.
    """

    objective: Objective
    steps: int | None
    frozen: Params


@dataclass(frozen=True)
class Context:
    """What every recipe needs. A recipe gets its own section of the settings separately.

    Attributes:
        run: The `Run` settings.
        corpus: The `Corpus` settings.
        vocabulary: The `Vocabulary` settings.
        encoder: The `Encoder` settings.
        layout: The device mesh and its sharding rules.
        workdir: The work directory. This and the fields below are empty in `plan`.
        groups: The training text, by language or language pair.
        beam: The Apache Beam runner that prepares the text, if any.
        validation: The user's development pairs.
    """

    run: Run
    corpus: Corpus
    vocabulary: Vocabulary
    encoder: Encoder
    layout: Layout
    workdir: str = ""
    groups: Sequence[Group] = ()
    beam: Beam | None = None
    validation: Sequence[PairSample] = ()

    @classmethod
    def from_settings(cls, settings: Settings, layout: Layout) -> "Context":
        """Builds a context from the shared sections of the settings, with no text or folder."""
        return cls(settings.run, settings.corpus, settings.vocabulary, settings.encoder, layout)

    @property
    def host_replicas(self) -> int:
        """The number of data-parallel replicas that this host feeds."""
        return self.layout.groups // jax.process_count()

    def replica_batch_size(self, setting: str, batch_size: int) -> int:
        """Divides a global batch size by the number of data-parallel replicas.

        Raises:
            UserError: Naming the gin `setting`, if the division leaves a remainder.
        """
        replicas = self.layout.groups
        require(
            batch_size % replicas == 0,
            f"{setting} = {batch_size} must be a multiple of the {replicas} data-parallel devices",
        )
        return batch_size // replicas

    def new_encoder_config(self, vocab_size: int) -> EncoderConfig:
        """Returns the architecture that the `Encoder` settings describe, set up for this run."""
        architecture = dataclasses.asdict(self.encoder)
        widths = (*architecture.pop("dense_layers"), self.encoder.width)
        projections = [Projection(width) for width in widths]
        config = EncoderConfig(vocab_size, head=(*projections, Normalize()), **architecture)
        return self.with_run_options(config)

    def encoder_config_of(self, model: Model) -> EncoderConfig:
        """Returns a model's architecture, set up for this run and ending in L2 normalisation."""
        config = model.config
        if config.head[-1:] != (Normalize(),):
            config = dataclasses.replace(config, head=(*config.head, Normalize()))
        return self.with_run_options(config)

    def with_run_options(self, config: EncoderConfig) -> EncoderConfig:
        """Returns an architecture with this run's dropout, precision and rematerialisation."""
        return dataclasses.replace(
            config,
            dropout=self.encoder.dropout,
            dtype=resolve_precision(self.run.precision),
            remat=self.run.remat,
        )

    def mixture_spec(self, mixture: Any, length: int) -> MixtureSpec:
        """Describes this host's share of a seqio mixture, with examples of at most `length`."""
        return MixtureSpec(mixture, length, self.run.seed, jax.process_index(), jax.process_count())

    def to_devices(self, params: Params) -> Params:
        """Shards NumPy parameters over the mesh, after padding embedding matrices with zeros."""
        padded = {
            name: _pad_rows(value) if name in _VOCABULARY_PARAMS else value
            for name, value in params.items()
        }
        return self.layout.place(padded)

    def best_weights_tracker(
        self, stage: str, metric_weights: Mapping[str, float], from_start: bool = False
    ) -> EarlyStopping | None:
        """Returns a rule that keeps a stage's best weights in the work directory.

        Args:
            stage: The name of the stage.
            metric_weights: The best weights have the lowest weighted sum of these metrics. If
                there are none, the result is None, and the stage keeps its last weights.
            from_start: Whether the weights before the first step compete too.
        """
        if not metric_weights:
            return None
        path = f"{self.workdir}/best/{stage}.safetensors"
        return EarlyStopping(path, metric_weights, from_start=from_start)

    def train(
        self, stage: TrainingStage, initialize: Callable[[], tuple[Params, Position]]
    ) -> tuple[Params, Position]:
        """Runs the train loop on a stage, from its newest checkpoint if it has one.

        Args:
            stage: The objective, schedule and batches.
            initialize: Gives the first parameters and data position. It is called only if there
                is no checkpoint.

        Returns:
            The best or the last parameters, and the final position in the data.
        """
        run = self.run
        intervals = Intervals(
            run.log_every, run.evaluate_every, run.checkpoint_every, run.profile_step
        )
        return train(
            stage, initialize, self.layout, self.workdir, intervals, run.seed, run.deterministic
        )


def _pad_rows(matrix: np.ndarray) -> np.ndarray:
    """Returns a float32 copy with zero rows appended, up to a number that any mesh divides."""
    padded = np.zeros((padded_rows(max(len(matrix), 1)), *matrix.shape[1:]), np.float32)
    padded[: len(matrix)] = matrix
    return padded


def from_devices(params: Params, vocab_size: int) -> Params:
    """Gathers sharded parameters as NumPy arrays, and cuts embedding matrices to `vocab_size`."""
    return {
        name: value[:vocab_size] if name in _VOCABULARY_PARAMS else value
        for name, value in hosts.to_host(params).items()
    }


def require_length(setting: str, length: int, config: EncoderConfig) -> None:
    """Raises a `UserError`, naming the gin `setting`, if the encoder has too few positions."""
    require(
        length <= config.max_positions,
        f"{setting} = {length} is more than the encoder's {config.max_positions} positions",
    )


def require_start(start: Model | None, reason: str) -> Model:
    """Returns the starting model, or raises a `UserError` that gives `reason` and asks for one."""
    if start is None:
        raise UserError(f"{reason}: give --init MODEL")
    return start
