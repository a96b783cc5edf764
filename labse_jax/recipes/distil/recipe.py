"""Trains a static student to rank translations first, or the teacher's embedding of a sentence.

A token's embedding is `weight * (feature @ projection + correction)`. Its feature comes from the
teacher and its weight from its frequency, while the projection and the corrections are learnt.
"""

import math
from collections.abc import Sequence

import numpy as np

from labse_jax.config.settings import Distilling
from labse_jax.errors import require
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_features import TokenFeatures, smooth_inverse_frequency
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.static import static_model
from labse_jax.models.encoder import Params
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.objectives.distilling import Distiller
from labse_jax.recipes.context import Context, StagePlan, from_devices, require_start
from labse_jax.recipes.distil.batches import StudentStream, UsedTokens
from labse_jax.recipes.distil.evaluation import compare_with_teacher
from labse_jax.recipes.distil.text import CachedTeacher, StudentText, read_student_text
from labse_jax.recipes.outcome import GroupSummary, Outcome, StudentOutcome
from labse_jax.training.interfaces import Position
from labse_jax.training.loop import TrainingStage
from labse_jax.training.optimizer import Schedule

_NEEDS_START = "a student needs a teacher"
# A token that makes up this share of the text has the weight 1/2. Set by judgement, near the 1e-3
# of Arora et al.
_SIF_SMOOTHING = 2e-3
# Set by judgement.
_WARMUP_FRACTION = 0.05
_PRIOR_COUNT, _RIDGE_PENALTY = 0.5, 3.0
# A bound on memory: the sentences whose vectors are computed at once.
_ROWS_AT_ONCE = 32768


def plan_stages(
    context: Context, settings: Distilling, start: Model | None
) -> dict[str, StagePlan]:
    """Builds the student's objective as if every token occurred, without reading any text."""
    teacher = require_start(start, _NEEDS_START)
    objective = _build_objective(context, settings, teacher, teacher.config.vocab_size)
    return {"distil": StagePlan(objective, None, {})}


def check(context: Context, settings: Distilling, start: Model | None) -> None:
    """Refuses flags and settings that distillation cannot use."""
    require(context.groups, "a student learns from --pairs, --mono or both")
    require(not context.corpus.replay, "a student takes no --replay")
    require(not context.beam, "a student's text is read in one process; drop --beam")
    plan_stages(context, settings, start)


def prepare_text(context: Context, settings: Distilling, start: Model | None) -> list[StudentText]:
    """Tokenises each group, and caches the teacher's embeddings and hidden states on disk."""
    model = require_start(start, _NEEDS_START)
    teacher = CachedTeacher(
        _teacher_embedder(context, settings, model),
        f"{context.workdir}/vectors",
        with_states=settings.studied_pairs > 0 and model.config.layers > 1,
    )
    return [read_student_text(group, context.corpus, settings, teacher) for group in context.groups]


def run(context: Context, settings: Distilling, start: Model | None) -> Outcome:
    """Trains a static student by additive-margin ranking, and compares it with its teacher."""
    teacher = require_start(start, _NEEDS_START)
    texts = prepare_text(context, settings, start)
    counts = _count_tokens(texts, len(teacher.params["table"]))
    weights = smooth_inverse_frequency(counts, _SIF_SMOOTHING)
    used_ids = np.flatnonzero(counts)
    state_files = [path for text in texts for path in text.state_files]
    features = TokenFeatures(
        teacher.params["table"], used_ids, state_files, _PRIOR_COUNT, _RIDGE_PENALTY
    )
    used = UsedTokens(
        used_ids, np.cumsum(counts > 0) - 1, features.features_of(used_ids), weights[used_ids]
    )
    objective = _build_objective(context, settings, teacher, len(used_ids))
    dimension = teacher.config.dimension

    def initialize() -> tuple[Params, Position]:
        """Returns zero corrections, a PCA projection, and the teacher's rotation onto it."""
        projection = features.principal_axes(used.features, used.weights, objective.width)
        params = {
            "table": np.zeros((len(used_ids), objective.width), np.float32),
            "from_rows": projection,
            "from_vectors": _fit_teacher_rotation(texts, used, projection, dimension),
        }
        return context.to_devices(params), {}

    stream = StudentStream(
        texts, used, settings, dimension, context.corpus.temperature, context.run.seed
    )
    stage = TrainingStage("distil", objective, _build_schedule(settings, texts), stream)
    trained = from_devices(context.train(stage, initialize)[0], len(used_ids))
    student = _export_student(teacher, features, trained, used_ids, weights)
    return _evaluate(context, settings, texts, student, teacher)


def _teacher_embedder(context: Context, settings: Distilling, teacher: Model) -> TextEmbedder:
    """Loads the teacher for inference, in int8 if the settings ask, or else the run's precision."""
    return TextEmbedder(teacher, "int8" if settings.teacher_in_int8 else context.run.precision)


def _build_objective(
    context: Context, settings: Distilling, teacher: Model, used_tokens: int
) -> Distiller:
    """Builds the student's ranking objective, with a trained correction for so many tokens."""
    context.replica_batch_size("Distilling.batch_size", settings.batch_size)
    return Distiller(
        used_tokens,
        min(settings.width, teacher.config.width),
        teacher.config.width,
        teacher.config.dimension,
        settings.batch_size,
        settings.length,
        settings.margin,
        settings.scale,
    )


def _build_schedule(settings: Distilling, texts: Sequence[StudentText]) -> Schedule:
    """Builds an Adam schedule with the steps for `Distilling.epochs` passes over the text."""
    examples = settings.epochs * sum(text.size for text in texts)
    return Schedule(
        math.ceil(examples / settings.batch_size),
        settings.learning_rate,
        settings.table_learning_rate,
        _WARMUP_FRACTION,
        weight_decay=0,
    )


def _count_tokens(texts: Sequence[StudentText], vocab_size: int) -> np.ndarray:
    """Counts how often each token id occurs in all training text, as [vocab_size]."""
    counts = np.zeros(vocab_size, np.int64)
    for text in texts:
        for side in text.sides:
            counts += np.bincount(side.indices, minlength=vocab_size)
    return counts


def _fit_teacher_rotation(
    texts: Sequence[StudentText], used: UsedTokens, projection: np.ndarray, teacher_dimension: int
) -> np.ndarray:
    """Finds the rotation of the teacher's sentence embeddings onto the untrained student's.

    It solves the orthogonal Procrustes problem by an SVD, on an evenly spaced sample of each
    monolingual text. Pairs have no embeddings from the teacher.

    Args:
        texts: The training text.
        used: The tokens that occur in it.
        projection: [teacher width, width], the student's initial projection of token features.
        teacher_dimension: The size of the teacher's sentence embeddings.

    Returns:
        A [teacher dimension, width] matrix with orthonormal columns.
    """
    covariance = np.zeros((teacher_dimension, projection.shape[1]), np.float32)
    for text in texts:
        if text.group.is_parallel:
            continue
        sample = np.arange(0, text.size, math.ceil(text.size / _ROWS_AT_ONCE))
        counts = text.sides[0][sample][:, used.ids]
        student = unit_rows(counts @ (used.weights[:, None] * used.features @ projection))
        covariance += text.teacher_embeddings.take(sample).T @ (student - student.mean(axis=0))
    left, _, right = np.linalg.svd(covariance, full_matrices=False)
    return left @ right


def _export_student(
    teacher: Model,
    features: TokenFeatures,
    trained: Params,
    used_ids: np.ndarray,
    weights: np.ndarray,
) -> Model:
    """Builds the static model, by projecting every token's feature and adding its correction.

    Args:
        teacher: Gives the vocabulary.
        features: Gives every token's feature vector.
        trained: The projection `from_rows`, and the corrections `table`.
        used_ids: The tokens that have a correction.
        weights: [vocab_size] SIF weights, which are multiplied into the embeddings.
    """
    embeddings = features.project_vocabulary(trained["from_rows"])
    embeddings[used_ids] += trained["table"]
    embeddings *= weights[:, None]
    return static_model(embeddings, teacher.tokenizer)


def _evaluate(
    context: Context,
    settings: Distilling,
    texts: Sequence[StudentText],
    student: Model,
    teacher: Model,
) -> StudentOutcome:
    """Compares student and teacher on each group that has at least two held-out rows."""
    student_embedder = TextEmbedder(student, context.run.precision)
    teacher_embedder = _teacher_embedder(context, settings, teacher)
    results = [
        compare_with_teacher(text, student_embedder, teacher_embedder)
        for text in texts
        if len(text.held_out) > 1
    ]
    groups = [GroupSummary(text.group.name, text.group.languages, text.size) for text in texts]
    return StudentOutcome(student, groups, results)
