"""Pretrains an encoder by masked and translation language modelling, with progressive stacking.

MLM is that of Devlin et al. (2019), and TLM that of Lample and Conneau (2019), without language
embeddings. Progressive stacking (Gong et al., 2019) trains a shallow model first, and then
repeatedly copies its layers on top of themselves.
"""

import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.config.settings import Pretraining
from labse_jax.data import tasks
from labse_jax.data.masking import Masker
from labse_jax.data.mixture_reader import MixtureSpec
from labse_jax.data.shards import SIDES, PreparedGroup, read_shard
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

# Sample sizes, set by judgement: the batches of each evaluation, and the tokens of each group from
# which the unigram distribution is estimated.
_HELD_OUT_BATCHES = 2
_UNIGRAM_TOKENS = 5_000_000

log = logging.getLogger(__name__)


class StackingStage(NamedTuple):
    """One stage of progressive stacking: a depth, and an optimiser that starts afresh."""

    name: str
    objective: MaskedWords
    schedule: Schedule


def plan_stacking_stages(
    context: Context, settings: Pretraining, config: EncoderConfig
) -> list[StackingStage]:
    """Builds a stage for each entry of `Pretraining.steps`, each twice as deep as the last.

    The final stage has the depth of `config`. A run from `--init` has only that stage, since its
    model already has the full depth.
    """
    require_length("Pretraining.length", settings.length, config)
    require(config.layers, "a model without Transformer layers cannot be pretrained")
    require(
        not (config.rotary and config.rotary.is_causal),
        "masked language modelling needs a bidirectional --init; set Run.stages = ['rank']",
    )
    rows = context.replica_batch_size("Pretraining.batch_size", settings.batch_size)
    max_masked = min(settings.max_masked, math.ceil(settings.mask_rate * settings.length))
    shape = MaskedShape(rows, settings.length, max_masked)
    last = len(settings.steps) - 1
    first = last if context.run.init else 0
    stages = []
    for index in range(first, last + 1):
        depth_divisor = 2 ** (last - index) if settings.stacking else 1
        require(
            config.layers % depth_divisor == 0,
            f"{last + 1} stacking stages need Encoder.layers to be a multiple of {2**last}",
        )
        stage_config = dataclasses.replace(config, layers=config.layers // depth_divisor)
        objective = MaskedWords(stage_config, context.layout, shape)
        schedule = Schedule(
            settings.steps[index],
            settings.learning_rates[index],
            warmup_fraction=settings.warmup_fraction,
            weight_decay=settings.weight_decay,
        )
        stages.append(StackingStage(f"pretrain_{index + 1}", objective, schedule))
    return stages


class Pretrainer:
    """Trains the stacking stages in turn, and evaluates MLM and TLM on held-out text."""

    def __init__(
        self,
        context: Context,
        settings: Pretraining,
        config: EncoderConfig,
        tokenizer: Tokenizer,
        groups: Sequence[PreparedGroup],
    ) -> None:
        """Plans the stages that end in the architecture `config`. No shard is read yet."""
        require(
            min(tokenizer.start_id, tokenizer.end_id, tokenizer.mask_id) >= 0,
            "pretraining needs a vocabulary with a start, an end and a mask token",
        )
        self._context = context
        self._settings = settings
        self._tokenizer = tokenizer
        self._pairs = [group for group in groups if group.is_parallel]
        self._mono = [group for group in groups if not group.is_parallel]
        self._stages = plan_stacking_stages(context, settings, config)
        self._final_objective = self._stages[-1].objective
        self._shape = self._final_objective.shape
        self._masker = Masker(tokenizer, settings.mask_rate, self._shape.masked)

    def train(self, start: Model | None) -> Params:
        """Trains or resumes all stacking stages, and returns the last one's sharded parameters."""
        return self._train_stage(len(self._stages) - 1, self.training_stream(), start)[0]

    def training_stream(self) -> MaskedStream:
        """Returns this host's masked batches, from the mixture of the MLM and TLM tasks."""
        mixture = self._mixture(self._settings.tlm_share)
        spec = self._context.mixture_spec(mixture, self._shape.length)
        return self._masked_stream(spec, self._context.host_replicas)

    def held_out_results(self, params: Params) -> list[dict[str, Any]]:
        """Returns a row each for MLM and TLM: held-out loss and accuracy, and the unigram loss."""
        metrics = self._held_out_metrics(self._final_objective, params)
        return [
            {
                "objective": task,
                "loss": metrics[f"held_out_loss/{task}"],
                "accuracy": metrics[f"held_out_accuracy/{task}"],
                "frequency_loss": metrics[f"frequency_loss/{task}"],
            }
            for task in self._held_out_batches
        ]

    def _train_stage(
        self, index: int, stream: MaskedStream, start: Model | None
    ) -> tuple[Params, Position]:
        """Trains one stacking stage to its end, and returns its parameters and data position.

        A stage without a checkpoint first finishes the stage before it, recursively, and starts
        from that one's layers stacked on themselves.
        """
        stage = self._stages[index]

        def initialize() -> tuple[Params, Position]:
            """Returns the first stage's initial parameters, or the previous stage's, deepened."""
            if index == 0:
                return self._initial_params(stage.objective, start), {}
            params, position = self._train_stage(index - 1, stream, start)
            return deepen(params, stage.objective.config.layers), position

        best = None
        if start:
            losses = {f"held_out_loss/{task}": 1 for task in self._held_out_batches}
            best = self._context.best_weights_tracker(stage.name, losses)
        evaluate = functools.partial(self._evaluate_and_log, stage)
        return self._context.train(
            TrainingStage(stage.name, stage.objective, stage.schedule, stream, evaluate, best=best),
            initialize,
        )

    def _initial_params(self, objective: MaskedWords, start: Model | None) -> Params:
        """Returns the starting model's parameters, and random ones for whatever it lacks.

        The output bias starts at the unigram log-probabilities. From zero, the embedding matrix
        would learn the token frequencies instead, and collapse onto one direction.
        """
        params = random_params(objective, self._context.layout, self._context.run.seed)
        given: Params = {"mlm_bias": self._unigram_log_probabilities}
        if start:
            given |= start.params
        return params | self._context.to_devices(given)

    def _mixture(self, tlm_share: float) -> Any:
        """Registers the seqio mixture in which this share of the examples is TLM, the rest MLM."""
        temperature = self._context.corpus.temperature
        return tasks.pretraining_mixture(
            self._pairs, self._mono, self._tokenizer, temperature, tlm_share
        )

    def _masked_stream(self, spec: MixtureSpec, replicas: int) -> MaskedStream:
        """Returns the stream that packs and masks a mixture's examples for this many replicas."""
        return MaskedStream(spec, replicas, self._shape, self._tokenizer.pad_id, self._masker)

    @functools.cached_property
    def _unigram_log_probabilities(self) -> np.ndarray:
        """[vocab_size]: the log-probability of each token in the training mixture.

        Each group's relative frequencies are weighted by its sampling rate, and every token gets
        half a count more, so that none has the probability zero.
        """
        vocab_size = self._final_objective.config.vocab_size
        spec = MixtureSpec(self._mixture(self._settings.tlm_share), self._shape.length, seed=0)
        frequencies = np.zeros(vocab_size)
        total_tokens = 0
        for group, share in spec.group_shares():
            counts = _count_first_tokens(group, vocab_size)
            frequencies += share * counts / max(counts.sum(), 1)
            total_tokens += counts.sum()
        frequencies += 0.5 / max(total_tokens, 1)
        return np.log(frequencies / frequencies.sum(), dtype=np.float32)

    @functools.cached_property
    def _unigram_losses(self) -> dict[str, float]:
        """The cross-entropy of the unigram model on the held-out masked tokens of each task."""
        losses = {}
        for task, batches in self._held_out_batches.items():
            labels = np.concatenate(hosts.to_host([batch["labels"] for batch in batches]))
            losses[task] = -float(self._unigram_log_probabilities[labels[labels >= 0]].mean())
        return losses

    @functools.cached_property
    def _held_out_batches(self) -> dict[str, list[Any]]:
        """Masked batches of held-out text for "mlm" and "tlm", the same on every host and step."""
        layout = self._context.layout
        batches = {}
        for task, tlm_share in {"mlm": 0.0, "tlm": 1.0}.items():
            if task == "tlm" and not self._pairs:
                continue
            mixture = self._mixture(tlm_share)
            spec = MixtureSpec(mixture, self._shape.length, seed=0, split="validation")
            if spec.rates():
                stream = self._masked_stream(spec, layout.groups)
                first = itertools.islice(stream.batches({}), _HELD_OUT_BATCHES)
                batches[task] = [layout.place(batch, layout.by_group) for batch, _ in first]
        return batches

    def _held_out_metrics(self, objective: MaskedWords, params: Params) -> dict[str, float]:
        """Computes the mean held-out loss and accuracy of MLM and TLM, and their unigram loss."""
        metrics = {}
        for task, batches in self._held_out_batches.items():
            results = [_loss_without_dropout(objective, params, batch) for batch in batches]
            losses = [loss for loss, _ in results]
            accuracies = [batch_metrics["accuracy"] for _, batch_metrics in results]
            metrics[f"held_out_loss/{task}"] = float(np.mean(losses))
            metrics[f"frequency_loss/{task}"] = self._unigram_losses[task]
            metrics[f"held_out_accuracy/{task}"] = 100 * float(np.mean(accuracies))
        return metrics

    def _evaluate_and_log(self, stage: StackingStage, params: Params) -> dict[str, float]:
        """Computes a stage's held-out metrics, and logs each loss beside the unigram model's."""
        metrics = self._held_out_metrics(stage.objective, params)
        for task, unigram_loss in self._unigram_losses.items():
            log.info(
                "%s: held-out %s loss %.2f; a unigram model has %.2f",
                stage.name,
                task,
                metrics[f"held_out_loss/{task}"],
                unigram_loss,
            )
        return metrics


def _count_first_tokens(group: PreparedGroup, vocab_size: int) -> np.ndarray:
    """Counts each token id in a group's first training shards, until there are enough tokens."""
    counts = np.zeros(vocab_size)
    for path, _ in group.shards("train"):
        columns = read_shard(path)
        for side in columns.keys() & SIDES:
            counts += np.bincount(columns[side].values, minlength=vocab_size)
        if counts.sum() > _UNIGRAM_TOKENS:
            break
    return counts


@functools.partial(jax.jit, static_argnums=0)
def _loss_without_dropout(objective: MaskedWords, params: Params, batch: Any) -> Any:
    """Computes the masked-token cross-entropy and the metrics of one batch, with dropout off."""
    return objective.loss(params, batch, None)
