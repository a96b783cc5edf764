"""What the jobs on parallel text share: a model, a work directory, an output and a report."""

import contextlib
import functools
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from labse_jax import storage
from labse_jax.formats.pair_output import PairOutput, output_paths
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import OutputColumns, ScoredPair
from labse_jax.hardware.processors import encoding_processes
from labse_jax.jobs.bitext.options import Facts, OutputOptions, WorkOptions, WrittenPairs
from labse_jax.jobs.bitext.report import ScoreReport, write_report
from labse_jax.jobs.bitext.text_tasks import EncoderSpec
from labse_jax.tasks.scratch import scratch_folder
from labse_jax.tasks.stages import Stage, run_once, run_stages

log = logging.getLogger(__name__)


@dataclass
class Workspace:
    """All that the work needs, whether its results go to files or stay in memory.

    Attributes:
        options: The model, and where tasks run.
        folder: The work directory.
        stack: Is closed when the work ends.
    """

    options: WorkOptions
    folder: str
    stack: contextlib.ExitStack

    @functools.cached_property
    def encoder(self) -> EncoderSpec:
        """Loads the model late: a fault in the text is found first, and vectors need no model."""
        return self.stack.enter_context(EncoderSpec.sharing(self.options.embedder()))

    def run(self, stages: Sequence[Stage]) -> None:
        """Runs the unfinished tasks of each stage, here or on Beam as the options say."""
        run_stages(stages, self.options.runner(encoding_processes()), self.options.advice_if_slow())

    def run_here(self, stages: Sequence[Stage]) -> None:
        """Runs tasks silently in this process, for work that is quicker than starting Beam."""
        for stage in stages:
            for task in stage.tasks:
                run_once(task)


@dataclass
class Job(Workspace):
    """The workspace of a command, with its files.

    Attributes:
        outputs: The paths of `--output`.
        report_path: Where the HTML report goes, if anywhere.
        reading: How the inputs are read, and what was left out of them.
    """

    outputs: tuple[str, ...]
    report_path: str | None
    reading: Reading

    def write_results(
        self,
        output: PairOutput,
        pairs: Iterable[ScoredPair],
        report: ScoreReport,
        column_names: Sequence[str] = (),
    ) -> WrittenPairs:
        """Writes the pairs, with further columns of these names, and then the report."""
        rows = output.write(pairs, OutputColumns(column_names))
        report.facts.update(self.reading.facts())
        if self.report_path:
            write_report(report, self.report_path)
        return self.result(rows, report.facts)

    def result(self, rows: int, facts: Facts) -> WrittenPairs:
        """Logs where the output and the report went, and returns the command's result."""
        report = f", and a report to {self.report_path}" if self.report_path else ""
        log.info("Wrote %s row(s) to %s%s", f"{rows:,}", " and ".join(self.outputs), report)
        return WrittenPairs(self.outputs, self.report_path, rows, facts)


@contextlib.contextmanager
def open_workspace(options: WorkOptions, default_folder: str | None = None) -> Iterator[Workspace]:
    """Opens `--workdir`, which stays, or else a default or temporary folder, which goes after."""
    with contextlib.ExitStack() as stack:
        if named := options.workdir or default_folder:
            folder = stack.enter_context(scratch_folder(named, keep=bool(options.workdir)))
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="labse-jax-"))
        yield Workspace(options, folder, stack)


@contextlib.contextmanager
def start_job(
    work_options: WorkOptions,
    output_options: OutputOptions,
    inputs: Iterable[str],
    more_outputs: Sequence[str | None] = (),
) -> Iterator[Job]:
    """Checks that all outputs can be written, before any slow work, and opens the work directory.

    Args:
        work_options: The model, the work directory and the runner.
        output_options: The output and the report.
        inputs: Paths that no output may overwrite.
        more_outputs: The paths of any further outputs.
    """
    outputs = output_paths(output_options.output)
    report, default_folder = output_options.report, None
    # Nothing belongs beside a pipe.
    if not storage.is_stream(outputs[0]):
        report, default_folder = report or f"{outputs[0]}.report.html", f"{outputs[0]}.work"
    storage.require_writable(filter(None, (*outputs, report, *more_outputs)), inputs)
    if beam := work_options.runner():
        model = work_options.model
        local_model = model if isinstance(model, str) and os.path.exists(model) else None
        beam.check(*filter(None, (work_options.workdir or default_folder, local_model)))
    with open_workspace(work_options, default_folder) as workspace:
        reading = output_options.reading()
        yield Job(work_options, workspace.folder, workspace.stack, outputs, report, reading)
