"""Trains a head that splits a frozen encoder's embeddings into a meaning and a language part.

The methods are the residual head (Fukushima et al., 2025), DREAM (Tiyajamorn et al., 2021) and MEAT
(Kuroda et al., 2022). `objectives/disentangling.py` has their losses.
"""

import collections
import dataclasses
import logging
import math
from collections.abc import Callable
from typing import Any

import jax

from labse_jax import storage
from labse_jax.config.settings import Disentangling
from labse_jax.errors import require
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders import meaning
from labse_jax.model_folders.model import Model
from labse_jax.models.encoder import Params
from labse_jax.objectives.disentangling import TERMS, AdversarialDisentangler, Disentangler
from labse_jax.recipes.context import Context, StagePlan, require_start
from labse_jax.recipes.disentangle.closed_form import closed_form_head
from labse_jax.recipes.disentangle.pair_vectors import EmbeddedPairs, EpochStream
from labse_jax.recipes.disentangle.text import HeadText, encode_pairs
from labse_jax.recipes.outcome import HeadOutcome, Outcome
from labse_jax.sharding import hosts
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule
from labse_jax.training.step import random_params
from labse_jax.training.stopping import EarlyStopping

Validate = Callable[[Params], dict[str, float]]

_TOTAL_LOSS = "held_out_loss/total"
# A guess for `plan`, which has no text to count the languages in.
_PLANNED_LANGUAGES = 8

log = logging.getLogger(__name__)


def plan_stages(
    context: Context, settings: Disentangling, start: Model | None
) -> dict[str, StagePlan]:
    """Builds the head's objective for a guessed number of languages, without reading any text."""
    encoder = _frozen_encoder(settings, start)
    objective = _build_objective(context, settings, encoder, _PLANNED_LANGUAGES)
    return {"disentangle": StagePlan(objective, None, {})}


def check(context: Context, settings: Disentangling, start: Model | None) -> None:
    """Refuses flags and settings that a head cannot use, and pairs of unnamed languages."""
    corpus = context.corpus
    require(not (corpus.mono or corpus.replay), "a head trains on --pairs alone")
    require(not context.beam, "a head's text is embedded in one process; drop --beam")
    require(
        all(UNKNOWN not in group.languages for group in context.groups),
        "a head must know each sentence's language: name them, as --pairs en-de=FILE",
    )
    plan_stages(context, settings, start)


def prepare_text(context: Context, settings: Disentangling, start: Model | None) -> HeadText:
    """Encodes all pairs with the frozen encoder, unless their embeddings are cached already."""
    folder = storage.absolute(settings.cache or f"{context.workdir}/vectors")
    return encode_pairs(context, _frozen_encoder(settings, start), folder)


def run(context: Context, settings: Disentangling, start: Model | None) -> Outcome:
    """Trains a meaning head with early stopping, and appends the best one to the frozen encoder."""
    encoder = _frozen_encoder(settings, start)
    text = prepare_text(context, settings, start)
    objective = _build_objective(context, settings, encoder, len(text.languages))
    validate = _build_validation(context, objective, text.validation)
    if settings.max_epochs:
        head = _train_head(context, settings, objective, text.training, validate)
    else:
        head = hosts.to_host(_initial_head(context, settings, objective, text.training))
    results = _tabulate_losses(validate(context.layout.place(head)))
    model = meaning.with_head(encoder, head["meaning"], head.get("language"))
    return HeadOutcome(model, text.groups, results)


def _frozen_encoder(settings: Disentangling, start: Model | None) -> Model:
    """Cuts the starting model down to what the head reads: pooled states, or its full embedding."""
    model = require_start(start, "a head needs an encoder")
    reads_pooled = settings.vectors == "pooled"
    require(
        reads_pooled or not (settings.layers or settings.pooling),
        "Disentangling.layers and Disentangling.pooling need Disentangling.vectors = 'pooled'",
    )
    steps_after_pooling = 0 if reads_pooled else len(model.config.head)
    return meaning.frozen_encoder(model, steps_after_pooling, settings.layers, settings.pooling)


def _build_objective(
    context: Context, settings: Disentangling, encoder: Model, languages: int
) -> Disentangler:
    """Builds the objective of the residual head, DREAM or MEAT, after checking its settings."""
    context.replica_batch_size("Disentangling.batch_size", settings.batch_size)
    terms = TERMS[settings.method]
    require(
        set(settings.without) < set(terms),
        f"Disentangling.without takes some, not all, of {', '.join(terms)}",
    )
    require(
        settings.start == "random" or settings.method == "residual",
        "Disentangling.start = 'closed_form' is for the residual head",
    )
    objective_class = AdversarialDisentangler if settings.method == "meat" else Disentangler
    return objective_class(
        settings.method, encoder.config.dimension, languages, settings.batch_size, settings.without
    )


def _initial_head(
    context: Context, settings: Disentangling, objective: Disentangler, pairs: EmbeddedPairs
) -> Params:
    """Returns a random head on the devices, or the one that projects out the language means."""
    if settings.start == "random":
        return random_params(objective, context.layout, context.run.seed)
    return context.layout.place({"meaning": closed_form_head(pairs)})


def _build_validation(context: Context, objective: Disentangler, pairs: EmbeddedPairs) -> Validate:
    """Returns a function that computes a head's mean loss, and each term's, on held-out pairs.

    The sentences' random partners are the same every time, or early stopping would follow noise.
    """
    compute_loss = jax.jit(objective.loss, out_shardings=context.layout.replicated)

    def validate(params: Params) -> dict[str, float]:
        """Averages the total loss and each of its terms over one pass of the held-out pairs."""
        means: dict[str, float] = collections.defaultdict(float)
        for host_batch in pairs.epoch_batches(objective.batch_size, seed=(0, 0)):
            batch = context.layout.global_batch(host_batch)
            total, metrics = jax.device_get(compute_loss(params, batch, None))
            terms = {name: metrics[f"term/{name}"] for name in TERMS[objective.method]}
            for name, value in {"total": total, **terms}.items():
                means[f"held_out_loss/{name}"] += float(value * metrics["examples"]) / len(pairs)
        return dict(means)

    return validate


def _train_head(
    context: Context,
    settings: Disentangling,
    objective: Disentangler,
    pairs: EmbeddedPairs,
    validate: Validate,
) -> Params:
    """Trains by Adam at a constant rate, validating every epoch, and returns the best head."""
    stream = EpochStream(pairs, settings.batch_size, context.run.seed)
    steps_per_epoch = stream.steps_per_epoch
    # Plain Adam: no warm-up, decay, weight decay or clipping.
    schedule = Schedule(
        settings.max_epochs * steps_per_epoch,
        settings.learning_rate,
        weight_decay=0,
        max_gradient_norm=math.inf,
        decays=False,
        epsilon=1e-8,
    )
    stopping = EarlyStopping(
        f"{context.workdir}/best.safetensors", {_TOTAL_LOSS: 1}, settings.patience * steps_per_epoch
    )
    stage = TrainingStage("disentangle", objective, schedule, stream, validate, best=stopping)
    run_settings = dataclasses.replace(context.run, evaluate_every=steps_per_epoch)
    dataclasses.replace(context, run=run_settings).train(
        stage, lambda: (_initial_head(context, settings, objective, pairs), {})
    )
    log.info("The best head is that of epoch %d", stopping.step // steps_per_epoch)
    return stopping.params


def _tabulate_losses(losses: dict[str, float]) -> list[dict[str, Any]]:
    """Turns the held-out losses into rows of results: each term, and then the total."""
    names = [*(name for name in losses if name != _TOTAL_LOSS), _TOTAL_LOSS]
    return [{"term": name.removeprefix("held_out_loss/"), "loss": losses[name]} for name in names]
