"""Evaluates py3langid's naive Bayes classifier on many texts at once.

The library walks its automaton over one byte at a time in Python. The same arrays give the same
scores here, about ten times as fast.
"""

import functools
import unicodedata
from collections.abc import Sequence

import numpy as np
import scipy.sparse

# No UTF-8 text has this byte, so no n-gram has, and it takes the automaton back to its start.
_SEPARATOR = b"\xff"


class ByteNgramClassifier:
    """Multinomial naive Bayes over the byte n-grams that an Aho-Corasick automaton finds.

    Attributes:
        labels: py3langid's label of each class. A language with two scripts has two classes.
    """

    def __init__(self) -> None:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        model = LanguageIdentifier.from_model_file(MODEL_FILE)
        self.labels: list[str] = model.nb_classes
        self._log_priors = model.nb_pc
        self._log_probabilities = model.nb_ptc.astype(np.float32)
        self._transitions = np.asarray(model.tk_nextmove)
        self._first_transition = np.asarray(model.tk_row, np.int32) * 256
        self._feature_of_state = np.asarray(model.tk_output, np.int32)

    def log_likelihoods(self, texts: Sequence[str]) -> np.ndarray:
        """Computes [texts, classes] scores. A text without a known n-gram gets zeros."""
        encoded = [_as_bytes(text) + _SEPARATOR for text in texts]
        features = self._feature_of_state[self._states(b"".join(encoded))]
        text_of_byte = np.repeat(np.arange(len(texts)), list(map(len, encoded)))
        found = features >= 0
        counts = scipy.sparse.csr_array(
            (np.ones(found.sum(), np.float32), (text_of_byte[found], features[found])),
            shape=(len(texts), len(self._log_probabilities)),
        )
        scores = counts.log1p() @ self._log_probabilities + self._log_priors
        return np.where(np.diff(counts.indptr)[:, None] > 0, scores, 0)

    def _states(self, data: bytes) -> np.ndarray:
        """Finds the automaton's state after each byte, by fixed-point iteration over all at once.

        A state depends only on the last few bytes, so this ends after the longest n-gram's length.
        """
        symbols = np.frombuffer(data, np.uint8)
        states = np.zeros(len(symbols) + 1, self._transitions.dtype)
        while True:
            following = self._transitions.take(self._first_transition.take(states[:-1]) + symbols)
            if np.array_equal(following, states[1:]):
                return following
            states[1:] = following


def _as_bytes(text: str) -> bytes:
    """Normalises a text as py3langid does."""
    text = text.lower() if text.isupper() else text
    return unicodedata.normalize("NFC", text).encode(errors="surrogatepass")


@functools.cache
def language_classifier() -> ByteNgramClassifier:
    """Loads the model, which takes half a second, when it is first needed."""
    return ByteNgramClassifier()
