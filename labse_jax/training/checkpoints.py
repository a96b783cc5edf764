"""Asynchronous Orbax checkpoints of the training state and of the input stream's position."""

import json
import logging
import re
import time
from typing import Any

import numpy as np
import orbax.checkpoint as ocp

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.sharding import hosts
from labse_jax.training.interfaces import Position
from labse_jax.training.step import State

# Set by judgement. Older checkpoints are the fallback if the newest is damaged.
_CHECKPOINTS_KEPT = 3
# Orbax's files inside one checkpoint's folder.
_TREE_METADATA = "state/_METADATA"
_STEP_METADATA = "_CHECKPOINT_METADATA"
_COMMIT_MARKER = "commit_success.txt"
_TEMPORARY_FOLDER = re.compile(r"(?P<step>\d+)\.orbax-checkpoint-tmp[-\d]*")
# TensorStore and XLA give the kind of an error only in its text.
_DAMAGE_MESSAGE = re.compile(r"DATA_LOSS|NOT_FOUND|OUT_OF_RANGE|[Ii]ncomplete checkpoint")
_DAMAGE_TYPES = (FileNotFoundError, KeyError, json.JSONDecodeError, UnicodeDecodeError)

log = logging.getLogger(__name__)


def saved_steps(folder: str) -> list[int]:
    """Lists the steps that have a checkpoint in a stage's folder, in ascending order."""
    return sorted(int(name) for name in storage.names_in(folder) if name.isdigit())


def _indicates_damage(error: BaseException | None) -> bool:
    """Tells whether a restore's error, or a cause of it, means that files are missing or corrupt.

    A lack of memory or a network fault does not: it says nothing about the files.
    """
    if error is None or isinstance(error, MemoryError | ConnectionError | TimeoutError):
        return False
    if isinstance(error, _DAMAGE_TYPES) or _DAMAGE_MESSAGE.search(str(error)):
        return True
    return _indicates_damage(error.__cause__)


def _was_interrupted(step_folder: str) -> bool:
    """Tells whether a checkpoint's save never finished, from the commit time that Orbax records."""
    metadata_path = f"{step_folder}/{_STEP_METADATA}"
    if not storage.exists(metadata_path):
        return not storage.names_in(f"{step_folder}/state")
    return not re.search(rb'"commit_timestamp_nsecs": *\d', storage.read_bytes(metadata_path))


def _add_missing_commit_markers(step_folder: str) -> None:
    """Marks a copied checkpoint as complete. Restoring it will show whether it really is."""
    for folder in (f"{step_folder}/state", f"{step_folder}/position", step_folder):
        marker = f"{folder}/{_COMMIT_MARKER}"
        if not storage.exists(marker):
            storage.write_bytes(marker, b"")


class _Manager(ocp.CheckpointManager):
    """Orbax's manager, without its own check for preemption."""

    def reached_preemption(self, step: int) -> bool:
        """Returns False, because the training loop checks for preemption itself.

        If Orbax checked too, with a step number that restarts in each stage, the hosts would miss
        the step at which they agreed to stop.
        """
        return False


class Checkpoints:
    """Saves and restores the checkpoints of one stage. Every host must make the same calls."""

    def __init__(self, folder: str) -> None:
        """Opens a local or `gs://` folder, and cleans up after saves that did not finish."""
        self.folder = storage.absolute(folder)
        options = ocp.CheckpointManagerOptions(max_to_keep=_CHECKPOINTS_KEPT)
        self._manager = _Manager(self.folder, options=options)
        hosts.wait_for_all("listed")
        if hosts.is_first():
            self._clean_up_unfinished_saves()
        hosts.wait_for_all("cleared")
        self._manager.reload()

    def save(self, step: int, state: State, position: Position) -> None:
        """Starts to save a checkpoint in the background, with all hosts' positions merged."""
        merged = {name: hosts.max_over_hosts(position[name]).tolist() for name in sorted(position)}
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state), position=ocp.args.JsonSave(merged)
        )
        self._manager.save(step, args=items, force=True)

    def restore(self, spec: Any) -> tuple[State, Position] | None:
        """Restores the newest checkpoint that is not damaged, and moves damaged newer ones aside.

        Args:
            spec: The state's shapes and shardings, from `state_spec`.

        Returns:
            The state and the stream's position, or None if there is no checkpoint.

        Raises:
            UserError: If every checkpoint is damaged, or if a restore fails for another reason.
        """
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(spec), position=ocp.args.JsonRestore()
        )
        steps = sorted(self._manager.all_steps(), reverse=True)
        require(
            hosts.all_hosts_agree(steps),
            f"the hosts see different checkpoints in {self.folder}; all must share one --workdir",
        )
        damage_by_step: dict[int, str] = {}
        for step in steps:
            try:
                restored = self._manager.restore(step, args=items)
            except Exception as error:  # Orbax and TensorStore report damage in many types.
                damage_by_step[step] = self._describe_damage(step, error)
                continue
            require(
                hosts.all_hosts_agree([step]),
                f"only some hosts can read a checkpoint in {self.folder}",
            )
            if damage_by_step:
                self._move_damaged_aside(damage_by_step)
            position = {
                name: np.array(counts, np.int64) for name, counts in restored["position"].items()
            }
            return restored["state"], position
        if damage_by_step:
            raise UserError(
                f"no checkpoint in {self.folder} can be read ({damage_by_step[steps[0]]}); "
                "move that folder away to start this stage again"
            )
        return None

    def close(self) -> None:
        """Waits for the last save to finish."""
        self._manager.close()

    def _clean_up_unfinished_saves(self) -> None:
        """Removes or renames what interrupted saves left, with a warning for each.

        Orbax's own clean-up is silent, and in a bucket it takes any folder for one of its own.
        """
        finished = {str(step) for step in self._manager.all_steps()}
        for name in storage.names_in(self.folder):
            path = f"{self.folder}/{name}"
            if name.isdigit():
                if name not in finished and _was_interrupted(path):
                    self._move_aside(int(name), "its save did not finish")
                else:
                    _add_missing_commit_markers(path)
            elif temporary := _TEMPORARY_FOLDER.fullmatch(name):
                storage.filesystem(path).rm(path, recursive=True)
                log.warning("Checkpoint %s was not finished, and is not used", temporary["step"])

    def _describe_damage(self, step: int, error: Exception) -> str:
        """Summarises a failed restore in one line, or raises `UserError` if it shows no damage."""
        summary = str(error).strip().split("\n")[0][:200]
        if not _indicates_damage(error) and storage.exists(
            f"{self.folder}/{step}/{_TREE_METADATA}"
        ):
            raise UserError(
                f"checkpoint {step} in {self.folder} could not be restored "
                f"({type(error).__name__}: {summary}); it is left as it is"
            ) from error
        return summary

    def _move_damaged_aside(self, damage_by_step: dict[int, str]) -> None:
        """Has the first host rename damaged checkpoints, so that their steps can be saved again."""
        hosts.wait_for_all("restored")
        if hosts.is_first():
            for step, cause in damage_by_step.items():
                self._move_aside(step, cause)
        hosts.wait_for_all("set aside")
        self._manager.reload()

    def _move_aside(self, step: int, cause: str) -> None:
        new_path = f"{self.folder}/damaged-{step}-at-{int(time.time())}-kept"
        storage.filesystem(new_path).mv(f"{self.folder}/{step}", new_path, recursive=True)
        log.warning("Checkpoint %d is damaged (%s); kept as %s", step, cause, new_path)
