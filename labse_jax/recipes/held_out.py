"""Measures retrieval accuracy on held-out pairs, with the sharded weights of a run in progress."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.bitext.search import best_matches
from labse_jax.data.groups import Group
from labse_jax.data.shards import PreparedGroup
from labse_jax.data.splitting import HeldOutSampler
from labse_jax.errors import require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts
from labse_jax.inference.batching import in_input_order, packed_batches
from labse_jax.models.encoder import Params
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import Packed
from labse_jax.tokens.tokenizer import Tokenizer

# All set by judgement. With fewer pairs than this, one error moves the accuracy by over a point.
_MIN_RELIABLE_PAIRS = 100
_MAX_VALIDATION_PAIRS = 2000
# How many retrievals are shown to the user, and the lengths in characters that read well.
_SHOWN_EXAMPLES = 6
_READABLE_LENGTHS = range(25, 61)

log = logging.getLogger(__name__)


class PairSample(NamedTuple):
    """Named translation pairs to evaluate on, in which no sentence occurs twice."""

    name: str
    pairs: list[Texts]


def sample_pairs(group: Group, reading: Reading, limit: int) -> list[Texts]:
    """Samples up to `limit` pairs from the whole group, by hash, with no sentence twice."""
    sampler = HeldOutSampler(fraction=1, limit=limit)
    for row in group.rows(reading):
        sampler.add(row)
    return sampler.sample()


def read_validation_sample(group: Group, reading: Reading) -> PairSample:
    """Samples the development pairs that `--validation` names, and requires at least two."""
    pairs = sample_pairs(group, reading, _MAX_VALIDATION_PAIRS)
    name = f"{group.name} validation"
    require(len(pairs) > 1, f"{name} needs at least two pairs that share no sentence")
    log.info("%s: %s distinct pairs, %d bad row(s)", name, f"{len(pairs):,}", reading.skipped)
    return PairSample(name, pairs)


class HeldOutRetrieval:
    """Measures P@1: how often a target's nearest source, by cosine, is its own translation.

    Each language pair's held-out sample is a separate pool, as is each validation sample.

    Args:
        groups: The language pairs of the run.
        validation: The user's development pairs. If there are any, they alone choose the best
            weights.
        tokenizer: The model's tokenizer.
        length: The tokens that a sentence is truncated to.
        layout: The device mesh.
        objective: Has the encoder's `config`, and `embed(params, rows)`.

    Attributes:
        samples: The held-out samples, and then the validation samples.
        metric_weights: The weights of the metrics whose lowest sum marks the best weights.
        is_reliable: Whether those metrics rest on the user's own pairs, or on enough pairs.
    """

    def __init__(
        self,
        groups: Sequence[PreparedGroup],
        validation: Sequence[PairSample],
        tokenizer: Tokenizer,
        length: int,
        layout: Layout,
        objective: Any,
    ) -> None:
        """Tokenises and packs the samples once, and warns if they hold too few pairs."""
        held_out = [PairSample(x.name, x.held_out) for x in groups if len(x.held_out) > 1]
        self.samples = [*held_out, *validation]
        deciding = validation or held_out
        self.metric_weights = {_metric_name(sample.name): -1.0 for sample in deciding}
        deciding_pairs = sum(len(sample.pairs) for sample in deciding)
        self.is_reliable = bool(validation) or deciding_pairs >= _MIN_RELIABLE_PAIRS
        if deciding_pairs < _MIN_RELIABLE_PAIRS:
            log.warning(
                "Only %d pair(s) are held out, too few to show a gain or a loss; give --validation "
                "pairs, %d at least, or raise Corpus.held_out_fraction",
                deciding_pairs,
                _MIN_RELIABLE_PAIRS,
            )
        self._layout = layout
        self._embed: Callable[[Params, Packed], Any] = jax.jit(
            objective.embed, out_shardings=layout.replicated
        )
        texts = [text for sample in self.samples for pair in sample.pairs for text in pair]
        sequences, _ = tokenizer.sequences(texts, length)
        self._embeddings_shape = (len(texts), objective.config.dimension)
        self._batches = list(
            packed_batches(sequences, layout.groups, tokenizer.pad_id, shrink=False)
        )

    def accuracies(self, params: Params) -> dict[str, float]:
        """Returns the retrieval accuracy in percent, by the name of the sample."""
        return self.accuracies_and_examples(params)[0]

    def metrics(self, params: Params) -> dict[str, float]:
        """Returns the retrieval accuracy in percent, under the names that the train loop logs."""
        return {_metric_name(name): value for name, value in self.accuracies(params).items()}

    def accuracies_and_examples(
        self, params: Params
    ) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """Returns each sample's retrieval accuracy in percent, and a few retrievals to show."""
        accuracies: dict[str, float] = {}
        examples: list[dict[str, Any]] = []
        for sample, embeddings in zip(self.samples, self._embed_samples(params), strict=True):
            sources = embeddings[0::2]
            targets = embeddings[1::2]
            retrieved = best_matches(targets, sources)[0].nearest
            accuracies[sample.name] = 100 * float(np.mean(retrieved == np.arange(len(retrieved))))
            count = max(1, _SHOWN_EXAMPLES // len(self.samples))
            # Samples often begin with the same English sentences, so each skips those shown.
            examples += _choose_examples(sample, retrieved, len(examples), count)
        return accuracies, examples[:_SHOWN_EXAMPLES]

    def _embed_samples(self, params: Params) -> list[np.ndarray]:
        """Encodes each sample as [2 * pairs, dimension]: sources and targets alternate."""

        def embed_batch(rows: Packed) -> Any:
            """Shards one packed batch over the replicas, and encodes it."""
            return self._embed(params, self._layout.place(rows, self._layout.by_group))

        embeddings = in_input_order(embed_batch, self._batches, self._embeddings_shape)
        ends = np.cumsum([2 * len(sample.pairs) for sample in self.samples], dtype=int)
        return np.split(embeddings, ends)[:-1]


def _choose_examples(
    sample: PairSample, retrieved: np.ndarray, skip: int, count: int
) -> list[dict[str, Any]]:
    """Picks `count` retrievals to show, by a readable length and never by their result.

    Args:
        sample: The pairs.
        retrieved: [pairs], the index of the source that each target retrieved.
        skip: How many of the first candidates to pass over.
        count: How many to return.
    """
    pairs = sample.pairs
    readable_first = sorted(
        range(len(pairs)), key=lambda index: len(pairs[index][0]) not in _READABLE_LENGTHS
    )
    return [
        {
            "pair": sample.name,
            "query": pairs[index][1],
            "retrieved": pairs[retrieved[index]][0],
            "correct": bool(retrieved[index] == index),
        }
        for index in readable_first[skip : skip + count]
    ]


def _metric_name(sample_name: str) -> str:
    """Returns the name under which a sample's accuracy appears in `metrics.jsonl`."""
    return f"held_out_accuracy/{sample_name.replace(' ', '_')}"
