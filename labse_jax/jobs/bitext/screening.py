"""What `mine` and `filter` share under `--screen`: the student, and the teacher's budget."""

import dataclasses
import time
from collections.abc import Iterable, Sequence

from labse_jax import storage
from labse_jax.jobs.bitext.auto_student import make_student
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.options import ScreenOptions
from labse_jax.tasks.outputs import is_whole_file

# How many sentences the teacher is timed on for `--screen_minutes`.
TIMED_TEXTS = 200


def student_workspace(
    options: ScreenOptions, workspace: Workspace, samples: Iterable[Iterable[str]] = ()
) -> Workspace:
    """Returns a workspace in the same folder whose model is the student.

    Args:
        options: The flags.
        workspace: The teacher's.
        samples: Text of each language, as `make_student` takes it. Only `--screen auto` reads it.
    """
    model = make_student(samples, workspace) if options.makes_student else str(options.screen)
    student = dataclasses.replace(options, model=model, prompt=None)
    return Workspace(student, workspace.folder, workspace.stack)


def teacher_share(
    options: ScreenOptions, default: float, workspace: Workspace, sample: Sequence[str], texts: int
) -> float:
    """Returns the share of the text that the teacher may encode.

    `--screen_minutes` becomes a share by the teacher's rate on a sample. That rate is stored, so
    that a rerun chooses the same rows and can resume.

    Args:
        options: The flags.
        default: The share if neither flag is given.
        workspace: The teacher's.
        sample: Some sentences to time.
        texts: How many sentences there are in all.
    """
    if options.screen_minutes is None:
        return default if options.screen_share is None else options.screen_share
    path = f"{workspace.folder}/rates/{workspace.encoder.key(repr(sample).encode())}.json"
    if not is_whole_file(path):
        embedder = workspace.encoder.embedder()
        embedder.embed(sample)  # Compiles.
        start = time.perf_counter()
        embedder.embed(sample)
        storage.write_json(path, len(sample) / (time.perf_counter() - start))
    return float(min(60 * options.screen_minutes * storage.read_json(path) / texts, 1.0))
