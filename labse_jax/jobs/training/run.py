"""Runs `train`: turns its options into settings, joins the other hosts, and trains."""

import logging
from typing import Any

import jax

from labse_jax import storage
from labse_jax.config.gin_files import load_settings
from labse_jax.errors import Preempted
from labse_jax.jobs.training.options import Trained, TrainOptions
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.recipes.outcome import Outcome
from labse_jax.recipes.run import run_training
from labse_jax.recipes.workdir import read_saved_config
from labse_jax.sharding import hosts


def train(options: TrainOptions) -> Trained:
    """Trains the recipe that the gin files select, or resumes the run in the work directory."""
    workdir = storage.absolute(options.workdir)
    settings, config = load_settings(
        options.gin_file, options.gin_bindings, _flag_bindings(options), read_saved_config(workdir)
    )
    _join_hosts(options)
    try:
        outcome = run_training(settings, workdir, config, options.prepare_only, options.runner())
    except Preempted:
        # All hosts stop at the same step, so they can leave together.
        raise
    except BaseException:
        hosts.leave_without_waiting()
        raise
    return _describe_result(options.workdir.rstrip("/"), outcome, bool(settings.run.init))


def _flag_bindings(options: TrainOptions) -> dict[str, Any]:
    """Returns the values of the flags that were given, under the gin names that they override."""
    flags = {
        "Corpus.pairs": options.pairs,
        "Corpus.mono": options.mono,
        "Corpus.replay": options.replay,
        "Corpus.validation": options.validation,
        "Corpus.skip_bad_rows": options.skip_bad_rows,
        "Corpus.encoding": options.encoding,
        "Translation.selected": options.selected,
        "Ranking.miner": options.miner,
        "Run.init": options.init,
    }
    return {name: value for name, value in flags.items() if value}


def _join_hosts(options: TrainOptions) -> None:
    """Starts JAX's distributed runtime if asked to, and lets only the first host log progress."""
    if options.coordinator:
        jax.distributed.initialize(
            options.coordinator,
            options.hosts,
            options.host_index,
            cluster_detection_method="deactivate",
        )
    elif options.pod:
        jax.distributed.initialize()
    if not hosts.is_first():
        logging.getLogger("labse_jax").setLevel(logging.WARNING)


def _describe_result(workdir: str, outcome: Outcome | None, had_start: bool) -> Trained:
    """Builds the command's result, with paths under `workdir` as the user wrote it."""
    if outcome is None:
        return Trained(workdir)
    curves = f"{workdir}/curves.png"
    return Trained(
        workdir,
        model=f"{workdir}/model",
        curves=curves if storage.exists(storage.absolute(curves)) else None,
        held_out=outcome.held_out,
        examples=outcome.examples,
        summary=outcome.format_summary(had_start) if hosts.is_first() else "",
        translates=isinstance(outcome.model, TranslationModel),
        moved=outcome.moved,
    )
