"""Runs a whole training: checks the settings, opens the work directory, trains and saves."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from labse_jax import storage
from labse_jax.config.settings import Corpus, Settings
from labse_jax.data.dependencies import require_tensorflow
from labse_jax.data.groups import Group, gather_groups
from labse_jax.errors import require
from labse_jax.evaluation.figures import draw_curves
from labse_jax.hardware.process import keep_compiled_programs, return_large_buffers
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.translation_model import TranslationModel, save_translation_model
from labse_jax.model_folders.writer import save_model
from labse_jax.recipes.context import Context
from labse_jax.recipes.corpus_reading import new_reading
from labse_jax.recipes.drift import add_drift_report, with_safe_rates
from labse_jax.recipes.held_out import PairSample, read_validation_sample
from labse_jax.recipes.model_card import format_model_card
from labse_jax.recipes.outcome import Outcome
from labse_jax.recipes.registry import load_starting_model, select_recipe
from labse_jax.recipes.sizing import with_automatic_sizes
from labse_jax.recipes.workdir import RESULTS, RESULTS_FORMAT, open_workdir
from labse_jax.sharding import hosts
from labse_jax.sharding.layout import Layout
from labse_jax.tasks.beam import Beam
from labse_jax.training.metrics import read_metrics

# From this hidden size on, freed buffers go back to the operating system, since keeping them would
# waste gigabytes: a ModernBERT of this width then took 12 GB.
_LARGE_MODEL_WIDTH = 384


def run_training(
    settings: Settings,
    workdir: str,
    config: dict[str, Any],
    prepare_only: bool = False,
    beam: Beam | None = None,
) -> Outcome | None:
    """Trains the recipe that the settings select, or resumes it, and saves the model and results.

    Args:
        settings: All settings of the run.
        workdir: Its work directory: an absolute path, or one in a bucket.
        config: The gin config from `load_settings`, which is stored for the next start.
        prepare_only: Whether to stop once the vocabulary and the shards are written.
        beam: The Apache Beam runner that prepares the text, if any.

    Returns:
        The model and its held-out results, or None after `prepare_only`.
    """
    require_tensorflow("training")
    groups = gather_groups(settings.corpus.pairs, settings.corpus.mono)
    _check_flags_suit_stages(settings)
    validation = _read_validation(settings.corpus)
    keep_compiled_programs()
    layout = Layout.create(settings.run.model_shards)
    start = load_starting_model(settings.run)
    width = start.config.width if start else settings.encoder.width
    if width >= _LARGE_MODEL_WIDTH:
        return_large_buffers()
    if beam:
        beam.check(workdir, *_paths_of(groups))

    context = dataclasses.replace(
        Context.from_settings(settings, layout),
        workdir=workdir,
        groups=groups,
        beam=beam,
        validation=validation,
    )
    if isinstance(start, Model):
        settings = with_safe_rates(settings, start, config["shipped"])
        settings = with_automatic_sizes(settings, context, start, config["shipped"])
        context = dataclasses.replace(context, run=settings.run, corpus=settings.corpus)
    recipe, recipe_settings = select_recipe(settings)
    recipe.check(context, recipe_settings, start)
    with open_workdir(workdir, settings, config, groups, start, layout):
        if prepare_only:
            recipe.prepare_text(context, recipe_settings, start)
            return None
        try:
            outcome = recipe.run(context, recipe_settings, start)
        finally:
            # Also after an error: a run that has diverged is the one whose curves are wanted.
            _plot_learning_curves(workdir)
        if isinstance(start, Model) and hosts.is_first():
            outcome = add_drift_report(start, outcome)
        _save_outcome(workdir, settings, outcome)
    return outcome


def _check_flags_suit_stages(settings: Settings) -> None:
    """Raises a `UserError` for a `--selected`, `--miner` or `--validation` that no stage reads."""
    stages = settings.run.stages
    if settings.translation.selected:
        require("translate" in stages, "--selected is for a translation model's second phase")
    if settings.ranking.miner:
        require(
            "rank" in stages and settings.ranking.hard_negatives,
            "--miner is for ranking with hard negatives: "
            "add --gin_file ablations/hard_negatives.gin",
        )
    if settings.corpus.validation:
        require(
            "rank" in stages or "finetune" in stages,
            "--validation is for ranking, finetune.gin and adapt.gin",
        )


def _read_validation(corpus: Corpus) -> list[PairSample]:
    """Reads a sample of the `--validation` pairs of each language pair."""
    if not corpus.validation:
        return []
    groups = gather_groups(corpus.validation, mono=())
    return [read_validation_sample(group, new_reading(corpus)) for group in groups]


def _paths_of(groups: Sequence[Group]) -> list[str]:
    """Lists the path of every file that the groups read."""
    return [path for group in groups for source in group.sources for path in source.paths]


def _plot_learning_curves(workdir: str) -> None:
    """Has the first host draw the logged metrics, if there are any, in `curves.png`."""
    if not hosts.is_first():
        return
    metrics = read_metrics(workdir)
    if metrics:
        draw_curves(metrics, f"{workdir}/curves.png")


def _save_outcome(workdir: str, settings: Settings, outcome: Outcome) -> None:
    """Has the first host write the model with its card, and `results.json`, while all wait."""
    if hosts.is_first():
        model = dataclasses.replace(outcome.model, card=format_model_card(settings, outcome))
        if isinstance(model, TranslationModel):
            save_translation_model(model, f"{workdir}/model")
        else:
            save_model(model, f"{workdir}/model", replace=True)
        results = {
            "format": RESULTS_FORMAT,
            "held_out": outcome.held_out,
            "examples": outcome.examples,
            "moved": outcome.moved,
        }
        storage.write_json(f"{workdir}/{RESULTS}", results)
    hosts.wait_for_all("published")
