"""The paper's recipe: a vocabulary, pretraining and ranking, or one of the last two alone."""

import dataclasses
import logging
from typing import Any, NamedTuple

from labse_jax.config.settings import Pretraining, Ranking
from labse_jax.data.shards import Prepared, token_ids
from labse_jax.errors import require
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.weights import joined_rows, release_pages
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params
from labse_jax.recipes.context import Context, Planned, fetch
from labse_jax.recipes.damage import check_rate
from labse_jax.recipes.encoder import pretrain, rank
from labse_jax.recipes.encoder.hard_negatives import POOL_ROWS, WithNegatives
from labse_jax.recipes.held_out import HeldOutRetrieval
from labse_jax.recipes.outcome import MaskedOutcome, Outcome, accuracy_before, retrieval_outcome
from labse_jax.recipes.preparation import prepare, prepare_on_beam, run_tokenizer
from labse_jax.recipes.rows_in_use import renumbering, rows_in_use
from labse_jax.tokens.tokenizer import Tokenizer
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.step import random_params

log = logging.getLogger(__name__)


class Phases(NamedTuple):
    pretraining: Pretraining
    ranking: Ranking


def planned(context: Context, settings: Phases, start: Model | None) -> dict[str, Planned]:
    file = context.vocabulary.file
    size = Tokenizer.read(file).size if file else context.vocabulary.size
    config = context.encoder_config(size, start)
    stages: dict[str, Any] = {}
    if "pretrain" in context.run.stages:
        stages |= pretrain.plan(context, settings.pretraining, config)
    if "rank" in context.run.stages:
        stages["rank"] = rank.plan(context, settings.ranking, config)
    return {name: Planned(o, schedule.steps, {}) for name, (o, schedule) in stages.items()}


def check(context: Context, settings: Phases, start: Model | None) -> None:
    """Finds settings that do not go together, before any work."""
    require(not context.corpus.replay, "--replay is for finetune.gin and adapt.gin")
    require(
        not (start and context.vocabulary.file), "--init has its vocabulary; drop Vocabulary.file"
    )
    if "rank" in context.run.stages:
        require(context.corpus.pairs, "ranking needs parallel text: give --pairs en-de=FILE")
        require(
            settings.ranking.miner or not settings.ranking.hard_negatives,
            "hard negatives need a model to mine them: give --miner MODEL; dan.gin trains one",
        )
        if settings.ranking.negatives == "local" and context.layout.groups == 1:
            log.warning("On one device all negatives are local; JAX_NUM_CPU_DEVICES=8 makes more")
    planned(context, settings, start)
    if start and "pretrain" in context.run.stages:
        check_rate("Pretraining.learning_rates", settings.pretraining.learning_rates[-1])
    if start and "rank" in context.run.stages:
        check_rate("Ranking.learning_rate", settings.ranking.learning_rate)


def prepare_text(
    context: Context, settings: Phases, start: Model | None
) -> tuple[EncoderConfig, Tokenizer, list[Prepared]]:
    tokenizer = start.tokenizer if start else run_tokenizer(context)
    config = context.encoder_config(tokenizer.size, start)
    used = [g for g in context.groups if len(g.languages) == 2 or "pretrain" in context.run.stages]
    limit = config.max_positions - 2
    mined = [g for g in used if len(g.languages) == 2 and settings.ranking.miner]
    if context.beam:
        plain = [group for group in used if group not in mined]
        prepare_on_beam(context, plain, tokenizer, limit)
    featurize = token_ids(tokenizer, limit)
    with_negatives = WithNegatives(
        featurize, mined, context.corpus, settings.ranking, context.run.precision
    )
    prepared = [
        prepare(context, group, with_negatives, POOL_ROWS)
        if group in mined
        else prepare(context, group, featurize)
        for group in used
    ]
    return config, tokenizer, prepared


def run(context: Context, settings: Phases, start: Model | None) -> Outcome:
    config, tokenizer, prepared = prepare_text(context, settings, start)
    max_length = start.max_length if start else config.max_positions

    if "rank" not in context.run.stages:
        pretrainer = pretrain.Pretrainer(context, settings.pretraining, config, tokenizer, prepared)
        params = pretrainer.run(start)
        model = Model(config, fetch(params, config.vocab_size), tokenizer, max_length)
        return MaskedOutcome(model, prepared, pretrainer.held_out_table(params))

    pairs = [group for group in prepared if len(group.languages) == 2]
    pretrains = "pretrain" in context.run.stages
    whole = settings.ranking.whole_table
    rows = rows_in_use(context, pairs, start, whole) if start and not pretrains else None
    trained, frozen = config, {}
    if rows is not None:
        trained = dataclasses.replace(config, vocab_size=len(rows))
        frozen = context.place({"renumbering": renumbering(rows, config.vocab_size)})
    objective, schedule, stream = rank.wire(context, settings.ranking, trained, tokenizer, pairs)
    retrieval = HeldOutRetrieval(
        pairs, context.validation, tokenizer, settings.ranking.length, context.layout, objective
    )

    def untrained() -> Params:
        if start is None:
            return random_params(objective, context.layout, context.run.seed)
        table = start.params["table"] if rows is None else start.params["table"][rows]
        placed = context.place({"table": table, "encoder": start.params["encoder"]})
        release_pages(start.params["table"])
        return placed

    def begin() -> tuple[Params, Position]:
        if not pretrains:
            return untrained(), {}
        params = pretrain.Pretrainer(
            context, settings.pretraining, config, tokenizer, prepared
        ).run(start)
        return {name: params[name] for name in ("table", "encoder")}, {}

    before = accuracy_before(context, lambda: retrieval.accuracies(frozen | untrained()))
    watched = retrieval.watched if start or context.validation else {}
    best = context.best_weights("rank", watched, bool(start) and retrieval.is_telling)
    stage = TrainingStage("rank", objective, schedule, stream, retrieval.metrics, frozen, best)
    params, _ = context.train(stage, begin)
    weights = fetch(params, trained.vocab_size)
    if start and rows is not None:
        table = joined_rows(start.params["table"])
        table[rows] = weights["table"]
        weights["table"] = table
    model = Model(config, weights, tokenizer, max_length)
    return retrieval_outcome(model, prepared, before, retrieval, frozen | params)
