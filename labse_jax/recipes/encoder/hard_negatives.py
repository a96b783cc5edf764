"""Mines near misses for each training pair, as its text is prepared."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csgraph

from labse_jax.bitext.search import nearest_both_ways
from labse_jax.config.settings import Corpus, Ranking
from labse_jax.data.groups import Group, lot
from labse_jax.data.ragged import Columns, Ragged
from labse_jax.data.shards import FAMILIES, NO_FAMILY, Featurize, negative_columns
from labse_jax.display.progress import progress_bar
from labse_jax.formats.source_rows import Texts
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.reader import load_model
from labse_jax.recipes.preparation import reading_of, watched_rows

POOL_ROWS = 200_000
# Neighbours beyond those wanted, since the nearest are often translations.
_SPARE = 13

log = logging.getLogger(__name__)


class Families:
    """Sentences that a chain of pairs connects, in any languages, are one family."""

    def __init__(self, lots_of_pairs: np.ndarray) -> None:
        self._lots, ends = np.unique(lots_of_pairs.ravel(), return_inverse=True)
        links = coo_array(
            (np.ones(len(ends) // 2, bool), (ends[0::2], ends[1::2])), (len(self._lots),) * 2
        )
        self._labels: np.ndarray = csgraph.connected_components(links, False)[1]

    def of(self, texts: Sequence[str]) -> np.ndarray:
        return self._labels[np.searchsorted(self._lots, list(map(lot, texts)))]


def nearest_strangers(
    queries: np.ndarray, pool: np.ndarray, families: tuple[np.ndarray, np.ndarray], count: int
) -> np.ndarray:
    """For each query, the nearest of the pool that are of another family; -1 where none is left."""
    found = nearest_both_ways(queries, pool, count + _SPARE)[0]
    nearest = np.where(np.isfinite(found.cosine), found.nearest, -1)
    nearest[families[1][nearest] == families[0][:, None]] = -1
    return np.take_along_axis(nearest, np.argsort(nearest < 0, axis=1, kind="stable")[:, :count], 1)


@dataclass(frozen=True)
class WithNegatives:
    """Adds to what `featurize` makes of some rows the negatives that it finds among them."""

    featurize: Featurize
    groups: Sequence[Group]
    corpus: Corpus
    settings: Ranking
    precision: str

    @functools.cached_property
    def _families(self) -> Families:
        rows = (watched_rows(group, reading_of(self.corpus)) for group in self.groups)
        return Families(np.fromiter((lot(x) for own in rows for row in own for x in row), float))

    @functools.cached_property
    def _miner(self) -> TextEmbedder:
        return TextEmbedder(load_model(str(self.settings.miner)), self.precision)

    def __call__(self, rows: list[Texts]) -> Columns:
        sources, targets = zip(*rows, strict=True)
        # Each candidate once, as the last row that holds it.
        row_of = {target: row for row, target in enumerate(targets)}
        candidates = np.array([*row_of.values()])
        with progress_bar(len(rows) + len(row_of), " sentences", show=True) as bar:
            vectors = [self._miner.embed(texts, bar.update)[0] for texts in (sources, [*row_of])]
        own, count = self._families.of(sources), self.settings.hard_negatives
        chosen = nearest_strangers(vectors[0], vectors[1], (own, own[candidates]), count)
        log.info(
            "Mined %s hard negatives for %s pairs", f"{(chosen >= 0).sum():,}", f"{len(rows):,}"
        )
        columns = self.featurize(rows)
        for name, rows_chosen in zip(negative_columns(count), candidates[chosen.T], strict=True):
            columns[name] = columns["target"].take(rows_chosen)
        families = np.column_stack([own, np.where(chosen < 0, NO_FAMILY, own[candidates[chosen]])])
        columns[FAMILIES] = Ragged.from_lengths(families.ravel(), np.full(len(rows), 1 + count))
        return columns
