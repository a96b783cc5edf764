"""Parses the inputs of `corpus clean`, `corpus classifier` and `corpus harvest`."""

from collections.abc import Sequence

from labse_jax.errors import require
from labse_jax.formats.sources import Source, parse_source


def parse_inputs(inputs: Sequence[str], subcommand: str) -> list[Source]:
    """Expands each INPUT argument to its files, and refuses columns, seqio tasks and pipes.

    Args:
        inputs: Files, patterns or folders. Each may name its language, as `kab=INPUT` does.
        subcommand: The word after `corpus`, for error messages.
    """
    sources = [parse_source(spec, 1, folders=True) for spec in inputs]
    for source in sources:
        require(not (source.task or source.columns), "an INPUT is a whole file or a folder")
        source.require_files(f"corpus {subcommand}")
    return sources
