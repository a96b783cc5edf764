"""Registers seqio tasks over prepared shards, and the mixtures that each recipe samples from."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import seqio
import tensorflow as tf
import tensorflow_text

from labse_jax.data.ragged import Columns, Ragged
from labse_jax.data.shards import (
    ANCHOR,
    FAMILIES,
    SIDES,
    PreparedGroup,
    negative_columns,
    read_shard,
)
from labse_jax.tokens.pieces import END, SentencePieces
from labse_jax.tokens.tokenizer import Tokenizer

# Accelerators are left to JAX.
for _device_type in ("GPU", "TPU"):
    tf.config.set_visible_devices([], _device_type)

# All examples of a shard, as a `tf.RaggedTensor` for each feature.
Batch = dict[str, Any]
# Truncates a batch to a length, and adds the tokenizer's special tokens.
Preprocess = Callable[[Any, Batch, int], Batch]
# For each feature of a task, the column of the shards that gives it.
FeatureColumns = Mapping[str, str]


class Shard(NamedTuple):
    """A shard's file, its number of examples, and the columns that a task reads from it."""

    path: str
    size: int
    columns: FeatureColumns


class ShardSource(seqio.DataSource):
    """A data source whose elements are whole shards, so that one call preprocesses many rows."""

    def __init__(self, groups: Sequence[tuple[PreparedGroup, FeatureColumns]]) -> None:
        self.groups = [group for group, _ in groups]
        self.shards = {
            split: [
                Shard(path, size, columns)
                for group, columns in groups
                for path, size in group.shards(split)
            ]
            for split in ("train", "validation")
        }
        sizes = {
            split: sum(shard.size for shard in shards) for split, shards in self.shards.items()
        }
        super().__init__(list(self.shards), sizes, caching_permitted=False)

    @property
    def supports_arbitrary_sharding(self) -> bool:
        """False, since the source can only be divided at the boundaries of its files."""
        return False

    def list_shards(self, split: str) -> list[str]:
        """Returns the paths of the split's files."""
        return [shard.path for shard in self.shards[split]]

    def get_dataset(
        self,
        split: str = "train",
        shuffle: bool = True,
        seed: int | None = None,
        shard_info: Any = None,
        **_: Any,
    ) -> Any:
        """Returns a `tf.data.Dataset` with one `Batch` for each shard. It needs no shuffling."""
        shards = self.shards[split]
        if shard_info:
            shards = shards[shard_info.index :: shard_info.num_shards]
        first = _load_shard(shards[0])
        if len(shards) == 1:
            return tf.data.Dataset.from_tensors(first)
        spec = tf.nest.map_structure(
            lambda column: tf.RaggedTensorSpec([None, None], column.dtype, 1), first
        )
        return tf.data.Dataset.from_generator(
            lambda: map(_load_shard, shards), output_signature=spec
        )


def _load_shard(shard: Shard) -> Batch:
    """Reads a shard's columns as ragged tensors, under the names of the task's features."""
    columns = read_shard(shard.path)
    return {
        feature: tf.RaggedTensor.from_row_splits(
            columns[name].values, columns[name].splits, validate=False
        )
        for feature, name in shard.columns.items()
    }


class ShardTask(seqio.Task):
    """A seqio task that gives single examples as usual, and the trainer a whole shard at once."""

    def __init__(
        self,
        name: str,
        source: ShardSource,
        preprocess: Preprocess,
        features: Sequence[str],
        tokenizer: Tokenizer | SentencePieces,
    ) -> None:
        self._preprocess_batch = functools.partial(preprocess, tokenizer)

        def preprocess_dataset(dataset: Any, sequence_length: Mapping[str, int]) -> Any:
            @tf.autograph.experimental.do_not_convert
            def preprocess_shard(batch: Batch) -> Batch:
                return self._preprocess_batch(batch, sequence_length[features[0]])

            return dataset.map(preprocess_shard).unbatch()

        feature = seqio.Feature(seqio.PassThroughVocabulary(tokenizer.size), add_eos=False)
        super().__init__(name, source, dict.fromkeys(features, feature), [preprocess_dataset])

    def read_columns(self, shard: Shard, length: int) -> Columns:
        """Reads and preprocesses one shard eagerly, and returns its examples as NumPy arrays."""
        batch = self._preprocess_batch(_load_shard(shard), length)
        return {
            name: Ragged(column.flat_values.numpy(), column.row_splits.numpy())
            for name, column in batch.items()
        }


def _add_special_tokens(tokenizer: Tokenizer, *segments: Any) -> Any:
    """Joins segments row by row, as `[CLS] first [SEP]` or `[CLS] first [SEP] second [SEP]`."""
    shape = [segments[0].nrows(), 1]
    parts = [tf.fill(shape, token) for token in tokenizer.prefix]
    for segment in segments:
        parts += [segment, *(tf.fill(shape, token) for token in tokenizer.suffix)]
    return tf.concat(parts, axis=1)


def _preprocess_sentences(tokenizer: Tokenizer, batch: Batch, length: int) -> Batch:
    """Truncates each column of token ids, and puts it between [CLS] and [SEP]."""
    result = {}
    for name, column in batch.items():
        if name in (ANCHOR, FAMILIES):
            result[name] = column
        else:
            result[name] = _add_special_tokens(tokenizer, column[:, : length - 2])
    return result


def _preprocess_tlm(tokenizer: Tokenizer, batch: Batch, length: int) -> Batch:
    """Joins each pair into one sequence, and truncates its longer side first.

    Every other pair is reversed, since a fixed order would be a hint of the language.
    """
    count = batch["source"].nrows()
    sources_then_targets = tf.concat([batch["source"], batch["target"]], axis=0)
    row = tf.range(count)
    offset = row % 2 * count
    first = tf.gather(sources_then_targets, row + offset)
    second = tf.gather(sources_then_targets, row + count - offset)
    segments = tensorflow_text.RoundRobinTrimmer(length - 3).trim([first, second])
    return {"tokens": _add_special_tokens(tokenizer, *segments)}


def _preprocess_translation(_: SentencePieces, batch: Batch, length: int) -> Batch:
    """Truncates both sides, and appends the end-of-sentence token.

    A truncated target gets none, or the model would learn to stop in mid-sentence.
    """
    end = tf.fill([batch["source"].nrows(), 1], END)
    return {
        "source": tf.concat([batch["source"][:, : length - 1], end], axis=1),
        "target": tf.concat([batch["target"], end], axis=1)[:, :length],
    }


def _register_task(
    name: str,
    source: ShardSource,
    preprocess: Preprocess,
    features: Sequence[str],
    tokenizer: Tokenizer | SentencePieces,
) -> ShardTask:
    """Registers a task, in place of any of that name from an earlier run in this process."""
    task = ShardTask(name.replace("-", "_"), source, preprocess, features, tokenizer)
    seqio.TaskRegistry.remove(task.name)
    seqio.TaskRegistry.add_provider(task.name, task)
    return task


def _register_mixture(
    name: str, task_sets: Sequence[tuple[list[ShardTask], float]], temperature: float
) -> Any:
    """Registers a mixture in which each set of tasks has a given share of the examples.

    Within a set, temperature sampling draws a task in proportion to `size ** (1 / temperature)`.
    """
    rates = []
    for tasks, share in task_sets:
        weights = [task.source.num_input_examples("train") ** (1 / temperature) for task in tasks]
        for task, weight in zip(tasks, weights, strict=True):
            if share:
                rates.append((task.name, share * weight / sum(weights)))
    seqio.MixtureRegistry.remove(name)
    return seqio.MixtureRegistry.add(name, rates)


def _pair_source(group: PreparedGroup, extra_columns: Sequence[str] = ()) -> ShardSource:
    """Returns a source of a group's two sides and of further columns, under their own names."""
    return ShardSource([(group, {name: name for name in (*SIDES, *extra_columns)})])


def _register_pair_tasks(
    prefix: str, groups: Sequence[PreparedGroup], tokenizer: Tokenizer, extra_columns: Sequence[str]
) -> list[ShardTask]:
    """Registers a task for each language pair, in which the two sides stay apart."""
    tasks = []
    for group in groups:
        source = _pair_source(group, extra_columns)
        name = f"{prefix}_{group.name}"
        tasks.append(_register_task(name, source, _preprocess_sentences, SIDES, tokenizer))
    return tasks


def ranking_mixture(
    pairs: Sequence[PreparedGroup], tokenizer: Tokenizer, temperature: float, negatives: int = 0
) -> Any:
    """Registers the mixture for translation ranking, with `negatives` hard negatives a pair."""
    extra_columns = (*negative_columns(negatives), FAMILIES) if negatives else ()
    tasks = _register_pair_tasks("labse_ranking", pairs, tokenizer, extra_columns)
    return _register_mixture("labse_ranking", [(tasks, 1)], temperature)


def translation_mixture(pairs: PreparedGroup, tokenizer: SentencePieces) -> Any:
    """Registers the mixture for a translation model, which has only one task."""
    name = f"labse_translation_{pairs.name}"
    task = _register_task(name, _pair_source(pairs), _preprocess_translation, SIDES, tokenizer)
    return _register_mixture(f"labse_translation.{task.name}", [([task], 1)], temperature=1)


def finetuning_mixture(
    group_sets: Sequence[tuple[Sequence[PreparedGroup], float]],
    tokenizer: Tokenizer,
    temperature: float,
) -> Any:
    """Registers the mixture for fine-tuning, whose examples have anchor embeddings.

    Args:
        group_sets: Each set of groups, with its share of the examples.
        tokenizer: Gives the special tokens.
        temperature: Of the sampling within each set.
    """
    task_sets = [
        (_register_pair_tasks("labse_anchored", groups, tokenizer, [ANCHOR]), share)
        for groups, share in group_sets
    ]
    return _register_mixture("labse_anchored", task_sets, temperature)


def pretraining_mixture(
    pairs: Sequence[PreparedGroup],
    mono: Sequence[PreparedGroup],
    tokenizer: Tokenizer,
    temperature: float,
    tlm_share: float,
) -> Any:
    """Registers the mixture of an MLM task for each language and a TLM task for each pair.

    MLM reads `mono`, or the sides of the pairs if there is no monolingual text. TLM has the share
    `tlm_share` of the examples, if there are pairs.
    """
    sides_by_language: dict[str, list[tuple[PreparedGroup, FeatureColumns]]] = {}
    for group in mono or pairs:
        for side, language in zip(SIDES, group.languages, strict=False):
            sides_by_language.setdefault(language, []).append((group, {"tokens": side}))
    features = ("tokens",)
    mlm_tasks = [
        _register_task(
            f"labse_mlm_{language}", ShardSource(sides), _preprocess_sentences, features, tokenizer
        )
        for language, sides in sorted(sides_by_language.items())
    ]
    tlm_tasks = [
        _register_task(
            f"labse_tlm_{group.name}", _pair_source(group), _preprocess_tlm, features, tokenizer
        )
        for group in pairs
    ]
    mlm_share = 1 - tlm_share if pairs else 1
    task_sets = [(mlm_tasks, mlm_share), (tlm_tasks, tlm_share)]
    return _register_mixture("labse_pretraining", task_sets, temperature)
