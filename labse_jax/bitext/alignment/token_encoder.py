"""Encodes sentences as far as the aligner needs: all to a low layer, doubtful ones further."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from labse_jax.bitext.alignment.token_links import EncodedSentence
from labse_jax.inference.text_embedder import FAULTS, TextEmbedder, counted, deduplicate
from labse_jax.inference.token_states import token_states
from labse_jax.models.unit_vectors import centred
from labse_jax.tasks.stages import Advance

# The low layer is at a quarter of the encoder's depth, and not below this one. LaBSE's layer 2
# aligned the development sets worse than its layer 3, and its layer 8 worse than its middle one.
_LOWEST_LAYER = 3
# The memory for one document's saved states: about 11,000 sentences of news in LaBSE. The sentences
# after those are encoded a second time.
_SAVED_BYTES = 2**29
# How many sentences are encoded together. It bounds the memory of their float32 states.
_WINDOW_SENTENCES = 1024


class _SavedSentence(NamedTuple):
    """A sentence's ids and low-layer states, as bfloat16, with its start and end token."""

    ids: np.ndarray
    states: np.ndarray


def mean_state(sentence: EncodedSentence) -> np.ndarray:
    """Averages a sentence's token embeddings, giving [width]."""
    return np.asarray(sentence.states, np.float32).mean(axis=0)


def has_token_states(embedder: TextEmbedder) -> bool:
    """Tells whether a model has a layer before its last one. A static model has none."""
    return embedder.model.config.layers > 1


class TokenEncoder:
    """Gives token embeddings at two layers, going on to the second from the states of the first."""

    def __init__(self, embedder: TextEmbedder) -> None:
        self._embedder = embedder
        depth = embedder.model.config.layers
        self.middle_layer = depth // 2
        self.low_layer = min(max(depth // 4, _LOWEST_LAYER), self.middle_layer)
        self._faults = [np.empty(0, FAULTS)]
        self._saved: dict[str, _SavedSentence] = {}
        self._latest: dict[str, _SavedSentence] = {}

    def mean_states(self, texts: Sequence[str], advance: Advance = lambda _: None) -> np.ndarray:
        """Embeds a document's sentences by mean pooling at the low layer, and saves the states.

        Returns:
            `centred` vectors, [texts, width], with zeros for a text of unknown characters.
        """
        distinct, inverse = deduplicate(texts)
        advance(len(texts) - len(distinct))
        means = np.empty((len(distinct), self._embedder.model.config.width), np.float32)
        faults, room = [], _SAVED_BYTES
        for start in range(0, len(distinct), _WINDOW_SENTENCES):
            window = distinct[start : start + _WINDOW_SENTENCES]
            sentences, window_faults = self._encode_low(window, advance)
            faults.append(window_faults)
            for index, sentence in enumerate(sentences, start):
                means[index] = mean_state(self._without_special_tokens(*sentence))
                room -= sentence.states.nbytes
                if room >= 0:
                    self._saved[distinct[index]] = sentence
        self._faults += faults
        means = centred(means, ~np.concatenate(faults)["unreadable"])
        return means[inverse]

    def warn(self) -> None:
        """Logs how many texts of `mean_states` were cut short or unreadable."""
        self._embedder.warn(*counted(np.concatenate(self._faults)))

    def low_states(self, texts: Sequence[str]) -> list[EncodedSentence]:
        """Returns each text's tokens at the low layer, and keeps them for `middle_states`."""
        self._latest = {text: self._saved[text] for text in texts if text in self._saved}
        missing, _ = deduplicate(text for text in texts if text not in self._latest)
        if missing:
            self._latest.update(zip(missing, self._encode_low(missing)[0], strict=True))
        return [self._without_special_tokens(*self._latest[text]) for text in texts]

    def middle_states(self, texts: Sequence[str]) -> list[EncodedSentence]:
        """Takes some texts of the latest call of `low_states` on to the middle layer."""
        sentences = [self._latest[text] for text in texts]
        states = [sentence.states for sentence in sentences]
        if self.middle_layer > self.low_layer:
            states = self._run(states, self.low_layer, self.middle_layer)
        ids = [sentence.ids for sentence in sentences]
        return list(map(self._without_special_tokens, ids, states))

    def _without_special_tokens(self, ids: np.ndarray, states: np.ndarray) -> EncodedSentence:
        """Leaves out the start and the end token, unless the sentence has no others."""
        span = self._embedder.model.tokenizer.text_span
        if not len(ids[span]):
            return EncodedSentence(ids, states)
        return EncodedSentence(ids[span], states[span])

    def _encode_low(
        self, texts: Sequence[str], advance: Advance = lambda _: None
    ) -> tuple[list[_SavedSentence], np.ndarray]:
        """Encodes texts to the low layer. Also returns their `FAULTS`."""
        sequences, faults = self._embedder.tokenised(texts)
        all_states = self._run(sequences, 0, self.low_layer, advance)
        return [
            _SavedSentence(np.array(ids), states.astype(jnp.bfloat16))
            for ids, states in zip(sequences, all_states, strict=True)
        ], faults

    def _run(
        self, inputs: Sequence, start: int, stop: int, advance: Advance = lambda _: None
    ) -> list[np.ndarray]:
        """Runs token ids or states through some layers, and returns each [tokens, width] result."""
        _, states = token_states(
            self._embedder,
            inputs,
            (stop,),
            advance,
            start=start,
            exit_early=True,
            with_embeddings=False,
        )
        return [own for (own,) in states]
