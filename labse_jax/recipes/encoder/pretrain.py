"""MLM and TLM under progressive stacking."""

import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from labse_jax.config.settings import Pretraining
from labse_jax.data import tasks
from labse_jax.data.masking import Masker
from labse_jax.data.mixture_reader import MixtureSpec
from labse_jax.data.shards import SIDES, Prepared, read_shard
from labse_jax.data.streams import MaskedStream
from labse_jax.errors import require
from labse_jax.model_folders.model import Model
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params
from labse_jax.models.stacking import deepen
from labse_jax.objectives.masked_words import MaskedWords
from labse_jax.recipes.context import Context, require_length
from labse_jax.sharding import hosts
from labse_jax.tokens.packing import MaskedShape
from labse_jax.tokens.tokenizer import Tokenizer
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule
from labse_jax.training.step import random_params

_HELD_OUT_BATCHES = 2
_COUNTED_TOKENS = 5_000_000

log = logging.getLogger(__name__)


def plan(
    context: Context, settings: Pretraining, config: EncoderConfig
) -> dict[str, tuple[MaskedWords, Schedule]]:
    """Each stacking stage has twice the layers of the one before, and a new optimiser."""
    require_length("Pretraining.length", settings.length, config)
    require(config.layers, "a model without Transformer layers cannot be pretrained")
    rows = context.per_group("Pretraining.batch_size", settings.batch_size)
    masked = min(settings.max_masked, math.ceil(settings.mask_rate * settings.length))
    shape = MaskedShape(rows, settings.length, masked)
    last = len(settings.steps) - 1
    stages = {}
    # A model that is given already has its depth, so only the last stage applies to it.
    for index in range(last if context.run.init else 0, last + 1):
        layers, rest = divmod(config.layers, 2 ** (last - index) if settings.stacking else 1)
        require(
            not rest,
            f"{last + 1} stacking stages need Encoder.layers to be a multiple of {2**last}",
        )
        objective = MaskedWords(dataclasses.replace(config, layers=layers), context.layout, shape)
        schedule = Schedule(
            settings.steps[index],
            settings.learning_rates[index],
            warmup_fraction=settings.warmup_fraction,
            weight_decay=settings.weight_decay,
        )
        stages[f"pretrain_{index + 1}"] = objective, schedule
    return stages


class Pretrainer:
    def __init__(
        self,
        context: Context,
        settings: Pretraining,
        config: EncoderConfig,
        tokenizer: Tokenizer,
        groups: Sequence[Prepared],
    ) -> None:
        self._context, self._stages = context, plan(context, settings, config)
        self._tokenizer, self._settings = tokenizer, settings
        self._pairs = [group for group in groups if len(group.languages) == 2]
        self._mono = [group for group in groups if len(group.languages) == 1]
        self._last = [*self._stages.values()][-1][0]
        self._masker = Masker(tokenizer, settings.mask_rate, self._last.shape.masked)

    def _mixture(self, tlm_share: float) -> Any:
        temperature = self._context.corpus.temperature
        return tasks.pretraining_mixture(
            self._pairs, self._mono, self._tokenizer, temperature, tlm_share
        )

    def _stream(self, reading: MixtureSpec, groups: int) -> MaskedStream:
        return MaskedStream(reading, groups, self._last.shape, self._tokenizer.pad_id, self._masker)

    @functools.cached_property
    def _log_frequencies(self) -> np.ndarray:
        """Of the pieces, from the first shards of each group."""
        counts = np.zeros(self._last.config.vocab_size)
        reading = MixtureSpec(self._mixture(self._settings.tlm_share), self._last.shape.length, 0)
        total = 0
        for group, share in reading.group_shares():
            own = np.zeros_like(counts)
            for path, _ in group.shards("train"):
                columns = read_shard(path)
                for side in columns.keys() & SIDES:
                    own += np.bincount(columns[side].values, minlength=len(own))
                if own.sum() > _COUNTED_TOKENS:
                    break
            counts += share * own / max(own.sum(), 1)
            total += own.sum()
        counts += 0.5 / max(total, 1)
        return np.log(counts / counts.sum(), dtype=np.float32)

    @functools.cached_property
    def _frequency_losses(self) -> dict[str, float]:
        """What a model scores that knows how common each piece is, and nothing else."""
        losses = {}
        for name, batches in self._held_out.items():
            labels = np.concatenate(hosts.to_host([batch["labels"] for batch in batches]))
            losses[name] = -float(self._log_frequencies[labels[labels >= 0]].mean())
        return losses

    @functools.cached_property
    def _held_out(self) -> dict[str, list[Any]]:
        """The same masked batches at every evaluation, and on every host."""
        layout, batches = self._context.layout, {}
        for name, tlm_share in {"mlm": 0.0, "tlm": 1.0}.items():
            reading = MixtureSpec(
                self._mixture(tlm_share), self._last.shape.length, 0, split="validation"
            )
            if reading.rates() and (self._pairs or name == "mlm"):
                stream = self._stream(reading, layout.groups).batches({})
                first = itertools.islice(stream, _HELD_OUT_BATCHES)
                batches[name] = [layout.place(batch, layout.by_group) for batch, _ in first]
        return batches

    def held_out_metrics(
        self, params: Params, objective: MaskedWords | None = None
    ) -> dict[str, float]:
        metrics = {}
        for name, batches in self._held_out.items():
            results = [_loss_without_dropout(objective or self._last, params, b) for b in batches]
            metrics[f"held_out_loss/{name}"] = float(np.mean([loss for loss, _ in results]))
            metrics[f"frequency_loss/{name}"] = self._frequency_losses[name]
            metrics[f"held_out_accuracy/{name}"] = 100 * float(
                np.mean([m["accuracy"] for _, m in results])
            )
        return metrics

    def held_out_table(self, params: Params) -> list[dict[str, Any]]:
        metrics = self.held_out_metrics(params)
        return [
            {
                "objective": name,
                **{key: metrics[f"held_out_{key}/{name}"] for key in ("loss", "accuracy")},
                "frequency_loss": self._frequency_losses[name],
            }
            for name in self._held_out
        ]

    def stream(self) -> MaskedStream:
        reading = self._context.reading(
            self._mixture(self._settings.tlm_share), self._last.shape.length
        )
        return self._stream(reading, self._context.host_groups)

    def run(self, start: Model | None) -> Params:
        context, stream, names = self._context, self.stream(), list(self._stages)

        def finish(index: int) -> tuple[Params, Position]:
            """Goes back to an earlier stage only if this one has no checkpoint."""
            objective, schedule = self._stages[names[index]]

            def begin() -> tuple[Params, Position]:
                if index:
                    params, position = finish(index - 1)
                    return deepen(params, objective.config.layers), position
                params = random_params(objective, context.layout, context.run.seed)
                # Without this bias the table learns the frequencies, and collapses onto them.
                given = {"mlm_bias": self._log_frequencies} | (start.params if start else {})
                return params | context.place(given), {}

            def evaluate(params: Params) -> dict[str, float]:
                metrics = self.held_out_metrics(params, objective)
                for name, bound in self._frequency_losses.items():
                    message = "%s: held-out %s loss %.2f; word frequencies alone give %.2f"
                    log.info(message, names[index], name, metrics[f"held_out_loss/{name}"], bound)
                return metrics

            watched = {f"held_out_loss/{name}": 1 for name in self._held_out} if start else {}
            best = context.best_weights(names[index], watched)
            stage = TrainingStage(names[index], objective, schedule, stream, evaluate, {}, best)
            return context.train(stage, begin)

        return finish(len(names) - 1)[0]


@functools.partial(jax.jit, static_argnums=0)
def _loss_without_dropout(objective: MaskedWords, params: Params, batch: Any) -> Any:
    return objective.loss(params, batch, None)
