"""Detects SIGTERM, by which a cloud announces a preemption, so that training can save and stop."""

import contextlib
import itertools
import signal
import threading
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils

# Hosts agree on a step number to stop at, so the count must not restart with each stage.
_steps_of_all_stages = itertools.count()


@contextlib.contextmanager
def watch_for_preemption() -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether to stop. It must be called once after every step.

    With several hosts, JAX's preemption service gives all of them the same answer at the same
    step. A single host installs a signal handler, which only Python's main thread can do.
    """
    if jax.process_count() > 1:
        yield lambda: multihost_utils.reached_preemption_sync_point(next(_steps_of_all_stages))
    elif threading.current_thread() is not threading.main_thread():
        yield lambda: False
    else:
        terminated = threading.Event()
        previous_handler = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
        try:
            yield terminated.is_set
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
