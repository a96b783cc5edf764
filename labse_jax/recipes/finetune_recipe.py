"""Adds a language to a trained model, and keeps the ones that it has."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from labse_jax.data import tasks
from labse_jax.data.groups import Group
from labse_jax.data.shards import Prepared, read_shard
from labse_jax.data.streams import PairStream, rows_needed
from labse_jax.errors import UserError, require
from labse_jax.evaluation.retrieval import retrieval_accuracy
from labse_jax.inference.model import Model
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import Params, init_params
from labse_jax.objectives.adaptation import Adaptation
from labse_jax.parallel.table import padded_rows
from labse_jax.recipes.context import Context, Planned, fetch, require_length
from labse_jax.recipes.finetune_text import FinetuneText
from labse_jax.recipes.held_out import HeldOutRetrieval
from labse_jax.recipes.outcome import Outcome, accuracy_before, retrieval_outcome
from labse_jax.recipes.word_alignment import aligned_rows, translation_table
from labse_jax.text.packing import PairShape
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import Stage
from labse_jax.training.optimizer import Schedule

_SIDES = ("target",)


def plan(
    context: Context,
    config: EncoderConfig,
    new_rows: int,
    shares: Sequence[tuple[Prepared, float]] = (),
) -> Adaptation:
    settings = context.settings.finetuning
    require_length("Finetuning.length", settings.length, config)
    pairs = context.per_group("Finetuning.batch_size", settings.batch_size)
    rows = rows_needed(shares, _SIDES, pairs, settings.length) if shares else pairs
    return Adaptation(
        config,
        context.layout,
        PairShape(1, pairs, rows, settings.length),
        new_rows,
        settings.train_layers,
        settings.margin,
        settings.scale,
        settings.anchor_weight,
    )


def _required(start: Model | None) -> Model:
    if start is None:
        raise UserError("fine-tuning needs a model to start from: give --init MODEL")
    return start


def planned(context: Context, start: Model | None) -> dict[str, Planned]:
    """With as many new pieces as the settings allow."""
    settings, old = context.settings.finetuning, context.encoder_config(0, _required(start))
    config = dataclasses.replace(old, vocab_size=old.vocab_size + settings.new_pieces)
    shapes = jax.eval_shape(
        lambda: init_params(old, jax.random.key(0), padded_rows(old.vocab_size))
    )
    names = ("table",) if settings.train_layers else ("table", "encoder")
    frozen = context.layout.specs({name: shapes[name] for name in names})
    return {"finetune": Planned(plan(context, config, settings.new_pieces), None, frozen)}


def check(context: Context, groups: Sequence[Group], start: Model | None) -> None:
    corpus = context.settings.corpus
    require(not corpus.mono, "fine-tuning takes --pairs, and --replay for text in old languages")
    planned(context, start)


def prepare_text(context: Context, groups: Sequence[Group], start: Model | None) -> FinetuneText:
    return FinetuneText(context, groups, _required(start))


def run(context: Context, groups: Sequence[Group], start: Model | None) -> Outcome:
    settings, text = context.settings.finetuning, prepare_text(context, groups, start)
    model, old_rows = text.model, text.model.config.vocab_size - text.new_rows
    config = context.encoder_config(0, model)

    new_share = 1 - settings.replay_share if text.replay else 1
    kinds = [(text.pairs, new_share), (text.replay, 1 - new_share)]
    mixture = tasks.anchored_mixture(kinds, model.tokenizer, context.settings.corpus.temperature)
    reading = context.reading(mixture, settings.length)
    objective = plan(context, config, text.new_rows, reading.group_shares())
    stream = PairStream(
        reading, context.host_groups, objective.shape, model.tokenizer.pad_id, _SIDES
    )
    examples = settings.epochs * sum(group.size for group in text.pairs) / new_share
    schedule = Schedule(
        math.ceil(examples / settings.batch_size),
        settings.learning_rate,
        settings.table_learning_rate,
        settings.warmup_fraction,
        weight_decay=0,
    )
    before = accuracy_before(context, lambda: _starting_accuracy(text))
    vars(text).pop("embedder", None)

    layers = {"encoder": model.params["encoder"]}
    fixed = {"table": model.params["table"][:old_rows], **({} if settings.train_layers else layers)}
    frozen = context.place(fixed)

    def begin() -> tuple[Params, Position]:
        rows = _starting_rows(text, old_rows, settings.aligned_start)
        return context.place({"new_table": rows, **(layers if settings.train_layers else {})}), {}

    retrieval = HeldOutRetrieval(
        text.pairs, model.tokenizer, settings.length, context.layout, objective
    )
    stage = Stage("finetune", objective, schedule, stream, retrieval.metrics, frozen)
    params, _ = context.train(stage, begin)
    trained = fetch(params, text.new_rows)
    model.params["table"][old_rows:] = trained.pop("new_table")
    result = dataclasses.replace(model, config=config, params=model.params | trained)
    return retrieval_outcome(result, text.pairs + text.replay, before, retrieval, frozen | params)


def _starting_accuracy(text: FinetuneText) -> dict[str, float]:
    accuracy = {}
    for group in (group for group in text.pairs if group.held_out):
        known, new = (text.embedder.embed(side)[0] for side in zip(*group.held_out, strict=True))
        accuracy[group.name] = retrieval_accuracy(new, known)[0]
    return accuracy


def _id_pairs(groups: Sequence[Prepared]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Shard by shard across the groups, so that any beginning of it covers them all."""
    shards = [(at, path) for group in groups for at, (path, _) in enumerate(group.shards("train"))]
    for _, path in sorted(shards):
        columns = read_shard(path)
        yield from (
            (columns["source"][i], columns["target"][i]) for i in range(len(columns["source"]))
        )


def _starting_rows(text: FinetuneText, old_rows: int, aligned_share: float) -> np.ndarray:
    """Between a new piece's old segmentation and the pieces that translate it."""
    table = text.model.params["table"]
    if not aligned_share or not text.new_rows:
        return np.array(table[old_rows:])
    aligned = aligned_rows(translation_table(_id_pairs(text.pairs), len(table))[old_rows:], table)
    share = aligned_share * aligned.any(axis=1, keepdims=True)
    return np.asarray((1 - share) * table[old_rows:] + share * aligned, np.float32)
