"""Trains a head on a frozen encoder, which parts its vectors into meaning and language."""

import collections
import dataclasses
import logging
import math
from collections.abc import Callable

import jax

from labse_jax import storage
from labse_jax.config.settings import Disentangling
from labse_jax.errors import UserError, require
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders import meaning
from labse_jax.model_folders.model import Model
from labse_jax.models.encoder import Params
from labse_jax.objectives.disentangling import TERMS, AdversarialDisentangler, Disentangler
from labse_jax.recipes.context import Context, Planned
from labse_jax.recipes.disentangle.closed_form import closed_form_head
from labse_jax.recipes.disentangle.pair_vectors import Epochs, PairCache, PairVectors
from labse_jax.recipes.outcome import HeadOutcome, Outcome
from labse_jax.sharding import hosts
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule
from labse_jax.training.step import random_params
from labse_jax.training.stopping import EarlyStopping

_WATCHED = "held_out_loss/total"
# For a plan, which has no text to count them in.
_LANGUAGES = 8

log = logging.getLogger(__name__)


def _frozen(settings: Disentangling, start: Model | None) -> Model:
    if start is None:
        raise UserError("a head needs an encoder: give --init MODEL")
    is_pooled = settings.vectors == "pooled"
    require(
        is_pooled or not (settings.layers or settings.pooling),
        "Disentangling.layers and Disentangling.pooling need Disentangling.vectors = 'pooled'",
    )
    steps = 0 if is_pooled else len(start.config.head)
    return meaning.frozen_encoder(start, steps, settings.layers, settings.pooling)


def _objective(
    context: Context, settings: Disentangling, frozen: Model, languages: int
) -> Disentangler:
    context.per_group("Disentangling.batch_size", settings.batch_size)
    terms = TERMS[settings.method]
    require(
        set(settings.without) < set(terms),
        f"Disentangling.without takes some, not all, of {', '.join(terms)}",
    )
    require(
        settings.start == "random" or settings.method == "residual",
        "Disentangling.start = 'closed_form' is for the residual head",
    )
    kind = AdversarialDisentangler if settings.method == "meat" else Disentangler
    width = frozen.config.dimension
    return kind(settings.method, width, languages, settings.batch_size, settings.without)


def planned(context: Context, settings: Disentangling, start: Model | None) -> dict[str, Planned]:
    objective = _objective(context, settings, _frozen(settings, start), _LANGUAGES)
    return {"disentangle": Planned(objective, None, {})}


def check(context: Context, settings: Disentangling, start: Model | None) -> None:
    corpus = context.corpus
    require(not (corpus.mono or corpus.replay), "a head trains on --pairs alone")
    require(not context.beam, "a head's text is embedded in one process; drop --beam")
    require(
        all(UNKNOWN not in group.languages for group in context.groups),
        "a head must know each sentence's language: name them, as --pairs en-de=FILE",
    )
    planned(context, settings, start)


def prepare_text(context: Context, settings: Disentangling, start: Model | None) -> PairCache:
    folder = storage.absolute(settings.cache or f"{context.workdir}/vectors")
    return PairCache(_frozen(settings, start), context, folder)


def _validator(
    context: Context, objective: Disentangler, pairs: PairVectors
) -> Callable[[Params], dict[str, float]]:
    """With the same partners every time, or early stopping would be noise."""
    loss = jax.jit(objective.loss, out_shardings=context.layout.replicated)

    def validate(params: Params) -> dict[str, float]:
        sums: dict[str, float] = collections.defaultdict(float)
        for batch in pairs.one_pass(objective.batch_size, (0, 0)):
            total, metrics = jax.device_get(loss(params, context.layout.global_batch(batch), None))
            terms = {name: metrics[f"term/{name}"] for name in TERMS[objective.method]}
            for name, value in {"total": total, **terms}.items():
                sums[f"held_out_loss/{name}"] += float(value * metrics["examples"]) / len(pairs)
        return dict(sums)

    return validate


def run(context: Context, settings: Disentangling, start: Model | None) -> Outcome:
    layout, seed = context.layout, context.run.seed
    frozen, cache = _frozen(settings, start), prepare_text(context, settings, start)
    objective = _objective(context, settings, frozen, len(cache.languages))
    validate = _validator(context, objective, cache.validation)
    epochs = Epochs(cache.training, settings.batch_size, seed)

    def begin() -> tuple[Params, Position]:
        if settings.start == "random":
            return random_params(objective, layout, seed), {}
        return layout.place({"meaning": closed_form_head(cache.training)}), {}

    if settings.max_epochs:
        patience = settings.patience * epochs.steps_each
        stopping = EarlyStopping(f"{context.workdir}/best.safetensors", {_WATCHED: 1}, patience)
        steps = settings.max_epochs * epochs.steps_each
        schedule = Schedule(
            steps, settings.learning_rate, None, 0, 0, math.inf, decays=False, epsilon=1e-8
        )
        stage = TrainingStage("disentangle", objective, schedule, epochs, validate, best=stopping)
        each_epoch = dataclasses.replace(context.run, evaluate_every=epochs.steps_each)
        dataclasses.replace(context, run=each_epoch).train(stage, begin)
        best = stopping.params
        log.info("The best head is that of epoch %d", stopping.step // epochs.steps_each)
    else:
        best = hosts.to_host(begin()[0])
    losses = validate(layout.place(best))
    rows = [{"term": name.partition("/")[2], "loss": losses[name]} for name in losses]
    model = meaning.with_head(frozen, best["meaning"], best.get("language"))
    return HeadOutcome(model, cache.groups, [*rows[1:], rows[0]])
