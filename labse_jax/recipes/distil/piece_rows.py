"""The row that a student starts from, for each of the teacher's pieces.

A teacher's own table hardly brings a word near its translations; its layers do. So a piece starts
from its mean state in the sentences that the teacher has read. A linear map from the table, fitted
to those means, serves the pieces that are rare in them or absent.
"""

from collections.abc import Sequence

import numpy as np

from labse_jax.formats.array_files import ArrayFile
from labse_jax.inference.static import token_counts
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_states import token_states
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.stages import Advance

_TEXTS_AT_ONCE = 512
# The map's row counts as so many sightings of a piece.
_PRIOR = 0.5
_PENALTY = 3


def read_in_context(
    texts: Sequence[str], teacher: TextEmbedder, advance: Advance
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The texts' vectors, and for each piece the sum of its states before the last layer."""
    sequences, config = teacher.tokenised(texts)[0], teacher.model.config
    pieces, counts = np.unique(np.concatenate(sequences), return_counts=True)
    vectors, sums = [], np.zeros((len(pieces), config.width), np.float32)
    for at in range(0, len(texts), _TEXTS_AT_ONCE):
        some = sequences[at : at + _TEXTS_AT_ONCE]
        found, states = token_states(teacher, some, config.layers - 1, advance)
        places = np.searchsorted(pieces, np.concatenate(some))[:, None].tolist()
        sums += token_counts(places, len(pieces)).T @ unit_rows(np.concatenate(states, dtype="f4"))
        vectors.append(teacher.checked(found))
    tokenizer = teacher.model.tokenizer
    is_text = ~np.isin(pieces, [tokenizer.start_id, tokenizer.end_id])
    pieces, counts, sums = pieces[is_text], counts[is_text], sums[is_text]
    # What all states share is the language.
    sums -= counts[:, None] * sums.sum(axis=0) / max(counts.sum(), 1)
    return np.concatenate(vectors), {"pieces": pieces, "counts": counts, "sums": sums}


class PieceRows:
    """`studied` names files of `read_in_context`'s arrays. Without any, rows are the table's."""

    def __init__(self, table: np.ndarray, used: np.ndarray, studied: Sequence[str]) -> None:
        self._table, self._centre = table, table[used].astype(np.float32).mean(axis=0)
        files = list(map(ArrayFile, studied))
        self._pieces = np.unique([x for file in files for x in file.read("pieces").tolist()])
        self._sums = np.zeros((len(self._pieces), table.shape[1]), np.float32)
        self._map, counts = None, np.zeros((len(self._pieces), 1), np.float32)
        for file in files:
            at = np.searchsorted(self._pieces, file.read("pieces"))
            self._sums[at] += file.read("sums")
            counts[at, 0] += file.read("counts")
        if len(self._pieces):
            rows = self._own(self._pieces)
            trusted = rows * (counts / (counts + 2))
            gram = trusted.T @ rows + _PENALTY * np.eye(table.shape[1], dtype=np.float32)
            self._map = _PRIOR * np.linalg.solve(gram, trusted.T @ (self._sums / counts))

    def _own(self, pieces: np.ndarray) -> np.ndarray:
        return unit_rows(self._table[pieces] - self._centre)

    def __call__(self, pieces: np.ndarray) -> np.ndarray:
        if self._map is None:
            return self._own(pieces)
        rows, is_seen = self._own(pieces) @ self._map, np.isin(pieces, self._pieces)
        rows[is_seen] += self._sums[np.searchsorted(self._pieces, pieces[is_seen])]
        return unit_rows(rows)

    def axes(self, rows: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
        """The directions in which the rows vary most. A few dominate states, so they are evened."""
        weighted = rows * weights[:, None]
        variances, axes = (x[..., ::-1][..., :width] for x in np.linalg.eigh(weighted.T @ weighted))
        if self._map is not None:
            axes = axes / np.sqrt(variances + 1e-4 * variances[0])
            axes /= np.linalg.norm(rows @ axes, axis=1).mean()
        return np.asarray(axes)
