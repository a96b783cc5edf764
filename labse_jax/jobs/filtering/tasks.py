"""The tasks that compute the features of pairs, a batch at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from labse_jax import storage
from labse_jax.bitext.judging.duplicates import ExactRepeats, pair_hash
from labse_jax.bitext.judging.features import feature_table
from labse_jax.bitext.judging.model import shipped_digest
from labse_jax.bitext.weights import Features
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.tasks.stages import Advance


class InputPair(NamedTuple):
    """Two texts, with the rule that their row is already known to break, if any."""

    source: str
    target: str
    rule: str = ""


@dataclass(frozen=True)
class ExtractFeatures(TextTask):
    """Applies the rules to a batch of pairs, and computes the features of those that pass.

    Attributes:
        languages: Those of the two sides.
        without: The rules that are switched off.
        full_depth: Whether no row may stop early.
    """

    OUTPUT = "features/{}.safetensors"

    languages: tuple[str, ...]
    without: tuple[str, ...]
    full_depth: bool

    @classmethod
    def for_pairs(
        cls,
        pairs: Sequence[InputPair],
        languages: tuple[str, ...],
        without: Sequence[str],
        workspace: Workspace,
        *,
        full_depth: bool,
    ) -> "ExtractFeatures":
        """Plans the task for one batch, with the workspace's model."""
        settings = [languages, sorted(without), shipped_digest()]
        if full_depth:
            settings.append("full depth")
        fields = languages, tuple(without), full_depth
        return cls.plan(pairs, workspace.encoder, workspace.folder, *fields, settings=settings)

    def pairs(self) -> list[InputPair]:
        """Reads the batch's input."""
        return [InputPair(*item) for item in self.items()]

    def run(self, advance: Advance) -> None:
        """Writes the table of features, with two more columns that choosing rows needs.

        `words` counts the first side's, and `text_hash` identifies the exact texts.
        """
        pairs = self.pairs()
        texts_or_rules = [pair.rule or pair[:2] for pair in pairs]
        embedder = self.encoder.embedder()
        table = feature_table(
            texts_or_rules, self.languages, embedder, self.without, advance, self.full_depth
        )
        table["words"] = np.array([len(pair.source.split()) for pair in pairs], np.float32)
        table["text_hash"] = _text_hashes(pairs)
        storage.write_bytes(self.output, safetensors.numpy.save(table))

    def result(self) -> Features:
        """Reads the table of the finished task."""
        return safetensors.numpy.load(storage.read_bytes(self.output))


def _text_hashes(pairs: Iterable[InputPair]) -> np.ndarray:
    """Hashes each pair's exact texts to 64 bits."""
    return np.fromiter((pair_hash(pair[:2]) for pair in pairs), np.uint64)


def batches_with_repeats_marked(
    pairs: Iterable[InputPair], repeats: ExactRepeats | None
) -> Iterator[list[InputPair]]:
    """Cuts pairs into batches for tasks. An exact repeat is marked "duplicate", to save work."""
    pairs = iter(pairs)
    while batch := list(itertools.islice(pairs, embedding.PAIRS_AT_ONCE)):
        if repeats:
            filled = [at for at, pair in enumerate(batch) if pair.source and pair.target]
            is_repeat = repeats.add(_text_hashes(batch[at] for at in filled))
            for at in itertools.compress(filled, is_repeat):
                batch[at] = batch[at]._replace(rule="duplicate")
        yield batch
