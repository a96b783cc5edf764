"""A local Beam worker process that is quiet, and exits with the command that started it.

Usage: python -m labse_jax.tasks.beam_worker PARENT_PROCESS_ID
"""

import logging
import os
import signal
import sys
import threading
import time

_POLL_SECONDS = 0.5


def _wait_for_exit(parent: int) -> None:
    """Blocks until the process that started this worker has ended."""
    if sys.platform == "win32":
        # There the direct parent is a shell, and an orphan keeps its parent's id.
        import _winapi

        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
        _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    else:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)


def _exit_with_parent(parent: int) -> None:
    """Ends this process as soon as the parent has ended, even if that was killed."""
    try:
        _wait_for_exit(parent)
    finally:
        os._exit(1)


def main() -> None:
    """Runs Beam's worker, with its logging switched off."""
    # Otherwise, the first worker to use a GPU would reserve three quarters of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Ctrl-C reaches every process, and the parent handles it for all.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(int(sys.argv[1]),), daemon=True).start()
    logging.getLogger("labse_jax").addHandler(logging.StreamHandler(sys.stderr))
    # A task's error reaches the parent through Beam, so nothing that Beam prints here is needed.
    with open(os.devnull, "w", encoding="utf-8") as sys.stderr:
        from apache_beam.runners.worker import sdk_worker_main

        sdk_worker_main.main(sys.argv[:1])


if __name__ == "__main__":
    main()
