"""Collects each training step's metrics: checks for divergence, averages, and shows progress."""

import collections
import contextlib
import logging
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
from tqdm import tqdm

from labse_jax.errors import UserError
from labse_jax.sharding import hosts
from labse_jax.training.metrics import MetricsLog
from labse_jax.training.optimizer import Schedule

# These metrics are reported as rates per second. All others are averaged over steps.
_THROUGHPUT_COUNTS = ("examples", "tokens")
# The least time between two lines of progress in a log file. Set by judgement.
_LOG_LINE_SECONDS = 30

log = logging.getLogger(__name__)


class Diverged(UserError):
    """The loss, the gradients or the weights have become NaN or infinite."""

    def __init__(self, stage: str, step: int) -> None:
        super().__init__(
            f"{stage}: the loss or the weights are not finite at step {step}. Earlier checkpoints "
            "are intact; a new run with a lower learning rate or more warm-up may help"
        )


@dataclass
class _Totals:
    """Sums over the steps since the last report."""

    start_time: float
    steps: int = 0
    input_wait_seconds: float = 0.0
    metrics: dict[str, float] = field(default_factory=lambda: collections.defaultdict(float))


class Progress:
    """Reports a stage's progress: as a bar on a terminal, and otherwise as occasional log lines."""

    def __init__(
        self,
        stage: str,
        step: int,
        schedule: Schedule,
        metrics_log: MetricsLog,
        report_every: int,
        seconds_at_peak: float | None,
    ) -> None:
        """Starts the clock and the progress bar.

        Args:
            stage: The stage's name.
            step: The number of steps that are already done.
            schedule: Gives the total number of steps, and the learning rate's factor.
            metrics_log: Receives the averaged metrics.
            report_every: The number of steps that each report averages over.
            seconds_at_peak: What a step would take at the hardware's peak FLOPs, if that is known.
        """
        self._stage = stage
        self._schedule = schedule
        self._metrics_log = metrics_log
        self._report_every = report_every
        self._seconds_at_peak = seconds_at_peak
        self._pending: collections.deque[tuple[int, Any]] = collections.deque()
        self._totals = _Totals(start_time=time.monotonic())
        self._last_log_line_time = -math.inf
        self._shows_bar = sys.stderr.isatty() and hosts.is_first()
        self._bar = tqdm(
            desc=stage, total=schedule.steps, initial=step, unit="step", disable=not self._shows_bar
        )

    @contextlib.contextmanager
    def waiting_for_input(self) -> Iterator[None]:
        """Counts the time inside the context as spent waiting for the input pipeline."""
        start = time.monotonic()
        yield
        self._totals.input_wait_seconds += time.monotonic() - start

    def add(self, step: int, metrics: Any) -> None:
        """Queues a step's metrics, and fetches the previous step's.

        Fetching one step late keeps the device from ever waiting for the host.
        """
        self.fetch_pending()
        self._pending.append((step, metrics))

    def fetch_pending(self) -> None:
        """Waits for the queued metrics, adds them up, and reports when a report is due.

        Raises:
            Diverged: If a loss or a gradient norm is not finite.
        """
        while self._pending:
            step, metrics = self._pending.popleft()
            values = {name: float(value) for name, value in jax.device_get(metrics).items()}
            if not math.isfinite(values["loss"] + values["gradient_norm"]):
                raise Diverged(self._stage, step)
            for name, value in values.items():
                self._totals.metrics[name] += value
            self._totals.steps += 1
            self._bar.update()
            if step % self._report_every == 0 or step == self._schedule.steps:
                self._report(step)

    def close(self) -> None:
        """Closes the progress bar."""
        self._bar.close()

    def _report(self, step: int) -> None:
        """Logs and shows the averages since the last report, and starts new totals."""
        now = time.monotonic()
        seconds = now - self._totals.start_time
        values = self._average(step, seconds)
        self._metrics_log.write(step, values)
        status = _format_status(values)
        self._bar.set_postfix_str(status)

        steps = self._schedule.steps
        is_line_due = now - self._last_log_line_time > _LOG_LINE_SECONDS or step == steps
        if is_line_due and not self._shows_bar:
            time_left = tqdm.format_interval((steps - step) * seconds / self._totals.steps)
            log.info("%s: step %d of %d, %s, %s left", self._stage, step, steps, status, time_left)
            self._last_log_line_time = now
        self._totals = _Totals(start_time=now)

    def _average(self, step: int, seconds: float) -> dict[str, float]:
        """Turns the totals of the last `seconds` into means per step and rates per second."""
        totals = self._totals
        values = {
            name: total / totals.steps
            for name, total in totals.metrics.items()
            if name not in _THROUGHPUT_COUNTS
        }
        for name in _THROUGHPUT_COUNTS:
            values[f"{name}_per_second"] = totals.metrics[name] / seconds
        values["schedule"] = float(self._schedule.factor(step - 1))
        values["waiting_for_input"] = totals.input_wait_seconds / seconds
        if self._seconds_at_peak:
            values["model_flops_utilisation"] = self._seconds_at_peak * totals.steps / seconds
        return values


def _format_status(values: dict[str, float]) -> str:
    status = (
        f"loss {values['loss']:.3f}, {values['examples_per_second']:,.0f} examples/s, "
        f"{values['waiting_for_input']:.0%} waiting for input"
    )
    if "model_flops_utilisation" in values:
        status += f", MFU {values['model_flops_utilisation']:.0%}"
    return status
