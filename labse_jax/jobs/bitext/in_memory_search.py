"""Top-k search over text or vectors that are in memory."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from labse_jax.bitext import approximate
from labse_jax.bitext.defaults import PROBES
from labse_jax.bitext.search import Matches, Rows, nearest
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.inference.text_embedder import TextEmbedder, counted
from labse_jax.jobs.bitext.neighbours import SMALLEST_INDEX, Search
from labse_jax.jobs.bitext.options import SearchMethod
from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import EncoderOptions


@dataclass(frozen=True, kw_only=True)
class SearchSettings(EncoderOptions, Options[None]):
    """The keywords of `labse_jax.search`."""

    top_k: Annotated[int, Flag(low=1)] = 5
    search: Annotated[SearchMethod, Flag()] = "auto"
    probes: Annotated[int, Flag(low=1)] = PROBES


class Hit(NamedTuple):
    """A search result: its cosine with the query, and its position in the corpus."""

    score: float
    index: int  # type: ignore[assignment]


def find_neighbours(queries: Rows, corpus: Rows, search: Search) -> Matches:
    """Finds each query's k nearest vectors: by brute force, or for large sides with an index."""
    # Only the corpus is indexed, so any number of queries may ask for an index.
    if search.is_exact(max(len(queries), SMALLEST_INDEX), len(corpus)):
        return nearest(queries, corpus, search.k)
    index = approximate.build_index(corpus)
    return approximate.approximate_nearest(index, corpus, queries, search.k, search.probes)


def _embedded(side: Iterable[str] | np.ndarray, load: Callable[[], TextEmbedder]) -> np.ndarray:
    """Embeds a side unless it is vectors already. Blank and unreadable texts get zeros."""
    if isinstance(side, np.ndarray):
        return side
    texts = list(side)
    with progress_bar(len(texts), " sentences", scale=True) as bar:
        vectors, faults = load().embed(texts, bar.update)
    load().warn(*counted(faults))
    vectors[faults["unreadable"] | np.array([not text for text in texts], bool)] = 0
    return vectors


def search_in_memory(
    query_side: Iterable[str] | np.ndarray,
    corpus_side: Iterable[str] | np.ndarray,
    settings: SearchSettings,
) -> list[list[Hit]]:
    """Lists each query's hits, best first. A vector of zeros has none, and is none."""
    load = functools.cache(settings.embedder)
    queries, corpus = _embedded(query_side, load), _embedded(corpus_side, load)
    require(
        queries.shape[1] == corpus.shape[1],
        f"the queries' vectors are {queries.shape[1]} wide and the corpus's {corpus.shape[1]}; "
        "both must come from one model",
    )
    usable = np.flatnonzero(corpus.any(axis=1))
    search = Search(settings.search, min(settings.top_k, len(usable)), settings.probes)
    if not (len(queries) and len(usable)):
        return [[] for _ in queries]
    found = find_neighbours(
        queries, corpus[usable] if len(usable) < len(corpus) else corpus, search
    )
    found.cosine[~queries.any(axis=1)] = -np.inf
    rows = zip(found.cosine.tolist(), usable[found.nearest].tolist(), strict=True)
    return [_real_hits(cosines, indices) for cosines, indices in rows]


def _real_hits(cosines: Sequence[float], indices: Sequence[int]) -> list[Hit]:
    """Drops the empty places that an approximate search can leave."""
    return [hit for hit in map(Hit, cosines, indices) if hit.score > -np.inf]
