"""Each token's hidden states, in the same pass as the sentence embedding, and early exit.

These contextual token embeddings serve to match words across a translation pair. The upper layers
add little to an easy decision, so a caller may stop early, and go on from the saved states only
where it is in doubt.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from labse_jax.errors import require
from labse_jax.inference.layerwise import LayerRange, LayerwiseRunner
from labse_jax.inference.text_embedder import TextEmbedder, deduplicate
from labse_jax.tasks.stages import Advance
from labse_jax.tokens.packing import Ids

# The tokens whose states `paired_states` holds at once. In LaBSE they take 150 MB, and fill enough
# batches that the padding of the last one hardly counts.
_WINDOW_TOKENS = 49152


def token_states(
    embedder: TextEmbedder,
    inputs: Sequence[Ids],
    layers: tuple[int, ...],
    advance: Advance = lambda _: None,
    *,
    start: int = 0,
    exit_early: bool = False,
    with_embeddings: bool = True,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Computes sentence embeddings together with every token's hidden states at some layers.

    Args:
        embedder: Gives the model and the precision.
        inputs: Each sentence's token ids, with its start and end token. With `start`, its
            [tokens, width] states after that many layers, from an earlier call.
        layers: The numbers of Transformer layers after which the states are taken, in ascending
            order. None can be the last, which may run for the `[CLS]` token alone.
        advance: A progress callback, called with the number of inputs just finished.
        start: The number of layers that the inputs have already been through.
        exit_early: Whether to stop after the last of `layers`. The embeddings are then approximate:
            only `[CLS]` goes through the other layers, or the mean of these states is taken.
        with_embeddings: If false, the embeddings are zeros. That saves `[CLS]`'s way through the
            other layers, each of which costs a tenth of a full one on news, and more on short text.

    Returns:
        [inputs, dimension] embeddings, and each input's [layers, tokens, width] states.
    """
    depth = embedder.model.config.layers
    for layer in layers:
        require(0 < layer < depth, f"token vectors need more than {layer} layer(s), not {depth}")
    assert all(layer > start for layer in layers)
    runner = embedder.get_runner()
    assert isinstance(runner, LayerwiseRunner)
    stop = layers[-1] if exit_early else runner.full_depth
    return runner.encode(inputs, LayerRange(start, stop, layers, with_embeddings), advance)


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
            yield embeddings[sides], [states[side][0] for side in sides]
        del states  # Before the next window's are computed.


def _split_into_windows(pairs: Sequence[tuple[Ids, Ids]]) -> Iterator[Sequence[tuple[Ids, Ids]]]:
    """Splits pairs into consecutive runs of about `_WINDOW_TOKENS` tokens."""
    if not pairs:
        return
    cumulative_tokens = np.cumsum([len(source) + len(target) for source, target in pairs])
    boundaries = np.flatnonzero(np.diff(cumulative_tokens // _WINDOW_TOKENS)) + 1
    for indices in np.split(np.arange(len(pairs)), boundaries):
        yield [pairs[index] for index in indices]
