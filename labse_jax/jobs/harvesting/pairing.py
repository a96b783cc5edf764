"""Finds each site's pairs of pages, having encoded only a few sentences of each page."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment import pages as page_alignment
from labse_jax.bitext.alignment.pages import PagePair, PageSet
from labse_jax.bitext.defaults import PROBES
from labse_jax.corpus.identification import language_group
from labse_jax.corpus.page_languages import identifiable
from labse_jax.corpus.sites import without_languages
from labse_jax.display.progress import progress_bar
from labse_jax.formats.vector_files import Vectors
from labse_jax.jobs.bitext.embedding import plan_embedding
from labse_jax.jobs.bitext.in_memory_search import find_neighbours
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.neighbours import Search
from labse_jax.jobs.bitext.screening import student_workspace
from labse_jax.jobs.harvesting.options import HarvestOptions
from labse_jax.jobs.harvesting.page_store import PageStore
from labse_jax.jobs.harvesting.sorting import is_variant_of, label_of, paragraph_hashes, sort_pages
from labse_jax.languages import UNKNOWN, canonical_language
from labse_jax.models.unit_vectors import unit_rows

# The constants are set by judgement.
# A paragraph is boilerplate if more pages of its language have it than this many, or this share.
_REPEATS, _REPEATED_SHARE, _MAX_REPEATS = 2, 0.1, 30
# Subtracted from the score of a source that seems to be another language's untranslated copy.
_COPY_PENALTY = 0.08
_MAX_INCOMING_LINKS = 2
# Up to this many cosines, exact search costs less than a hundredth of encoding the sketches.
_EXACT_COSINES = 10**8
# About how many pages of each language `--screen auto` makes its student from.
_SAMPLED_PAGES = 2000


@dataclass
class Site:
    """One site, with its yield so far.

    Attributes:
        name: The first of its hosts.
        size: Its number of pages.
        pages: For each wanted language, the numbers of its pages.
        sketches: For each, where its pages' sketch sentences begin among all, and the last end.
        counts: What it has yielded, by the number of the language and the name of the stage.
    """

    name: str
    size: int
    pages: list[list[int]]
    sketches: list[np.ndarray] = field(default_factory=list)
    counts: Counter[tuple[int, str]] = field(default_factory=Counter)

    @property
    def is_multilingual(self) -> bool:
        """Whether it has pages in the first language and in another."""
        return bool(self.pages[0]) and any(self.pages[1:])


class PairedPages(NamedTuple):
    """A page in the first language and its likely translation, by their numbers in the store."""

    site: Site
    source: int
    target: int


class _Evidence(NamedTuple):
    """One language's pages of a site, with what their addresses and labels say.

    Attributes:
        by_address: Each page's position, by its address, and by that without language codes.
        links: For each page, the keys of `by_address` that its translations may have.
        is_copy: Whether each seems to be an untranslated copy in another language's place.
    """

    pages: PageSet
    by_address: dict[str, int]
    links: list[list[str]]
    is_copy: list[bool]


def _sketch_sentences(store: PageStore, numbers: Sequence[int], tag: str) -> Iterator[list[str]]:
    """Yields the sketch sentences of each page, chosen from what is no boilerplate."""
    if not numbers:
        return
    own_hashes = [np.unique(paragraph_hashes(store[number].paragraphs)) for number in numbers]
    hashes, counts = np.unique(np.concatenate(own_hashes), return_counts=True)
    most = np.clip(_REPEATED_SHARE * len(numbers), _REPEATS, _MAX_REPEATS)
    for number in numbers:
        paragraphs = store[number].paragraphs
        is_own = counts[hashes.searchsorted(paragraph_hashes(paragraphs))] <= most
        telling = list(itertools.compress(paragraphs, is_own)) or paragraphs
        yield page_alignment.sketch_sentences(telling, canonical_language(tag))


def _sample(store: PageStore, sites: Sequence[Site], language: int, tag: str) -> Iterator[str]:
    """Yields one language's sketch sentences for a student to learn from, from every site alike."""
    pages = -(-_SAMPLED_PAGES // max(len(sites), 1))
    for site in sites:
        for sentences in _sketch_sentences(store, site.pages[language][:pages], tag):
            yield from sentences


def _embed_sketches(
    store: PageStore, sites: Sequence[Site], tags: Sequence[str], workspace: Workspace
) -> Vectors:
    """Embeds the sketch sentences of all sites in one stage, and notes where each page's lie."""

    def all_sentences() -> Iterator[str]:
        position = 0
        for site in sites:
            for numbers, tag in zip(site.pages, tags, strict=True):
                bounds = [position]
                for sentences in _sketch_sentences(store, numbers, tag):
                    yield from sentences
                    position += len(sentences)
                    bounds.append(position)
                site.sketches.append(np.array(bounds))

    (parts,), embedding = plan_embedding([all_sentences()], workspace)
    workspace.run([embedding._replace(name="Embedding a few sentences of each page")])
    return Vectors(parts)


def _evidence(
    store: PageStore, site: Site, language: int, tags: Sequence[str], vectors: Vectors
) -> _Evidence:
    """Gathers the evidence about one language's pages of a site."""
    groups = {language_group(canonical_language(tag)) for tag in tags}
    own = identifiable(canonical_language(tags[language]))
    sketches = np.empty((len(site.pages[language]), vectors.parts[0].dimension), np.float32)
    for at, (start, stop) in enumerate(itertools.pairwise(site.sketches[language].tolist())):
        sketches[at] = unit_rows(unit_rows(vectors[start:stop]).sum(axis=0))
    by_address: dict[str, int] = {}
    words, links, is_copy = [], [], []
    for at, page in enumerate(map(store.__getitem__, site.pages[language])):
        words.append(page_alignment.word_hashes(page.paragraphs))
        neutral, label = without_languages(page.address, groups), label_of(page, tags)
        by_address |= {page.address: at, neutral: at}
        links.append([neutral, *page.alternates])
        is_labelled_otherwise = label != UNKNOWN and not is_variant_of(label, tags[language])
        is_copy.append(is_labelled_otherwise or bool(page.profile.keys() - {own}))
    return _Evidence(PageSet(sketches, words), by_address, links, is_copy)


def _links(own: _Evidence, other: _Evidence) -> Iterator[PagePair]:
    """Yields each page of `own` with those of `other` that it links to, and few others do.

    Many a language switcher leads from every page to the home page.
    """
    links = {
        (at, other.by_address[key])
        for at, keys in enumerate(own.links)
        for key in keys
        if key in other.by_address
    }
    incoming = Counter(linked for _, linked in links)
    return (link for link in links if incoming[link[1]] <= _MAX_INCOMING_LINKS)


def _pair_language(
    site: Site, language: int, sources: _Evidence, targets: _Evidence
) -> Iterator[PairedPages]:
    """Scores the candidates between the first language and one other, and matches them."""
    source_numbers, target_numbers = site.pages[0], site.pages[language]
    is_small = len(source_numbers) * len(target_numbers) <= _EXACT_COSINES
    k = min(page_alignment.CANDIDATES, len(source_numbers))
    search = Search("exact" if is_small else "approximate", k, PROBES)
    nearest = find_neighbours(targets.pages.sketches, sources.pages.sketches, search)
    links = {*_links(sources, targets), *((b, a) for a, b in _links(targets, sources))}
    candidates = page_alignment.score_candidates(sources.pages, targets.pages, nearest, links)
    scores = {
        (source, target): score - _COPY_PENALTY if sources.is_copy[source] else score
        for (source, target), score in candidates.items()
        if source_numbers[source] != target_numbers[target]
    }
    for source, target in page_alignment.match_pages(scores):
        yield PairedPages(site, source_numbers[source], target_numbers[target])


def pair_pages(
    store: PageStore, options: HarvestOptions, workspace: Workspace
) -> tuple[list[Site], dict[int, list[PairedPages]]]:
    """Sorts each site's pages by language, and pairs those of the first with those of the others.

    Returns:
        All sites, and the likely pairs of pages by their language's position in `options.tags`.
    """
    tags = options.tags
    sites = [Site(host, size, sort_pages(store, key, tags)) for key, host, size in store.sites()]
    multilingual = [site for site in sites if site.is_multilingual]
    if options.screen:
        samples = (_sample(store, multilingual, *language) for language in enumerate(tags))
        workspace = student_workspace(options, workspace, samples)
    vectors = _embed_sketches(store, multilingual, tags, workspace)
    pairs: dict[int, list[PairedPages]] = {language: [] for language in range(1, len(tags))}
    with progress_bar(len(multilingual), " sites") as bar:
        for site in multilingual:
            sources = _evidence(store, site, 0, tags, vectors)
            for language, found in pairs.items():
                if site.pages[language]:
                    targets = _evidence(store, site, language, tags, vectors)
                    found += _pair_language(site, language, sources, targets)
            bar.update(1)
    return sites, pairs
