"""What `mine`, `score` and `align` share: a model, a scratch folder, an output and a report."""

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
from labse_jax.jobs.bitext.embedding import NamedEncoder
from labse_jax.jobs.bitext.options import Facts, OutputOptions, WorkOptions, WrittenPairs
from labse_jax.jobs.bitext.report import ScoreReport, write_report
from labse_jax.jobs.bitext.sentences import Sentences
from labse_jax.tasks.scratch import scratch_folder
from labse_jax.tasks.stages import Stage, run_once, run_stages

# Each process uses every core and device, so more would only take memory.
_BEAM_PROCESSES = 2

log = logging.getLogger(__name__)


@dataclass
class Workspace:
    """All that the work needs, whether its results go to files or stay in memory."""

    options: WorkOptions
    folder: str
    stack: contextlib.ExitStack

    @functools.cached_property
    def encoder(self) -> NamedEncoder:
        """Loaded late: a fault in the text is found first, and ready vectors need no model."""
        return self.stack.enter_context(NamedEncoder.lent(self.options.embedder()))

    def sentences(self) -> Sentences:
        sentences = Sentences(None if storage.is_remote(self.folder) else self.folder)
        return self.stack.enter_context(contextlib.closing(sentences))

    def run(self, stages: Sequence[Stage]) -> None:
        run_stages(stages, self.options.runner(_BEAM_PROCESSES))

    def run_at_once(self, stages: Sequence[Stage]) -> None:
        """For work that takes less time than a pipeline takes to start."""
        for task in (task for stage in stages for task in stage.tasks):
            run_once(task)


@dataclass
class Job(Workspace):
    """A workspace for a command, with its files. `outputs` are the paths of `--output`."""

    outputs: tuple[str, ...]
    report_path: str | None
    reading: Reading

    def finish(
        self,
        output: PairOutput,
        pairs: Iterable[ScoredPair],
        report: ScoreReport,
        names: Sequence[str] = (),
    ) -> WrittenPairs:
        """`names` are those of the pairs' other columns, for the formats that have a header."""
        rows = output.write(pairs, OutputColumns(names))
        report.facts.update(self.reading.facts())
        if self.report_path:
            write_report(report, self.report_path)
        return self.reported(rows, report.facts)

    def reported(self, rows: int, facts: Facts) -> WrittenPairs:
        """Ends a job whose output and report are written."""
        also = f", and a report to {self.report_path}" * bool(self.report_path)
        log.info("Wrote %s row(s) to %s%s", f"{rows:,}", " and ".join(self.outputs), also)
        return WrittenPairs(self.outputs, self.report_path, rows, facts)


@contextlib.contextmanager
def workspace(options: WorkOptions, usual: str | None = None) -> Iterator[Workspace]:
    """In `--workdir`, or else in the `usual` folder or a temporary one, until the work is done."""
    named = options.workdir or usual
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(
            scratch_folder(named, keep=bool(options.workdir))
            if named
            else tempfile.TemporaryDirectory(prefix="labse-jax-")
        )
        yield Workspace(options, folder, stack)


@contextlib.contextmanager
def started(
    work: WorkOptions,
    to: OutputOptions,
    inputs: Iterable[str],
    more_outputs: Sequence[str | None] = (),
) -> Iterator[Job]:
    """Checks where the results are to go before any slow work."""
    outputs = output_paths(to.output)
    # Nothing belongs beside a pipe.
    beside = None if storage.is_stream(outputs[0]) else outputs[0]
    report = to.report or (beside and f"{beside}.report.html")
    storage.require_writable(filter(None, (*outputs, report, *more_outputs)), inputs)
    if beam := work.runner(_BEAM_PROCESSES):
        model = work.model if isinstance(work.model, str) and os.path.exists(work.model) else None
        beam.check(*filter(None, (work.workdir or beside, model)))
    with workspace(work, beside and f"{beside}.work") as space:
        yield Job(work, space.folder, space.stack, outputs, report, to.reading())
