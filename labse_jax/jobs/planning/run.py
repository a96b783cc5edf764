"""Runs `plan`: compiles a run's train steps for a TPU slice, with no chip and no data."""

import itertools
import logging
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import jax

from labse_jax.config.gin_files import load_settings
from labse_jax.config.settings import SECTION_OF_STAGE, Settings
from labse_jax.data.dependencies import require_tensorflow
from labse_jax.hardware.chips import GIB, Slice
from labse_jax.jobs.planning.options import Plan, PlanOptions
from labse_jax.model_folders.model import Model
from labse_jax.recipes.context import Context, StagePlan
from labse_jax.recipes.registry import load_starting_model, select_recipe
from labse_jax.recipes.sizing import with_automatic_sizes
from labse_jax.sharding import compiled as programs
from labse_jax.sharding.layout import Layout
from labse_jax.training.flops import model_flops
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.step import compiled_step, state_spec

# Both set by judgement. Each remedy costs a compilation, and rematerialisation is guessed to
# divide the memory by about this factor.
_MAX_REMEDIES_TRIED = 4
_REMAT_SAVING = 4

log = logging.getLogger(__name__)


def plan(options: PlanOptions) -> Plan:
    """Compiles each stage for the slice, and reports its memory, collectives and least time."""
    require_tensorflow("planning a training run")
    tpu = Slice.parse(options.tpu)
    overrides = {"Run.init": options.init} if options.init else {}
    settings, config = load_settings(options.gin_file, options.gin_bindings, overrides)
    return Planner(settings, tpu, config["shipped"]).report()


@dataclass(frozen=True)
class Compilation:
    """What the TPU compiler made of one train step.

    Attributes:
        memory_bytes: The memory that one device needs.
        fits: Whether a device has that much.
        text: One device's program, as HLO. It is empty if the compiler refused it.
    """

    memory_bytes: int
    fits: bool
    text: str


class Planner:
    """Compiles the stages of a run ahead of time, for the compile-only devices of a slice."""

    def __init__(self, settings: Settings, tpu: Slice, shipped: Collection[str] = ()) -> None:
        """Builds the slice's mesh, and loads the starting model. "auto" precision is bfloat16.

        `shipped` has the gin names that the user has not set, which `Run.auto_size` may change.
        """
        if settings.run.precision == "auto":
            settings = settings.changed({"Run.precision": "bfloat16"})
        self._tpu = tpu
        self._start = load_starting_model(settings.run)
        self._layout = Layout.create(settings.run.model_shards, tpu.compile_only_devices())
        if isinstance(self._start, Model):
            context = Context.from_settings(settings, self._layout)
            settings = with_automatic_sizes(settings, context, self._start, shipped)
        self._settings = settings
        self._device_bytes = tpu.chip.memory_bytes // tpu.chip.devices

    def report(self) -> Plan:
        """Compiles the stages, and looks for settings that fit wherever one does not."""
        stages = self._plan_stages({})
        # Of the stages of one kind, such as `pretrain_1` to `pretrain_3`, the last is the largest.
        last_of_each_kind = {_kind_of(name): name for name in stages}.values()
        memory = []
        collectives = []
        received_bytes = {}
        remedies: dict[str, Any] = {}
        for name in last_of_each_kind:
            log.info("Compiling %s for %s", name, self._tpu.name)
            result = self._compile(stages[name])
            memory.append(self._describe_memory(name, result))
            collectives += _describe_collectives(name, result)
            if result.text:
                received_bytes[name] = programs.received_bytes(result.text, self._layout.mesh.size)
            if not result.fits:
                remedies |= self._find_remedy(name, result)
        return Plan(
            tpu=self._tpu.name,
            chips=self._tpu.chips,
            devices=self._layout.mesh.size,
            fits=all(row["fits"] for row in memory),
            would_fit_with=[f"{key} = {value!r}" for key, value in remedies.items()],
            memory=memory,
            collectives=collectives,
            estimate=[
                self._roofline_estimate(name, stage, received_bytes.get(name))
                for name, stage in stages.items()
            ],
        )

    def _plan_stages(self, changes: dict[str, Any]) -> dict[str, StagePlan]:
        """Builds the run's stages, with these bindings in place of its own."""
        settings = self._settings.changed(changes)
        recipe, recipe_settings = select_recipe(settings)
        context = Context.from_settings(settings, self._layout)
        return recipe.plan_stages(context, recipe_settings, self._start)

    def _compile(self, stage: StagePlan) -> Compilation:
        """Compiles a stage's train step. A refusal for lack of memory is a result, not an error."""
        # The schedule only supplies constants.
        optimizer = build_optimizer(Schedule(stage.steps or 1, 1e-3))
        step = compiled_step(stage.objective, optimizer, self._layout, seed=0)
        state = state_spec(stage.objective, optimizer, self._layout)
        try:
            program = step.lower(state, stage.frozen, stage.objective.batch_spec()).compile()
        except jax.errors.JaxRuntimeError as error:
            refused_bytes = programs.refused_bytes(error)
            if refused_bytes is None:
                raise
            return Compilation(refused_bytes, fits=False, text="")
        needed = programs.memory_bytes(program)
        return Compilation(needed, needed <= self._device_bytes, program.as_text())

    def _describe_memory(self, name: str, result: Compilation) -> dict[str, Any]:
        """Returns a stage's row of the memory table, whose sizes are for a whole chip."""
        chip = self._tpu.chip
        return {
            "stage": name,
            "needed_gib": result.memory_bytes * chip.devices / GIB,
            "capacity_gib": chip.memory_bytes / GIB,
            "fits": result.fits,
            "largest_array": max(programs.shapes_in(result.text), key=math.prod, default=None),
        }

    def _roofline_estimate(
        self, name: str, stage: StagePlan, received_bytes: float | None
    ) -> dict[str, Any]:
        """Bounds a stage's time from below by the roofline model, at the chip's published peaks.

        A step does its matrix multiplications, reads and writes its weights and moments, and
        receives what other chips send. At best these overlap, so the slowest sets the time.

        Args:
            name: The stage's name.
            stage: Its objective and steps.
            received_bytes: What a device receives in a step, or None if that is not known.
        """
        tpu = self._tpu
        flops = model_flops(stage.objective, stage.frozen)
        compute_seconds = flops / (tpu.chip.bfloat16_flops * tpu.chips)
        memory_seconds = 2 * self._state_bytes(stage) * tpu.chip.devices / tpu.chip.bytes_per_second
        seconds = max(compute_seconds, memory_seconds)
        collectives_ms = None
        if received_bytes is not None:
            network_seconds = received_bytes / (tpu.incoming_bytes_per_second or math.inf)
            seconds = max(seconds, network_seconds)
            collectives_ms = 1000 * network_seconds
        chip_hours = None
        if stage.steps:
            chip_hours = stage.steps * seconds * tpu.chips / 3600
        return {
            "stage": name,
            "steps": stage.steps,
            "tflop_per_step": flops / 1e12,
            "collectives_ms": collectives_ms,
            "least_ms_per_step": 1000 * seconds,
            "least_chip_hours": chip_hours,
        }

    def _state_bytes(self, stage: StagePlan) -> int:
        """Adds up the bytes of one device's shards of the weights and the optimiser's moments."""
        state = state_spec(stage.objective, build_optimizer(Schedule(1, 1e-3)), self._layout)
        return sum(
            math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
            for leaf in jax.tree.leaves(state)
        )

    def _find_remedy(self, name: str, too_large: Compilation) -> dict[str, Any]:
        """Returns the first candidate bindings with which the stage compiles and fits, if any."""
        candidates = self._candidate_remedies(name, too_large.memory_bytes / self._device_bytes)
        for changes in itertools.islice(candidates, _MAX_REMEDIES_TRIED):
            described = ", ".join(f"{key} = {value}" for key, value in changes.items())
            log.info("It does not fit; trying %s", described)
            if self._compile(self._plan_stages(changes)[name]).fits:
                return changes
        return {}

    def _candidate_remedies(self, name: str, excess: float) -> Iterator[dict[str, Any]]:
        """Yields bindings that save memory: first those that keep the result, then smaller batches.

        Args:
            name: The stage's name.
            excess: The memory that it needs, divided by a device's.
        """
        settings = self._settings
        replicas = self._layout.groups
        if name == "rank":
            # Gradient caching gives the whole batch's gradient with chunks of any size.
            replica_pairs = settings.ranking.batch_size // replicas
            chunk_size = min(settings.ranking.chunk_size or replica_pairs, replica_pairs)
            for size in _smaller_divisors(chunk_size, excess):
                yield {"Ranking.chunk_size": size}
            if not settings.run.remat:
                yield {"Run.remat": True, "Ranking.chunk_size": 1}
            return
        remat: dict[str, Any] = {}
        if not settings.run.remat:
            remat = {"Run.remat": True}
            excess /= _REMAT_SAVING
            yield remat
        key = f"{SECTION_OF_STAGE[_kind_of(name)]}.batch_size"
        for size in _smaller_divisors(settings.bindings()[key] // replicas, excess):
            yield remat | {key: size * replicas}


def _kind_of(stage: str) -> str:
    """Returns the entry of `Run.stages` that a stage belongs to, as `pretrain` for `pretrain_2`."""
    return stage.partition("_")[0]


def _describe_collectives(name: str, result: Compilation) -> list[dict[str, Any]]:
    """Returns a row for each kind of collective in a stage's program, with its distinct shapes."""
    return [
        {"stage": name, "kind": kind, "count": len(shapes), "shapes": list(dict.fromkeys(shapes))}
        for kind, shapes in programs.collectives(result.text).items()
    ]


def _smaller_divisors(size: int, first_factor: float) -> Iterator[int]:
    """Yields ever smaller divisors of `size`, down to 1.

    The first is smaller by at least `first_factor`, and each is at most half of the one before.
    """
    factor = max(first_factor, 2)
    while size > 1:
        at_most = max(1, int(size / factor))
        size = next(divisor for divisor in range(at_most, 0, -1) if size % divisor == 0)
        factor = 2
        yield size
