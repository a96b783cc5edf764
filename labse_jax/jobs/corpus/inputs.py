"""The inputs of `corpus clean` and `corpus classifier`."""

from collections.abc import Sequence

from labse_jax.errors import require
from labse_jax.formats.sources import Source, parse_source


def parse_inputs(inputs: Sequence[str], action: str) -> list[Source]:
    """Each is a whole file or a folder, perhaps with its language, as `kab=INPUT`."""
    sources = [parse_source(spec, 1, folders=True) for spec in inputs]
    require(not any(s.task or s.columns for s in sources), "an INPUT is a whole file or a folder")
    for source in sources:
        source.require_files(f"corpus {action}")
    return sources
