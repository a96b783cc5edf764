"""The training loop that every objective shares."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from labse_jax.errors import Preempted, require
from labse_jax.hardware.chips import peak_flops
from labse_jax.sharding.layout import Layout, Params
from labse_jax.tasks.ahead import one_ahead
from labse_jax.training.checkpoints import Checkpoints
from labse_jax.training.flops import model_flops
from labse_jax.training.interfaces import Objective, Position, Stream
from labse_jax.training.metrics import MetricsLog
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.preemption import watch_for_preemption
from labse_jax.training.progress import Diverged, Progress
from labse_jax.training.step import State, compiled_step, fresh_state, state_spec
from labse_jax.training.stopping import EarlyStopping

log = logging.getLogger(__name__)


class Intervals(NamedTuple):
    """The steps between logs, evaluations and checkpoints, and a step to profile, if any."""

    log: int
    evaluate: int
    checkpoint: int
    profile_step: int | None = None


@dataclass(frozen=True)
class TrainingStage:
    """Everything that defines one run of the training loop.

    Attributes:
        name: Names the stage's checkpoint folder and its records of metrics.
        objective: The model and its loss.
        schedule: The optimiser's hyperparameters, with the number of steps.
        stream: The training batches.
        evaluate: Computes validation metrics from the trained and the frozen parameters.
        frozen: Parameters that the loss needs, but that are neither trained nor saved.
        best: If set, it keeps the weights with the best validation metrics, and may stop early.
    """

    name: str
    objective: Objective
    schedule: Schedule
    stream: Stream
    evaluate: Callable[[Params], dict[str, float]] = lambda _: {}
    frozen: Params = field(default_factory=dict)
    best: EarlyStopping | None = None


def checkpoint_folder(workdir: str, stage: str) -> str:
    """Returns the path of a stage's checkpoints in a work directory."""
    return f"{workdir}/checkpoints/{stage}"


def train(
    stage: TrainingStage,
    start: Callable[[], tuple[Params, Position]],
    layout: Layout,
    workdir: str,
    intervals: Intervals,
    seed: int,
    is_deterministic: bool = False,
) -> tuple[Params, Position]:
    """Trains a stage to its end, resuming from its newest checkpoint if it has one.

    Args:
        stage: What to train.
        start: Gives the initial parameters and stream position, if there is no checkpoint.
        layout: The mesh.
        workdir: The folder for checkpoints and metrics.
        intervals: When to log, evaluate and save.
        seed: The seed of dropout.
        is_deterministic: Whether a GPU must repeat a step bit for bit.

    Returns:
        The best parameters if the stage has `best`, or else the last; and the stream's position.

    Raises:
        Preempted: After SIGTERM, once a checkpoint is saved.
        Diverged: If the loss or the weights stop being finite.
    """
    optimizer = build_optimizer(stage.schedule)
    steps = stage.schedule.steps
    with contextlib.ExitStack() as stack:
        checkpoints = Checkpoints(checkpoint_folder(workdir, stage.name))
        stack.callback(checkpoints.close)
        state, position = _restore_or_initialise(stage, start, optimizer, layout, checkpoints)
        steps_done = int(state.step)
        require(
            steps_done <= steps,
            f"{stage.name} has run {steps_done:,} steps; it cannot go back to {steps:,}",
        )
        if steps_done == steps or _stops_early(stage, steps_done):
            return _final_params(stage, state, layout), position
        if steps_done > 0:
            log.info("%s: resuming from step %d", stage.name, steps_done)

        run_step = compiled_step(stage.objective, optimizer, layout, seed, is_deterministic)
        metrics_log = MetricsLog(workdir, stage.name, steps_done)
        stack.callback(metrics_log.close)
        if steps_done == 0 and stage.best and stage.best.from_start:
            _evaluate(stage, 0, state, metrics_log)
        seconds_at_peak = _step_seconds_at_peak(stage, layout)
        progress = Progress(
            stage.name, steps_done, stage.schedule, metrics_log, intervals.log, seconds_at_peak
        )
        stack.callback(progress.close)
        batches = one_ahead(stage.stream.batches(position))
        stack.callback(batches.close)
        check_preemption = stack.enter_context(watch_for_preemption())

        for step in range(steps_done + 1, steps + 1):
            with progress.waiting_for_input():
                batch, position = next(batches)
            is_profiled = step == intervals.profile_step
            with metrics_log.profile() if is_profiled else contextlib.nullcontext():
                state, step_metrics = run_step(state, stage.frozen, layout.global_batch(batch))
                progress.add(step, step_metrics)
                if is_profiled:
                    progress.fetch_pending()  # The trace must last until the step has finished.
            is_preempted = check_preemption()
            is_last = step == steps
            if step % intervals.evaluate == 0 or is_last:
                progress.fetch_pending()
                _evaluate(stage, step, state, metrics_log)
                is_last = is_last or _stops_early(stage, step)
            if step % intervals.checkpoint == 0 or is_last or is_preempted:
                progress.fetch_pending()
                if not _all_finite(state.params):
                    raise Diverged(stage.name, step)
                metrics_log.flush()
                checkpoints.save(step, state, position)
            if is_preempted:
                raise Preempted(f"{stage.name} stopped at step {step}; the same command resumes it")
            if is_last:
                break
    return _final_params(stage, state, layout), position


def _restore_or_initialise(
    stage: TrainingStage,
    start: Callable[[], tuple[Params, Position]],
    optimizer: optax.GradientTransformation,
    layout: Layout,
    checkpoints: Checkpoints,
) -> tuple[State, Position]:
    """Restores the newest checkpoint, or else builds the sharded state at step 0 from `start`."""
    spec = state_spec(stage.objective, optimizer, layout)
    restored = checkpoints.restore(spec)
    if restored is not None:
        return restored
    params, position = start()
    build_state = jax.jit(
        lambda params: fresh_state(optimizer, params), out_shardings=layout.shardings(spec)
    )
    return build_state(params), position


def _evaluate(stage: TrainingStage, step: int, state: State, metrics_log: MetricsLog) -> None:
    """Computes and logs the validation metrics, and updates the best weights."""
    metrics = stage.evaluate({**stage.frozen, **state.params})
    metrics_log.write(step, metrics)
    if stage.best:
        stage.best.observe(step, metrics, state.params)


def _stops_early(stage: TrainingStage, step: int) -> bool:
    return stage.best is not None and stage.best.should_stop(step)


def _final_params(stage: TrainingStage, state: State, layout: Layout) -> Params:
    """Returns the best parameters, on the devices, if the stage tracks them; else the last."""
    best = stage.best
    last_step = int(state.step)
    if best is None or not best.params or best.step == last_step:
        return state.params
    kept = f"{stage.name}: keeping step {best.step} of {last_step}"
    if best.step == 0:
        log.warning("%s, which no step beat on held-out text", kept)
    else:
        log.info("%s, the best on held-out text", kept)
    return dict(layout.place(best.params))


def _step_seconds_at_peak(stage: TrainingStage, layout: Layout) -> float | None:
    """Computes a step's duration at the devices' peak FLOPs, or None if that peak is unknown."""
    device_flops = peak_flops(layout.mesh.devices.flat[0])
    if device_flops is None:
        return None
    return model_flops(stage.objective, stage.frozen) / (device_flops * layout.mesh.size)


@jax.jit
def _all_finite(params: Params) -> jax.Array:
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(params)]))
