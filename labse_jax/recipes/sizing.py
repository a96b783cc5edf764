"""Implements `Run.auto_size`: settings that follow the text, the starting model and the devices.

Only settings that the user has not set are changed. The run records them like any others, and a
resumed run keeps them, whatever its devices.
"""

import itertools
import logging
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.config.gin_files import load_settings
from labse_jax.config.settings import Settings
from labse_jax.hardware.processors import resolve_precision
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.model import Model
from labse_jax.recipes.context import Context
from labse_jax.recipes.corpus_reading import new_reading
from labse_jax.recipes.drift import usual_learning_rate
from labse_jax.recipes.finetune.familiarity import is_known
from labse_jax.recipes.workdir import read_settings_in_progress
from labse_jax.sharding.layout import Layout

Bindings = dict[str, Any]

# Fine-tuning takes the settings of one of these, each of which was tuned for its case.
_ONE_LANGUAGE, _MANY_LANGUAGES, _DOMAIN = "finetune.gin", "finetune_many.gin", "adapt.gin"
_RANKING_NAMES = (
    "Ranking.steps",
    "Ranking.batch_size",
    "Ranking.learning_rate",
    "Corpus.held_out_fraction",
    "Corpus.max_pairs",
    "Run.evaluate_every",
)
# The batch and the steps of the paper, which bound a run on accelerators.
_PAPER_BATCH, _PAPER_STEPS = 2048, 50_000
# The paper's pairs on one core: the most that a device encodes at once, and the batch on a CPU.
_DEVICE_PAIRS = 64
# The FLOPs that a run on a CPU may take. In bfloat16, XLM-R base trained at 2.2e11 FLOPs for each
# second of an AMD EPYC core, so that is one core-hour. Float32 is taken to be half as fast.
_CPU_FLOPS = {"bfloat16": 8e14, "float32": 4e14}
# A short run needs steps more than negatives: in benchmarks/ranking_choices.py, 60 steps of 32
# pairs beat 30 of 64.
_SHORT_RUN_PAIRS = 32
# The rest was set by judgement. A run is short if `_DEVICE_PAIRS` would leave it under
# `_FEW_STEPS`. A batch grows past that size only while the run still has `_ENOUGH_STEPS`.
_FEW_STEPS = 100
_EPOCHS = 3
_ENOUGH_STEPS = 1000
_MIN_DEVICE_PAIRS = 16
_HELD_OUT_PAIRS_ON_CPU, _HELD_OUT_PAIRS_ON_ACCELERATORS = 1000, 20_000
_MAX_HELD_OUT_FRACTION = 0.05
_EVALUATIONS = 3
_TOKENISED_PAIRS = 500

log = logging.getLogger(__name__)


class TextSize(NamedTuple):
    """How much training text there is.

    Attributes:
        pairs: Their number, in all language pairs.
        tokens_per_pair: The mean tokens of both sides of a sampled pair.
        largest_share: The share of the sampled pairs that the largest language pair has.
    """

    pairs: int
    tokens_per_pair: float
    largest_share: float = 1.0


# `plan` has no text, and assumes enough for the paper's run.
_PLANNED_TEXT = TextSize(_PAPER_BATCH * _PAPER_STEPS, 2 * 64)


def with_automatic_sizes(
    settings: Settings, context: Context, start: Model, shipped: Collection[str]
) -> Settings:
    """Chooses the settings of fine-tuning or ranking, if `Run.auto_size` asks for that.

    Args:
        settings: The run's.
        context: Its devices, text and work directory. In `plan`, the last two are empty.
        start: The model of `--init`.
        shipped: The gin names that the user has not set. No others are changed.
    """
    is_finetuning = settings.run.stages == ("finetune",)
    if not (settings.run.auto_size and (is_finetuning or "rank" in settings.run.stages)):
        return settings
    recorded = read_settings_in_progress(context.workdir) if context.workdir else None
    if recorded:
        names = _finetuning_bindings(_ONE_LANGUAGE) if is_finetuning else _RANKING_NAMES
        chosen = {name: recorded[name] for name in names if name in recorded}
    elif is_finetuning:
        chosen = _finetuning_bindings(_choose_finetuning_file(context, start, shipped))
    else:
        chosen = _ranking_bindings(settings, context, start, shipped)
    settings = settings.changed({name: chosen[name] for name in chosen if name in shipped})
    if is_finetuning:
        return settings
    ranking = settings.ranking
    log.info("Ranking for %s steps of %d pairs", f"{ranking.steps:,}", ranking.batch_size)
    if "Ranking.chunk_size" not in shipped:
        return settings
    return settings.changed({"Ranking.chunk_size": _chunk_size(ranking.batch_size, context.layout)})


def _choose_finetuning_file(context: Context, start: Model, shipped: Collection[str]) -> str:
    """Names the shipped gin file that suits the run's languages."""
    groups = [group for group in context.groups if group.is_parallel]
    if groups and "Finetuning.new_pieces" in shipped:
        embedder = TextEmbedder(start, context.run.precision)
        if all(is_known(group, new_reading(context.corpus), embedder) for group in groups):
            log.info("The model knows these languages, so it adapts to the text, as in %s", _DOMAIN)
            return _DOMAIN
    if len(groups) > 1:
        log.info("Adding %d languages, with the settings of %s", len(groups), _MANY_LANGUAGES)
        return _MANY_LANGUAGES
    return _ONE_LANGUAGE


def _finetuning_bindings(file: str) -> Bindings:
    """Returns a fine-tuning file's values of the settings in which the three files differ."""
    by_file = {
        name: load_settings([name], [], {})[0].bindings()
        for name in (_ONE_LANGUAGE, _MANY_LANGUAGES, _DOMAIN)
    }
    return {
        name: value
        for name, value in by_file[file].items()
        if name != "Run.auto_size" and any(other[name] != value for other in by_file.values())
    }


def _ranking_bindings(
    settings: Settings, context: Context, start: Model, shipped: Collection[str]
) -> Bindings:
    """Sizes ranking for `_EPOCHS` passes over the pairs, or for as much as the devices can do."""
    ranking, layout = settings.ranking, context.layout
    text = _measure_text(context, start, ranking.length)
    is_cpu = layout.mesh.devices.flat[0].platform == "cpu"
    affordable = math.inf
    if is_cpu:
        weights = sum(array.size for array in jax.tree.leaves(start.params["encoder"]))
        # Each weight costs a token 2 FLOPs in the forward pass, and 4 in the backward pass.
        pair_flops = 6 * weights * text.tokens_per_pair
        budget = _CPU_FLOPS[resolve_precision(settings.run.precision)] * jax.process_count()
        affordable = budget / pair_flops
    examples = min(_EPOCHS * text.pairs, affordable)

    batch_size = ranking.batch_size
    if "Ranking.batch_size" in shipped:
        batch_size = _batch_size(examples, layout.groups, is_cpu)
    steps = ranking.steps
    if "Ranking.steps" in shipped:
        steps = min(math.ceil(examples / batch_size), _PAPER_STEPS)
    max_pairs = settings.corpus.max_pairs
    if affordable < text.pairs:
        # Pairs that are never drawn would only add their tokens' embeddings to the trained weights.
        max_pairs = math.ceil(text.largest_share * max(affordable, steps * batch_size))
    held_out = _HELD_OUT_PAIRS_ON_CPU if is_cpu else _HELD_OUT_PAIRS_ON_ACCELERATORS
    values = (
        steps,
        batch_size,
        usual_learning_rate(start),
        min(held_out / text.pairs, _MAX_HELD_OUT_FRACTION),
        max_pairs,
        min(math.ceil(steps / _EVALUATIONS), settings.run.evaluate_every),
    )
    return dict(zip(_RANKING_NAMES, values, strict=True))


def _batch_size(examples: float, replicas: int, is_cpu: bool) -> int:
    """Chooses a global batch that gives each replica a power of two of pairs."""
    wanted: float = _DEVICE_PAIRS
    if examples < _FEW_STEPS * _DEVICE_PAIRS:
        wanted = _SHORT_RUN_PAIRS
    elif not is_cpu:
        largest = max(_PAPER_BATCH, _MIN_DEVICE_PAIRS * replicas)
        wanted = min(max(examples / _ENOUGH_STEPS, _DEVICE_PAIRS), largest)
    return replicas << max(math.floor(math.log2(wanted / replicas)), 0)


def _chunk_size(batch_size: int, layout: Layout) -> int:
    """Returns the largest divisor of a replica's share of the batch that it encodes at once."""
    share = batch_size // layout.groups
    return max(size for size in range(1, _DEVICE_PAIRS + 1) if share % size == 0)


def _measure_text(context: Context, start: Model, length: int) -> TextSize:
    """Counts the pairs, and estimates their tokens from the first pairs of each language pair."""
    counts, mean_tokens = [], []
    limit = min(context.corpus.max_pairs or _PLANNED_TEXT.pairs, _PLANNED_TEXT.pairs)
    for group in context.groups:
        if not group.is_parallel:
            continue
        rows = itertools.islice(group.rows(new_reading(context.corpus)), limit)
        first_rows = list(itertools.islice(rows, _TOKENISED_PAIRS))
        if first_rows:
            sequences, _ = start.tokenizer.sequences([x for row in first_rows for x in row], length)
            counts.append(len(first_rows) + sum(1 for _ in rows))
            mean_tokens.append(sum(map(len, sequences)) / len(first_rows))
    if not counts:
        return _PLANNED_TEXT
    shares = np.power(counts, 1 / context.corpus.temperature)
    shares /= shares.sum()
    return TextSize(sum(counts), float(shares @ mean_tokens), float(shares.max()))
