"""Writes `filter`'s outputs. Nothing is held in memory, so each reads the inputs once more."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from labse_jax.formats.files import open_compressed
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.row_copies import CopiedOutput, copied_output
from labse_jax.formats.rows import Decision, OutputColumns, ScoredPair
from labse_jax.formats.source_rows import OtherColumns, Row, SkippedRow, read_rows_and_skipped
from labse_jax.formats.sources import Source
from labse_jax.jobs.filtering.options import FilterOptions
from labse_jax.jobs.filtering.verdicts import Verdict


def shown_texts(row: Row | SkippedRow) -> tuple[str, ...]:
    """Returns a row's two texts, or for a skipped row its place and cause, and its content."""
    return (row.message, row.text) if isinstance(row, SkippedRow) else row.texts


class FilterOutputs:
    """Plans `--output` and `--rejected` before the work, so that a wrong one is refused early.

    Rows are copied as they were written where the formats allow it, and else composed anew.
    """

    def __init__(self, options: FilterOptions, files: Sequence[Source]) -> None:
        self._files, self._reading = files, options.reading().again()
        self._scores = options.scores
        self._kept = self._plan(options.output, of_rejected=False)
        self._rejected = (
            self._plan(options.rejected, of_rejected=True) if options.rejected else None
        )

    def _plan(self, spec: str, of_rejected: bool) -> CopiedOutput | PairOutput:
        """Chooses between copying rows to an output and composing it."""
        copied = copied_output(spec, self._files, self._reading, of_rejected)
        return copied or PairOutput.parse(spec, [file.tags for file in self._files], of_rejected)

    def write(self, verdicts: Callable[[], Iterator[Verdict]], columns: OtherColumns) -> None:
        """Writes all outputs. `verdicts` is called once for each, and gives one for every row."""
        for output, keep in ((self._kept, True), (self._rejected, False)):
            if isinstance(output, CopiedOutput):
                remaining = verdicts()
                output.write([self._decisions(x, remaining) for x in self._files], self._reading)
            elif output:
                names = columns.names if keep else ["reason", *columns.names]
                pairs = self._pairs(verdicts(), keep, columns, output)
                output.write(pairs, OutputColumns(names, not keep), keeps_one_sided=not keep)
        if self._scores:
            with open_compressed(self._scores) as file:
                for verdict in verdicts():
                    file.write(f"{verdict.score:.6f}\t{verdict.reason}\n".encode())

    def judged_rows(
        self, verdicts: Iterator[Verdict]
    ) -> Iterator[tuple[Source, Row | SkippedRow, Verdict]]:
        """Reads the inputs again, and pairs each row with its file and its verdict."""
        for file in self._files:
            for row in read_rows_and_skipped(file, self._reading):
                yield file, row, next(verdicts)

    def _decisions(self, file: Source, verdicts: Iterator[Verdict]) -> Iterable[Decision]:
        """Yields the place and the reason of each row of one input, for a copier."""
        for row in read_rows_and_skipped(file, self._reading):
            unit, segment = (row.unit, row.segment) if isinstance(row, Row) else (0, "")
            yield Decision(row.line, unit, segment, next(verdicts).explanation())

    def _pairs(
        self, verdicts: Iterator[Verdict], keep: bool, columns: OtherColumns, output: PairOutput
    ) -> Iterator[ScoredPair]:
        """Yields the kept rows, or else the rejected ones with their reasons, for a writer."""
        for file, row, verdict in self.judged_rows(verdicts):
            if verdict.keep != keep:
                continue
            others = [] if keep else [verdict.explanation()]
            if isinstance(row, Row):
                source, target = row.texts
                others += columns.placed(row)
                yield ScoredPair(verdict.score, source, target, file.tags, others)
            else:
                yield ScoredPair(verdict.score, row.message, row.text, output.languages, others)
