"""Encodes the sides of pairs, however long, keeping their tokens' hidden states at three layers.

It pauses after the lowest of those, and goes on from the saved states with the pairs that need it.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.judging.early_exit import are_unrelated
from labse_jax.inference.text_embedder import TextEmbedder, deduplicate
from labse_jax.inference.token_states import token_states
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.stages import Advance

# Of LaBSE's twelve. A token is most like its translation in the middle one. The lower one still
# knows its form, and the upper one its part in the sentence.
LAYERS = (5, 8, 11)
# Only under `--without too_long` can a side be longer. This bounds the matrix of token cosines.
_MAX_TOKENS = 4096
# The characters whose states are held at once: about 300 MB, in enough batches to fill them well.
_WINDOW_CHARACTERS = 120_000


class EncodedSentence(NamedTuple):
    """One sentence as the encoder sees it.

    Attributes:
        ids: Its tokens, without the start and end token unless it has no others.
        vector: Its embedding, of unit length.
        states: `[layers, tokens, width]` hidden states, each of unit length.
    """

    ids: np.ndarray
    vector: np.ndarray
    states: np.ndarray


class _PausedSentence(NamedTuple):
    """A sentence's windows, and each one's `[tokens, width]` states after the first of `LAYERS`."""

    windows: list[list[int]]
    states: list[np.ndarray]

    def unit_states(self) -> np.ndarray:
        """Returns the `[tokens, width]` states of the sentence's own tokens, of unit length."""
        return unit_rows(_joined(self.states))


def _joined(windows: Sequence[Sequence[int] | np.ndarray]) -> np.ndarray:
    """Concatenates windows without their start and end tokens. An empty one keeps its last."""
    return np.concatenate([window[1 : max(len(window) - 1, 2)] for window in windows])


def split_into_windows(embedder: TextEmbedder, texts: Sequence[str]) -> list[list[list[int]]]:
    """Tokenises texts, cutting each that is longer than the encoder's window into equal pieces."""
    sequences, _ = embedder.model.tokenizer.sequences(texts, _MAX_TOKENS)
    room, windows = embedder.model.max_length - 2, []
    for first, *inner, last in sequences:
        pieces = np.array_split(np.array(inner, int), max(-(-len(inner) // room), 1))
        windows.append([[first, *piece.tolist(), last] for piece in pieces])
    return windows


def _scaled(advance: Advance, factor: float) -> Advance:
    """Converts a progress callback to other units."""
    return lambda count: advance(count * factor)


def _run_lower_layers(
    embedder: TextEmbedder, texts: Sequence[str], advance: Advance
) -> list[_PausedSentence]:
    """Encodes texts up to the first of `LAYERS`. `advance` is told fractions that add up to 1."""
    windows = split_into_windows(embedder, texts)
    flat = [window for own in windows for window in own]
    advance = _scaled(advance, 1 / len(flat))
    _, states = token_states(
        embedder, flat, LAYERS[:1], advance, exit_early=True, with_embeddings=False
    )
    in_order = (own for (own,) in states)
    return [_PausedSentence(own, list(itertools.islice(in_order, len(own)))) for own in windows]


def _run_upper_layers(
    embedder: TextEmbedder, sentences: Sequence[_PausedSentence], advance: Advance
) -> Iterator[EncodedSentence]:
    """Finishes `_run_lower_layers`. A long sentence's embedding is the mean of its windows'."""
    saved = [states for sentence in sentences for states in sentence.states]
    if not saved:
        advance(1)
        return
    advance = _scaled(advance, 1 / len(saved))
    vectors, upper = token_states(embedder, saved, LAYERS[1:], advance, start=LAYERS[0])
    vectors, start = unit_rows(embedder.checked(vectors)), 0
    for sentence in sentences:
        own = slice(start, start + len(sentence.windows))
        by_layer = sentence.states, *zip(*upper[own], strict=True)
        states = unit_rows(np.stack([_joined(windows) for windows in by_layer]))
        vector = unit_rows(vectors[own].sum(axis=0))
        yield EncodedSentence(_joined(sentence.windows), vector, states)
        start = own.stop


def encode_sentences(embedder: TextEmbedder, texts: Sequence[str]) -> Iterator[EncodedSentence]:
    """Runs texts through all layers."""
    paused = _run_lower_layers(embedder, texts, lambda _: None)
    return _run_upper_layers(embedder, paused, lambda _: None)


def sentence_vectors(embedder: TextEmbedder, texts: Sequence[str], advance: Advance) -> np.ndarray:
    """Embeds whole texts as unit vectors. One that exceeds the window is halved until it fits."""
    vectors, flags = embedder.embed(texts, advance)
    vectors = unit_rows(vectors)
    long = [at for at in np.flatnonzero(flags["truncated"]).tolist() if len(texts[at]) > 1]
    if long:
        halves = [half for at in long for half in _halves(texts[at])]
        embedded = sentence_vectors(embedder, halves, lambda _: None)
        vectors[long] = unit_rows(embedded[0::2] + embedded[1::2])
    return vectors


def _halves(text: str) -> tuple[str, str]:
    """Cuts a text at the last space before its middle, or at the middle if none is near."""
    middle = len(text) // 2
    space = text.rfind(" ", max(middle - 30, 1), middle)
    cut = space if space > 0 else middle
    return text[:cut], text[cut:]


def encode_pairs(
    embedder: TextEmbedder, pairs: Sequence[Sequence[str]], advance: Advance, exit_early: bool
) -> Iterator[tuple[int, list[EncodedSentence]]]:
    """Encodes both sides of each pair, in bounded memory. A nearby repeat is encoded once.

    Yields:
        Each pair's index and its two sides. With `exit_early`, unrelated pairs are left out.
    """
    totals = np.cumsum([len(source) + len(target) for source, target in pairs])
    boundaries = np.flatnonzero(np.diff(totals // _WINDOW_CHARACTERS)) + 1
    for chunk in np.split(np.arange(len(pairs)), boundaries) if pairs else ():
        rows = chunk.tolist()
        # The lower and the upper layers each count as half of the progress.
        advance_half = _scaled(advance, len(rows) / 2)
        texts, _ = deduplicate(text for row in rows for text in pairs[row])
        paused = dict(zip(texts, _run_lower_layers(embedder, texts, advance_half), strict=True))
        if exit_early:
            rows = [
                row
                for row in rows
                if not are_unrelated(*(paused[text].unit_states() for text in pairs[row]))
            ]
            texts, _ = deduplicate(text for row in rows for text in pairs[row])
        finished = _run_upper_layers(embedder, [paused[text] for text in texts], advance_half)
        encoded = dict(zip(texts, finished, strict=True))
        for row in rows:
            yield row, [encoded[text] for text in pairs[row]]
        del paused, encoded  # Before the next chunk's are computed.
