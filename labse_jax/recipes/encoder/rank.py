"""Builds the objective, schedule and batches of translation ranking (Feng et al., 2022)."""

from collections.abc import Sequence

from labse_jax.config.settings import Ranking
from labse_jax.data import tasks
from labse_jax.data.shards import SIDES, PreparedGroup, negative_columns
from labse_jax.data.streams import PairStream, packed_rows_needed
from labse_jax.errors import require
from labse_jax.models.config import EncoderConfig
from labse_jax.objectives.ranking import RankingObjective
from labse_jax.recipes.context import Context, require_length
from labse_jax.tokens.packing import PairShape
from labse_jax.tokens.tokenizer import Tokenizer
from labse_jax.training.optimizer import Schedule


def build_objective(
    context: Context,
    settings: Ranking,
    config: EncoderConfig,
    group_shares: Sequence[tuple[PreparedGroup, float]] = (),
) -> RankingObjective:
    """Builds the additive-margin softmax objective, with the static shape of its batches.

    Args:
        context: The run.
        settings: The batch size, margin, scale and negatives.
        config: The encoder's architecture.
        group_shares: Each language pair with its sampling probability. Their sentence lengths set
            the number of packed rows. Without them, every sentence gets a row of its own.
    """
    require_length("Ranking.length", settings.length, config)
    replica_pairs = context.replica_batch_size("Ranking.batch_size", settings.batch_size)
    chunk_pairs = min(settings.chunk_size or replica_pairs, replica_pairs)
    require(
        replica_pairs % chunk_pairs == 0,
        f"Ranking.chunk_size = {chunk_pairs} must divide the {replica_pairs} pairs of one device",
    )
    # A hard negative is another pair's target, and has a target's length.
    sides = [*SIDES, *["target"] * settings.hard_negatives]
    if group_shares:
        rows = packed_rows_needed(group_shares, sides, chunk_pairs, settings.length)
    else:
        rows = len(sides) * chunk_pairs
    shape = PairShape(replica_pairs // chunk_pairs, chunk_pairs, rows, settings.length)
    gather_negatives = settings.negatives == "global"
    return RankingObjective(
        config,
        context.layout,
        shape,
        settings.margin,
        settings.scale,
        gather_negatives,
        settings.hard_negatives,
    )


def build_schedule(settings: Ranking) -> Schedule:
    """Builds ranking's AdamW schedule: a linear warm-up, and a linear decay to zero."""
    return Schedule(
        settings.steps,
        settings.learning_rate,
        settings.table_learning_rate,
        settings.warmup_fraction,
        settings.weight_decay,
    )


def build_objective_and_stream(
    context: Context,
    settings: Ranking,
    config: EncoderConfig,
    tokenizer: Tokenizer,
    pairs: Sequence[PreparedGroup],
) -> tuple[RankingObjective, PairStream]:
    """Builds the ranking objective sized for `pairs`, and their temperature-sampled batches."""
    negatives = settings.hard_negatives
    mixture = tasks.ranking_mixture(pairs, tokenizer, context.corpus.temperature, negatives)
    spec = context.mixture_spec(mixture, settings.length)
    objective = build_objective(context, settings, config, spec.group_shares())
    sides = (*SIDES, *negative_columns(negatives))
    stream = PairStream(spec, context.host_replicas, objective.shape, tokenizer.pad_id, sides)
    return objective, stream
