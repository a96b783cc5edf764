"""Runs `compare`: sets the settings, inputs, results and learning curves of runs side by side."""

import json
import logging
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from labse_jax import storage
from labse_jax.errors import UserError
from labse_jax.evaluation import figures
from labse_jax.evaluation.figures import Curves
from labse_jax.jobs.comparison.options import CompareOptions, Comparison
from labse_jax.recipes.workdir import RECORD, RESULTS, RESULTS_FORMAT, read_record
from labse_jax.training.metrics import read_metrics

# These name files, which are compared by their content instead, or they change no result.
_IGNORED_SETTINGS = frozenset(
    """
    Corpus.pairs Corpus.mono Corpus.replay Translation.selected Vocabulary.file Disentangling.cache
    Run.log_every Run.evaluate_every Run.checkpoint_every Run.profile_step Corpus.validation
    """.split()
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredRun:
    """What a work directory says of its run, finished or not.

    Attributes:
        record: Its `run.json`.
        results: Its final held-out figures, by labels such as `en-de accuracy`.
        metrics: The lines of its `metrics.jsonl`.
    """

    record: dict[str, Any]
    results: dict[str, float]
    metrics: list[dict[str, Any]]

    @classmethod
    def read(cls, workdir: str) -> "StoredRun":
        """Reads a work directory, and changes nothing in it."""
        folder = storage.absolute(workdir)
        record = read_record(folder)
        if not record:
            raise UserError(f"{workdir} is not a work directory: it has no {RECORD}")
        return cls(record, _read_final_results(folder), read_metrics(folder))

    @property
    def last_step(self) -> str | None:
        """The stage and the step that were logged last, such as `rank 400`."""
        if not self.metrics:
            return None
        return f"{self.metrics[-1]['stage']} {self.metrics[-1]['step']}"

    def curves(self) -> Curves:
        """Returns each stage's curves of training loss, held-out loss and held-out accuracy.

        Where several figures of one kind were logged, the curve is their total if that is among
        them, and otherwise their mean, as over language pairs.
        """
        curves: Curves = {}
        for row in self.metrics:
            for kind in ("loss", "held_out_loss", "held_out_accuracy"):
                values = [value for name, value in row.items() if name.partition("/")[0] == kind]
                if values:
                    value = row.get(f"{kind}/total", statistics.fmean(values))
                    curves.setdefault((row["stage"], kind), []).append((row["step"], value))
        return curves


def _read_final_results(folder: str) -> dict[str, float]:
    """Flattens the table in `results.json`, without the figures from before training."""
    path = f"{folder}/{RESULTS}"
    if not storage.exists(path):
        return {}
    results = {}
    for row in storage.read_versioned(path, RESULTS_FORMAT)["held_out"]:
        label = next(iter(row.values()))
        for column, value in row.items():
            if isinstance(value, float) and column != "before":
                measure = "accuracy" if column == "after" else column
                results[f"{label} {measure}"] = value
    return results


def compare(options: CompareOptions) -> Comparison:
    """Tabulates what differs between runs and their results, and plots their learning curves."""
    figures.picture_format(options.plot)
    runs_by_name = {name.rstrip("/"): StoredRun.read(name) for name in options.workdirs}
    runs = runs_by_name.values()
    if any(run.metrics for run in runs):
        curves = {name: run.curves() for name, run in runs_by_name.items()}
        figures.draw_comparison(curves, options.plot)
        log.info("The curves are in %s", options.plot)
    settings = _differing_columns([run.record["settings"] for run in runs])
    inputs = _differing_columns([run.record["inputs"] for run in runs])
    return Comparison(
        list(runs_by_name),
        {name: values for name, values in settings.items() if name not in _IGNORED_SETTINGS},
        {name: _label_versions(hashes) for name, hashes in inputs.items()},
        _to_columns([{"last step": run.last_step, **run.results} for run in runs]),
    )


def _to_columns(records: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """Lists each key's value in every record, with None where a record lacks that key."""
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _differing_columns(records: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """Returns those columns of the records whose values are not all the same."""
    return {
        name: values
        for name, values in _to_columns(records).items()
        if any(value != values[0] for value in values)
    }


def _label_versions(hashes: Sequence[Any]) -> list[str | None]:
    """Labels the hashes of an input as `version 1`, `version 2` and so on, equal ones alike."""
    numbers: dict[str, int] = {}
    labels: list[str | None] = []
    for value in hashes:
        if value is None:
            labels.append(None)
        else:
            number = numbers.setdefault(json.dumps(value), len(numbers) + 1)
            labels.append(f"version {number}")
    return labels
