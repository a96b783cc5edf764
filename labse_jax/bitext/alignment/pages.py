"""Proposes which pages of a site translate each other, before their text is encoded.

A candidate's score sums three kinds of evidence, each of which also proposes candidates:

- The cosine of the two pages' sketches, which are the embeddings of a few telling sentences.
- The TF-IDF cosine of the rare words that both languages have: names, numbers, identifiers and
  untranslated text. It parts pages from one template, and works for any language.
- A link, by `hreflang` or by addresses that differ only in a language code.

Each page has a bounded number of candidates, so the work grows in step with the pages.
"""

import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from labse_jax.bitext.search import Matches
from labse_jax.corpus.sentences import split_sentences

# The constants are set by judgement, and were checked on Debian's installation guide.
# How many nearest sketches of each page are candidates.
CANDIDATES = 4
_LONG_BYTES, _SKETCH_CHARACTERS = 120, 250
_WORD = re.compile(r"\d+|[a-z][a-z\d]{2,}")
# A page keeps the words with the lowest hashes, and a word that more pages have proposes nothing.
_MAX_WORDS, _MAX_PAGES_OF_WORD = 500, 12
# Added to a page's squared TF-IDF norm, so that one shared word is weak evidence.
_WORD_PRIOR = 10.0
_LINK_BONUS = 0.5
# The least score of a pair. A page that has a far better candidate, be it taken, stays alone.
_MIN_SCORE, _NEAR_BEST = 0.6, 0.1

PagePair = tuple[int, int]


class PageSet(NamedTuple):
    """One language's pages of a site.

    Attributes:
        sketches: `[pages, dimension]` unit vectors.
        words: Each page's `word_hashes`.
    """

    sketches: np.ndarray
    words: Sequence[np.ndarray]


def sketch_sentences(paragraphs: Sequence[str], language: str) -> list[str]:
    """Picks a sentence each from the first, the middle, the last and the first long paragraph.

    Positions tend to agree between translations, and a long paragraph tells the most.
    """
    long = next((text for text in paragraphs if len(text.encode()) >= _LONG_BYTES), paragraphs[0])
    chosen = dict.fromkeys([paragraphs[0], paragraphs[len(paragraphs) // 2], paragraphs[-1], long])
    sentences = (split_sentences(text[: 2 * _SKETCH_CHARACTERS], language) for text in chosen)
    # A number before a title is split off as a sentence.
    return [max(own[:2], key=len)[:_SKETCH_CHARACTERS] for own in sentences if own]


def word_hashes(paragraphs: Iterable[str]) -> np.ndarray:
    """Hashes a page's numbers and ASCII words, and keeps a bottom-k sample of them."""
    words = {word for text in paragraphs for word in _WORD.findall(text.lower())}
    hashes = np.array([zlib.crc32(word.encode()) for word in words], np.uint32)
    return np.unique(hashes)[:_MAX_WORDS]


def _word_overlaps(sources: PageSet, targets: PageSet) -> scipy.sparse.csr_array:
    """Computes the TF-IDF cosines of pages, over the rare words that both sides have."""
    words = [*sources.words, *targets.words]
    vocabulary, columns = np.unique(np.concatenate(words), return_inverse=True)
    starts = np.cumsum([0, *map(len, words)])
    shape = len(words), len(vocabulary)
    occurs = scipy.sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape)
    sides = occurs[: len(sources.words)], occurs[len(sources.words) :]
    frequencies = np.stack([side.sum(axis=0) for side in sides])
    is_telling = (frequencies.min(axis=0) > 0) & (frequencies.max(axis=0) <= _MAX_PAGES_OF_WORD)
    idf = np.where(is_telling, np.log(1 + _MAX_PAGES_OF_WORD / frequencies.max(axis=0)), 0)
    units = []
    for side in sides:
        weighted = scipy.sparse.csr_array(side * idf.astype(np.float32))
        weighted.eliminate_zeros()
        norms = np.sqrt(weighted.power(2).sum(axis=1) + _WORD_PRIOR)
        units.append(scipy.sparse.csr_array(weighted / norms[:, None]))
    return scipy.sparse.csr_array(units[0] @ units[1].T)


def score_candidates(
    sources: PageSet, targets: PageSet, nearest_sources: Matches, links: Collection[PagePair]
) -> dict[PagePair, float]:
    """Scores the candidates, as (source, target), that any kind of evidence proposes.

    Args:
        sources, targets: The two languages' pages.
        nearest_sources: The sources with the nearest sketches, for each target.
        links: The pairs that `hreflang` or their addresses link.
    """
    overlaps = _word_overlaps(sources, targets).T.tocsr()
    candidates = set(links)
    for target, nearest in enumerate(nearest_sources.nearest.tolist()):
        own = slice(*overlaps.indptr[target : target + 2])
        by_words = overlaps.indices[own][np.argsort(-overlaps.data[own])[:CANDIDATES]]
        candidates.update((source, target) for source in (*nearest, *by_words.tolist()))
    pairs = sorted(candidates)
    rows, columns = np.array(pairs).T
    scores = {}
    for pair, overlap in zip(pairs, overlaps[columns, rows].tolist(), strict=True):
        scores[pair] = overlap + float(sources.sketches[pair[0]] @ targets.sketches[pair[1]])
        if pair in links:
            scores[pair] += _LINK_BONUS
    return scores


def match_pages(scores: dict[PagePair, float]) -> list[PagePair]:
    """Matches pages one to one, greedily by score, where each is about the other's best."""
    best_of_source: dict[int, float] = {}
    best_of_target: dict[int, float] = {}
    matched: dict[int, int] = {}
    matched_targets: set[int] = set()
    for (source, target), score in sorted(scores.items(), key=lambda item: -item[1]):
        best = max(
            best_of_source.setdefault(source, score), best_of_target.setdefault(target, score)
        )
        is_free = source not in matched and target not in matched_targets
        if is_free and score >= max(_MIN_SCORE, best - _NEAR_BEST):
            matched[source] = target
            matched_targets.add(target)
    return sorted(matched.items())
