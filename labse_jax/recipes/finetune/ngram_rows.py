"""Builds pieces' rows from their character n-grams, so that related words learn together."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from labse_jax.objectives.adaptation import NGRAMS_IN_PIECE
from labse_jax.recipes.finetune.word_links import link_counts
from labse_jax.tokens.repair import JOINER

_SIZES = (3, 4, 2, 5)
# These two bound the memory of the fit.
_FITTED_PAIRS = 100_000
_FITTED_LINKS = 15_000_000
_ITERATIONS = 10
_WORD_WEIGHT, _WORD_RIDGE = 1.25, 1.0
_SENTENCE_WEIGHT, _SENTENCE_RIDGE = 0.6, 10.0


class Ngrams:
    """`spellings[i]` holds the n-gram ids of piece i, and then -1s."""

    def __init__(self, pieces: Sequence[str]) -> None:
        ids: dict[str, int] = {}
        self.spellings = np.full((max(len(pieces), 1), NGRAMS_IN_PIECE), -1, np.int32)
        for row, piece in zip(self.spellings, pieces, strict=False):
            text = (piece[len(JOINER) :] if piece.startswith(JOINER) else f" {piece}").lower()
            parts = (text[at : at + size] for size in _SIZES for at in range(len(text) - size + 1))
            own = [*dict.fromkeys([text, *parts])][:NGRAMS_IN_PIECE]
            row[: len(own)] = [ids.setdefault(ngram, len(ids)) for ngram in own]
        self.count = len(ids)
        bags = _bags([row[row >= 0] for row in self.spellings[: len(pieces)]], self.count)
        self._mixing = scipy.sparse.diags_array(bags.sum(axis=1) ** -0.5) @ bags

    def piece_rows(self, ngram_rows: np.ndarray) -> np.ndarray:
        """The sum of each piece's n-grams, over the root of their number."""
        return np.asarray(self._mixing @ ngram_rows, np.float32)

    def fitted_rows(
        self, pairs: Iterable[tuple[np.ndarray, np.ndarray]], table: np.ndarray, own: np.ndarray
    ) -> np.ndarray:
        """N-gram rows under which pieces are like the `table`'s rows for their translations.

        `pairs` gives the ids of the known and the new side. `own` has the pieces' ids.
        Two fits are added, since they err in different ways.
        """
        size, sample = max(len(table), own.max(initial=0) + 1), _affordable(pairs)
        if not (sample and own.size):
            return np.zeros((self.count, table.shape[1]), np.float32)
        known, new = zip(*sample, strict=True)
        used = np.unique(np.concatenate(known))
        used = used[used < len(table)]
        rows = table[used].astype(np.float32)
        rows -= rows.mean(axis=0)

        # A piece is like the words that it is linked to, and most like the likeliest.
        links = link_counts(new, known, size)[own][:, used]
        evidence = np.sqrt(links.sum(axis=1))
        seen = np.flatnonzero(evidence > 0.2)
        sharp, weights = links[seen].power(2), evidence[seen, None]
        wanted = weights * (sharp @ rows) / sharp.sum(axis=1)[:, None]
        by_word = _ridge(self._mixing[seen] * weights, wanted, _WORD_RIDGE)

        # A sentence's pieces add up to its translation's. A shared name needs no explaining.
        bags = _bags([np.setdiff1d(*pair) for pair in sample], size)[:, used]
        rarity = np.log1p(len(sample) / np.maximum(bags.sum(axis=0), 1))[:, None]
        sums = bags @ (rarity * rows)
        inputs = _bags(new, size)[:, own] @ self._mixing
        by_sentence = _ridge(inputs, sums - sums.mean(axis=0), _SENTENCE_RIDGE)
        # The ridge has shrunk them; the layers expect rows of the usual size.
        by_sentence *= rows.std() / max(self.piece_rows(by_sentence).std(), 1e-12)
        return _WORD_WEIGHT * by_word + _SENTENCE_WEIGHT * by_sentence


def _affordable(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]],
) -> list[tuple[np.ndarray, np.ndarray]]:
    sample, links = [], 0
    for known, new in pairs:
        if len(known) and len(new):
            sample.append((known, new))
        links += len(known) * len(new)
        if links > _FITTED_LINKS or len(sample) == _FITTED_PAIRS:
            break
    return sample


def _bags(rows: Sequence[np.ndarray], columns: int) -> scipy.sparse.csr_array:
    ids = np.concatenate([np.zeros(0, np.int32), *rows])
    starts = np.cumsum([0, *map(len, rows)])
    return scipy.sparse.csr_array(
        (np.ones(len(ids), np.float32), ids, starts), (len(rows), columns)
    )


def _ridge(inputs: scipy.sparse.sparray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """Ridge regression in its dual form, by conjugate gradients on all columns at once."""
    inputs = scipy.sparse.csr_array(inputs, dtype=np.float32)
    if not inputs.nnz:
        return np.zeros((inputs.shape[1], targets.shape[1]), np.float32)
    transposed, diagonal = inputs.T.tocsr(), inputs.power(2).sum(axis=1)[:, None] + penalty

    def operator(function: Callable[[np.ndarray], np.ndarray]) -> Any:
        return scipy.sparse.linalg.LinearOperator(
            (targets.size,) * 2, lambda x: function(x.reshape(targets.shape)), dtype=np.float32
        )

    dual, _ = scipy.sparse.linalg.cg(
        operator(lambda x: inputs @ (transposed @ x) + penalty * x),
        targets.astype(np.float32).ravel(),
        rtol=1e-3,
        maxiter=_ITERATIONS,
        M=operator(lambda x: x / diagonal),
    )
    return np.asarray(transposed @ dual.reshape(targets.shape), np.float32)
