"""Mines hard negatives for each training pair while its text is prepared (Guo et al., 2018).

A hard negative of a source sentence is a target that a weaker encoder, the miner, puts near it, but
that is not its translation.
"""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csgraph

from labse_jax.bitext.search import nearest_both_ways
from labse_jax.config.settings import Corpus, Ranking
from labse_jax.data.groups import Group
from labse_jax.data.ragged import Columns, Ragged
from labse_jax.data.shards import FAMILIES, NO_FAMILY, Featurize, negative_columns
from labse_jax.data.splitting import hash_fraction
from labse_jax.display.progress import progress_bar
from labse_jax.formats.source_rows import Texts
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.reader import load_model
from labse_jax.recipes.corpus_reading import new_reading, rows_with_progress

# Negatives are searched among this many consecutive pairs, so that exact search takes time in
# proportion to the corpus. Set by judgement.
POOL_ROWS = 200_000
# Neighbours beyond those wanted, since the nearest are often translations. Set by judgement.
_SPARE_NEIGHBOURS = 13

log = logging.getLogger(__name__)


class TranslationFamilies:
    """The connected components of the graph whose nodes are sentences and whose edges are pairs.

    The sentences of one family, in any languages, are taken to translate each other.
    """

    def __init__(self, pair_hashes: np.ndarray) -> None:
        """Finds the components, from the `hash_fraction` of each source and target in turn."""
        self._hashes, nodes = np.unique(pair_hashes.ravel(), return_inverse=True)
        edges = (nodes[0::2], nodes[1::2])
        size = len(self._hashes)
        graph = coo_array((np.ones(len(nodes) // 2, bool), edges), (size, size))
        self._labels: np.ndarray = csgraph.connected_components(graph, directed=False)[1]

    def labels_of(self, texts: Sequence[str]) -> np.ndarray:
        """Looks up the number of each sentence's family, by the sentence's hash."""
        return self._labels[np.searchsorted(self._hashes, [hash_fraction(text) for text in texts])]


def nearest_non_translations(
    queries: np.ndarray,
    pool: np.ndarray,
    query_families: np.ndarray,
    pool_families: np.ndarray,
    count: int,
) -> np.ndarray:
    """Finds each query's nearest neighbours by exact cosine search, skipping its own family.

    Args:
        queries: [queries, dimension] embeddings.
        pool: [candidates, dimension] embeddings.
        query_families: [queries], the family of each query.
        pool_families: [candidates], the family of each candidate.
        count: The neighbours wanted for each query.

    Returns:
        [queries, count] indices into the pool, nearest first, and -1 where too few were found.
    """
    matches = nearest_both_ways(queries, pool, count + _SPARE_NEIGHBOURS)[0]
    nearest = np.where(np.isfinite(matches.cosine), matches.nearest, -1)
    nearest[pool_families[nearest] == query_families[:, None]] = -1
    found_first = np.argsort(nearest < 0, axis=1, kind="stable")
    return np.take_along_axis(nearest, found_first[:, :count], axis=1)


@dataclass(frozen=True)
class HardNegativeFeaturizer:
    """Tokenises a chunk of pairs, and adds hard negatives from among that chunk's targets.

    Attributes:
        featurize: Tokenises the pairs.
        groups: All pairs of the run, which define the families.
        corpus: Says how to read them.
        settings: Names the miner and the number of negatives.
        precision: The miner's precision.
    """

    featurize: Featurize
    groups: Sequence[Group]
    corpus: Corpus
    settings: Ranking
    precision: str

    @functools.cached_property
    def _families(self) -> TranslationFamilies:
        """The translation families, from one pass over all pairs at the first use."""
        hashes = (
            hash_fraction(text)
            for group in self.groups
            for pair in rows_with_progress(group, new_reading(self.corpus))
            for text in pair
        )
        return TranslationFamilies(np.fromiter(hashes, float))

    @functools.cached_property
    def _miner(self) -> TextEmbedder:
        """The encoder that `Ranking.miner` names, which is loaded at the first use."""
        return TextEmbedder(load_model(str(self.settings.miner)), self.precision)

    def __call__(self, rows: list[Texts]) -> Columns:
        """Returns the pairs' token ids, their hard negatives' ids, and the families of both."""
        families = self._families.labels_of([source for source, _ in rows])
        negative_rows, is_found = self._mine(rows, families)
        log.info("Mined %s hard negatives for %s pairs", f"{is_found.sum():,}", f"{len(rows):,}")
        columns = self.featurize(rows)
        names = negative_columns(self.settings.hard_negatives)
        for name, chosen in zip(names, negative_rows.T, strict=True):
            columns[name] = columns["target"].take(chosen)
        negative_families = np.where(is_found, families[negative_rows], NO_FAMILY)
        columns[FAMILIES] = Ragged.from_matrix(np.column_stack([families, negative_families]))
        return columns

    def _mine(self, rows: list[Texts], families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Encodes the pairs with the miner, and finds each source's nearest non-translations.

        Returns:
            Two [pairs, negatives] arrays: the row whose target is the negative, and whether one
            was found. Where none was, the row is arbitrary.
        """
        sources = [source for source, _ in rows]
        # Each distinct target is a candidate once, as the last row that holds it.
        row_of_target = {target: row for row, (_, target) in enumerate(rows)}
        candidate_rows = np.array(list(row_of_target.values()))
        with progress_bar(len(rows) + len(row_of_target), " sentences", show=True) as progress:
            queries = self._miner.embed(sources, progress.update)[0]
            pool = self._miner.embed(list(row_of_target), progress.update)[0]
        chosen = nearest_non_translations(
            queries, pool, families, families[candidate_rows], self.settings.hard_negatives
        )
        return candidate_rows[chosen], chosen >= 0
