"""Runs BERT one layer at a time, over any range of its layers.

All blocks have one shape, so one compiled program serves them all. That compiles several times as
fast as the whole model, and neither an early exit nor going on from saved states needs another.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.inference.runner import Runner
from labse_jax.model_folders.model import Model
from labse_jax.models import early_exit
from labse_jax.models.early_exit import KeyValueWeights
from labse_jax.tasks.ahead import one_ahead
from labse_jax.tasks.stages import Advance
from labse_jax.tokens.packing import Ids, Packed

# A batch has slots for many short sentences. `[CLS]` goes on in only the first 16, 32, 64...
_MIN_SLOTS, _SLOTS_FACTOR = 16, 2


class LayerRange(NamedTuple):
    """The layers to run. Each number counts the blocks that the tokens have been through.

    Attributes:
        start: 0 if the inputs are token ids. Otherwise they are the states after this many blocks.
        stop: After this many, only `[CLS]` goes on.
        kept: The states after each of these are returned.
        with_embeddings: If false, nothing goes on after `stop`, and the embeddings are zeros.
    """

    start: int
    stop: int
    kept: tuple[int, ...] = ()
    with_embeddings: bool = True


class _EncodedBatch(NamedTuple):
    """A batch's outputs, which the devices may still be computing, and where its sentences are."""

    embeddings: jax.Array | np.ndarray  # [groups, slots, dimension]
    states: list[jax.Array]  # For each kept layer, [groups, rows, length, width].
    starts: np.ndarray  # [groups, slots], each sentence's flat index.
    indices: list[list[int]]  # For each group, the input index of the sentence in each used slot.


class LayerwiseRunner(Runner):
    """Encodes data-parallel. It can return hidden states, stop early, and start from saved states.

    Attributes:
        full_depth: The blocks that all tokens must go through for the exact sentence embedding.
    """

    def __init__(self, model: Model, dtype: str) -> None:
        super().__init__(model, dtype)
        config = self._config
        self.full_depth = config.layers - 1 if config.pooling == "cls" else config.layers
        self._head = {name: x for name, x in self._params.items() if name != "body"}
        body = self._params["body"]
        self._input = {name: x for name, x in body.items() if not name.startswith("layer_")}
        self._layers = [body[f"layer_{index}"] for index in range(config.layers)]
        # A cached bound method would be a reference cycle, which keeps all weights alive.
        self._key_values_by_layer: dict[int, KeyValueWeights] = {}

    def __call__(self, sequences: Sequence[Ids], advance: Advance = lambda _: None) -> np.ndarray:
        """Computes [sequences, dimension] float32 sentence embeddings, in input order."""
        return self.encode(sequences, LayerRange(0, self.full_depth), advance)[0]

    def encode(
        self, inputs: Sequence[Ids], layers: LayerRange, advance: Advance
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Runs a range of layers, and unpacks the results into input order.

        Returns:
            [inputs, dimension] embeddings, and each input's [kept, tokens, width] states.
        """
        embeddings = np.empty((len(inputs), self._config.dimension), np.float32)
        states = [np.empty(0, np.float32)] * len(inputs)
        for batch in one_ahead(self._start_batches(inputs, layers)):
            batch_embeddings = np.asarray(batch.embeddings)
            batch_states = [np.asarray(x).reshape(len(x), -1, x.shape[-1]) for x in batch.states]
            for group, indices in enumerate(batch.indices):
                embeddings[indices] = batch_embeddings[group, : len(indices)]
                starts = batch.starts[group].tolist() if batch_states else []
                for index, start in zip(indices, starts, strict=False):
                    tokens = slice(start, start + len(inputs[index]))
                    states[index] = np.stack([x[group, tokens] for x in batch_states])
                advance(len(indices))
        return embeddings, states

    def _start_batches(self, inputs: Sequence[Ids], layers: LayerRange) -> Iterator[_EncodedBatch]:
        """Packs the inputs, and starts the computation of each batch without waiting for it."""
        sequences = [np.zeros(len(x), np.int32) for x in inputs] if layers.start else inputs
        for rows, indices in self._pack(sequences):
            if layers.start:
                saved = _packed_states(inputs, rows, indices, self._config.width)
                x, device_rows = jax.device_put((saved, rows), self._by_group)
            else:
                token_embeddings, device_rows = self._device_inputs(rows)
                x = self._first_states(token_embeddings, device_rows)
            kept = []
            embeddings: jax.Array | np.ndarray
            for index in range(layers.start, layers.stop):
                x = self._block(index, x, device_rows)
                if index + 1 in layers.kept:
                    kept.append(x)
            if layers.with_embeddings:
                used = jax.device_put(rows.starts[:, : _slots_for(indices)], self._by_group)
                embeddings = self._embed(x, device_rows._replace(starts=used), layers.stop)
            else:
                embeddings = np.zeros((*rows.starts.shape, 1), np.float32)
            yield _EncodedBatch(embeddings, kept, rows.starts, indices)

    def _first_states(self, token_embeddings: jax.Array, rows: Packed) -> jax.Array:
        return self._run(early_exit.input_layer, self._input, token_embeddings, rows)

    def _block(self, index: int, x: jax.Array, rows: Packed) -> jax.Array:
        return self._run(early_exit.block, self._layers[index], x, rows.segments)

    def _embed(self, x: jax.Array, rows: Packed, start: int) -> jax.Array:
        """Pools states into embeddings. `[CLS]` first goes through the blocks from `start` on."""
        if self._config.pooling == "cls":
            x, others = self._run(early_exit.freeze, x, rows)
            for index in range(start, self._config.layers):
                weights = self._layers[index], self._key_value_weights(index)
                x = self._run(early_exit.first_token_block, *weights, x, others)
        return self._run(early_exit.output_layers, self._head, x, rows)

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._compiled(function)(self._config, *arguments)

    def _key_value_weights(self, index: int) -> KeyValueWeights:
        """Returns a block's key and value projections, which go to the devices at first use."""
        if index not in self._key_values_by_layer:
            qkv = self._model.params["encoder"]["body"][f"layer_{index}"]["qkv"]
            weights = KeyValueWeights.from_fused(qkv, self._config.heads)
            copies = (self._replicate(np.asarray(x, np.float32)) for x in weights)
            self._key_values_by_layer[index] = KeyValueWeights(*copies)
        return self._key_values_by_layer[index]


def _slots_for(indices: list[list[int]]) -> int:
    """Rounds the number of slots in use up to one of a few sizes, since each is compiled."""
    slots = _MIN_SLOTS
    while slots < max(map(len, indices)):
        slots *= _SLOTS_FACTOR
    return slots


def _packed_states(
    states: Sequence[Any], rows: Packed, indices: list[list[int]], width: int
) -> np.ndarray:
    """Lays saved [tokens, width] states out where `rows` has their tokens."""
    packed = np.zeros((*rows.tokens.shape, width), np.float32)
    for group, starts, own_indices in zip(packed, rows.starts, indices, strict=True):
        flat = group.reshape(-1, width)
        for index, start in zip(own_indices, starts, strict=False):
            flat[start : start + len(states[index])] = states[index]
    return packed
