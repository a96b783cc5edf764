"""Aligns the sentences of paired pages, and checks that the pages really translate each other."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.documents import own_weights
from labse_jax.bitext.alignment.untranslated import untranslated_prose
from labse_jax.bitext.defaults import LONGEST_GROUP
from labse_jax.bitext.selection import is_copy
from labse_jax.corpus.legibility import why_illegible
from labse_jax.corpus.sentences import PlacedSentence, sentences_of
from labse_jax.formats import spacing
from labse_jax.jobs.alignment.groups import Groups
from labse_jax.jobs.alignment.sides import MAX_SENTENCES, Side, embed_sides
from labse_jax.jobs.alignment.task import AlignDocuments
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.harvesting.page_store import PageStore
from labse_jax.jobs.harvesting.pairing import PairedPages, Site
from labse_jax.jobs.harvesting.reading import Page
from labse_jax.languages import canonical_language
from labse_jax.tasks.stages import Stage

# Two pages are a pair if this share of either's own text is aligned. Set by judgement.
_MIN_ALIGNED_SHARE = 0.5

log = logging.getLogger(__name__)


class AlignedPages(NamedTuple):
    """Two pages that translate each other, with the texts of their aligned groups."""

    site: Site
    addresses: tuple[str, str]
    pairs: list[tuple[str, str]]


class Alignments:
    """The alignments of all pairs of pages, on disk.

    Paragraphs that both pages have word for word are untranslated, and are left out before anything
    is encoded. The rest of each pair of pages is a document on each of two sides. All languages
    share those sides, so a sentence of the first language is embedded once for all of them.
    """

    def __init__(
        self,
        store: PageStore,
        pairs: Mapping[int, Sequence[PairedPages]],
        tags: Sequence[str],
        workspace: Workspace,
    ) -> None:
        """Embeds and aligns the `pairs`, which are listed by their language's place in `tags`."""
        self._languages, self._workspace = list(map(canonical_language, tags)), workspace
        self._sides = Side(workspace.folder), Side(workspace.folder)
        # For each language, the number of each document on the two sides, and its site.
        self._documents: dict[int, dict[int, Site]] = {language: {} for language in pairs}
        for language, own in pairs.items():
            for site, source, target in own:
                self._add(language, site, store[source], store[target])
        documents = range(len(self._sides[0].paths))
        if documents:
            embed_sides(self._sides, workspace)
        self._tasks = [
            AlignDocuments.for_documents(self._sides, (number, number), LONGEST_GROUP, workspace)
            for number in documents
        ]
        workspace.run([Stage("Aligning", " sentences", self._tasks)])

    def _add(self, language: int, site: Site, source: Page, target: Page) -> None:
        """Adds what differs between two pages as a document on each side, if both have any."""
        sentences = (
            list(sentences_of(source.units_not_in(target), self._languages[0])),
            list(sentences_of(target.units_not_in(source), self._languages[language])),
        )
        pages = list(zip((source.address, target.address), sentences, strict=True))
        if all(sentences) and all(self._is_usable(*page) for page in pages):
            self._documents[language][len(self._sides[0].paths)] = site
            for side, page in zip(self._sides, pages, strict=True):
                side.add(*page)

    def _is_usable(self, address: str, sentences: Sequence[PlacedSentence]) -> bool:
        """Tells whether a page can be aligned, and warns of a garbled PDF or an endless page."""
        cause = None
        if len(sentences) > MAX_SENTENCES:
            cause = f"more than the limit of {MAX_SENTENCES:,} sentences in a document"
        elif address.lower().endswith(".pdf"):
            tokenizer = self._workspace.encoder.embedder().model.tokenizer
            cause = why_illegible((sentence.text for sentence in sentences), tokenizer)
        if cause:
            log.warning("Left out %s: %s", address, cause)
        return not cause

    def of_language(self, language: int) -> Iterator[AlignedPages]:
        """Yields the pairs of pages whose alignment confirms them, without untranslated groups."""
        documents = self._documents[language]
        if not documents:
            return
        weights = [own_weights([*map(side.sentence_numbers, documents)]) for side in self._sides]
        for (number, site), *own in zip(documents.items(), *weights, strict=True):
            groups = Groups.from_sizes(self._tasks[number].result(), (0, 0))
            texts = [side.texts(number) for side in self._sides]
            shares = (_aligned_share(groups, side, texts[side], own[side]) for side in (0, 1))
            if max(shares) >= _MIN_ALIGNED_SHARE:
                pairs = _translated(groups, texts, [self._languages[0], self._languages[language]])
                source, target = (side.paths[number] for side in self._sides)
                yield AlignedPages(site, (source, target), pairs)


def _aligned_share(groups: Groups, side: int, texts: Sequence[str], weights: np.ndarray) -> float:
    """Returns the share of one side's characters that have a partner, discounting boilerplate."""
    is_paired = np.repeat(groups.is_pair, groups.sizes[:, side])
    return float(np.average(is_paired, weights=weights * [*map(len, texts)]))


def _translated(
    groups: Groups, texts: Sequence[Sequence[str]], languages: Sequence[str]
) -> list[tuple[str, str]]:
    """Joins the sentences of each group with two sides, and leaves out copies."""
    pairs = [
        (spacing.joined(texts[0][start:stop]), spacing.joined(texts[1][first:last]))
        for start, stop, first, last in groups.bounds[groups.is_pair].tolist()
    ]
    flagged = zip(pairs, untranslated_prose(pairs, languages), strict=True)
    return [pair for pair, is_untranslated in flagged if not (is_untranslated or is_copy(*pair))]
