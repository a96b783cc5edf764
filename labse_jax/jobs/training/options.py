"""What `train` takes and gives."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from labse_jax.display.tables import printable
from labse_jax.errors import require
from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import BeamOptions, GinOptions, TextOptions


@dataclass(frozen=True)
class Trained:
    """`model` and `curves` are paths. There is no model after `prepare_only`."""

    workdir: str
    model: str | None = None
    curves: str | None = None
    held_out: list[dict[str, Any]] = field(default_factory=list)
    examples: list[dict[str, Any]] = field(default_factory=list, repr=False)
    summary: str = field(default="", repr=False)
    translates: bool = field(default=False, repr=False)
    moved: list[dict[str, Any]] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        if not (self.model and self.summary):
            return ""
        lines = ["", self.summary]
        if self.examples:
            lines.append("\nHeld-out sentences, and what the model retrieves for them")
        for example in self.examples:
            verdict = ("right" if example["correct"] else "wrong").ljust(len(example["pair"]))
            lines.append(f"  {example['pair']}  {printable(example['query'])}")
            lines.append(f"  {verdict}  {printable(example['retrieved'])}")
        curves = f", and its curves are in {self.curves}" if self.curves else ""
        lines.append(f"\nThe model is in {self.model}{curves}. Try:")
        command, model = os.environ.get("LABSE_JAX_COMMAND", "labse-jax"), shlex.quote(self.model)
        if self.translates:
            lines.append(f"  {command} translate INPUT.txt --model {model} --output translated.txt")
        else:
            lines.append("  printf 'Open the file\\nOuvrir le fichier\\n' > lines.txt")
            lines.append(f"  {command} embed lines.txt --model {model} --output lines.npy")
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(BeamOptions, TextOptions, GinOptions, Options[Trained]):
    """Train an encoder or a translation model from text files. The same command resumes it."""

    workdir: Annotated[str, Flag("where the run lives: a folder or gs://")]
    replay: Annotated[
        Sequence[str],
        Flag("for finetune.gin and adapt.gin: text that must stay as it is; repeatable", "P"),
    ] = ()
    validation: Annotated[
        Sequence[str], Flag("your development pairs, which choose the checkpoint; repeatable", "P")
    ] = ()
    selected: Annotated[
        Sequence[str], Flag("for translate_big.gin: the pairs of the second phase; repeatable", "P")
    ] = ()
    miner: Annotated[
        str | None, Flag("for Ranking.hard_negatives: the model that finds them", "MODEL")
    ] = None
    prepare_only: Annotated[bool, Flag("stop once the vocabulary and shards are ready")] = False
    pod: Annotated[bool, Flag("join the other workers of a TPU slice")] = False
    coordinator: Annotated[
        str | None, Flag("for several hosts elsewhere: host 0's address", "HOST:PORT")
    ] = None
    hosts: Annotated[int | None, Flag("with --coordinator: how many hosts there are")] = None
    host_index: Annotated[int | None, Flag("with --coordinator: this one, from 0")] = None

    def check(self) -> None:
        given = [value is not None for value in (self.coordinator, self.hosts, self.host_index)]
        require(all(given) or not any(given), "--coordinator, --hosts and --host_index go together")
        require(
            not self.coordinator or self.host_index in range(self.hosts or 0),
            "--host_index counts from 0 to below --hosts",
        )

    def claim_process(self) -> None:
        from labse_jax.hardware.process import keep_freed_memory

        # Before any library has started its threads.
        keep_freed_memory()
