"""Trains a static table on pairs, or on a teacher's vectors, starting from the teacher's words."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from labse_jax.config.settings import Distilling
from labse_jax.errors import UserError, require
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.static import static_model
from labse_jax.model_folders.weights import release_pages
from labse_jax.models.encoder import Params
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.objectives.distilling import Distiller
from labse_jax.recipes.context import Context, Planned, fetch
from labse_jax.recipes.disentangle.pair_vectors import Counted
from labse_jax.recipes.distil.piece_rows import PieceRows
from labse_jax.recipes.distil.text import Batches, Lesson, lesson_of
from labse_jax.recipes.outcome import Outcome, StudentOutcome
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule

# A piece that makes up this share of the text counts half (Arora and others, 2017).
_COMMON = 2e-3
_ROWS_AT_ONCE = 32768


def _teacher(start: Model | None) -> Model:
    if start is None:
        raise UserError("a student needs a teacher: give --init MODEL")
    return start


def _embedder(context: Context, settings: Distilling, teacher: Model) -> TextEmbedder:
    return TextEmbedder(teacher, "int8" if settings.teacher_in_int8 else context.run.precision)


def _objective(context: Context, settings: Distilling, teacher: Model, rows: int) -> Distiller:
    context.per_group("Distilling.batch_size", settings.batch_size)
    widths = min(settings.width, teacher.config.width), teacher.config.width
    batch = settings.batch_size, settings.length
    return Distiller(
        rows, *widths, teacher.config.dimension, *batch, settings.margin, settings.scale
    )


def planned(context: Context, settings: Distilling, start: Model | None) -> dict[str, Planned]:
    teacher = _teacher(start)
    objective = _objective(context, settings, teacher, teacher.config.vocab_size)
    return {"distil": Planned(objective, None, {})}


def check(context: Context, settings: Distilling, start: Model | None) -> None:
    require(context.groups, "a student learns from --pairs, --mono or both")
    require(not context.corpus.replay, "a student takes no --replay")
    require(not context.beam, "a student's text is read in one process; drop --beam")
    planned(context, settings, start)


def prepare_text(context: Context, settings: Distilling, start: Model | None) -> list[Lesson]:
    teacher = _embedder(context, settings, _teacher(start))
    return [
        lesson_of(group, context.corpus, teacher, settings, f"{context.workdir}/vectors")
        for group in context.groups
    ]


def run(context: Context, settings: Distilling, start: Model | None) -> Outcome:
    teacher, lessons = _teacher(start), prepare_text(context, settings, start)
    table = teacher.params["table"]
    counts = sum(np.bincount(x.indices, minlength=len(table)) for y in lessons for x in y.sides)
    weights = np.asarray(_COMMON / (_COMMON + counts / np.sum(counts)), np.float32)
    used = np.flatnonzero(counts)
    rows_of = PieceRows(table, used, [path for lesson in lessons for path in lesson.studied])
    rows, places = rows_of(used), np.cumsum(np.greater(counts, 0)) - 1
    objective = _objective(context, settings, teacher, len(used))
    mixing = objective.teacher_dimension, context.corpus.temperature, context.run.seed
    batches = Batches(lessons, places, rows, weights[used], settings, *mixing)

    def begin() -> tuple[Params, Position]:
        from_rows = rows_of.axes(rows, weights[used], objective.width)
        params = {
            "table": np.zeros((len(used), objective.width), np.float32),
            "from_rows": from_rows,
            "from_vectors": _from_vectors(lessons, batches, from_rows),
        }
        return context.place(params), {}

    examples = settings.epochs * sum(lesson.size for lesson in lessons)
    steps = math.ceil(examples / settings.batch_size)
    rates = settings.learning_rate, settings.table_learning_rate
    stage = TrainingStage("distil", objective, Schedule(steps, *rates, 0.05, 0), batches)
    learnt = fetch(context.train(stage, begin)[0], len(used))
    own = np.empty((len(table), objective.width), np.float32)
    for at in range(0, len(table), _ROWS_AT_ONCE):
        some = np.arange(at, min(at + _ROWS_AT_ONCE, len(table)))
        own[some] = rows_of(some) @ learnt["from_rows"]
        release_pages(table)
    own[used] += learnt["table"]
    own *= weights[:, None]
    student = static_model(own, teacher.tokenizer)
    groups = [Counted(*lesson[:3]) for lesson in lessons]
    embedders = [
        TextEmbedder(student, context.run.precision),
        _embedder(context, settings, teacher),
    ]
    return StudentOutcome(
        student, groups, [_compared(x, embedders) for x in lessons if x.held_out[1:]]
    )


def _from_vectors(lessons: Sequence[Lesson], batches: Batches, from_rows: np.ndarray) -> np.ndarray:
    """The rotation that brings the teacher's vectors closest to the untrained student's."""
    joint = np.zeros((batches.teacher_dimension, from_rows.shape[1]), np.float32)
    for lesson in (lesson for lesson in lessons if len(lesson.teacher)):
        some = np.arange(0, lesson.size, -(-lesson.size // _ROWS_AT_ONCE))
        counts = lesson.sides[0][some][:, np.flatnonzero(np.diff(batches.places, prepend=-1))]
        own = unit_rows(counts @ (batches.weights[:, None] * batches.rows @ from_rows))
        joint += lesson.teacher.take(some).T @ (own - own.mean(axis=0))
    left, _, right = np.linalg.svd(joint, full_matrices=False)
    return left @ right


def _compared(lesson: Lesson, embedders: Sequence[TextEmbedder]) -> dict[str, Any]:
    """In plain text, the sentence to find is the one that the teacher has nearest."""
    texts, sides = [text for row in lesson.held_out for text in row], len(lesson.languages)
    nearest, rates = [], []
    for embedder in embedders:
        # The first call compiles.
        embedder.embed(texts[:64])
        start = time.perf_counter()
        vectors = unit_rows(embedder.embed(texts)[0])
        rates.append(round(len(texts) / (time.perf_counter() - start)))
        cosines = vectors[::sides] @ vectors[sides - 1 :: sides].T
        nearest.append((cosines - 2 * np.eye(len(cosines)) * (sides == 1)).argmax(axis=1))
    right = nearest[1] if sides == 1 else np.arange(len(lesson.held_out))
    student, teacher = (100 * float(np.mean(found == right)) for found in nearest)
    return {
        "text": lesson.name,
        "held_out": len(lesson.held_out),
        "student": student,
        "teacher": teacher,
        "student_per_second": rates[0],
        "teacher_per_second": rates[1],
    }
