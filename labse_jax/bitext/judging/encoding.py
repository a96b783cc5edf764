"""Encodes the sides of pairs in full, keeping their tokens' hidden states at three layers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.inference.text_embedder import TextEmbedder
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


def encode_sentences(
    embedder: TextEmbedder, texts: Sequence[str], advance: Advance = lambda _: None
) -> Iterator[EncodedSentence]:
    """Runs one forward pass over texts. A long one's embedding is the mean of its windows'."""
    windows = split_into_windows(embedder, texts)
    flat = [window for own in windows for window in own]
    vectors, states = token_states(embedder, flat, LAYERS, _scaled(advance, len(texts) / len(flat)))
    vectors, start = unit_rows(embedder.checked(vectors)), 0
    for own in windows:
        inner = [slice(1, max(len(window) - 1, 2)) for window in own]
        ids = np.concatenate([window[span] for window, span in zip(own, inner, strict=True)])
        pieces = [states[start + number][:, span] for number, span in enumerate(inner)]
        joined = np.concatenate(pieces, axis=1, dtype=np.float32)
        joined /= np.linalg.norm(joined, axis=-1, keepdims=True)
        yield EncodedSentence(ids, unit_rows(vectors[start : start + len(own)].sum(axis=0)), joined)
        start += len(own)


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
    embedder: TextEmbedder, pairs: Sequence[Sequence[str]], advance: Advance
) -> Iterator[tuple[EncodedSentence, EncodedSentence]]:
    """Encodes both sides of each pair, in bounded memory. A nearby repeat is encoded once."""
    totals = np.cumsum([len(source) + len(target) for source, target in pairs])
    boundaries = np.flatnonzero(np.diff(totals // _WINDOW_CHARACTERS)) + 1
    for rows in np.split(np.arange(len(pairs)), boundaries) if pairs else ():
        texts = list(dict.fromkeys(text for row in rows for text in pairs[row]))
        sentences = encode_sentences(embedder, texts, _scaled(advance, len(rows) / len(texts)))
        encoded = dict(zip(texts, sentences, strict=True))
        for row in rows:
            yield encoded[pairs[row][0]], encoded[pairs[row][1]]
