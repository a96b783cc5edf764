"""Decides which sentences are translations or paraphrases of a test set's sentences."""

from collections.abc import Sequence

import numpy as np

from labse_jax.bitext.search import Rows, nearest

# A leak has a high cosine, and one that stands out from those of the next test sentences, as in a
# margin score. The margin keeps the rule safe with encoders whose cosines are all high. Short
# sentences resemble each other by accident, so the least cosine falls with the length in bytes.
# All were chosen with LaBSE, on NTREX's second half among news, Tatoeba and interface strings.
_LENGTHS, _MIN_COSINES, _MIN_MARGIN = (20, 60), (0.85, 0.65), 0.2
# A test set may hold a sentence in many languages, or with several references. So the margin is
# over the cosine at this rank, times the number of the test set's columns.
_BACKGROUND_RANK = 5


def leaked_sentences(
    texts: Sequence[str], vectors: np.ndarray, tests: Rows, columns: int
) -> np.ndarray:
    """Finds the test sentence that each sentence says the same as.

    Args:
        texts: The sentences to check.
        vectors: Their embeddings.
        tests: Those of the test set.
        columns: How many files, or sides of files, the test set has.

    Returns:
        For each sentence the index of a test sentence, or -1.
    """
    found = nearest(vectors, tests, _BACKGROUND_RANK * columns)
    best = found.cosine[:, 0]
    # A test set with too few sentences has minus infinity at that rank.
    background = found.cosine[:, -1].clip(min=0)
    least = np.interp([len(text.encode()) for text in texts], _LENGTHS, _MIN_COSINES)
    is_leak = (best >= least) & (best - background >= _MIN_MARGIN)
    return np.where(is_leak, found.nearest[:, 0], -1)
