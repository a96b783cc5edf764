"""The options and the result of `compare`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from labse_jax.display.tables import plain_table
from labse_jax.jobs.flags import Flag, Options


@dataclass(frozen=True)
class Comparison:
    """Several runs side by side. Each list has a value for every run, or None if it has none.

    Attributes:
        runs: The work directories.
        settings: The settings in which the runs differ, by gin name.
        inputs: The text and models in which they differ. Equal contents have the same version.
        results: The last step, and the results on held-out text.
    """

    runs: list[str]
    settings: dict[str, list[Any]]
    inputs: dict[str, list[Any]]
    results: dict[str, list[Any]]

    def as_json(self) -> Any:
        """Returns all attributes, for `--json`."""
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        """Formats two tables: what differs between the runs, and their held-out results."""
        parts = []
        differences = self.settings | self.inputs
        if differences:
            parts.append(f"What differs\n{self._format_table(differences, 'g')}")
        elif len(self.runs) > 1:
            parts.append("The runs have the same settings and text.")
        parts.append(f"Results on held-out text\n{self._format_table(self.results, '.2f')}")
        return "\n\n".join(parts)

    def _format_table(self, columns: dict[str, list[Any]], float_format: str) -> str:
        """Formats the columns with a row for each run, since there may be many runs."""
        rows = []
        for index, run in enumerate(self.runs):
            row = {"run": run}
            for name, values in columns.items():
                value = values[index]
                row[name] = format(value, float_format) if isinstance(value, float) else value
            rows.append(row)
        return plain_table(rows, literal_header=True)


@dataclass(frozen=True)
class CompareOptions(Options[Comparison]):
    """Show what differs between runs, with their results, and draw their curves in one plot."""

    workdirs: Annotated[Sequence[str], Flag("finished or not", "WORKDIR")]
    _: KW_ONLY
    plot: Annotated[str, Flag(".png, .svg or .pdf", "FILE")] = "compare.png"
