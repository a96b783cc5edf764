"""A work directory belongs to one run, and knows which."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

from labse_jax import __version__, storage
from labse_jax.errors import require
from labse_jax.formats.sources import Source
from labse_jax.sharding import hosts
from labse_jax.training.checkpoints import saved_steps
from labse_jax.training.loop import checkpoint_folder

Values = dict[str, Any]
FORMAT = 1
RECORD = "run.json"
RESULTS = "results.json"
# Ends the name of an input that a record may lack.
IN_FULL = ", in full"
# These say how long a run goes on, where, or how it is watched: not which run it is.
# Files are compared by content instead of by name.
_MAY_CHANGE = frozenset(
    """
    Run.precision Run.remat Run.model_shards Run.log_every Run.evaluate_every Run.checkpoint_every
    Run.init Vocabulary.file Corpus.pairs Corpus.mono Corpus.replay Corpus.skip_bad_rows
    Pretraining.steps Ranking.steps Ranking.chunk_size Finetuning.epochs Run.profile_step
    Disentangling.max_epochs Disentangling.cache Translation.steps Translation.selected
    Translation.selected_steps Translation.trusted_steps
    Translation.trusted_learning_rate Ranking.miner Corpus.validation
    """.split()
)


def read_record(workdir: str) -> dict[str, Any] | None:
    path = f"{workdir}/{RECORD}"
    return storage.read_versioned(path, FORMAT) if storage.exists(path) else None


def describe_text(sources: Iterable[Source]) -> list[Any]:
    sources = list(sources)
    for source in sources:
        source.require_files("train")
    return [
        [
            list(source.languages),
            source.task,
            [storage.fingerprint(path) for path in source.paths],
            *source.choices,
        ]
        for source in sources
    ]


@contextlib.contextmanager
def locked(workdir: str) -> Iterator[None]:
    """Refuses a folder of other things, and one that another process is training in."""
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


def claim(workdir: str, bindings: Values, inputs: Values, config: Values) -> None:
    """Records the run, or checks that it is the one recorded.

    `inputs` identifies text and starting models by content. `config` is kept for the next start.
    """
    bindings = json.loads(json.dumps(bindings))
    saved = read_record(workdir)
    # A run that stopped at a bad row has made nothing yet, and may start over with the fixed file.
    if saved and _has_results(workdir):
        differences = _differences(workdir, saved, bindings, inputs)
        require(
            not differences,
            f"{workdir} holds a different run: {'; '.join(differences)}. "
            "Repeat its command to resume it, or choose another --workdir",
        )
    hosts.wait_for_all("checked")
    if hosts.is_first():
        record = {"format": FORMAT, "written_by": __version__, "settings": bindings}
        storage.write_json(f"{workdir}/{RECORD}", {**record, "inputs": inputs, "config": config})
        lines = [f"{name} = {value!r}\n" for name, value in bindings.items()]
        imports = [f"import {module}\n" for module in config.get("imports", ())]
        storage.write_bytes(f"{workdir}/operative_config.gin", "".join(imports + lines).encode())
    hosts.wait_for_all("claimed")


def _has_results(workdir: str) -> bool:
    made = ("vocabulary/*", "data/*/*", "best.safetensors", "model/*")
    return any(storage.glob_in(workdir, pattern) for pattern in made)


def _differences(workdir: str, saved: Values, bindings: Values, inputs: Values) -> list[str]:
    before = saved["settings"]
    changed = [name for name in before if name in bindings and before[name] != bindings[name]]
    fixed = [name for name in changed if name not in _MAY_CHANGE]
    if "Pretraining.steps" in changed:
        old, new = before["Pretraining.steps"], bindings["Pretraining.steps"]
        stages = [*(f"pretrain_{index + 1}" for index in range(len(old))), "rank"]
        begun = [
            at for at, name in enumerate(stages) if saved_steps(checkpoint_folder(workdir, name))
        ]
        # A stage that a later one has started from is settled.
        settled = max(begun, default=0)
        if old[:settled] != new[:settled]:
            fixed.append("Pretraining.steps")
    if "Translation.steps" in changed and saved_steps(
        checkpoint_folder(workdir, "translate_selected")
    ):
        fixed.append("Translation.steps")
    recorded = {name: x for name, x in inputs.items() if name.endswith(IN_FULL)} | saved["inputs"]
    other = {
        name.removesuffix(IN_FULL)
        for name in {*inputs, *recorded}
        if recorded.get(name) != inputs.get(name)
    }
    return [f"{name} was {before[name]!r}, not {bindings[name]!r}" for name in fixed] + [
        f"its {name} differs" for name in sorted(other)
    ]
