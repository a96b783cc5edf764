"""The one train loop."""

import contextlib
import itertools
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import multihost_utils

from labse_jax.errors import Preempted, require
from labse_jax.hardware.chips import peak_flops
from labse_jax.sharding.layout import Layout
from labse_jax.tasks.ahead import one_ahead
from labse_jax.training.checkpoints import Checkpoints
from labse_jax.training.flops import model_flops
from labse_jax.training.interfaces import Objective, Params, Position, Stream
from labse_jax.training.metrics import MetricsLog
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.progress import Diverged, Progress
from labse_jax.training.step import State, compiled_step, fresh_state, state_spec
from labse_jax.training.stopping import EarlyStopping

# The hosts agree on a count to stop at, so it must not start again with a stage.
_steps_of_all_stages = itertools.count()

log = logging.getLogger(__name__)


class Intervals(NamedTuple):
    log: int
    evaluate: int
    checkpoint: int
    profile_step: int | None = None


@dataclass(frozen=True)
class TrainingStage:
    """One run of the loop. `frozen` parameters reach the loss, but are not trained or saved."""

    name: str
    objective: Objective
    schedule: Schedule
    stream: Stream
    evaluate: Callable[[Params], dict[str, float]] = lambda _: {}
    frozen: Params = field(default_factory=dict)
    best: EarlyStopping | None = None


def checkpoint_folder(workdir: str, stage: str) -> str:
    return f"{workdir}/checkpoints/{stage}"


def train(
    stage: TrainingStage,
    start: Callable[[], tuple[Params, Position]],
    layout: Layout,
    workdir: str,
    intervals: Intervals,
    seed: int,
) -> tuple[Params, Position]:
    """Trains to the stage's last step: from its own checkpoint if it has one, else from `start`.

    Gives the best weights if the stage watches for them, else the last.
    """
    optimizer, steps = build_optimizer(stage.schedule), stage.schedule.steps
    spec = state_spec(stage.objective, optimizer, layout)
    with contextlib.ExitStack() as stack:

        def closing(resource: Any) -> Any:
            return stack.enter_context(contextlib.closing(resource))

        checkpoints = closing(Checkpoints(checkpoint_folder(workdir, stage.name)))
        if restored := checkpoints.restore(spec):
            state, position = restored
        else:
            params, position = start()
            begin = jax.jit(
                lambda p: fresh_state(optimizer, p), out_shardings=layout.shardings(spec)
            )
            state = begin(params)
            del params
        done = int(state.step)
        require(
            done <= steps, f"{stage.name} has run {done:,} steps; it cannot go back to {steps:,}"
        )
        if done == steps or (stage.best and stage.best.is_reached(done)):
            return _kept(stage, state, layout), position
        if restored:
            log.info("%s: resuming from step %d", stage.name, done)

        advance = compiled_step(stage.objective, optimizer, layout, seed)
        metrics = closing(MetricsLog(workdir, stage.name, done))

        def evaluate(step: int) -> None:
            measured = stage.evaluate({**stage.frozen, **state.params})
            metrics.write(step, measured)
            if stage.best:
                stage.best.observe(step, measured, state.params)

        if not done and stage.best and stage.best.from_start:
            evaluate(0)
        ideal = _seconds_at_peak(stage, layout)
        progress = closing(
            Progress(stage.name, done, stage.schedule, metrics, intervals.log, ideal)
        )
        batches = closing(one_ahead(stage.stream.batches(position)))
        must_stop = stack.enter_context(_termination())
        for step in range(done + 1, steps + 1):
            with progress.waiting():
                batch, position = next(batches)
            profiled = step == intervals.profile_step
            with metrics.profile() if profiled else contextlib.nullcontext():
                state, step_metrics = advance(state, stage.frozen, layout.global_batch(batch))
                progress.add(step, step_metrics)
                if profiled:
                    progress.drain()
            preempted, is_last = must_stop(), step == steps
            if step % intervals.evaluate == 0 or is_last:
                progress.drain()
                evaluate(step)
                is_last |= bool(stage.best and stage.best.is_reached(step))
            if step % intervals.checkpoint == 0 or is_last or preempted:
                progress.drain()
                if not _all_finite(state.params):
                    raise Diverged(stage.name, step)
                metrics.flush()
                checkpoints.save(step, state, position)
            if preempted:
                raise Preempted(f"{stage.name} stopped at step {step}; the same command resumes it")
            if is_last:
                break
    return _kept(stage, state, layout), position


def _kept(stage: TrainingStage, state: State, layout: Layout) -> Params:
    best, last = stage.best, int(state.step)
    if not (best and best.params) or best.step == last:
        return state.params
    level, which = (
        (logging.INFO, "the best") if best.step else (logging.WARNING, "which no step beat")
    )
    log.log(
        level, "%s: keeping step %d of %d, %s on held-out text", stage.name, best.step, last, which
    )
    return dict(layout.place(best.params))


def _seconds_at_peak(stage: TrainingStage, layout: Layout) -> float | None:
    peak = peak_flops(layout.mesh.devices.flat[0])
    return peak and model_flops(stage.objective, stage.frozen) / (peak * layout.mesh.size)


@jax.jit
def _all_finite(params: Params) -> jax.Array:
    return jnp.all(jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(params)]))


@contextlib.contextmanager
def _termination() -> Iterator[Callable[[], bool]]:
    """Yields whether to stop after a step. With several hosts, all get the same answer."""
    if jax.process_count() > 1:
        yield lambda: multihost_utils.reached_preemption_sync_point(next(_steps_of_all_stages))
    elif threading.current_thread() is not threading.main_thread():
        yield lambda: False
    else:
        asked = threading.Event()
        previous = signal.signal(signal.SIGTERM, lambda *_: asked.set())
        try:
            yield asked.is_set
        finally:
            signal.signal(signal.SIGTERM, previous)
