"""Trains a Transformer for translation: on all pairs, and then, if asked, on selected ones."""

import dataclasses
import functools
import heapq
import logging
from typing import Any, NamedTuple

from labse_jax import storage
from labse_jax.config.settings import Translation
from labse_jax.data import tasks
from labse_jax.data.groups import Group, gather_one_direction
from labse_jax.data.shards import SIDES, PreparedGroup, token_featurizer
from labse_jax.data.splitting import HeldOutSampler, hash_fraction
from labse_jax.data.streams import TranslationStream
from labse_jax.errors import require
from labse_jax.evaluation.translation import translation_scores
from labse_jax.inference.likelihood import Likelihood
from labse_jax.inference.translator import Translator
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders.hub import PIECES_FILE
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params
from labse_jax.objectives.translation import TranslationObjective
from labse_jax.recipes.context import Context, StagePlan, from_devices
from labse_jax.recipes.corpus_reading import new_reading, rows_with_progress
from labse_jax.recipes.outcome import Outcome, TranslationOutcome
from labse_jax.recipes.preparation import prepare_shards
from labse_jax.sharding import hosts
from labse_jax.tokens.pieces import SentencePieces
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule
from labse_jax.training.step import random_params

# Bounds on memory, set by judgement: SentencePiece's trainer holds all of its text, and the loss
# holds logits over the whole vocabulary.
_MAX_VOCABULARY_PAIRS = 1_000_000
_MAX_VOCAB_SIZE = 131_072

log = logging.getLogger(__name__)


class TranslationText(NamedTuple):
    """The tokenizer that both languages share, and the shards of each phase."""

    tokenizer: SentencePieces
    phases: list[PreparedGroup]


def plan_stages(
    context: Context, settings: Translation, start: TranslationModel | None
) -> dict[str, StagePlan]:
    """Builds the objective of the one or two training phases, without reading any text."""
    vocab_size = context.vocabulary.size
    require(
        start or vocab_size <= _MAX_VOCAB_SIZE,
        f"a translation model has at most {_MAX_VOCAB_SIZE:,} subwords; lower Vocabulary.size",
    )
    objective = _build_objective(context, settings, vocab_size, start)
    return {
        name: StagePlan(objective, schedule.steps, {})
        for name, schedule in _build_schedules(settings).items()
    }


def check(context: Context, settings: Translation, start: TranslationModel | None) -> None:
    """Refuses flags and settings that a translation model cannot use, and mixed language pairs."""
    require(not (context.corpus.mono or context.corpus.replay), "translation takes --pairs alone")
    require(not context.beam, "translation prepares its text in one process; drop --beam")
    require(
        not context.vocabulary.file, "translation learns its own subwords; drop Vocabulary.file"
    )
    require(
        bool(settings.selected) == bool(settings.selected_steps),
        "a second phase needs both --selected PAIRS and Translation.selected_steps above 0; "
        "give both, or neither",
    )
    _gather_phase_groups(context, settings, start)
    plan_stages(context, settings, start)


def prepare_text(
    context: Context, settings: Translation, start: TranslationModel | None
) -> TranslationText:
    """Learns a BPE vocabulary or takes the starting model's, and writes each phase's shards."""
    groups = _gather_phase_groups(context, settings, start)
    tokenizer = start.pieces if start else _prepare_bpe_tokenizer(context, groups[0])
    featurize = token_featurizer(tokenizer, settings.length)
    phases = [prepare_shards(context, group, featurize) for group in groups]
    truncated = sum(sum(phases[0].length_counts[side][settings.length :]) for side in SIDES)
    if truncated:
        log.warning(
            "%s sentence(s) are cut to Translation.length = %d", f"{truncated:,}", settings.length
        )
    return TranslationText(tokenizer, phases)


def run(context: Context, settings: Translation, start: TranslationModel | None) -> Outcome:
    """Trains a translation model by label-smoothed cross-entropy, and scores held-out pairs."""
    text = prepare_text(context, settings, start)
    all_pairs = text.phases[0]
    objective = _build_objective(context, settings, text.tokenizer.size, start)
    params = _train_phase(len(text.phases) - 1, context, settings, objective, text, start)
    languages = all_pairs.languages
    if start and UNKNOWN in languages:
        languages = start.languages
    weights = from_devices(params, text.tokenizer.size)
    del params  # The translator puts its own copy on the devices.
    model = TranslationModel(objective.config, weights, text.tokenizer, languages)
    results = _score_held_out(model, all_pairs, context.run.precision)
    return TranslationOutcome(model, text.phases, results)


def _build_objective(
    context: Context, settings: Translation, vocab_size: int, start: TranslationModel | None
) -> TranslationObjective:
    """Builds the cross-entropy objective, for the architecture of `start` or of the settings."""
    if start:
        config = start.config
    else:
        encoder = context.encoder
        config = EncoderConfig(
            vocab_size,
            encoder.width,
            encoder.layers,
            encoder.heads,
            encoder.feed_forward,
            norm_epsilon=1e-6,
        )
    config = context.with_run_options(dataclasses.replace(config, max_positions=settings.length))
    rows = context.replica_batch_size("Translation.batch_size", settings.batch_size)
    return TranslationObjective(config, context.layout, rows, settings.label_smoothing)


def _build_schedules(settings: Translation) -> dict[str, Schedule]:
    """Builds the AdamW schedule of each phase that has steps, by the name of its stage."""
    phases = {
        "translate": (settings.steps, settings.learning_rate),
        "translate_selected": (settings.selected_steps, settings.selected_learning_rate),
    }
    return {
        name: Schedule(
            steps,
            learning_rate,
            warmup_fraction=settings.warmup_fraction,
            weight_decay=settings.weight_decay,
        )
        for name, (steps, learning_rate) in phases.items()
        if steps
    }


def _gather_phase_groups(
    context: Context, settings: Translation, start: TranslationModel | None
) -> list[Group]:
    """Returns the text of each phase in one direction: `--pairs`, and then any `--selected`."""
    all_pairs = gather_one_direction(context.corpus.pairs, start.languages if start else None)
    if not settings.selected:
        return [all_pairs]
    selected = gather_one_direction(settings.selected, all_pairs.languages)
    return [all_pairs, dataclasses.replace(selected, name=f"{selected.name}.selected")]


def _prepare_bpe_tokenizer(context: Context, group: Group) -> SentencePieces:
    """Returns the run's SentencePiece BPE tokenizer, which is learnt once from both sides."""
    path = f"{context.workdir}/vocabulary/{PIECES_FILE}"

    def write_tokenizer() -> None:
        """Learns BPE from the training pairs with the lowest hashes, and stores the model."""
        size = context.vocabulary.size
        log.info("Learning a vocabulary of up to %s subwords", f"{size:,}")
        sampler = HeldOutSampler(context.corpus.held_out_fraction)
        rows = sampler.training_rows(rows_with_progress(group, new_reading(context.corpus)))
        sample = heapq.nsmallest(
            _MAX_VOCABULARY_PAIRS, rows, key=lambda row: hash_fraction("\t".join(row))
        )
        require(sample, f"{group.name} has no rows to train on")
        texts = [text for row in sample for text in row]
        storage.write_bytes(path, SentencePieces.learn(texts, size).definition)

    hosts.once(path, write_tokenizer)
    return SentencePieces.read(path)


def _train_phase(
    phase: int,
    context: Context,
    settings: Translation,
    objective: TranslationObjective,
    text: TranslationText,
    start: TranslationModel | None,
) -> Params:
    """Trains phase 0 or 1 to its end with a fresh optimiser, and returns its sharded parameters.

    If phase 1 has no checkpoint, it first finishes phase 0 and starts from that one's weights.
    """

    def initialize() -> tuple[Params, Position]:
        """Returns the previous phase's weights, the starting model's, or random ones."""
        if phase > 0:
            return _train_phase(phase - 1, context, settings, objective, text, start), {}
        if start:
            return context.to_devices(start.params), {}
        return random_params(objective, context.layout, context.run.seed), {}

    name, schedule = list(_build_schedules(settings).items())[phase]
    mixture = tasks.translation_mixture(text.phases[phase], text.tokenizer)
    spec = context.mixture_spec(mixture, settings.length)
    stream = TranslationStream(spec, context.host_replicas, objective.rows)
    stage = TrainingStage(name, objective, schedule, stream)
    held_out = text.phases[0].held_out
    if held_out:
        likelihood = Likelihood(objective, text.tokenizer, held_out)
        stage = dataclasses.replace(stage, evaluate=functools.partial(_held_out_loss, likelihood))
    return context.train(stage, initialize)[0]


def _held_out_loss(likelihood: Likelihood, params: Params) -> dict[str, float]:
    """Computes the cross-entropy per target token of the held-out pairs, as a metric to log."""
    loss = -likelihood.log_probabilities(params).sum() / likelihood.tokens.sum()
    return {"held_out_loss/cross_entropy": float(loss)}


def _score_held_out(
    model: TranslationModel, group: PreparedGroup, precision: str
) -> list[dict[str, Any]]:
    """Translates the held-out sources by beam search, and returns a row with BLEU and chrF.

    The list is empty if nothing was held out.
    """
    if not group.held_out:
        return []
    sources, references = zip(*group.held_out, strict=True)
    translations, _ = Translator(model, precision).translate(sources)
    scores = translation_scores(translations, [references], model.languages[1])
    row: dict[str, Any] = {"pair": group.name, "held_out": len(group.held_out)}
    return [row | {score["metric"]: score["score"] for score in scores}]
