"""A run's metrics, as JSON Lines and for TensorBoard. Only the first host writes."""

import contextlib
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
from tensorboardX import SummaryWriter

from labse_jax import storage
from labse_jax.formats.lines import read_lines
from labse_jax.sharding import hosts

_FLUSH_SECONDS = 20


def read_metrics(workdir: str) -> list[dict[str, Any]]:
    path = f"{workdir}/metrics.jsonl"
    return [json.loads(line) for line in read_lines(path) if line] if storage.exists(path) else []


class MetricsLog:
    """The log of one stage from `step` on; what a killed run logged past that step is dropped."""

    def __init__(self, workdir: str, stage: str, step: int) -> None:
        self._workdir, self._stage = workdir, stage
        self._board: SummaryWriter | None = None
        self._flushed = time.monotonic()
        if not hosts.is_first():
            return
        self._lines = [
            json.dumps(row)
            for row in read_metrics(workdir)
            if row["stage"] != stage or (step and row["step"] <= step)
        ]
        self._events = f"{workdir}/tensorboard/{stage}"
        local = tempfile.mkdtemp() if storage.is_remote(workdir) else self._events
        self._board = SummaryWriter(local, purge_step=step + 1)

    def write(self, step: int, values: dict[str, float]) -> None:
        if self._board is None or not values:
            return
        self._lines.append(json.dumps({"stage": self._stage, "step": step, **values}))
        for name, value in values.items():
            self._board.add_scalar(name, value, step)
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self.flush()

    def profile(self) -> contextlib.AbstractContextManager[Any]:
        """Traces what runs inside it, for TensorBoard's profile tab."""
        return jax.profiler.trace(self._board.logdir) if self._board else contextlib.nullcontext()

    def flush(self) -> None:
        # Written whole, because a bucket cannot append and a kill must not leave half a line.
        if self._board is None:
            return
        content = "".join(line + "\n" for line in self._lines).encode()
        storage.write_bytes(f"{self._workdir}/metrics.jsonl", content)
        self._board.flush()
        if storage.is_remote(self._events):
            local = Path(self._board.logdir)
            for file in (file for file in local.rglob("*") if file.is_file()):
                storage.write_bytes(f"{self._events}/{file.relative_to(local)}", file.read_bytes())
            shutil.rmtree(local / "plugins", ignore_errors=True)  # A profile goes up only once.
        self._flushed = time.monotonic()

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
        self.flush()
