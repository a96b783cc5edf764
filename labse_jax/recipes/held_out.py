"""Retrieval among held-out pairs, with the sharded weights of a run in progress."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.bitext.search import best_matches
from labse_jax.data.groups import Group, HeldOut
from labse_jax.data.shards import Prepared
from labse_jax.errors import require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts
from labse_jax.inference.batching import in_input_order, packed_batches
from labse_jax.models.encoder import Params
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import Packed
from labse_jax.tokens.tokenizer import Tokenizer

ENOUGH_PAIRS = 100
_MOST_VALIDATION_PAIRS = 2000
_EXAMPLES = 6

log = logging.getLogger(__name__)


class PairSample(NamedTuple):
    name: str
    languages: tuple[str, ...]
    held_out: list[Texts]


def sample_of(group: Group, reading: Reading, limit: int) -> list[Texts]:
    """Pairs from all over the group, in which no sentence occurs twice."""
    sample = HeldOut(1, limit)
    for row in group.rows(reading):
        sample.add(row)
    return sample.sample()


def validation_sample(group: Group, reading: Reading) -> PairSample:
    rows, name = sample_of(group, reading, _MOST_VALIDATION_PAIRS), f"{group.name} validation"
    require(len(rows) > 1, f"{name} needs at least two pairs that share no sentence")
    log.info("%s: %s distinct pairs, %d bad row(s)", name, f"{len(rows):,}", reading.skipped)
    return PairSample(name, group.languages, rows)


class HeldOutRetrieval:
    """Looks up each held-out translation among the held-out sources of its language pair.

    The user's `validation` pairs are measured too, and then they alone choose the best weights.
    """

    def __init__(
        self,
        groups: Sequence[Prepared],
        validation: Sequence[PairSample],
        tokenizer: Tokenizer,
        length: int,
        layout: Layout,
        objective: Any,
    ) -> None:
        own = [PairSample(x.name, x.languages, x.held_out) for x in groups if x.held_out[1:]]
        self.samples, deciding = [*own, *validation], validation or own
        self.watched = {_metric(sample.name): -1.0 for sample in deciding}
        count = sum(len(sample.held_out) for sample in deciding)
        self.is_telling = bool(validation) or count >= ENOUGH_PAIRS
        if count < ENOUGH_PAIRS:
            log.warning(
                "Only %d pair(s) are held out, too few to show a gain or a loss; give --validation "
                "pairs, %d at least, or raise Corpus.held_out_fraction",
                *(count, ENOUGH_PAIRS),
            )
        self._layout, self._dimension = layout, objective.config.dimension
        self._embed: Callable[[Params, Packed], Any] = jax.jit(
            objective.embed, out_shardings=layout.replicated
        )
        texts = [text for group in self.samples for pair in group.held_out for text in pair]
        sequences, _ = tokenizer.sequences(texts, length)
        self._count = len(texts)
        self._batches = list(
            packed_batches(sequences, layout.groups, tokenizer.pad_id, shrink=False)
        )

    def _sides(self, params: Params) -> list[tuple[PairSample, np.ndarray, np.ndarray]]:
        def forward(rows: Packed) -> Any:
            return self._embed(params, self._layout.place(rows, self._layout.by_group))

        vectors = in_input_order(forward, self._batches, (self._count, self._dimension))
        ends = np.cumsum([2 * len(group.held_out) for group in self.samples], dtype=int)
        parts = zip(self.samples, np.split(vectors, ends), strict=False)
        return [(group, own[0::2], own[1::2]) for group, own in parts]

    def accuracies(self, params: Params) -> dict[str, float]:
        return self.with_examples(params)[0]

    def metrics(self, params: Params) -> dict[str, float]:
        return {_metric(name): x for name, x in self.accuracies(params).items()}

    def with_examples(self, params: Params) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """Accuracy by pair, and a few look-ups, chosen by their length and not by their result."""
        accuracies: dict[str, float] = {}
        examples: list[dict[str, Any]] = []
        for group, sources, targets in self._sides(params):
            pairs, found = group.held_out, best_matches(targets, sources)[0].nearest
            correct = found == np.arange(len(pairs))
            accuracies[group.name] = 100 * float(correct.mean())
            readable = sorted(range(len(pairs)), key=lambda at: not 25 <= len(pairs[at][0]) <= 60)
            examples += [
                {
                    "pair": group.name,
                    "query": pairs[at][1],
                    "retrieved": pairs[found[at]][0],
                    "correct": bool(correct[at]),
                }
                for at in readable[len(examples) :][: max(1, _EXAMPLES // len(self.samples))]
            ]
        return accuracies, examples[:_EXAMPLES]


def _metric(name: str) -> str:
    return f"held_out_accuracy/{name.replace(' ', '_')}"
