"""Prepares fine-tuning's shards, in which each sentence has an anchor embedding to move towards.

A pair's source is the language that the model knows, and its target is the new one. The anchor is
the starting model's embedding of the source.
"""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labse_jax.config.settings import Finetuning
from labse_jax.data.ragged import Columns, Ragged
from labse_jax.data.shards import (
    ANCHOR,
    MANIFEST,
    Featurize,
    PreparedGroup,
    ShardWriter,
    read_shard,
)
from labse_jax.data.splitting import hash_fraction
from labse_jax.display.progress import progress_bar
from labse_jax.formats.source_rows import Texts
from labse_jax.model_folders.model import Model
from labse_jax.recipes.context import Context
from labse_jax.recipes.corpus_reading import new_reading
from labse_jax.recipes.finetune.replay import sample_replay_sentences
from labse_jax.recipes.finetune.starting_model import StartingModel
from labse_jax.recipes.finetune.subword_choice import SubwordChoice, load_or_choose_subwords
from labse_jax.recipes.preparation import min_shard_count, prepare_shards
from labse_jax.sharding import hosts

# The column with the segmentation of the target that training does not use.
OTHER_SEGMENTATION = "other_cut"

log = logging.getLogger(__name__)


class FinetuneText(NamedTuple):
    """What fine-tuning has made before its first step.

    Attributes:
        start: The starting model.
        choice: The subwords to train.
        model: A copy of the starting model with the new subwords.
        pairs: The shards of each language pair.
        replay: The shards of sentences that are their own anchors, if the layers train.
    """

    start: StartingModel
    choice: SubwordChoice
    model: Model
    pairs: list[PreparedGroup]
    replay: list[PreparedGroup]


def prepare_finetune_text(context: Context, settings: Finetuning, model: Model) -> FinetuneText:
    """Chooses the subwords to train, adds the new ones to `model`, and writes shards with anchors.

    With frozen layers no text is replayed: the choice of subwords already protects it.
    """
    start = StartingModel(model, context.run.precision)
    choice = load_or_choose_subwords(context, settings, start)
    extended_model = start.extended_with(choice.added)
    featurize = _AnchorFeaturizer(start, choice)
    pairs = [prepare_shards(context, group, featurize) for group in context.groups]
    replay = []
    if settings.train_layers:
        replay.append(_prepare_replay_shards(context, settings.max_replay, featurize))
    return FinetuneText(start, choice, extended_model, pairs, replay)


@dataclass(frozen=True)
class _AnchorFeaturizer:
    """Turns pairs into the columns of fine-tuning's shards."""

    start: StartingModel
    choice: SubwordChoice

    def __call__(self, rows: list[Texts]) -> Columns:
        """Tokenises both sides, and encodes each source with the starting model as its anchor."""
        sources = [source for source, _ in rows]
        targets = [target for _, target in rows]
        with progress_bar(len(rows), " sentences") as progress:
            anchors, _ = self.start.embedder().embed(sources, progress.update)
        trained, other = self._segment_twice(targets)
        return {
            "source": Ragged.from_ids(self._token_ids(sources, self.choice.added)),
            "target": Ragged.from_ids(trained),
            OTHER_SEGMENTATION: Ragged.from_ids(other),
            ANCHOR: Ragged.from_matrix(anchors.astype(np.float16)),
        }

    def _segment_twice(self, texts: list[str]) -> tuple[list[list[int]], list[list[int]]]:
        """Tokenises texts with and without the rare new subwords, as a subword regularisation.

        Half of the texts, by hash, are trained on without them, as unseen words will be split.

        Returns:
            The segmentation of each text to train on, and the other one.
        """
        common = self.choice.added[: self.choice.common_count]
        with_rare = self._token_ids(texts, self.choice.added)
        without_rare = self._token_ids(texts, common)
        trained = []
        other = []
        for text, full, reduced in zip(texts, with_rare, without_rare, strict=True):
            keeps_rare = hash_fraction(text) < 0.5
            trained.append(full if keeps_rare else reduced)
            other.append(reduced if keeps_rare else full)
        return trained, other

    def _token_ids(self, texts: list[str], added: list[str]) -> list[list[int]]:
        """Tokenises texts with these subwords added, leaving room for [CLS] and [SEP]."""
        max_tokens = self.start.model.config.max_positions - 2
        return self.start.tokenizer_with(added).first_ids(texts, max_tokens)


def _prepare_replay_shards(context: Context, limit: int, featurize: Featurize) -> PreparedGroup:
    """Writes, unless they exist, shards of about `limit` old sentences each paired with itself."""
    folder = f"{context.workdir}/data/replay"

    def write_shards() -> None:
        """Samples the sentences to replay, and writes them with their own embeddings as anchors."""
        log.info("Embedding the text to replay")
        reading = new_reading(context.corpus)
        writer = ShardWriter(
            featurize,
            held_out_fraction=0,
            max_rows=None,
            min_shards=min_shard_count(context.corpus),
            seed=context.run.seed,
        )
        rows = ((text, text) for text in sample_replay_sentences(context, limit, reading))
        writer.write(folder, "replay", (), rows, reading)

    hosts.once(f"{folder}/{MANIFEST}", write_shards)
    prepared = PreparedGroup.read(folder)
    log.info(
        "replay: %s sentences, %d bad row(s) skipped", f"{prepared.size:,}", prepared.skipped_rows
    )
    return prepared


def round_robin_examples(groups: Sequence[PreparedGroup]) -> Iterator[tuple[Columns, int]]:
    """Yields a training example of each group in turn, as its shard's columns and its row there.

    Any prefix therefore covers all groups evenly.
    """
    for examples in itertools.zip_longest(*map(_examples_of, groups)):
        yield from filter(None, examples)


def _examples_of(group: PreparedGroup) -> Iterator[tuple[Columns, int]]:
    """Yields a group's training examples in order, each as its shard's columns and its row."""
    for path, size in group.shards("train"):
        columns = read_shard(path)
        for row in range(size):
            yield columns, row
