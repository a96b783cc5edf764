"""Trains a translation model: on all pairs, and then, if asked, on selected ones."""

import dataclasses
import heapq
import logging

from labse_jax import storage
from labse_jax.config.settings import Translation
from labse_jax.data import tasks
from labse_jax.data.groups import Group, HeldOut, in_one_direction, lot
from labse_jax.data.shards import SIDES, Prepared, token_ids
from labse_jax.data.streams import TranslationStream
from labse_jax.errors import require
from labse_jax.evaluation.translation import translation_scores
from labse_jax.hardware.processors import resolve_precision
from labse_jax.inference.likelihood import Likelihood
from labse_jax.inference.translator import Translator
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders.hub import PIECES_FILE
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params
from labse_jax.objectives.translation import TranslationObjective
from labse_jax.recipes.context import Context, Planned, fetch
from labse_jax.recipes.outcome import Outcome, TranslationOutcome
from labse_jax.recipes.preparation import prepare, reading_of, watched_rows
from labse_jax.sharding import hosts
from labse_jax.tokens.pieces import SentencePieces
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule
from labse_jax.training.step import random_params

_PAIRS_FOR_THE_VOCABULARY = 1_000_000
_MOST_PIECES = 131_072

log = logging.getLogger(__name__)


def _objective(
    context: Context, settings: Translation, vocab_size: int, start: TranslationModel | None
) -> TranslationObjective:
    run, encoder = context.run, context.encoder
    shape = (encoder.width, encoder.layers, encoder.heads, encoder.feed_forward)
    config = dataclasses.replace(
        start.config if start else EncoderConfig(vocab_size, *shape, norm_epsilon=1e-6),
        max_positions=settings.length,
        dropout=encoder.dropout,
        dtype=resolve_precision(run.precision),
        remat=run.remat,
    )
    rows = context.per_group("Translation.batch_size", settings.batch_size)
    return TranslationObjective(config, context.layout, rows, settings.label_smoothing)


def _schedules(settings: Translation) -> dict[str, Schedule]:
    phases = {
        "translate": (settings.steps, settings.learning_rate),
        "translate_selected": (settings.selected_steps, settings.selected_learning_rate),
    }
    return {
        name: Schedule(steps, rate, None, settings.warmup_fraction, settings.weight_decay)
        for name, (steps, rate) in phases.items()
        if steps
    }


def planned(
    context: Context, settings: Translation, start: TranslationModel | None
) -> dict[str, Planned]:
    size = context.vocabulary.size
    require(
        start or size <= _MOST_PIECES,
        f"a translation model has at most {_MOST_PIECES:,} pieces; lower Vocabulary.size",
    )
    objective = _objective(context, settings, size, start)
    return {name: Planned(objective, s.steps, {}) for name, s in _schedules(settings).items()}


def _phases(context: Context, settings: Translation, start: TranslationModel | None) -> list[Group]:
    """The text of each phase."""
    first = in_one_direction(context.corpus.pairs, start.languages if start else None)
    if not settings.selected:
        return [first]
    selected = in_one_direction(settings.selected, first.languages)
    return [first, dataclasses.replace(selected, name=f"{selected.name}.selected")]


def check(context: Context, settings: Translation, start: TranslationModel | None) -> None:
    require(not (context.corpus.mono or context.corpus.replay), "translation takes --pairs alone")
    require(not context.beam, "translation prepares its text in one process; drop --beam")
    require(not context.vocabulary.file, "translation learns its own pieces; drop Vocabulary.file")
    require(
        bool(settings.selected) == bool(settings.selected_steps),
        "a second phase needs both --selected PAIRS and Translation.selected_steps above 0; "
        "give both, or neither",
    )
    _phases(context, settings, start)
    planned(context, settings, start)


def _learn_pieces(context: Context, group: Group) -> SentencePieces:
    corpus, size = context.corpus, context.vocabulary.size
    path = f"{context.workdir}/vocabulary/{PIECES_FILE}"

    def make() -> None:
        log.info("Learning a vocabulary of up to %s pieces", f"{size:,}")
        rows = HeldOut(corpus.held_out_fraction).without(watched_rows(group, reading_of(corpus)))
        sample = heapq.nsmallest(_PAIRS_FOR_THE_VOCABULARY, rows, lambda row: lot("\t".join(row)))
        require(sample, f"{group.name} has no rows to train on")
        texts = [text for row in sample for text in row]
        storage.write_bytes(path, SentencePieces.learn(texts, size).definition)

    hosts.once(path, make)
    return SentencePieces.read(path)


def prepare_text(
    context: Context, settings: Translation, start: TranslationModel | None
) -> tuple[SentencePieces, list[Prepared]]:
    phases, length = _phases(context, settings, start), settings.length
    pieces = start.pieces if start else _learn_pieces(context, phases[0])
    featurize = token_ids(pieces, length)
    prepared = [prepare(context, group, featurize) for group in phases]
    if cut := sum(sum(prepared[0].length_counts[side][length:]) for side in SIDES):
        log.warning("%s sentence(s) are cut to Translation.length = %d", f"{cut:,}", length)
    return pieces, prepared


def run(context: Context, settings: Translation, start: TranslationModel | None) -> Outcome:
    pieces, prepared = prepare_text(context, settings, start)
    objective, schedules = _objective(context, settings, pieces.size, start), _schedules(settings)
    config, held_out = objective.config, prepared[0].held_out
    likelihood = Likelihood(objective, pieces, held_out)

    def evaluate(params: Params) -> dict[str, float]:
        if not held_out:
            return {}
        loss = -likelihood.log_probabilities(params).sum() / likelihood.tokens.sum()
        return {"held_out_loss/cross_entropy": float(loss)}

    def finish(phase: int) -> Params:
        def begin() -> tuple[Params, Position]:
            if phase:
                return finish(phase - 1), {}
            if start:
                return context.place(start.params), {}
            return random_params(objective, context.layout, context.run.seed), {}

        name = list(schedules)[phase]
        mixture = tasks.translation_mixture(prepared[phase], pieces)
        reading = context.reading(mixture, config.max_positions)
        stream = TranslationStream(reading, context.host_groups, objective.rows)
        return context.train(
            TrainingStage(name, objective, schedules[name], stream, evaluate), begin
        )[0]

    languages = prepared[0].languages
    if start and UNKNOWN in languages:
        languages = start.languages
    model = TranslationModel(
        config, fetch(finish(len(schedules) - 1), pieces.size), pieces, languages
    )
    if not held_out:
        return TranslationOutcome(model, prepared, [])
    sources, references = zip(*held_out, strict=True)
    translations, _ = Translator(model, context.run.precision).translate(sources)
    scores = translation_scores(translations, [references], languages[1])
    row = {"pair": prepared[0].name, "held_out": len(held_out)}
    return TranslationOutcome(model, prepared, [row | {x["metric"]: x["score"] for x in scores}])
