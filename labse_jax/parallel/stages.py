"""Restartable stages of independent tasks, run in this process or on Apache Beam."""

import contextlib
import hashlib
import importlib.util
import logging
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.text.progress import progress_bar

Advance = Callable[[float], object]

log = logging.getLogger(__name__)


class Task(Protocol):
    """Makes one file, whose name tells what it is made from. It is done if that file exists."""

    @property
    def output(self) -> str: ...

    @property
    def size(self) -> int: ...

    def run(self, advance: Advance) -> None: ...


class Stage(NamedTuple):
    name: str
    unit: str
    tasks: Sequence[Task]


class Beam(NamedTuple):
    """`options` are Beam's own flags. Without a runner among them, local processes do the work."""

    options: str
    processes: int

    def check(self) -> None:
        require(
            importlib.util.find_spec("apache_beam"),
            "Apache Beam is not installed; it comes with labse-jax's [beam] extra",
        )
        self._pipeline()

    @property
    def is_local(self) -> bool:
        return not re.search(r"--runner[= ](?!FnApi|Direct)", self.options)

    def _pipeline(self) -> Any:
        # Importing Beam warns of cloud clients that a local run has no use for.
        logging.disable(logging.WARNING if self.is_local else logging.NOTSET)
        try:
            import apache_beam
            from apache_beam.options.pipeline_options import PipelineOptions
        finally:
            logging.disable(logging.NOTSET)
        logging.getLogger("apache_beam").setLevel(logging.ERROR if self.is_local else logging.INFO)
        local = [
            # Beam's default runner would download a program.
            "--runner=FnApiRunner",
            f"--direct_running_mode={'multi_processing' if self.processes > 1 else 'in_memory'}",
            f"--direct_num_workers={self.processes}",
            "--default_sdk_harness_log_level=ERROR",
        ]
        try:
            flags = [*(local if self.is_local else ()), *shlex.split(self.options)]
            return apache_beam.Pipeline(options=PipelineOptions(flags, pipeline_type_check=False))
        except (ValueError, ImportError) as error:
            raise UserError(f"--beam_options: {' '.join(str(error).split())}") from None

    @contextlib.contextmanager
    def pipeline(self) -> Iterator[Any]:
        """Runs, at the end of the block, what has been added to it."""
        try:
            with self._pipeline() as pipeline:
                yield pipeline
        except UserError:
            raise
        except Exception as error:
            # A worker's error arrives as the text of its traceback.
            if found := re.search(r"UserError: (.*?)(?: \[while running.*)?$", str(error), re.M):
                raise UserError(found[1]) from None
            raise


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def run_stages(stages: Sequence[Stage], beam: Beam | None) -> None:
    """Each stage starts when the one before it has ended."""
    unfinished = [stage for stage in map(_unfinished, stages) if stage.tasks]
    if beam and unfinished:
        with beam.pipeline() as pipeline:
            done = None
            for number, stage in enumerate(unfinished):
                log.info("%s, in %d task(s) on Beam", stage.name, len(stage.tasks))
                done = add_tasks(pipeline, f"{number + 1}. {stage.name}", stage.tasks, done)
        return
    for stage in unfinished:
        log.info("%s", stage.name)
        with progress_bar(sum(task.size for task in stage.tasks), stage.unit, scale=True) as bar:
            for task in stage.tasks:
                task.run(bar.update)


def _unfinished(stage: Stage) -> Stage:
    tasks = {task.output: task for task in stage.tasks}
    left = [task for output, task in tasks.items() if not storage.exists(output)]
    if len(left) < len(tasks):
        log.info("%s: reusing %d of %d part(s)", stage.name, len(tasks) - len(left), len(tasks))
    return stage._replace(tasks=left)


def add_tasks(pipeline: Any, name: str, tasks: Sequence[Task], after: Any = None) -> Any:
    """Returns the collection of the tasks' outputs. They wait for the collection `after`."""
    import apache_beam as beam

    waits_for = () if after is None else (beam.pvalue.AsIter(after),)
    return (
        pipeline
        | f"{name}: list" >> beam.Create(tasks, reshuffle=True)
        | name >> beam.Map(_run_once, *waits_for)
    )


def _run_once(task: Task, *_: object) -> str:
    # A runner may try a task twice.
    if not storage.exists(task.output):
        task.run(lambda _: None)
    return task.output
