"""The options and the result of `train`."""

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
    """The result of a training run.

    Attributes:
        workdir: The run's work directory.
        model: The folder of the trained model, or None after `prepare_only`.
        curves: The picture of the learning curves, if any metrics were logged.
        held_out: The results on held-out text: a row for each language pair, objective or term.
        examples: A few held-out sentences, with what the model retrieves for them.
        summary: The results as text. It is empty on every host but the first.
        translates: Whether the model is a translation model, and not a sentence encoder.
        moved: After a start from `init`, the cosines between the old and the new embeddings.
    """

    workdir: str
    model: str | None = None
    curves: str | None = None
    held_out: list[dict[str, Any]] = field(default_factory=list)
    examples: list[dict[str, Any]] = field(default_factory=list, repr=False)
    summary: str = field(default="", repr=False)
    translates: bool = field(default=False, repr=False)
    moved: list[dict[str, Any]] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        """Formats the held-out results, some retrieved examples, and a command to try next."""
        if not (self.model and self.summary):
            return ""
        return "\n".join(["", self.summary, *self._format_examples(), *self._format_next_steps()])

    def _format_examples(self) -> list[str]:
        """Returns two lines for each example: the held-out sentence, and the one retrieved."""
        if not self.examples:
            return []
        lines = ["\nHeld-out sentences, and what the model retrieves for them"]
        for example in self.examples:
            verdict = "right" if example["correct"] else "wrong"
            lines.append(f"  {example['pair']}  {printable(example['query'])}")
            lines.append(f"  {verdict:{len(example['pair'])}}  {printable(example['retrieved'])}")
        return lines

    def _format_next_steps(self) -> list[str]:
        """Returns lines that say where the model is, and give a command that uses it."""
        curves = f", and its curves are in {self.curves}" if self.curves else ""
        lines = [f"\nThe model is in {self.model}{curves}. Try:"]
        command = os.environ.get("LABSE_JAX_COMMAND", "labse-jax")
        model = shlex.quote(str(self.model))
        if self.translates:
            lines.append(f"  {command} translate INPUT.txt --model {model} --output translated.txt")
        else:
            lines.append("  printf 'Open the file\\nOuvrir le fichier\\n' > lines.txt")
            lines.append(f"  {command} embed lines.txt --model {model} --output lines.npy")
        return lines


@dataclass(frozen=True, kw_only=True)
class TrainOptions(BeamOptions, TextOptions, GinOptions, Options[Trained]):
    """Train an encoder or a translation model from text files. The same command resumes it."""

    workdir: Annotated[str, Flag("where the run lives: a folder or gs://")]
    replay: Annotated[
        Sequence[str],
        Flag(
            "for finetune.gin and adapt.gin: text whose embeddings must not move; repeatable", "P"
        ),
    ] = ()
    validation: Annotated[
        Sequence[str], Flag("your development pairs, which choose the checkpoint; repeatable", "P")
    ] = ()
    selected: Annotated[
        Sequence[str], Flag("for translate_big.gin: the pairs of the second phase; repeatable", "P")
    ] = ()
    miner: Annotated[
        str | None, Flag("for Ranking.hard_negatives: the model that mines them", "MODEL")
    ] = None
    prepare_only: Annotated[bool, Flag("stop once the vocabulary and shards are ready")] = False
    pod: Annotated[bool, Flag("join the other workers of a TPU slice")] = False
    coordinator: Annotated[
        str | None, Flag("for several hosts elsewhere: host 0's address", "HOST:PORT")
    ] = None
    hosts: Annotated[int | None, Flag("with --coordinator: how many hosts there are")] = None
    host_index: Annotated[int | None, Flag("with --coordinator: this one, from 0")] = None

    def check(self) -> None:
        """Requires the three flags for several hosts together, and a host index in range."""
        given = [value is not None for value in (self.coordinator, self.hosts, self.host_index)]
        require(all(given) or not any(given), "--coordinator, --hosts and --host_index go together")
        require(
            not self.coordinator or self.host_index in range(self.hosts or 0),
            "--host_index counts from 0 to below --hosts",
        )

    def claim_process(self) -> None:
        """Has the allocator keep freed memory, which must precede any library's first thread."""
        from labse_jax.hardware.process import keep_freed_memory

        keep_freed_memory()
