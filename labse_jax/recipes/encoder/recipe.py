"""The LaBSE recipe: a vocabulary, pretraining and ranking, or one of the last two alone."""

import dataclasses
import logging
from typing import NamedTuple

import numpy as np

from labse_jax.config.settings import Pretraining, Ranking
from labse_jax.data.shards import PreparedGroup, token_featurizer
from labse_jax.errors import require
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.weights import joined_rows, release_pages
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params
from labse_jax.objectives.ranking import RankingObjective
from labse_jax.recipes.context import Context, StagePlan, from_devices
from labse_jax.recipes.drift import warn_of_high_learning_rate
from labse_jax.recipes.encoder import rank
from labse_jax.recipes.encoder.hard_negatives import POOL_ROWS, HardNegativeFeaturizer
from labse_jax.recipes.encoder.pretrain import Pretrainer, plan_stacking_stages
from labse_jax.recipes.held_out import HeldOutRetrieval
from labse_jax.recipes.outcome import MaskedOutcome, Outcome, baseline_accuracy, evaluate_retrieval
from labse_jax.recipes.preparation import prepare_shards, prepare_shards_on_beam, prepare_tokenizer
from labse_jax.recipes.used_tokens import choose_trained_tokens, compact_row_index
from labse_jax.tokens.tokenizer import Tokenizer
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.step import random_params

log = logging.getLogger(__name__)


class EncoderSettings(NamedTuple):
    """The two sections of the settings that this recipe reads."""

    pretraining: Pretraining
    ranking: Ranking


class EncoderText(NamedTuple):
    """The run's tokenizer, the architecture with its vocabulary size, and the shards."""

    config: EncoderConfig
    tokenizer: Tokenizer
    groups: list[PreparedGroup]


def plan_stages(
    context: Context, settings: EncoderSettings, start: Model | None
) -> dict[str, StagePlan]:
    """Builds the objective of each stacking stage and of ranking, without reading any text."""
    file = context.vocabulary.file
    vocab_size = Tokenizer.read(file).size if file else context.vocabulary.size
    config = _encoder_config(context, vocab_size, start)
    plans = {}
    if "pretrain" in context.run.stages:
        for stage in plan_stacking_stages(context, settings.pretraining, config):
            plans[stage.name] = StagePlan(stage.objective, stage.schedule.steps, {})
    if "rank" in context.run.stages:
        objective = rank.build_objective(context, settings.ranking, config)
        plans["rank"] = StagePlan(objective, settings.ranking.steps, {})
    return plans


def check(context: Context, settings: EncoderSettings, start: Model | None) -> None:
    """Refuses flags and settings that pretraining or ranking cannot use; warns of risky ones."""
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
    plan_stages(context, settings, start)
    if start and "pretrain" in context.run.stages:
        learning_rate = settings.pretraining.learning_rates[-1]
        warn_of_high_learning_rate("Pretraining.learning_rates", learning_rate, start)
    if start and "rank" in context.run.stages:
        warn_of_high_learning_rate("Ranking.learning_rate", settings.ranking.learning_rate, start)


def prepare_text(context: Context, settings: EncoderSettings, start: Model | None) -> EncoderText:
    """Learns or takes over the vocabulary, and writes shards, with hard negatives if wanted."""
    tokenizer = start.tokenizer if start else prepare_tokenizer(context)
    config = _encoder_config(context, tokenizer.size, start)
    # [CLS] and [SEP] take two positions.
    max_tokens = config.max_positions - 2
    groups = list(context.groups)
    if "pretrain" not in context.run.stages:
        groups = [group for group in groups if group.is_parallel]
    mined = []
    if settings.ranking.miner:
        mined = [group for group in groups if group.is_parallel]
    if context.beam:
        not_mined = [group for group in groups if group not in mined]
        prepare_shards_on_beam(context, not_mined, tokenizer, max_tokens)
    featurize = token_featurizer(tokenizer, max_tokens)
    featurize_with_negatives = HardNegativeFeaturizer(
        featurize, mined, context.corpus, settings.ranking, context.run.precision
    )
    prepared = []
    for group in groups:
        if group in mined:
            prepared.append(prepare_shards(context, group, featurize_with_negatives, POOL_ROWS))
        else:
            prepared.append(prepare_shards(context, group, featurize))
    return EncoderText(config, tokenizer, prepared)


def run(context: Context, settings: EncoderSettings, start: Model | None) -> Outcome:
    """Trains an encoder by MLM and TLM, by translation ranking, or by both in that order."""
    text = prepare_text(context, settings, start)
    if "rank" in context.run.stages:
        return _run_ranking(context, settings, text, start)
    pretrainer = _build_pretrainer(context, settings, text)
    params = pretrainer.train(start)
    model = _export_model(params, text, start, trained_tokens=None)
    return MaskedOutcome(model, text.groups, pretrainer.held_out_results(params))


def _run_ranking(
    context: Context, settings: EncoderSettings, text: EncoderText, start: Model | None
) -> Outcome:
    """Trains translation ranking, and measures held-out retrieval before and after.

    If the run has both stages, pretraining runs first, unless ranking has a checkpoint already.
    """
    ranking = settings.ranking
    pretrains = "pretrain" in context.run.stages
    pairs = [group for group in text.groups if group.is_parallel]
    trained_tokens = None
    if start and not pretrains:
        trained_tokens = choose_trained_tokens(context, pairs, start, ranking.whole_table)
    config, frozen = _restrict_vocabulary(context, text.config, trained_tokens)
    objective, stream = rank.build_objective_and_stream(
        context, ranking, config, text.tokenizer, pairs
    )
    retrieval = HeldOutRetrieval(
        pairs, context.validation, text.tokenizer, ranking.length, context.layout, objective
    )

    def measure_baseline() -> dict[str, float]:
        """Measures held-out retrieval with the weights that the run starts from."""
        params = _starting_params(context, objective, start, trained_tokens)
        return retrieval.accuracies(frozen | params)

    def initialize() -> tuple[Params, Position]:
        """Returns the starting weights, or pretrains and returns those without the MLM head."""
        if not pretrains:
            return _starting_params(context, objective, start, trained_tokens), {}
        pretrained = _build_pretrainer(context, settings, text).train(start)
        return {name: pretrained[name] for name in ("table", "encoder")}, {}

    baseline = baseline_accuracy(context.workdir, measure_baseline)
    best = None
    if start or context.validation:
        from_start = start is not None and retrieval.is_reliable
        best = context.best_weights_tracker("rank", retrieval.metric_weights, from_start)
    schedule = rank.build_schedule(ranking)
    stage = TrainingStage("rank", objective, schedule, stream, retrieval.metrics, frozen, best)
    params, _ = context.train(stage, initialize)
    model = _export_model(params, text, start, trained_tokens)
    return evaluate_retrieval(model, text.groups, baseline, retrieval, frozen | params)


def _encoder_config(context: Context, vocab_size: int, start: Model | None) -> EncoderConfig:
    """Returns the starting model's architecture, or else that of the `Encoder` settings."""
    return context.encoder_config_of(start) if start else context.new_encoder_config(vocab_size)


def _build_pretrainer(context: Context, settings: EncoderSettings, text: EncoderText) -> Pretrainer:
    """Sets up MLM and TLM pretraining on the run's shards."""
    return Pretrainer(context, settings.pretraining, text.config, text.tokenizer, text.groups)


def _restrict_vocabulary(
    context: Context, config: EncoderConfig, trained_tokens: np.ndarray | None
) -> tuple[EncoderConfig, Params]:
    """Shrinks the architecture's embedding matrix to `trained_tokens`, unless that is None.

    Returns:
        The architecture to train, and the frozen parameter that maps token ids to its rows.
    """
    if trained_tokens is None:
        return config, {}
    row_index = compact_row_index(trained_tokens, config.vocab_size)
    frozen = context.to_devices({"renumbering": row_index})
    return dataclasses.replace(config, vocab_size=len(trained_tokens)), frozen


def _starting_params(
    context: Context,
    objective: RankingObjective,
    start: Model | None,
    trained_tokens: np.ndarray | None,
) -> Params:
    """Returns sharded random weights, or the starting model's with only the trained embeddings."""
    if start is None:
        return random_params(objective, context.layout, context.run.seed)
    embeddings = start.params["table"]
    if trained_tokens is not None:
        embeddings = embeddings[trained_tokens]
    params = context.to_devices({"table": embeddings, "encoder": start.params["encoder"]})
    release_pages(start.params["table"])
    return params


def _export_model(
    params: Params, text: EncoderText, start: Model | None, trained_tokens: np.ndarray | None
) -> Model:
    """Gathers the trained weights from the devices into a model with a full embedding matrix.

    If only `trained_tokens` were trained, the other tokens keep the starting model's embeddings.
    """
    if start and trained_tokens is not None:
        weights = from_devices(params, len(trained_tokens))
        embeddings = joined_rows(start.params["table"])
        embeddings[trained_tokens] = weights["table"]
        weights["table"] = embeddings
    else:
        weights = from_devices(params, text.config.vocab_size)
    if start is None:
        return Model(text.config, weights, text.tokenizer, text.config.max_positions)
    return Model(
        text.config, weights, text.tokenizer, start.max_length, pools_prompt=start.pools_prompt
    )
