"""What `compare` takes and gives."""

import dataclasses
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from labse_jax.display.tables import plain_table
from labse_jax.jobs.flags import Flag, Options


@dataclass(frozen=True)
class Comparison:
    """Each entry has a value for every run, or None where a run has no such thing."""

    runs: list[str]
    settings: dict[str, list[Any]]
    inputs: dict[str, list[Any]]
    results: dict[str, list[Any]]

    def as_json(self) -> Any:
        return dataclasses.asdict(self)

    def _table(self, entries: dict[str, list[Any]], decimals: str) -> str:
        """A row for each run, of which there may be many."""
        cells = {
            key: [f"{x:{decimals}}" if isinstance(x, float) else x for x in values]
            for key, values in entries.items()
        }
        rows = [{"run": n} | {k: cells[k][at] for k in cells} for at, n in enumerate(self.runs)]
        return plain_table(rows, literal_header=True)

    def __str__(self) -> str:
        opening = "The runs have the same settings and text.\n\n" * (len(self.runs) > 1)
        if differences := self.settings | self.inputs:
            opening = f"What differs\n{self._table(differences, 'g')}\n\n"
        return f"{opening}Results on held-out text\n{self._table(self.results, '.2f')}"


@dataclass(frozen=True)
class CompareOptions(Options[Comparison]):
    """Show what differs between runs, with their results, and draw their curves in one plot."""

    workdirs: Annotated[Sequence[str], Flag("finished or not", "WORKDIR")]
    _: KW_ONLY
    plot: Annotated[str, Flag(".png, .svg or .pdf", "FILE")] = "compare.png"
