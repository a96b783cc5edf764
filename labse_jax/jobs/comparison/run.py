"""Several runs side by side: what differs between them, and what came of it."""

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
from labse_jax.recipes import workdir as workdirs
from labse_jax.recipes.workdir import IN_FULL
from labse_jax.training.metrics import read_metrics

# Files count by their content, and these settings change no result.
_IGNORED = frozenset(
    """
    Corpus.pairs Corpus.mono Corpus.replay Translation.selected Vocabulary.file Disentangling.cache
    Run.log_every Run.evaluate_every Run.checkpoint_every Run.profile_step Corpus.validation
    """.split()
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredRun:
    record: dict[str, Any]
    results: dict[str, float]
    metrics: list[dict[str, Any]]

    @classmethod
    def read(cls, workdir: str) -> "StoredRun":
        folder = storage.absolute(workdir)
        if not (record := workdirs.read_record(folder)):
            raise UserError(f"{workdir} is not a work directory: it has no {workdirs.RECORD}")
        results: dict[str, float] = {}
        if storage.exists(path := f"{folder}/{workdirs.RESULTS}"):
            for row in storage.read_versioned(path, workdirs.FORMAT)["held_out"]:
                label = next(iter(row.values()))
                results |= {
                    f"{label} {'accuracy' if name == 'after' else name}": value
                    for name, value in row.items()
                    if isinstance(value, float) and name != "before"
                }
        return cls(record, results, read_metrics(folder))

    @property
    def last_step(self) -> str | None:
        return "{stage} {step}".format(**self.metrics[-1]) if self.metrics else None

    def curves(self) -> Curves:
        """Held-out figures of one kind are averaged, as over language pairs."""
        curves: Curves = {}
        for row in self.metrics:
            for kind in ("loss", "held_out_loss", "held_out_accuracy"):
                own = {name: x for name, x in row.items() if name.partition("/")[0] == kind}
                if own:
                    value = own.get(f"{kind}/total", statistics.fmean(own.values()))
                    curves.setdefault((row["stage"], kind), []).append((row["step"], value))
        return curves


def compare(options: CompareOptions) -> Comparison:
    figures.picture_format(options.plot)
    named = {name.rstrip("/"): StoredRun.read(name) for name in options.workdirs}
    runs = named.values()
    if any(run.metrics for run in runs):
        figures.draw_comparison({name: run.curves() for name, run in named.items()}, options.plot)
        log.info("The curves are in %s", options.plot)
    settings = _aligned([run.record["settings"] for run in runs], only_differing=True)
    inputs = _aligned([run.record["inputs"] for run in runs], only_differing=True)
    inputs = {name: values for name, values in inputs.items() if not name.endswith(IN_FULL)}
    return Comparison(
        list(named),
        {name: values for name, values in settings.items() if name not in _IGNORED},
        {name: _numbered(values) for name, values in inputs.items()},
        _aligned([{"last step": run.last_step, **run.results} for run in runs]),
    )


def _aligned(records: Sequence[dict[str, Any]], only_differing: bool = False) -> dict[str, Any]:
    names = dict.fromkeys(name for record in records for name in record)
    rows = {name: [record.get(name) for record in records] for name in names}
    return {name: row for name, row in rows.items() if not only_differing or row[1:] != row[:-1]}


def _numbered(contents: Sequence[Any]) -> list[str | None]:
    """Equal contents get the same number."""
    known = list(dict.fromkeys(json.dumps(content) for content in contents if content))
    return [content and f"version {known.index(json.dumps(content)) + 1}" for content in contents]
