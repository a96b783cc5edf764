"""Composes subword embeddings from character n-grams, as fastText does (Bojanowski et al., 2017).

What is learnt about one form of a word so reaches its other forms.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from labse_jax.objectives.adaptation import NGRAMS_IN_PIECE
from labse_jax.recipes.finetune.word_alignment import expected_alignment_counts
from labse_jax.tokens.repair import JOINER

# The token ids of a pair's known side and of its new side.
TokenPair = tuple[np.ndarray, np.ndarray]

# The lengths of n-grams. If a long subword has too many, the later lengths are dropped first.
_NGRAM_LENGTHS = (3, 4, 2, 5)
# Bounds on the memory of the fit: its pairs, and the candidate alignment links in them.
_MAX_FITTED_PAIRS = 100_000
_MAX_FITTED_LINKS = 15_000_000
# The values below were set by judgement.
# The weight of each of the two regressions in their sum, and its ridge penalty.
_WORD_FIT_WEIGHT = 1.25
_WORD_FIT_PENALTY = 1.0
_SENTENCE_FIT_WEIGHT = 0.6
_SENTENCE_FIT_PENALTY = 10.0
# A subword takes part in the word-level fit if the root of its alignment count is above this.
_MIN_ALIGNMENT_EVIDENCE = 0.2
_CONJUGATE_GRADIENT_STEPS = 10


class SubwordNgrams:
    """The character n-grams of some subwords.

    Attributes:
        ids: [subwords, NGRAMS_IN_PIECE]: each subword's n-gram ids, padded with -1.
        count: The number of distinct n-grams.
    """

    def __init__(self, subwords: Sequence[str]) -> None:
        """Numbers the distinct n-grams of the subwords, in the order of their first occurrence."""
        id_of: dict[str, int] = {}
        self.ids = np.full((max(len(subwords), 1), NGRAMS_IN_PIECE), -1, np.int32)
        for row, subword in zip(self.ids, subwords, strict=False):
            ngrams = _character_ngrams(subword)
            row[: len(ngrams)] = [id_of.setdefault(ngram, len(id_of)) for ngram in ngrams]
        self.count = len(id_of)
        counts = _count_matrix([row[row >= 0] for row in self.ids[: len(subwords)]], self.count)
        # [subwords, n-grams]
        self._composition = scipy.sparse.diags_array(counts.sum(axis=1) ** -0.5) @ counts

    def compose(self, ngram_embeddings: np.ndarray) -> np.ndarray:
        """Embeds each subword as the sum of its n-grams' embeddings, over their number's root."""
        return np.asarray(self._composition @ ngram_embeddings, np.float32)

    def fit_embeddings(
        self, pairs: Iterable[TokenPair], embedding_matrix: np.ndarray, token_ids: np.ndarray
    ) -> np.ndarray:
        """Fits n-gram embeddings by ridge regression, so that subwords resemble their translations.

        A fit to aligned words and a fit to whole sentences are added, since they err differently.

        Args:
            pairs: The parallel text. Only as much of its beginning is used as memory allows.
            embedding_matrix: [vocab_size, width], which gives the known side's embeddings.
            token_ids: [subwords], the token id of each subword.

        Returns:
            [n-grams, width] embeddings.
        """
        sample = _take_within_memory(pairs)
        if not (sample and token_ids.size):
            return np.zeros((self.count, embedding_matrix.shape[1]), np.float32)
        vocab_size = max(len(embedding_matrix), token_ids.max() + 1)
        known_ids = np.unique(np.concatenate([known for known, _ in sample]))
        known_ids = known_ids[known_ids < len(embedding_matrix)]
        known_embeddings = embedding_matrix[known_ids].astype(np.float32)
        known_embeddings -= known_embeddings.mean(axis=0)

        known_sides, new_sides = zip(*sample, strict=True)
        alignments = expected_alignment_counts(new_sides, known_sides, vocab_size)
        word_fit = self._fit_to_aligned_words(alignments[token_ids][:, known_ids], known_embeddings)

        # A token that both sides hold, such as a name, needs no explaining.
        translated = [np.setdiff1d(known, new) for known, new in sample]
        sentence_fit = self._fit_to_sentences(
            _count_matrix(new_sides, vocab_size)[:, token_ids],
            _count_matrix(translated, vocab_size)[:, known_ids],
            known_embeddings,
        )
        return _WORD_FIT_WEIGHT * word_fit + _SENTENCE_FIT_WEIGHT * sentence_fit

    def _fit_to_aligned_words(
        self, alignments: scipy.sparse.csr_array, known_embeddings: np.ndarray
    ) -> np.ndarray:
        """Fits n-grams so that each subword is the mean of the known tokens that it aligns with.

        That mean is weighted by the squared alignment counts, so the likeliest translation
        dominates. In the regression's squared error, a subword weighs its total alignment count.

        Args:
            alignments: [subwords, known tokens] expected alignment counts.
            known_embeddings: [known tokens, width], centred.
        """
        evidence = np.sqrt(alignments.sum(axis=1))
        aligned = np.flatnonzero(evidence > _MIN_ALIGNMENT_EVIDENCE)
        weights = evidence[aligned, None]
        squared = alignments[aligned].power(2)
        targets = weights * (squared @ known_embeddings) / squared.sum(axis=1)[:, None]
        return _ridge_regression(self._composition[aligned] * weights, targets, _WORD_FIT_PENALTY)

    def _fit_to_sentences(
        self,
        new_counts: scipy.sparse.csr_array,
        known_counts: scipy.sparse.csr_array,
        known_embeddings: np.ndarray,
    ) -> np.ndarray:
        """Fits n-grams so that a sentence's subwords sum to its translation's IDF-weighted tokens.

        Args:
            new_counts: [pairs, subwords], the counts of the subwords in each new sentence.
            known_counts: [pairs, known tokens], which tokens each translation holds.
            known_embeddings: [known tokens, width], centred.
        """
        document_frequencies = np.maximum(known_counts.sum(axis=0), 1)
        idf = np.log1p(known_counts.shape[0] / document_frequencies)[:, None]
        targets = known_counts @ (idf * known_embeddings)
        inputs = new_counts @ self._composition
        fit = _ridge_regression(inputs, targets - targets.mean(axis=0), _SENTENCE_FIT_PENALTY)
        # The penalty has shrunk them, and the layers expect embeddings of the usual size.
        fit *= known_embeddings.std() / max(self.compose(fit).std(), 1e-12)
        return fit


def _character_ngrams(subword: str) -> list[str]:
    """Lists a subword's whole text and its distinct character n-grams, all in lower case.

    A subword that begins a word gets a leading space, so that prefixes have n-grams of their own.
    """
    text = subword.removeprefix(JOINER) if subword.startswith(JOINER) else f" {subword}"
    text = text.lower()
    ngrams = [text]
    for length in _NGRAM_LENGTHS:
        ngrams += [text[start : start + length] for start in range(len(text) - length + 1)]
    return list(dict.fromkeys(ngrams))[:NGRAMS_IN_PIECE]


def _take_within_memory(pairs: Iterable[TokenPair]) -> list[TokenPair]:
    """Takes the first pairs with no empty side, up to the limits on pairs and alignment links."""
    sample = []
    links = 0
    for known, new in pairs:
        if len(known) and len(new):
            sample.append((known, new))
        links += len(known) * len(new)
        if links > _MAX_FITTED_LINKS or len(sample) == _MAX_FITTED_PAIRS:
            break
    return sample


def _count_matrix(id_lists: Sequence[np.ndarray], columns: int) -> scipy.sparse.csr_array:
    """Builds the sparse bag-of-ids matrix [lists, columns]: how often each list holds each id."""
    ids = np.concatenate([np.zeros(0, np.int32), *id_lists])
    starts = np.cumsum([0, *map(len, id_lists)])
    ones = np.ones(len(ids), np.float32)
    return scipy.sparse.csr_array((ones, ids, starts), (len(id_lists), columns))


def _ridge_regression(
    inputs: scipy.sparse.sparray, targets: np.ndarray, penalty: float
) -> np.ndarray:
    """Solves ridge regression in its dual form, `W = X^T (X X^T + penalty * I)^-1 Y`.

    It takes a few steps of Jacobi-preconditioned conjugate gradients, on all columns at once.

    Args:
        inputs: X, [examples, features].
        targets: Y, [examples, width].
        penalty: The weight of the squared norm of W.

    Returns:
        W, [features, width].
    """
    inputs = scipy.sparse.csr_array(inputs, dtype=np.float32)
    if not inputs.nnz:
        return np.zeros((inputs.shape[1], targets.shape[1]), np.float32)
    transposed = inputs.T.tocsr()
    diagonal = inputs.power(2).sum(axis=1)[:, None] + penalty

    def as_operator(function: Callable[[np.ndarray], np.ndarray]) -> Any:
        """Wraps a linear function of [examples, width] matrices as an operator on flat vectors."""
        return scipy.sparse.linalg.LinearOperator(
            (targets.size, targets.size),
            lambda flat: function(flat.reshape(targets.shape)),
            dtype=np.float32,
        )

    dual, _ = scipy.sparse.linalg.cg(
        as_operator(lambda x: inputs @ (transposed @ x) + penalty * x),
        targets.astype(np.float32).ravel(),
        rtol=1e-3,
        maxiter=_CONJUGATE_GRADIENT_STEPS,
        M=as_operator(lambda x: x / diagonal),
    )
    return np.asarray(transposed @ dual.reshape(targets.shape), np.float32)
