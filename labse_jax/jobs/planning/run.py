"""Compiles a run's train steps for a TPU slice, with no chip and no data."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax

from labse_jax.config.gin_files import load_settings
from labse_jax.config.settings import OWN_SECTIONS, Settings
from labse_jax.hardware.chips import GIB, Slice
from labse_jax.jobs.planning.options import Plan, PlanOptions
from labse_jax.recipes.context import Planned
from labse_jax.recipes.run import load_start, recipe_of
from labse_jax.sharding import compiled as programs
from labse_jax.sharding.layout import Layout
from labse_jax.training.flops import model_flops
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.step import compiled_step, state_spec

_REMEDIES_TRIED = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Compilation:
    """`text` is the program of one device; it is empty if the compiler has refused it."""

    memory_bytes: int
    fits: bool
    text: str


class Planner:
    def __init__(self, settings: Settings, tpu: Slice) -> None:
        if settings.run.precision == "auto":
            settings = settings.changed({"Run.precision": "bfloat16"})
        self._settings, self._tpu, self._start = settings, tpu, load_start(settings.run)
        self._layout = Layout.create(settings.run.model_shards, tpu.compile_only_devices())
        self._capacity = tpu.chip.memory_bytes // tpu.chip.devices

    def stages(self, changes: dict[str, Any] | None = None) -> dict[str, Planned]:
        recipe, context, section = recipe_of(self._settings.changed(changes or {}), self._layout)
        return recipe.planned(context, section, self._start)

    def compile(self, stage: Planned) -> Compilation:
        # The schedule only supplies constants.
        optimizer = build_optimizer(Schedule(stage.steps or 1, 1e-3))
        step = compiled_step(stage.objective, optimizer, self._layout, seed=0)
        state = state_spec(stage.objective, optimizer, self._layout)
        try:
            program = step.lower(state, stage.frozen, stage.objective.batch_spec()).compile()
        except jax.errors.JaxRuntimeError as error:
            if (needed := programs.refused_bytes(error)) is None:
                raise
            return Compilation(needed, False, "")
        needed = programs.memory_bytes(program)
        return Compilation(needed, needed <= self._capacity, program.as_text())

    def report(self) -> dict[str, Any]:
        tpu, stages = self._tpu, self.stages()
        # Of the stacking stages only the deepest is compiled: the others are parts of it.
        deepest = {name.partition("_")[0]: name for name in stages}.values()
        memory, traffic, received = [], [], {}
        changes: dict[str, Any] = {}
        for name in deepest:
            log.info("Compiling %s for %s", name, tpu.name)
            result = self.compile(stages[name])
            if result.text:
                received[name] = programs.received_bytes(result.text, self._layout.mesh.size)
            memory.append(
                {
                    "stage": name,
                    "needed_gib": result.memory_bytes * tpu.chip.devices / GIB,
                    "capacity_gib": tpu.chip.memory_bytes / GIB,
                    "fits": result.fits,
                    "largest_array": max(
                        programs.shapes_in(result.text), key=math.prod, default=None
                    ),
                }
            )
            traffic += [
                {
                    "stage": name,
                    "kind": kind,
                    "count": len(shapes),
                    "shapes": [*dict.fromkeys(shapes)],
                }
                for kind, shapes in programs.collectives(result.text).items()
            ]
            if not result.fits:
                changes |= self._remedy(name, result)
        return {
            "tpu": tpu.name,
            "chips": tpu.chips,
            "devices": self._layout.mesh.size,
            "fits": all(row["fits"] for row in memory),
            "would_fit_with": [f"{key} = {value!r}" for key, value in changes.items()],
            "memory": memory,
            "collectives": traffic,
            "estimate": [self._roofline(x, stage, received.get(x)) for x, stage in stages.items()],
        }

    def _roofline(self, name: str, stage: Planned, received: float | None) -> dict[str, Any]:
        """A step does its products, reads and writes its weights and moments, and takes in what
        other chips send. At best these overlap."""
        chip, flops = self._tpu.chip, model_flops(stage.objective, stage.frozen)
        state = state_spec(stage.objective, build_optimizer(Schedule(1, 1e-3)), self._layout)
        own_bytes = sum(
            math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize
            for x in jax.tree.leaves(state)
        )
        waiting = received and received / (self._tpu.incoming_bytes_per_second or math.inf)
        seconds = max(
            waiting or 0,
            flops / (chip.bfloat16_flops * self._tpu.chips),
            2 * own_bytes * chip.devices / chip.bytes_per_second,
        )
        return {
            "stage": name,
            "steps": stage.steps,
            "tflop_per_step": flops / 1e12,
            "collectives_ms": waiting and 1000 * waiting,
            "least_ms_per_step": 1000 * seconds,
            "least_chip_hours": stage.steps and stage.steps * seconds * self._tpu.chips / 3600,
        }

    def _remedy(self, name: str, refused: Compilation) -> dict[str, Any]:
        """Settings under which the stage has really compiled within memory, or none."""
        candidates = self._candidates(name, refused.memory_bytes / self._capacity)
        for _, changes in zip(range(_REMEDIES_TRIED), candidates, strict=False):
            log.info(
                "It does not fit; trying %s", ", ".join(f"{k} = {changes[k]}" for k in changes)
            )
            if self.compile(self.stages(changes)[name]).fits:
                return changes
        return {}

    def _candidates(self, name: str, excess: float) -> Iterator[dict[str, Any]]:
        """First what leaves the result as it is, and only then a smaller batch."""
        settings, groups = self._settings, self._layout.groups
        kept: dict[str, Any] = {}
        if name == "rank":
            per_device = settings.ranking.batch_size // groups
            key, unit = "Ranking.chunk_size", 1
            size = min(settings.ranking.chunk_size or per_device, per_device)
        else:
            section = OWN_SECTIONS[name.partition("_")[0]].title()
            key, unit = f"{section}.batch_size", groups
            size = settings.bindings()[key] // groups
            if not settings.run.remat:
                kept, excess = {"Run.remat": True}, excess / 4
                yield kept
        while size > 1:
            smaller = max(1, int(size / max(excess, 2)))
            size, excess = next(n for n in range(smaller, 0, -1) if size % n == 0), 2
            yield {**kept, key: size * unit}
        if not settings.run.remat and not kept:
            yield {"Run.remat": True, key: size * unit}


def plan(options: PlanOptions) -> Plan:
    """Runs the `plan` command."""
    tpu = Slice.parse(options.tpu)
    overrides = {"Run.init": options.init} if options.init else {}
    settings, _ = load_settings(options.gin_file, options.gin_bindings, overrides)
    return Plan(**Planner(settings, tpu).report())
