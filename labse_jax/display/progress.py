"""Progress bars and log messages on standard error. The library shows none unless it is asked."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

# Seconds between updates: of a bar that is redrawn in place, and of one that is printed as lines.
_REDRAW_SECONDS = 0.2
_LINE_SECONDS = 30
# The expected time comes from this many seconds of work. It is logged if it is minutes, and with
# advice if it is hours.
_TIMED_SECONDS, _LONG_SECONDS, _VERY_LONG_SECONDS = 20, 120, 5400

_package_log = logging.getLogger("labse_jax")


@contextlib.contextmanager
def reporting(wanted: bool = True) -> Iterator[None]:
    """Shows the package's log messages and progress bars during the block, if `wanted`."""
    handlers = _package_log.handlers
    level = _package_log.level
    propagate = _package_log.propagate
    if wanted:
        _package_log.handlers = [logging.StreamHandler(sys.stderr)]
        _package_log.propagate = False
        _package_log.setLevel(logging.INFO)
    try:
        yield
    finally:
        _package_log.handlers = handlers
        _package_log.propagate = propagate
        _package_log.setLevel(level)


def is_reporting() -> bool:
    """Tells whether progress is being shown, as it is inside `reporting`."""
    return _package_log.level == logging.INFO


class _Bar(tqdm):
    """A progress bar that logs once, early on, how long a long piece of work will take."""

    advice = ""
    _has_estimated = False
    # The time and the count at the first update. What came before it was mostly start-up.
    _first_update: tuple[float, float] | None = None

    def update(self, n: float | None = 1) -> bool | None:
        """Advances the bar by `n`."""
        is_drawn = super().update(n)
        if n and self.total and not (self.disable or self._has_estimated):
            self._log_expected_time()
        return is_drawn

    def _log_expected_time(self) -> None:
        self._first_update = self._first_update or (time.monotonic(), self.n)
        seconds, done = time.monotonic() - self._first_update[0], self.n - self._first_update[1]
        if seconds < _TIMED_SECONDS or done <= 0:
            return
        self._has_estimated = True
        remaining = (self.total - self.n) * seconds / done
        if remaining >= _VERY_LONG_SECONDS:
            message = f"This will take about {remaining / 3600:,.1f} hours. {self.advice}".strip()
        elif remaining >= _LONG_SECONDS:
            message = f"This will take about {remaining / 60:.0f} minutes."
        else:
            return
        with self.external_write_mode(sys.stderr):
            _package_log.info("%s", message)


class _LineByLineBar(_Bar):
    """A progress bar for a file or a pipe, where a carriage return overwrites nothing."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        """Prints the bar on a new line. tqdm passes a `msg` only to erase the bar."""
        if msg is None:
            print(self, file=sys.stderr, flush=True)
        return False


def progress_bar(
    total: int | None,
    unit: str,
    done: int = 0,
    show: bool | None = None,
    scale: bool = False,
    advice: str = "",
) -> Any:
    """Creates a tqdm progress bar that suits a terminal, a notebook or a log file.

    Args:
        total: The amount of work, if it is known.
        unit: What is counted, with a leading space, as in " lines".
        done: The amount that was finished before.
        show: Whether to show the bar. By default it is shown inside `reporting`.
        scale: Whether to abbreviate large numbers, as in 1.2M.
        advice: How the user could save time. It is logged if the work will take hours.
    """
    if show is None:
        show = is_reporting()
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        bar_class, seconds = _Bar, _REDRAW_SECONDS
    else:
        bar_class, seconds = _LineByLineBar, _LINE_SECONDS
    bar = bar_class(
        total=total,
        initial=done,
        unit=unit,
        unit_scale=scale,
        disable=not show,
        leave=False,
        smoothing=0.02,
        mininterval=seconds,
        maxinterval=max(10, seconds),
        delay=seconds,
    )
    bar.advice = advice
    return bar
