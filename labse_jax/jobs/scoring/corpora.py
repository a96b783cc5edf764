"""The rows that `score` and `corpus select` work on, gathered by language pair."""

import array
import json
from collections.abc import Iterator, Sequence

import numpy as np

from labse_jax.bitext.selection import is_copy
from labse_jax.formats.pair_output import UNPAIRED
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.bitext.sentence_store import RowWriter, StoredRows, in_batches


class PairCorpus:
    """The rows of one language pair, on disk. Rated rows come last, and are scored but not written.

    Attributes:
        languages: Those of the two sides.
        sides: The stored rows, as of the last `flush`.
        rows: How many rows come from the inputs, as against `--rated`.
        scores: One for each row, once a scorer has run.
    """

    def __init__(self, languages: tuple[str, ...], folder: str) -> None:
        self.languages, self.rows = languages, 0
        self.sides: list[StoredRows] = []
        self.scores = np.empty(0, np.float32)
        self._writers = [RowWriter(folder, has_labels=True) for _ in languages]
        self._complete, self._copies = array.array("b"), array.array("b")

    def __len__(self) -> int:
        return len(self._complete)

    def add(self, texts: Sequence[str], others: Sequence[str] = ()) -> None:
        """Appends a pair, with the other cells of its row."""
        is_complete = all(texts)
        # Half a pair needs no vector, and is nobody's neighbour.
        identity = None if is_complete else b""
        self._writers[0].add(texts[0], json.dumps(others) if others else "", identity)
        self._writers[1].add(texts[1], "", identity)
        self._complete.append(is_complete)
        self._copies.append(is_complete and is_copy(*texts))

    def flush(self) -> None:
        """Writes the rows that were added to disk, from where they can be read."""
        self.sides = [writer.flush() for writer in self._writers]

    @property
    def complete(self) -> np.ndarray:
        """Whether each row has both its sides."""
        return np.frombuffer(self._complete, bool)

    @property
    def copies(self) -> np.ndarray:
        """Whether each row is an untranslated copy."""
        return np.frombuffer(self._copies, bool)

    def pairs(self, rows: np.ndarray) -> list[tuple[str, str]]:
        """Reads the two texts of each of these rows."""
        return list(zip(self.sides[0].texts(rows), self.sides[1].texts(rows), strict=True))

    def other_cells(self, rows: np.ndarray) -> list[list[str]]:
        """Reads the cells that each of these rows has besides its pair."""
        return [json.loads(label) if label else [] for label in self.sides[0].labels(rows)]

    def complete_batches(self) -> Iterator[np.ndarray]:
        """Yields the numbers of the rows that have both sides, in batches of a task's size."""
        return in_batches(np.flatnonzero(self.complete), embedding.PAIRS_AT_ONCE)

    def set_scores(self, batches: Sequence[np.ndarray]) -> None:
        """Takes the scores of `complete_batches`. The other rows get `UNPAIRED`."""
        self.scores = np.full(len(self), UNPAIRED, np.float32)
        if batches:
            self.scores[self.complete] = np.concatenate(batches)
