"""The tasks that compute the features of pairs, a batch at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from labse_jax import storage
from labse_jax.bitext.judging.duplicates import SeenPairs
from labse_jax.bitext.judging.measuring import measured
from labse_jax.bitext.weights import Features, shipped
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.tasks.stages import Advance

# Two texts, or the name of the rule that a row is already known to break.
Pair = Sequence[str] | str


@dataclass(frozen=True)
class ExtractFeatures(TextTask):
    """Applies the rules to a batch of pairs, and computes the features of those that pass.

    Attributes:
        languages: Those of the two sides.
        without: The rules that are switched off.
    """

    OUTPUT = "features/{}.safetensors"

    languages: tuple[str, ...]
    without: tuple[str, ...]

    @classmethod
    def for_pairs(
        cls,
        pairs: Sequence[Pair],
        languages: tuple[str, ...],
        without: Sequence[str],
        workspace: Workspace,
    ) -> "ExtractFeatures":
        """Plans the task for one batch, with the workspace's model."""
        settings = languages, sorted(without), shipped("filter")
        encoder, folder = workspace.encoder, workspace.folder
        return cls.plan(pairs, encoder, folder, languages, tuple(without), settings=settings)

    def run(self, advance: Advance) -> None:
        """Writes the table of features, with each row's count of words for `--max_words`."""
        pairs = self.items()
        table = measured(pairs, self.languages, self.encoder.embedder(), self.without, advance)
        words = [0 if isinstance(pair, str) else len(pair[0].split()) for pair in pairs]
        table["words"] = np.array(words, np.float32)
        storage.write_bytes(self.output, safetensors.numpy.save(table))

    def result(self) -> Features:
        """Reads the table of the finished task."""
        return safetensors.numpy.load(storage.read_bytes(self.output))


def batches_without_duplicates(
    pairs: Iterable[Pair], seen: SeenPairs | None
) -> Iterator[list[Pair]]:
    """Cuts pairs into batches for tasks, with "duplicate" in place of each that was `seen`."""
    pairs = iter(pairs)
    while batch := list(itertools.islice(pairs, embedding.PAIRS_AT_ONCE)):
        filled = [at for at, pair in enumerate(batch) if not isinstance(pair, str) and all(pair)]
        if seen:
            for at in itertools.compress(filled, seen.are_repeated([batch[x] for x in filled])):
                batch[at] = "duplicate"
        yield batch
