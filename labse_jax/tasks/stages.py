"""Restartable stages of independent tasks, run in this process or on Apache Beam."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from labse_jax.display.progress import progress_bar
from labse_jax.tasks.beam import Beam
from labse_jax.tasks.outputs import is_done

Advance = Callable[[float], object]

log = logging.getLogger(__name__)


class Task(Protocol):
    """Makes one file, whose name tells what it is made from. It is done if that file is whole.

    A `.raw` file holds `size` float32, or as many rows of them if the task has a `width`.
    """

    @property
    def output(self) -> str: ...

    @property
    def size(self) -> int: ...

    def run(self, advance: Advance) -> None: ...


SomeTask = TypeVar("SomeTask", bound=Task)


class Stage(NamedTuple):
    """Independent tasks. `name` and `unit` label their progress bar."""

    name: str
    unit: str
    tasks: Sequence[Task]


def key_of(*parts: object) -> str:
    """Hashes the `repr` of some values, to name a file by what it is made from."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def names_of(paths: Iterable[str]) -> list[str]:
    """Drops the folders from paths, for a key that stays the same when they are moved."""
    return [path.rpartition("/")[2] for path in paths]


def run_stages(stages: Sequence[Stage], beam: Beam | None, advice: str = "") -> None:
    """Runs the unfinished tasks of each stage in turn, on Beam or else in this process.

    `advice` is logged if a stage will take hours.
    """
    stages = [stage._replace(tasks=unfinished(stage.name, stage.tasks)) for stage in stages]
    stages = [stage for stage in stages if stage.tasks]
    if beam and beam.runner == "dask" and len(stages) > 1:
        # Dask's runner has every task that waits for a collection compute it anew.
        for stage in stages:
            run_stages([stage], beam, advice)
        return
    if beam and stages:
        with beam.pipeline([task.output for stage in stages for task in stage.tasks]) as pipeline:
            done = None
            for number, stage in enumerate(stages):
                log.info("%s, in %d task(s) on Beam", stage.name, len(stage.tasks))
                done = add_tasks(pipeline, f"{number + 1}. {stage.name}", stage.tasks, done)
        return
    for stage in stages:
        log.info("%s", stage.name)
        size = sum(task.size for task in stage.tasks)
        with progress_bar(size, stage.unit, scale=True, advice=advice) as bar:
            for task in stage.tasks:
                task.run(bar.update)


def unfinished(name: str, tasks: Sequence[SomeTask]) -> list[SomeTask]:
    """Returns the tasks whose outputs are not whole yet, each output once, and logs the rest."""
    by_output = {task.output: task for task in tasks}
    left = [task for output, task in by_output.items() if not is_done(task)]
    if len(left) < len(by_output):
        log.info("%s: reusing %d of %d part(s)", name, len(by_output) - len(left), len(by_output))
    return left


def add_tasks(pipeline: Any, name: str, tasks: Sequence[Task], after: Any = None) -> Any:
    """Adds tasks to a Beam pipeline, to run `after` a collection. Returns that of their outputs."""
    import apache_beam as beam

    waits_for = () if after is None else (beam.pvalue.AsIter(after),)
    return (
        pipeline
        | f"{name}: list" >> beam.Create(tasks, reshuffle=True)
        | name >> beam.Map(run_once, *waits_for)
    )


def run_once(task: Task, *_: object) -> str:
    """Runs a task unless it is done, since a runner may try one twice. Returns its output."""
    if not is_done(task):
        task.run(lambda _: None)
    return task.output
