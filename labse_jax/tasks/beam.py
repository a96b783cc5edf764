"""Creates and runs Apache Beam pipelines: in local processes, or on the runner the user names."""

import contextlib
import importlib.util
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from labse_jax import storage
from labse_jax.display.progress import progress_bar
from labse_jax.errors import UserError, require

# Beam knows this runner only by its full path.
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
_RUNNER_FLAG = re.compile(r"--runner[=\s]+[\"']?(?:\w+\.)*(\w+)")
# A worker's error arrives as the text of its traceback. This finds a message meant for the user.
_WORKER_MESSAGE = re.compile(
    r"(?:UserError|OSError|PermissionError): (.*?)(?: \[while running.*)?$", re.MULTILINE
)

log = logging.getLogger(__name__)


class Beam(NamedTuple):
    """Where Beam pipelines are to run.

    Attributes:
        options: Beam's own flags, as one string. Without `--runner`, local processes do the work.
        processes: How many local processes, unless the flags set their number.
    """

    options: str
    processes: int

    @property
    def runner(self) -> str:
        """The runner's short name in lower case, such as `dataflow` for `DataflowRunner`."""
        # Beam accepts any letter case, a name with or without "Runner", and a class's full path.
        names = _RUNNER_FLAG.findall(self.options) or ["direct"]
        return str(names[-1]).lower().removesuffix("runner").removeprefix("test")

    @property
    def is_local(self) -> bool:
        """Whether the work runs in processes of this machine, without any cluster."""
        return self.runner.endswith(("direct", "fnapi"))

    def check(self, *paths: str) -> None:
        """Checks that Beam is installed, accepts the flags, and that workers can reach `paths`."""
        if self.runner == "dataflow":
            for path in paths:
                require(
                    storage.is_remote(path),
                    f"Dataflow's workers cannot reach {path}; use gs:// for the inputs, a model's "
                    "folder and the results",
                )
        require(
            importlib.util.find_spec("apache_beam"),
            "Apache Beam is not installed; it comes with labse-jax's [beam] extra",
        )
        self._create_pipeline()

    @contextlib.contextmanager
    def pipeline(self, outputs: list[str]) -> Iterator[Any]:
        """Yields an empty Beam pipeline, and runs it when the block ends.

        Args:
            outputs: The files that the pipeline will write. A progress bar counts them.
        """
        self.check(*outputs)
        try:
            with (
                _progress_by_files(outputs),
                _exit_on_worker_death(),
                _exit_on_interrupt(),
                self._create_pipeline() as pipeline,
            ):
                yield pipeline
        except UserError:
            raise
        except Exception as error:
            message = _WORKER_MESSAGE.search(str(error))
            if message:
                raise UserError(message[1]) from None
            raise

    def _create_pipeline(self) -> Any:
        """Creates an empty pipeline for the chosen runner."""
        _import_beam(quietly=self.is_local or self.runner == "dask")
        import apache_beam
        from apache_beam.options.pipeline_options import PipelineOptions

        try:
            options = PipelineOptions(self._flags(), pipeline_type_check=False)
            if self.is_local:
                return apache_beam.Pipeline(_local_runner(options), options)
            return apache_beam.Pipeline(_DASK_RUNNER if self.runner == "dask" else None, options)
        except (ValueError, ImportError) as error:
            raise UserError(f"--beam_options: {' '.join(str(error).split())}") from None

    def _flags(self) -> list[str]:
        """Returns our defaults for the runner, and then the user's flags, which override them."""
        flags = _split_flags(self.options)
        if self.is_local:
            return [f"--direct_num_workers={self.processes}", *flags]
        if self.runner == "dask" and "--dask_npartitions" not in self.options:
            # Its default would give 128 tasks to one worker.
            return ["--dask_partition_size=1", *flags]
        return flags


def _split_flags(flags: str) -> list[str]:
    """Splits flags as a POSIX shell does, except that Windows paths keep their backslashes."""
    lexer = shlex.shlex(flags, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)


def _import_beam(quietly: bool) -> None:
    """Imports Beam and sets its log level. Its import warns of cloud clients that it lacks."""
    if quietly:
        logging.disable(logging.WARNING)
    try:
        importlib.import_module("apache_beam.options.pipeline_options")
    finally:
        logging.disable(logging.NOTSET)
    logging.getLogger("apache_beam").setLevel(logging.CRITICAL if quietly else logging.INFO)


def _local_runner(options: Any) -> Any:
    """Creates Beam's pure-Python runner. Beam's default local runner would download a program."""
    from apache_beam.options.pipeline_options import DirectOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner
    from apache_beam.transforms.environments import SubprocessSDKEnvironment

    if options.view_as(DirectOptions).direct_num_workers == 1:
        return FnApiRunner()
    return FnApiRunner(SubprocessSDKEnvironment.from_command_string(_worker_command()))


def _worker_command() -> str:
    """Returns the shell command with which Beam starts a local worker process."""
    command = [sys.executable, "-m", "labse_jax.tasks.beam_worker", str(os.getpid())]
    if sys.platform == "win32":
        return subprocess.list2cmdline(command)
    # The worker replaces the shell, so that it is a direct child of this process.
    return shlex.join(["exec", *command])


def _exit_at_once(status: int, message: str) -> NoReturn:
    """Ends the process without clean-up, in which the local runner would wait for ever."""
    log.error("labse-jax: %s", message)
    os._exit(status)


@contextlib.contextmanager
def _exit_on_worker_death() -> Iterator[None]:
    """Ends the process if a local worker dies during the block. Beam would keep waiting for it."""
    previous_hook = threading.excepthook

    def on_thread_error(error: Any) -> None:
        if "Worker subprocess exited" in str(error.exc_value):
            _exit_at_once(1, "a worker died, perhaps for lack of memory; the same command resumes")
        previous_hook(error)

    threading.excepthook = on_thread_error
    try:
        yield
    finally:
        threading.excepthook = previous_hook


@contextlib.contextmanager
def _exit_on_interrupt() -> Iterator[None]:
    """Ends the process on Ctrl-C during the block. Only the main thread can arrange that."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, lambda *_: _exit_at_once(130, "interrupted"))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@contextlib.contextmanager
def _progress_by_files(outputs: list[str]) -> Iterator[None]:
    """Shows a progress bar of the local files that have appeared, since Beam reports nothing."""
    has_ended = threading.Event()

    def poll() -> None:
        missing = [path for path in outputs if not storage.is_remote(path)]
        with progress_bar(len(missing), " tasks") as bar:
            # The more files there are to look for, the longer the pause.
            while not has_ended.wait(1 + len(missing) / 1000):
                still_missing = [path for path in missing if not storage.exists(path)]
                bar.update(len(missing) - len(still_missing))
                missing = still_missing

    poller = threading.Thread(target=poll)
    poller.start()
    try:
        yield
    finally:
        has_ended.set()
        poller.join()
