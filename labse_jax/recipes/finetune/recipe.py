"""Teaches a trained model a language or a domain, and keeps what it knows."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from labse_jax.config.settings import Finetuning
from labse_jax.data import tasks
from labse_jax.data.ragged import Columns
from labse_jax.data.shards import Prepared, read_shard
from labse_jax.data.streams import PairStream, rows_needed
from labse_jax.errors import UserError, require
from labse_jax.evaluation.retrieval import retrieval_accuracy
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.weights import release_pages
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params, init_params
from labse_jax.objectives.adaptation import NGRAMS_IN_PIECE, Adaptation, mapped
from labse_jax.recipes.context import Context, Planned, fetch, require_length
from labse_jax.recipes.damage import check_rate
from labse_jax.recipes.finetune.ngram_rows import Ngrams
from labse_jax.recipes.finetune.text import OTHER_CUT, FinetuneText
from labse_jax.recipes.held_out import HeldOutRetrieval
from labse_jax.recipes.outcome import Outcome, accuracy_before, retrieval_outcome
from labse_jax.recipes.rows_in_use import reached_rows, renumbering
from labse_jax.sharding.table import padded_rows
from labse_jax.tokens.packing import PairShape
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule

_SIDES = ("target",)
# For a plan, which has no text to count them in.
_NGRAMS_FOR_EACH_PIECE, _RETRAINED_PIECES = 4, 10_000
_RIVALS = 4096
_COUNTED_SHARDS = 4

log = logging.getLogger(__name__)


def plan(
    context: Context,
    settings: Finetuning,
    config: EncoderConfig,
    ngrams: int,
    has_map: bool = True,
    shares: Sequence[tuple[Prepared, float]] = (),
) -> Adaptation:
    require_length("Finetuning.length", settings.length, config)
    pairs = context.per_group(
        "Finetuning.batch_size", max(settings.batch_size, context.layout.groups)
    )
    # A sentence meets the same rivals in any batch, so a short batch costs less than padding.
    rows = rows_needed(shares, _SIDES, pairs, settings.length, spare=0) if shares else pairs
    return Adaptation(
        config,
        context.layout,
        PairShape(1, pairs, rows, settings.length),
        ngrams,
        has_map,
        settings.train_layers,
        settings.margin,
        settings.scale,
        settings.anchor_weight,
    )


def _required(start: Model | None) -> Model:
    if start is None:
        raise UserError("fine-tuning needs a model to start from: give --init MODEL")
    return start


def planned(context: Context, settings: Finetuning, start: Model | None) -> dict[str, Planned]:
    """With as many new pieces as the settings allow."""
    old = context.encoder_config(0, _required(start))
    config = dataclasses.replace(old, vocab_size=old.vocab_size + settings.new_pieces)
    shapes = jax.eval_shape(
        lambda: init_params(old, jax.random.key(0), padded_rows(old.vocab_size))
    )
    names = ("table",) if settings.train_layers else ("table", "encoder")
    trained = max(settings.new_pieces + _RETRAINED_PIECES * bool(settings.retraining_ratio), 1)
    frozen = {name: shapes[name] for name in names} | {
        "places": jax.ShapeDtypeStruct((config.vocab_size,), "int32"),
        "spellings": jax.ShapeDtypeStruct((trained, NGRAMS_IN_PIECE), "int32"),
        "novelty": jax.ShapeDtypeStruct((trained,), "float32"),
        "rivals": jax.ShapeDtypeStruct((_RIVALS, config.dimension), "float32"),
    }
    objective = plan(context, settings, config, _NGRAMS_FOR_EACH_PIECE * trained)
    return {"finetune": Planned(objective, None, context.layout.specs(frozen))}


def check(context: Context, settings: Finetuning, start: Model | None) -> None:
    require(not context.beam, "fine-tuning prepares its text in one process; drop --beam")
    require(
        not context.corpus.mono, "fine-tuning takes --pairs, and --replay for text in old languages"
    )
    planned(context, settings, start)
    if settings.train_layers:
        check_rate("Finetuning.learning_rate", settings.learning_rate)


def prepare_text(context: Context, settings: Finetuning, start: Model | None) -> FinetuneText:
    return FinetuneText(context, settings, _required(start))


def run(context: Context, settings: Finetuning, start: Model | None) -> Outcome:
    text = prepare_text(context, settings, start)
    model, table, own = text.model, text.model.params["table"], text.trained
    config, ngrams = context.encoder_config(0, model), Ngrams(text.spellings)

    new_share = 1 - settings.replay_share if text.replay else 1
    kinds = [(text.pairs, new_share), (text.replay, 1 - new_share)]
    mixture = tasks.anchored_mixture(kinds, model.tokenizer, context.corpus.temperature)
    reading = context.reading(mixture, settings.length)
    objective = plan(context, settings, config, ngrams.count, text.has_map, reading.group_shares())
    stream = PairStream(
        reading, context.host_groups, objective.shape, model.tokenizer.pad_id, _SIDES
    )
    examples = settings.epochs * sum(group.size for group in text.pairs) / new_share
    schedule = Schedule(
        math.ceil(examples / (objective.shape.pairs * context.layout.groups)),
        settings.learning_rate,
        settings.table_learning_rate,
        settings.warmup_fraction,
        weight_decay=0,
        map_learning_rate=settings.map_learning_rate,
    )
    retrieval = HeldOutRetrieval(
        text.pairs, context.validation, model.tokenizer, settings.length, context.layout, objective
    )
    before = accuracy_before(context, lambda: _starting_accuracy(text, retrieval))
    vars(text).pop("embedder", None)
    release_pages(_required(start).params["table"])

    kept = _kept_meaning(text)
    table[own] *= kept[:, None]
    novelty, places = 1 - kept / 2, np.full(len(table), -1, np.int32)
    places[own] = np.arange(len(own))
    anchors = (x["anchor"][at] for x, at in itertools.islice(_rows(text.pairs), _RIVALS))
    layers = {"encoder": model.params["encoder"]}
    fixed = {
        "table": table,
        "places": places,
        "spellings": ngrams.spellings,
        "novelty": np.append(novelty, np.float32(0)),
        "rivals": np.array([*anchors], np.float32),
    }
    if reached := reached_rows(context, text.pairs + text.replay, model):
        fixed |= {
            "table": table[reached],
            "renumbering": renumbering(np.array(reached), len(table)),
        }
    frozen = context.place(fixed | ({} if settings.train_layers else layers))

    def begin() -> tuple[Params, Position]:
        log.info("Fitting the pieces to their translations")
        pairs = (
            (x["source"][at][: settings.length], x[cut][at][: settings.length])
            for x, at in _rows(text.pairs)
            for cut in ("target", OTHER_CUT)
            if cut in x
        )
        params = {"ngram_table": ngrams.fitted_rows(pairs, table, own), **objective.neutral_map()}
        return context.place(params | (layers if settings.train_layers else {})), {}

    best = context.best_weights("finetune", retrieval.watched)
    stage = TrainingStage("finetune", objective, schedule, stream, retrieval.metrics, frozen, best)
    params, _ = context.train(stage, begin)
    trained = fetch(params, ngrams.count)
    learnt = novelty[:, None] * ngrams.piece_rows(trained.pop("ngram_table"))
    table[own] = mapped(table[own] + learnt, trained.pop("row_map", None))
    result = dataclasses.replace(model, config=config, params=model.params | trained)
    return retrieval_outcome(result, text.pairs + text.replay, before, retrieval, frozen | params)


def _kept_meaning(text: FinetuneText) -> np.ndarray:
    """How much of its old row each trained piece keeps: more, the better its language is known."""
    size = text.model.tokenizer.size
    shares = [text.familiarity.get(group.name, 0.0) ** 2 for group in text.pairs]
    sums, counts = np.full(size, np.mean(shares)), np.ones(size)
    for group, share in zip(text.pairs, shares, strict=True):
        for path, _ in group.shards("train")[:_COUNTED_SHARDS]:
            uses = np.bincount(read_shard(path)["target"].values, minlength=size)
            sums, counts = sums + share * uses, counts + uses
    return np.asarray((sums / counts)[text.trained], np.float32)


def _starting_accuracy(text: FinetuneText, retrieval: HeldOutRetrieval) -> dict[str, float]:
    accuracy = {}
    for sample in retrieval.samples:
        known, new = (text.embedder.embed(side)[0] for side in zip(*sample.held_out, strict=True))
        accuracy[sample.name] = retrieval_accuracy(new, known)[0]
    return accuracy


def _rows(groups: Sequence[Prepared]) -> Iterator[tuple[Columns, int]]:
    """A row of each group in turn, so that any beginning covers them all."""

    def of(group: Prepared) -> Iterator[tuple[Columns, int]]:
        for path, size in group.shards("train"):
            yield from zip(itertools.repeat(read_shard(path)), range(size))

    return (row for rows in itertools.zip_longest(*map(of, groups)) for row in rows if row)
