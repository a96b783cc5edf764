"""Extracts each token's hidden states, in the same pass as the sentence embedding.

These contextual token embeddings serve to match words across a translation pair.
"""

import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.errors import require
from labse_jax.inference import onednn
from labse_jax.inference.runner import Runner
from labse_jax.inference.text_embedder import TextEmbedder, deduplicate
from labse_jax.models.config import EncoderConfig
from labse_jax.models.encoder import EncoderModule
from labse_jax.sharding.layout import Params
from labse_jax.tasks.ahead import one_ahead
from labse_jax.tasks.stages import Advance
from labse_jax.tokens.packing import Ids, Packed

# The tokens whose states `paired_states` holds at once. In LaBSE they take 150 MB, and fill enough
# batches that the padding of the last one hardly counts.
_WINDOW_TOKENS = 49152


def _encode(
    config: EncoderConfig,
    layers: tuple[int, ...],
    with_embeddings: bool,
    params: Params,
    token_embeddings: jax.Array,
    rows: Packed,
) -> Any:
    """Computes a batch's sentence embeddings, or zeros, and its states after each of `layers`."""
    block_names = [f"layer_{layer - 1}" for layer in layers]
    embeddings, captured = EncoderModule(config).apply(
        {"params": params},
        token_embeddings,
        rows,
        capture_intermediates=lambda module, _: module.name in block_names,
    )
    if not with_embeddings:
        # Now no output depends on the later layers, so the compiler removes them.
        embeddings = jnp.zeros_like(embeddings)
    blocks = captured["intermediates"]["body"]
    return embeddings, jnp.stack([blocks[name]["__call__"][0] for name in block_names], axis=1)


_encode_with_xla = jax.jit(_encode, static_argnums=(0, 1, 2))
_encode_with_onednn = jax.jit(
    _encode, static_argnums=(0, 1, 2), compiler_options=onednn.COMPILER_OPTIONS
)


class _EncodedBatch(NamedTuple):
    """A batch's outputs, which the devices may still be computing, and where its sentences are."""

    embeddings: jax.Array  # [groups, slots, dimension]
    states: jax.Array  # [groups, layers, rows, length, width]
    starts: np.ndarray  # [groups, slots], each sentence's flat index.
    indices: list[list[int]]  # For each group, the input index of the sentence in each used slot.


class _TokenStateRunner(Runner):
    """A `Runner` that also returns the hidden states of some layers."""

    def encode_with_states(
        self,
        sequences: Sequence[Ids],
        layers: tuple[int, ...],
        advance: Advance,
        with_embeddings: bool,
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Encodes sequences, and unpacks the results into input order. See `token_states`."""
        encode = _encode_with_onednn if self._uses_onednn else _encode_with_xla

        def start_batch(rows: Packed, indices: list[list[int]]) -> _EncodedBatch:
            embeddings, states = encode(
                self._config, layers, with_embeddings, self._params, *self._device_inputs(rows)
            )
            return _EncodedBatch(embeddings, states, rows.starts, indices)

        embeddings = np.empty((len(sequences), self._config.dimension), np.float32)
        states = [np.empty(0, np.float32)] * len(sequences)
        started = (start_batch(rows, indices) for rows, indices in self._pack(sequences))
        for batch in one_ahead(started):
            batch_embeddings = np.asarray(batch.embeddings)
            batch_states = np.asarray(batch.states)
            for group, indices in enumerate(batch.indices):
                embeddings[indices] = batch_embeddings[group, : len(indices)]
                flat_states = batch_states[group].reshape(len(layers), -1, self._config.width)
                for index, start in zip(indices, batch.starts[group], strict=False):
                    states[index] = flat_states[:, start : start + len(sequences[index])]
                advance(len(indices))
        return embeddings, states


# An embedder's runner is built at first use, and freed with the embedder.
_runners: weakref.WeakKeyDictionary[TextEmbedder, _TokenStateRunner] = weakref.WeakKeyDictionary()


def token_states(
    embedder: TextEmbedder,
    sequences: Sequence[Ids],
    layers: tuple[int, ...],
    advance: Advance = lambda _: None,
    with_embeddings: bool = True,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Computes sentence embeddings together with every token's hidden states at some layers.

    Args:
        embedder: Gives the model and the precision.
        sequences: Each sentence's token ids, with its start and end token.
        layers: The numbers of Transformer layers after which the states are taken. None can be the
            last, which may run for the `[CLS]` token alone.
        advance: A progress callback, called with the number of sequences just finished.
        with_embeddings: If false, no later layer runs, and the sentence embeddings are zeros.

    Returns:
        [sequences, dimension] embeddings, and each sequence's [layers, tokens, width] states.
    """
    depth = embedder.model.config.layers
    for layer in layers:
        require(0 < layer < depth, f"token vectors need more than {layer} layer(s), not {depth}")
    if embedder not in _runners:
        _runners[embedder] = _TokenStateRunner(embedder.model, embedder.precision)
    return _runners[embedder].encode_with_states(sequences, layers, advance, with_embeddings)


def middle_states(embedder: TextEmbedder, texts: Sequence[str]) -> list[np.ndarray]:
    """Computes each text's [tokens, width] hidden states at the encoder's middle layer.

    There, words are most similar to their translations. The start and end tokens are left out,
    unless the text has no others.
    """
    if not texts:
        return []
    sequences, _ = embedder.tokenised(texts)
    layer = embedder.model.config.layers // 2
    _, all_states = token_states(embedder, sequences, (layer,), with_embeddings=False)
    return [states[1:-1] if len(states) > 2 else states for (states,) in all_states]


def paired_states(
    embedder: TextEmbedder,
    pairs: Sequence[tuple[Ids, Ids]],
    layer: int,
    advance: Advance = lambda _: None,
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Runs `token_states` on both sides of each pair, a window at a time to bound the memory.

    A sentence that is repeated within a window is encoded once.

    Args:
        embedder: Gives the model and the precision.
        pairs: The token ids of each source and target, with their start and end tokens.
        layer: The number of Transformer layers after which the states are taken.
        advance: A progress callback, called with the number of pairs just finished.

    Yields:
        Each pair's [2, dimension] sentence embeddings, and each side's [tokens, width] states.
    """
    for window in _split_into_windows(pairs):
        distinct, inverse = deduplicate(tuple(side) for pair in window for side in pair)
        advance(len(window) - len(distinct) / 2)
        embeddings, states = token_states(
            embedder, distinct, (layer,), lambda sentences: advance(sentences / 2)
        )
        for sides in inverse.reshape(-1, 2):
            # Copies, because a view would keep its whole batch in memory.
            yield embeddings[sides], [states[side][0].copy() for side in sides]
        del states  # Before the next window's are computed.


def _split_into_windows(pairs: Sequence[tuple[Ids, Ids]]) -> Iterator[Sequence[tuple[Ids, Ids]]]:
    """Splits pairs into consecutive runs of about `_WINDOW_TOKENS` tokens."""
    if not pairs:
        return
    cumulative_tokens = np.cumsum([len(source) + len(target) for source, target in pairs])
    boundaries = np.flatnonzero(np.diff(cumulative_tokens // _WINDOW_TOKENS)) + 1
    for indices in np.split(np.arange(len(pairs)), boundaries):
        yield [pairs[index] for index in indices]
