"""Writes a run's metrics to `metrics.jsonl` and to TensorBoard, and reads them back."""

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

# How often the files are rewritten. Set by judgement.
_FLUSH_SECONDS = 20


def read_metrics(workdir: str) -> list[dict[str, Any]]:
    """Reads a run's logged records, each with `stage`, `step` and metrics. It may have none."""
    path = f"{workdir}/metrics.jsonl"
    if not storage.exists(path):
        return []
    return [json.loads(line) for line in read_lines(path) if line]


class MetricsLog:
    """Logs the metrics of one stage. On every host but the first, it does nothing."""

    def __init__(self, workdir: str, stage: str, step: int) -> None:
        """Opens the log after `step` steps, dropping what a killed run logged beyond them."""
        self._workdir = workdir
        self._stage = stage
        self._tensorboard: SummaryWriter | None = None
        self._last_flush_time = time.monotonic()
        if not hosts.is_first():
            return

        def is_still_valid(record: dict[str, Any]) -> bool:
            # A stage that starts from step 0 also repeats its evaluation at step 0.
            return record["stage"] != stage or (step > 0 and record["step"] <= step)

        records = filter(is_still_valid, read_metrics(workdir))
        self._lines = [json.dumps(record) for record in records]
        self._events_folder = f"{workdir}/tensorboard/{stage}"
        local_folder = tempfile.mkdtemp() if storage.is_remote(workdir) else self._events_folder
        self._tensorboard = SummaryWriter(local_folder, purge_step=step + 1)

    def write(self, step: int, values: dict[str, float]) -> None:
        """Logs scalar metrics for a step. They reach the files at the next flush."""
        if self._tensorboard is None or not values:
            return
        self._lines.append(json.dumps({"stage": self._stage, "step": step, **values}))
        for name, value in values.items():
            self._tensorboard.add_scalar(name, value, step)
        if time.monotonic() - self._last_flush_time > _FLUSH_SECONDS:
            self.flush()

    def profile(self) -> contextlib.AbstractContextManager[Any]:
        """Returns a context that traces what runs inside it, for TensorBoard's profile tab."""
        if self._tensorboard is None:
            return contextlib.nullcontext()
        return jax.profiler.trace(self._tensorboard.logdir)

    def flush(self) -> None:
        """Writes everything that has been logged to the work directory."""
        if self._tensorboard is None:
            return
        # Written whole, because a bucket cannot append and a kill must not leave half a line.
        content = "".join(line + "\n" for line in self._lines).encode()
        storage.write_bytes(f"{self._workdir}/metrics.jsonl", content)
        self._tensorboard.flush()
        if storage.is_remote(self._events_folder):
            self._upload_events(Path(self._tensorboard.logdir))
        self._last_flush_time = time.monotonic()

    def _upload_events(self, local_folder: Path) -> None:
        """Copies TensorBoard's files from their temporary folder to the bucket."""
        for file in local_folder.rglob("*"):
            if file.is_file():
                name = file.relative_to(local_folder).as_posix()
                storage.write_bytes(f"{self._events_folder}/{name}", file.read_bytes())
        # A profile never changes, so it is uploaded only once.
        shutil.rmtree(local_folder / "plugins", ignore_errors=True)

    def close(self) -> None:
        """Closes TensorBoard's writer, and flushes the log."""
        if self._tensorboard is not None:
            self._tensorboard.close()
        self.flush()
