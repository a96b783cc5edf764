"""Opens a run's work directory, and makes sure that it holds no other run.

The record `run.json` identifies the run by its settings and by hashes of its text and models.
"""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from labse_jax import __version__, storage
from labse_jax.config.settings import Settings
from labse_jax.data.groups import Group
from labse_jax.errors import require
from labse_jax.formats.sources import Source, parse_either, parse_source
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.recipes import migration
from labse_jax.sharding import hosts
from labse_jax.sharding.layout import Layout
from labse_jax.training.checkpoints import saved_steps
from labse_jax.training.loop import checkpoint_folder

Record = dict[str, Any]

RECORD = "run.json"
RECORD_FORMAT = 2
RESULTS = "results.json"
RESULTS_FORMAT = 1
# A resumed run may change these. They say how long it goes on, on which devices, or how it is
# logged; or they name files, which are compared by their content instead.
_CHANGEABLE_SETTINGS = frozenset(
    """
    Run.precision Run.remat Run.model_shards Run.log_every Run.evaluate_every Run.checkpoint_every
    Run.init Vocabulary.file Corpus.pairs Corpus.mono Corpus.replay Corpus.skip_bad_rows
    Pretraining.steps Ranking.steps Ranking.chunk_size Finetuning.epochs Run.profile_step
    Disentangling.max_epochs Disentangling.cache Translation.steps Translation.selected
    Translation.selected_steps Translation.trusted_steps
    Translation.trusted_learning_rate Ranking.miner Corpus.validation Run.deterministic
    """.split()
)


def read_record(workdir: str) -> Record | None:
    """Reads a work directory's `run.json` in the current format, or returns None if it has none.

    Its keys are `settings`, by gin name; `inputs`, the hashes of text and models; and `config`,
    as `load_settings` returned it. Nothing is written.
    """
    stored = _read_stored_record(workdir)
    return migration.upgrade_record(stored, models={}) if stored else None


def read_saved_config(workdir: str) -> dict[str, Any] | None:
    """Reads the gin config that a run was started with, or returns None if there is no run yet."""
    record = read_record(workdir)
    return record["config"] if record else None


def read_settings_in_progress(workdir: str) -> dict[str, Any] | None:
    """Reads a run's recorded settings, or returns None if nothing has been made with them yet."""
    record = read_record(workdir)
    return record["settings"] if record and _has_progress(workdir) else None


@contextlib.contextmanager
def open_workdir(
    workdir: str,
    settings: Settings,
    config: dict[str, Any],
    groups: Sequence[Group],
    start: Model | TranslationModel | None,
    layout: Layout,
) -> Iterator[None]:
    """Locks a work directory, checks that it is this run's, migrates it, and records the run.

    Every host must call this.

    Args:
        workdir: The folder. It is made if it does not exist.
        settings: The run's settings.
        config: Its gin config, which is stored for the next start.
        groups: Its training text.
        start: Its starting model.
        layout: The device mesh, onto which a migration restores checkpoints.

    Raises:
        UserError: If the folder holds other files or a different run, or another process trains
            in it. Nothing in it is changed then.
    """
    models = _input_models(settings, start)
    record = {
        "format": RECORD_FORMAT,
        "written_by": __version__,
        # Through JSON, so that tuples compare equal to the stored lists.
        "settings": json.loads(json.dumps(settings.bindings())),
        "inputs": _fingerprint_inputs(settings, groups, models),
        "config": config,
    }
    with _exclusive_access(workdir):
        stored = _read_stored_record(workdir)
        if stored:
            _require_same_run(workdir, migration.upgrade_record(stored, models), record)
        # The miner may be large, and is not needed again here.
        del models
        hosts.wait_for_all("checked")
        if stored:
            migration.upgrade_files(workdir, stored, start, layout)
        if hosts.is_first():
            _write_record(workdir, record)
        hosts.wait_for_all("claimed")
        yield


def _read_stored_record(workdir: str) -> Record | None:
    """Reads `run.json` in whichever format it was written, or returns None if there is none."""
    path = f"{workdir}/{RECORD}"
    return storage.read_versioned(path, RECORD_FORMAT) if storage.exists(path) else None


def _write_record(workdir: str, record: Record) -> None:
    """Writes `run.json`, and the same settings as the gin file `operative_config.gin`."""
    storage.write_json(f"{workdir}/{RECORD}", record)
    imports = [f"import {module}\n" for module in record["config"]["imports"]]
    bindings = [f"{name} = {value!r}\n" for name, value in record["settings"].items()]
    storage.write_bytes(f"{workdir}/operative_config.gin", "".join(imports + bindings).encode())


@contextlib.contextmanager
def _exclusive_access(workdir: str) -> Iterator[None]:
    """Refuses a folder of other files, and has the first host hold a file lock on a local one."""
    require(
        storage.is_unused_or_holds(workdir, RECORD),
        f"{workdir} exists and is not a labse-jax work directory; choose another --workdir",
    )
    if storage.is_remote(workdir) or not hosts.is_first():
        yield
        return
    os.makedirs(workdir, exist_ok=True)
    with storage.exclusively(
        f"{workdir}/{storage.LOCK}", f"another process is training in {workdir}"
    ):
        storage.remove_abandoned_partials(workdir)
        yield


def _input_models(
    settings: Settings, start: Model | TranslationModel | None
) -> dict[str, Model | TranslationModel]:
    """Returns the hard-negative miner and the starting model, by their names in the record."""
    models: dict[str, Model | TranslationModel] = {}
    if settings.ranking.miner:
        models["miner"] = load_model(settings.ranking.miner)
    if start:
        models["starting model"] = start
    return models


def _fingerprint_inputs(
    settings: Settings, groups: Sequence[Group], models: dict[str, Model | TranslationModel]
) -> dict[str, Any]:
    """Hashes the content of every text file, vocabulary and model that the run reads."""
    texts = {group.name: list(group.sources) for group in groups}
    texts["replay"] = [parse_either(spec) for spec in settings.corpus.replay]
    texts["validation"] = [parse_source(spec, 2) for spec in settings.corpus.validation]
    texts["selected"] = [parse_source(spec, 2) for spec in settings.translation.selected]
    inputs: dict[str, Any] = {
        f"{name} text": _fingerprint_sources(sources) for name, sources in texts.items() if sources
    }
    if settings.vocabulary.file:
        inputs["vocabulary"] = storage.fingerprint(settings.vocabulary.file)
    return inputs | {name: model.fingerprint() for name, model in models.items()}


def _fingerprint_sources(sources: Iterable[Source]) -> list[Any]:
    """Identifies each source by its languages, its seqio task, its files' hashes and columns."""
    described = []
    for source in sources:
        source.require_files("train")
        hashes = [storage.fingerprint(path) for path in source.paths]
        described.append([list(source.languages), source.task, hashes, *source.choices])
    return described


def _require_same_run(workdir: str, saved: Record, record: Record) -> None:
    """Raises a `UserError` if the folder holds work of a run with other settings or inputs.

    A run that stopped at a bad row has made nothing yet, so it may start over with other inputs.
    """
    changed_inputs = [
        name
        for name in sorted({*saved["inputs"], *record["inputs"]})
        if saved["inputs"].get(name) != record["inputs"].get(name)
    ]
    if _has_progress(workdir):
        differences = _forbidden_changes(workdir, saved["settings"], record["settings"])
        differences += [f"its {name} differs" for name in changed_inputs]
    elif "starting model" in changed_inputs and _has_teacher_embeddings(workdir, saved):
        differences = ["its starting model differs"]
    else:
        return
    require(
        not differences,
        f"{workdir} holds a different run: {'; '.join(differences)}. "
        "Repeat its command to resume it, or choose another --workdir",
    )


def _has_progress(workdir: str) -> bool:
    """Tells whether the folder holds a vocabulary, shards, a checkpoint or a model."""
    patterns = ("vocabulary/*", "data/*/*", "best.safetensors", "model/*")
    if any(storage.glob_in(workdir, pattern) for pattern in patterns):
        return True
    return any(_has_begun(workdir, stage) for stage in storage.names_in(f"{workdir}/checkpoints"))


def _has_teacher_embeddings(workdir: str, saved: Record) -> bool:
    """Tells whether a student's run has cached embeddings, which are named by their text only."""
    is_student = "distil" in saved["settings"]["Run.stages"]
    return is_student and bool(storage.glob_in(workdir, "vectors/*"))


def _has_begun(workdir: str, stage: str) -> bool:
    """Tells whether a training stage has saved a checkpoint."""
    return bool(saved_steps(checkpoint_folder(workdir, stage)))


def _forbidden_changes(workdir: str, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Describes each setting that differs between `old` and `new`, but may not change any more.

    The number of steps may change, except in a stage that a later stage has started from.
    """
    changed = [name for name in old if name in new and old[name] != new[name]]
    forbidden = [name for name in changed if name not in _CHANGEABLE_SETTINGS]
    if "Pretraining.steps" in changed:
        old_steps = old["Pretraining.steps"]
        finished = _finished_pretraining_stages(workdir, len(old_steps))
        if old_steps[:finished] != new["Pretraining.steps"][:finished]:
            forbidden.append("Pretraining.steps")
    if "Translation.steps" in changed and _has_begun(workdir, "translate_selected"):
        forbidden.append("Translation.steps")
    return [f"{name} was {old[name]!r}, not {new[name]!r}" for name in forbidden]


def _finished_pretraining_stages(workdir: str, stage_count: int) -> int:
    """Counts the stacking stages that come before the last stage with a checkpoint."""
    stages = [*(f"pretrain_{number}" for number in range(1, stage_count + 1)), "rank"]
    begun = [index for index, stage in enumerate(stages) if _has_begun(workdir, stage)]
    return max(begun, default=0)
