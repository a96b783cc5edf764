"""The options and the result of `plan`."""

import dataclasses
import shlex
from dataclasses import dataclass
from typing import Annotated, Any

from labse_jax.display.tables import plain_table
from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import GinOptions


@dataclass(frozen=True)
class Plan:
    """What a run would need on a TPU slice, according to the compiler.

    Attributes:
        tpu: The type of the slice.
        chips: Its chips.
        devices: Its JAX devices, of which some chips have two.
        fits: Whether every stage fits into the chips' memory.
        would_fit_with: If not, gin bindings with which it was compiled within memory.
        memory: For each compiled stage, the memory needed on a chip, and its largest array.
        collectives: For each compiled stage, the count and the shapes of each kind of collective.
        estimate: For each stage, roofline lower bounds on its time.
    """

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
        """The error with which the command ends after printing the plan, or None if it fits."""
        if self.fits:
            return None
        flags = " ".join(f"--gin_bindings {shlex.quote(line)}" for line in self.would_fit_with)
        advice = f"It fits with {flags}" if flags else "Take more chips, or a lower Encoder.layers"
        return f"this run does not fit on {self.tpu}. {advice}"

    def as_json(self) -> Any:
        """Returns all attributes, for `--json`."""
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        """Formats the tables of memory, collectives and estimated time."""
        memory = [
            row | {"largest_array": _format_shape(row["largest_array"])} for row in self.memory
        ]
        collectives = [
            {
                "stage": row["stage"],
                "kind": row["kind"],
                "count": row["count"],
                "largest": _format_shape(row["shapes"][0]),
            }
            for row in self.collectives
        ]
        parts = [
            f"{self.tpu}: {self.chips} chip(s), {self.devices} device(s)",
            f"Memory on each chip, from the TPU compiler\n{plain_table(memory)}",
        ]
        if collectives:
            parts.append(f"Collectives in a step\n{plain_table(collectives)}")
        parts += [
            "An estimate, not a measurement: lower bounds from the chip's published peaks\n"
            + plain_table(self.estimate),
            "Every sentence is taken to fill a row. Shorter ones are packed, and cost less.",
        ]
        return "\n\n".join(parts)


def _format_shape(shape: tuple[int, ...] | None) -> str | None:
    """Writes an array's shape as `2048x768`, and a scalar's as `1`."""
    if shape is None:
        return None
    return "x".join(map(str, shape)) or "1"


@dataclass(frozen=True, kw_only=True)
class PlanOptions(GinOptions, Options[Plan]):
    """Compile a run for a TPU slice, with no chip and no data, and say whether it fits."""

    tpu: Annotated[str, Flag("such as v5litepod-32", "TYPE")]

    def claim_process(self) -> None:
        """Keeps JAX on the CPU, so that planning takes no real chip."""
        import jax

        jax.config.update("jax_platforms", "cpu")
