"""Turns options into a run's settings, joins its hosts and runs it."""

import logging

import jax

from labse_jax import storage
from labse_jax.config.gin_files import load_settings
from labse_jax.errors import Preempted
from labse_jax.jobs.training.options import Trained, TrainOptions
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.recipes.run import run_training
from labse_jax.recipes.workdir import read_record
from labse_jax.sharding import hosts


def _join_hosts(options: TrainOptions) -> None:
    if options.coordinator:
        place = options.coordinator, options.hosts, options.host_index
        jax.distributed.initialize(*place, cluster_detection_method="deactivate")
    elif options.pod:
        jax.distributed.initialize()
    if jax.process_index():
        logging.getLogger("labse_jax").setLevel(logging.WARNING)


def train(options: TrainOptions) -> Trained:
    workdir = storage.absolute(options.workdir)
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
    overrides = {name: value for name, value in flags.items() if value}
    saved = (read_record(workdir) or {}).get("config")
    settings, config = load_settings(options.gin_file, options.gin_bindings, overrides, saved)
    _join_hosts(options)
    try:
        outcome = run_training(settings, workdir, config, options.prepare_only, options.runner())
    except Preempted:
        raise
    except BaseException:
        hosts.leave_without_waiting()
        raise
    named = options.workdir.rstrip("/")
    if outcome is None:
        return Trained(named)
    return Trained(
        named,
        f"{named}/model",
        f"{named}/curves.png" if storage.exists(f"{workdir}/curves.png") else None,
        outcome.held_out,
        outcome.examples,
        outcome.summary(bool(settings.run.init)) if hosts.is_first() else "",
        isinstance(outcome.model, TranslationModel),
        outcome.moved,
    )
