"""Decides whether rows can go to an output as they were written, and copies them there."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from labse_jax.errors import require
from labse_jax.formats import bucc_ids
from labse_jax.formats.files import extension, open_compressed
from labse_jax.formats.line_copies import copy_kept_lines
from labse_jax.formats.pair_output import NOT_PAIRS, column_languages, is_turned, output_paths
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import PLAIN_TEXT, TSV, Format, format_of, holds_lines
from labse_jax.formats.rows import CopyRows, Decision, Part
from labse_jax.formats.sources import Source


@dataclass(frozen=True)
class CopiedOutput:
    """An output in the inputs' own format. Each of `parts` is in the order of `paths`."""

    paths: tuple[str, ...]
    parts: list[Part]
    copy_rows: CopyRows

    def write(self, decisions: Iterable[Iterable[Decision]], reading: Reading) -> None:
        """Takes the decisions about the rows of each input in turn."""
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(open_compressed(path)) for path in self.paths]
            self.copy_rows(zip(self.parts, decisions, strict=True), files, reading)


def copied_output(
    spec: str, inputs: Sequence[Source], reading: Reading, of_rejected: bool = False
) -> CopiedOutput | None:
    """Returns None if the rows must be composed anew, as from inputs of different layouts.

    Args:
        spec: The value of `--output`, or with `of_rejected`, of `--rejected`.
        inputs: Sources of one file each, or of two parallel ones.
    """
    paths = output_paths(spec)
    parts = [source.files[0] for source in inputs]
    if any(len(part) != len(paths) or bucc_ids.sides_of(part[0]) for part in parts):
        return None
    if len(paths) == 2:
        if of_rejected or not all(holds_lines(path) for part in (*parts, paths) for path in part):
            return None
        columns = column_languages(paths, [source.tags for source in inputs])
        parts = [x.files[0][:: -1 if is_turned(x.tags, columns) else 1] for x in inputs]
        return CopiedOutput(paths, parts, copy_kept_lines)

    copier = format_of(parts[0][0]).copier
    if copier is None or not all(_suits(format_of(path), paths[0]) for (path,) in parts):
        return None
    copy_rows = copier.copy_rejected if of_rejected else copier.copy_kept
    if copy_rows is None:
        return None
    layouts = set()
    for source in inputs:
        path = source.files[0][0]
        own = format_of(path)
        layout = own.copier.layout(path, source, reading) if own.copier is copier else None
        if layout is None:
            return None
        # A memory labels each text with its language. In a table, only its column does.
        layouts.add(layout if own.is_memory else (layout, source.languages, source.columns))
    if len(layouts) == 1:
        return CopiedOutput(paths, parts, copy_rows)
    require(
        format_of(paths[0]).writer,
        f"{paths[0]}: the inputs cannot be joined into one such file; filter each by itself",
    )
    return None


def _suits(given: Format, output: str) -> bool:
    """Whether rows of the `given` format belong in a file of this name."""
    wanted = format_of(output)
    if not (given.copier and given.copier.copy_kept is copy_kept_lines):
        return wanted is given
    # A name of no known format, such as standard output, takes any lines.
    is_any = wanted is PLAIN_TEXT and extension(output) not in NOT_PAIRS
    return is_any or wanted is given or (given is PLAIN_TEXT and wanted is TSV)
