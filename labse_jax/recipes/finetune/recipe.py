"""Fine-tunes an encoder on a new language or domain, towards its own embeddings of translations."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import jax
import numpy as np

from labse_jax.config.settings import Finetuning
from labse_jax.data import tasks
from labse_jax.data.shards import ANCHOR, PreparedGroup
from labse_jax.data.streams import PairStream, packed_rows_needed
from labse_jax.errors import require
from labse_jax.evaluation.retrieval import retrieval_accuracy
from labse_jax.model_folders.model import Model
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params, init_params
from labse_jax.objectives.adaptation import NGRAMS_IN_PIECE, Adaptation
from labse_jax.recipes.context import (
    Context,
    StagePlan,
    from_devices,
    require_length,
    require_start,
)
from labse_jax.recipes.drift import warn_of_high_learning_rate
from labse_jax.recipes.finetune.starting_model import StartingModel
from labse_jax.recipes.finetune.text import (
    FinetuneText,
    prepare_finetune_text,
    round_robin_examples,
)
from labse_jax.recipes.finetune.token_embeddings import TrainedEmbeddings
from labse_jax.recipes.held_out import HeldOutRetrieval, PairSample
from labse_jax.recipes.outcome import Outcome, baseline_accuracy, evaluate_retrieval
from labse_jax.recipes.used_tokens import compact_row_index, find_used_tokens
from labse_jax.sharding.table import padded_rows
from labse_jax.tokens.packing import PairShape
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule

_NEEDS_START = "fine-tuning needs a model to start from"
# Only the new side is encoded in training. The known side comes as its anchor.
_ENCODED_SIDES = ("target",)
# Every sentence is ranked against this many anchors, whatever its batch. Set by judgement.
_NEGATIVES = 4096
# Guesses for `plan`, which has no text to count these in.
_PLANNED_NGRAMS_PER_SUBWORD = 4
_PLANNED_OLD_SUBWORDS = 10_000


def plan_stages(
    context: Context, settings: Finetuning, start: Model | None
) -> dict[str, StagePlan]:
    """Builds the objective and its frozen shapes for the most new subwords, reading no text."""
    old_config = context.encoder_config_of(require_start(start, _NEEDS_START))
    config = dataclasses.replace(old_config, vocab_size=old_config.vocab_size + settings.new_pieces)
    subwords = settings.new_pieces
    if settings.retraining_ratio:
        subwords += _PLANNED_OLD_SUBWORDS
    subwords = max(subwords, 1)
    model_shapes = jax.eval_shape(
        lambda: init_params(old_config, jax.random.key(0), padded_rows(old_config.vocab_size))
    )
    frozen = {
        "table": model_shapes["table"],
        "places": jax.ShapeDtypeStruct((config.vocab_size,), "int32"),
        "spellings": jax.ShapeDtypeStruct((subwords, NGRAMS_IN_PIECE), "int32"),
        "novelty": jax.ShapeDtypeStruct((subwords,), "float32"),
        "rivals": jax.ShapeDtypeStruct((_NEGATIVES, config.dimension), "float32"),
    }
    if not settings.train_layers:
        frozen["encoder"] = model_shapes["encoder"]
    objective = _build_objective(context, settings, config, _PLANNED_NGRAMS_PER_SUBWORD * subwords)
    return {"finetune": StagePlan(objective, None, context.layout.specs(frozen))}


def check(context: Context, settings: Finetuning, start: Model | None) -> None:
    """Refuses flags and settings that fine-tuning cannot use, and warns of a high learning rate."""
    require(not context.beam, "fine-tuning prepares its text in one process; drop --beam")
    require(
        not context.corpus.mono, "fine-tuning takes --pairs, and --replay for text in old languages"
    )
    plan_stages(context, settings, start)
    if start and settings.train_layers:
        warn_of_high_learning_rate("Finetuning.learning_rate", settings.learning_rate, start)


def prepare_text(context: Context, settings: Finetuning, start: Model | None) -> FinetuneText:
    """Chooses the subwords to train, and writes shards in which each sentence has its anchor."""
    return prepare_finetune_text(context, settings, require_start(start, _NEEDS_START))


def run(context: Context, settings: Finetuning, start: Model | None) -> Outcome:
    """Trains the chosen subwords' embeddings, and measures held-out retrieval before and after.

    Those embeddings are composed from trained character n-gram embeddings, as in fastText, and one
    shared affine map. The Transformer layers stay frozen unless `train_layers` is set. The loss
    pulls each new sentence to the starting model's embedding of its translation, and ranks that
    anchor above a fixed set of others. Replayed sentences are pulled to their own old embeddings.
    """
    text = prepare_text(context, settings, start)
    embeddings = TrainedEmbeddings(text)
    objective, stream = _build_objective_and_stream(
        context, settings, text, embeddings.ngrams.count
    )
    retrieval = HeldOutRetrieval(
        text.pairs,
        context.validation,
        text.model.tokenizer,
        settings.length,
        context.layout,
        objective,
    )
    baseline = baseline_accuracy(
        context.workdir, lambda: _measure_starting_accuracy(text.start, retrieval.samples)
    )
    text.start.release_memory()

    def initialize() -> tuple[Params, Position]:
        """Returns regression-fitted n-gram embeddings, the identity map, and any trained layers."""
        params = {"ngram_table": embeddings.fit_ngram_embeddings(settings.length)}
        params |= objective.neutral_map()
        if settings.train_layers:
            params["encoder"] = text.model.params["encoder"]
        return context.to_devices(params), {}

    frozen = context.to_devices(_frozen_params(context, settings, text, embeddings))
    schedule = _build_schedule(settings, text, objective.shape.pairs * context.layout.groups)
    best = context.best_weights_tracker("finetune", retrieval.metric_weights)
    stage = TrainingStage("finetune", objective, schedule, stream, retrieval.metrics, frozen, best)
    params, _ = context.train(stage, initialize)
    model = _export_model(params, objective.config, text, embeddings)
    return evaluate_retrieval(model, text.pairs + text.replay, baseline, retrieval, frozen | params)


def _build_objective(
    context: Context,
    settings: Finetuning,
    config: EncoderConfig,
    ngram_count: int,
    group_shares: Sequence[tuple[PreparedGroup, float]] = (),
) -> Adaptation:
    """Builds the anchored ranking objective, with the static shape of its batches.

    Args:
        context: The run.
        settings: The batch size and the loss's weights.
        config: The encoder's architecture, with the extended vocabulary.
        ngram_count: The number of n-gram embeddings to train.
        group_shares: Each group with its sampling probability. Their sentence lengths set the
            number of packed rows. Without them, every sentence gets a row of its own.
    """
    require_length("Finetuning.length", settings.length, config)
    batch_size = max(settings.batch_size, context.layout.groups)
    sentences = context.replica_batch_size("Finetuning.batch_size", batch_size)
    rows = sentences
    if group_shares:
        # The negatives do not depend on the batch, so a short batch costs less than padding.
        rows = packed_rows_needed(
            group_shares, _ENCODED_SIDES, sentences, settings.length, spare_deviations=0
        )
    return Adaptation(
        config,
        context.layout,
        PairShape(1, sentences, rows, settings.length),
        ngram_count,
        train_layers=settings.train_layers,
        margin=settings.margin,
        scale=settings.scale,
        anchor_weight=settings.anchor_weight,
    )


def _share_of_new_pairs(settings: Finetuning, text: FinetuneText) -> float:
    """Returns the share of the training examples that are new pairs, and not replayed text."""
    return 1 - settings.replay_share if text.replay else 1


def _build_objective_and_stream(
    context: Context, settings: Finetuning, text: FinetuneText, ngram_count: int
) -> tuple[Adaptation, PairStream]:
    """Builds the objective sized for the text, and batches that mix new pairs and replayed text."""
    tokenizer = text.model.tokenizer
    new_share = _share_of_new_pairs(settings, text)
    group_sets = [(text.pairs, new_share), (text.replay, 1 - new_share)]
    mixture = tasks.finetuning_mixture(group_sets, tokenizer, context.corpus.temperature)
    spec = context.mixture_spec(mixture, settings.length)
    config = context.encoder_config_of(text.model)
    objective = _build_objective(context, settings, config, ngram_count, spec.group_shares())
    stream = PairStream(
        spec, context.host_replicas, objective.shape, tokenizer.pad_id, _ENCODED_SIDES
    )
    return objective, stream


def _build_schedule(settings: Finetuning, text: FinetuneText, batch_size: int) -> Schedule:
    """Builds an Adam schedule with the steps for `Finetuning.epochs` passes over the new pairs."""
    new_pairs = sum(group.size for group in text.pairs)
    examples = settings.epochs * new_pairs / _share_of_new_pairs(settings, text)
    return Schedule(
        math.ceil(examples / batch_size),
        settings.learning_rate,
        settings.table_learning_rate,
        settings.warmup_fraction,
        weight_decay=0,
        map_learning_rate=settings.map_learning_rate,
    )


def _frozen_params(
    context: Context, settings: Finetuning, text: FinetuneText, embeddings: TrainedEmbeddings
) -> Params:
    """Collects what the loss reads but does not train: old embeddings, negatives, frozen layers.

    The negatives are the anchors of the first training pairs. Of the embedding matrix, only the
    rows of the tokens that occur are included, unless those are most of it.
    """
    frozen = embeddings.frozen_params()
    first_examples = itertools.islice(round_robin_examples(text.pairs), _NEGATIVES)
    negatives = [columns[ANCHOR][row] for columns, row in first_examples]
    frozen["rivals"] = np.array(negatives, np.float32)
    used_tokens = find_used_tokens(context, text.pairs + text.replay, text.model)
    if used_tokens:
        frozen["renumbering"] = compact_row_index(np.array(used_tokens), len(frozen["table"]))
        frozen["table"] = frozen["table"][used_tokens]
    if not settings.train_layers:
        frozen["encoder"] = text.model.params["encoder"]
    return frozen


def _measure_starting_accuracy(
    start: StartingModel, samples: Sequence[PairSample]
) -> dict[str, float]:
    """Measures the starting model's retrieval accuracy, from the new side to the known one."""
    accuracy = {}
    for sample in samples:
        known = start.embedder().embed([source for source, _ in sample.pairs])[0]
        new = start.embedder().embed([target for _, target in sample.pairs])[0]
        accuracy[sample.name] = retrieval_accuracy(new, known)[0]
    return accuracy


def _export_model(
    params: Params, config: EncoderConfig, text: FinetuneText, embeddings: TrainedEmbeddings
) -> Model:
    """Folds the trained n-grams and affine map into the embedding matrix of an ordinary model."""
    trained = from_devices(params, embeddings.ngrams.count)
    embeddings.write_to_matrix(trained.pop("ngram_table"), trained.pop("row_map"))
    # What is left are the layers, if they were trained.
    return dataclasses.replace(text.model, config=config, params=text.model.params | trained)
