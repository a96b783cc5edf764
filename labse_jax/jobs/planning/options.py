"""What `plan` takes and gives."""

import dataclasses
import shlex
from dataclasses import dataclass
from typing import Annotated, Any

from labse_jax.display.tables import plain_table
from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import GinOptions


@dataclass(frozen=True)
class Plan:
    tpu: str
    chips: int
    devices: int
    fits: bool
    would_fit_with: list[str]
    memory: list[dict[str, Any]]
    collectives: list[dict[str, Any]]
    estimate: list[dict[str, Any]]

    @property
    def failure(self) -> str | None:
        """With which the command ends, once it has printed the plan."""
        flags = " ".join(f"--gin_bindings {shlex.quote(b)}" for b in self.would_fit_with)
        advice = f"It fits with {flags}" if flags else "Take more chips, or a lower Encoder.layers"
        return None if self.fits else f"this run does not fit on {self.tpu}. {advice}"

    def as_json(self) -> Any:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        def spelt(shape: tuple[int, ...] | None) -> str | None:
            return None if shape is None else "x".join(map(str, shape)) or "1"

        memory = [row | {"largest_array": spelt(row["largest_array"])} for row in self.memory]
        traffic = [
            {k: row[k] for k in ("stage", "kind", "count")} | {"largest": spelt(row["shapes"][0])}
            for row in self.collectives
        ]
        parts = [
            f"{self.tpu}: {self.chips} chip(s), {self.devices} device(s)",
            f"Memory on each chip, from the TPU compiler\n{plain_table(memory)}",
            f"Collectives in a step\n{plain_table(traffic)}" if traffic else "",
            "An estimate, not a measurement: lower bounds from the chip's published peaks\n"
            + plain_table(self.estimate),
            "Every sentence is taken to fill a row. Shorter ones are packed, and cost less.",
        ]
        return "\n\n".join(filter(None, parts))


@dataclass(frozen=True, kw_only=True)
class PlanOptions(GinOptions, Options[Plan]):
    """Compile a run for a TPU slice, with no chip and no data, and say whether it fits."""

    tpu: Annotated[str, Flag("such as v5litepod-32", "TYPE")]

    def claim_process(self) -> None:
        import jax

        jax.config.update("jax_platforms", "cpu")
