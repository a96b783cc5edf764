"""Progress bars and log messages on standard error. The library shows none unless it is asked."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

# Seconds between updates: of a bar that is redrawn in place, and of one that is printed as lines.
_REDRAW_SECONDS = 0.2
_LINE_SECONDS = 30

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


class _LineByLineBar(tqdm):
    """A progress bar for a file or a pipe, where a carriage return overwrites nothing."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        """Prints the bar on a new line. tqdm passes a `msg` only to erase the bar."""
        if msg is None:
            print(self, file=sys.stderr, flush=True)
        return False


def progress_bar(
    total: int | None, unit: str, done: int = 0, show: bool | None = None, scale: bool = False
) -> Any:
    """Creates a tqdm progress bar that suits a terminal, a notebook or a log file.

    Args:
        total: The amount of work, if it is known.
        unit: What is counted, with a leading space, as in " lines".
        done: The amount that was finished before.
        show: Whether to show the bar. By default it is shown inside `reporting`.
        scale: Whether to abbreviate large numbers, as in 1.2M.
    """
    if show is None:
        show = is_reporting()
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        bar_class, seconds = tqdm, _REDRAW_SECONDS
    else:
        bar_class, seconds = _LineByLineBar, _LINE_SECONDS
    return bar_class(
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
