"""What every stage of a run needs at hand."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.config.settings import Corpus, Encoder, Run, Vocabulary
from labse_jax.data.groups import Group
from labse_jax.data.mixture_reader import MixtureSpec
from labse_jax.errors import require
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

_BY_ROW = ("table", "ngram_table", "mlm_bias")


class Planned(NamedTuple):
    """A stage before there is any text. `frozen` holds shapes; `steps` may depend on the text."""

    objective: Objective
    steps: int | None
    frozen: Params


@dataclass(frozen=True)
class Context:
    """Holds the sections that all recipes share. A recipe is handed its own beside it."""

    run: Run
    corpus: Corpus
    vocabulary: Vocabulary
    encoder: Encoder
    layout: Layout
    workdir: str = ""
    groups: Sequence[Group] = ()
    beam: Beam | None = None
    validation: Sequence[PairSample] = ()

    @property
    def host_groups(self) -> int:
        return self.layout.groups // jax.process_count()

    def per_group(self, name: str, batch_size: int) -> int:
        groups = self.layout.groups
        require(
            batch_size % groups == 0,
            f"{name} = {batch_size} must be a multiple of the {groups} data-parallel devices",
        )
        return batch_size // groups

    def encoder_config(self, vocab_size: int, start: Model | None) -> EncoderConfig:
        """The shape of the starting model if there is one, else that of the settings."""
        run, encoder = self.run, self.encoder
        if start is None:
            shape = dataclasses.asdict(encoder)
            widths = *shape.pop("dense_layers"), encoder.width
            config = EncoderConfig(
                vocab_size, head=(*map(Projection, widths), Normalize()), **shape
            )
        else:
            config = start.config
            if config.head[-1:] != (Normalize(),):
                config = dataclasses.replace(config, head=(*config.head, Normalize()))
        dtype = resolve_precision(run.precision)
        return dataclasses.replace(config, dropout=encoder.dropout, dtype=dtype, remat=run.remat)

    def reading(self, mixture: Any, length: int) -> MixtureSpec:
        return MixtureSpec(mixture, length, self.run.seed, jax.process_index(), jax.process_count())

    def place(self, params: Params) -> Params:
        """Host weights into their shards, with the vocabulary's rows padded to fit the mesh."""

        def padded(rows: np.ndarray) -> np.ndarray:
            result = np.zeros((padded_rows(max(len(rows), 1)), *rows.shape[1:]), np.float32)
            result[: len(rows)] = rows
            return result

        return self.layout.place({k: padded(v) if k in _BY_ROW else v for k, v in params.items()})

    def best_weights(
        self, stage: str, watched: Mapping[str, float], from_start: bool = False
    ) -> EarlyStopping | None:
        path = f"{self.workdir}/best/{stage}.safetensors"
        return EarlyStopping(path, watched, from_start=from_start) if watched else None

    def train(
        self, stage: TrainingStage, start: Callable[[], tuple[Params, Position]]
    ) -> tuple[Params, Position]:
        run = self.run
        intervals = Intervals(
            run.log_every, run.evaluate_every, run.checkpoint_every, run.profile_step
        )
        return train(stage, start, self.layout, self.workdir, intervals, run.seed)


def fetch(params: Params, rows: int) -> Params:
    """Sharded weights back on the host, less the padding of the vocabulary's rows."""
    return {k: v[:rows] if k in _BY_ROW else v for k, v in hosts.to_host(params).items()}


def require_length(name: str, length: int, config: EncoderConfig) -> None:
    require(
        length <= config.max_positions,
        f"{name} = {length} is more than the encoder's {config.max_positions} positions",
    )
