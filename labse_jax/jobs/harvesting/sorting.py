"""Sorts one site's pages into the wanted languages."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.judging.duplicates import pair_hash
from labse_jax.corpus import identification
from labse_jax.corpus.identification import language_group
from labse_jax.corpus.page_languages import Profile, identifiable, languages_of_pages
from labse_jax.corpus.sites import language_in_address
from labse_jax.jobs.harvesting.page_store import PageStore
from labse_jax.jobs.harvesting.reading import Page
from labse_jax.languages import UNKNOWN, canonical_language, language_or_none, region_of

# A page in the first language that has this many bytes in another may be a translation that was
# only begun, so it is tried as both. Set by judgement.
_BEGUN_BYTES = 100


class _Summary(NamedTuple):
    """What sorting needs of a page. `label` is the tag that the page or its address gives it."""

    profile: Profile
    paragraphs: np.ndarray
    content: int
    named: str
    label: str


def paragraph_hashes(paragraphs: Iterable[str]) -> np.ndarray:
    """Hashes each paragraph to 64 bits."""
    return np.array([pair_hash([text]) for text in paragraphs], np.uint64)


def label_of(page: Page, tags: Sequence[str]) -> str:
    """Returns the language tag in a page's address, or else that in its markup, or `und`."""
    groups = {language_group(canonical_language(tag)) for tag in tags}
    label = language_in_address(page.address, groups) or page.declared
    return label if language_or_none(label) else UNKNOWN


def is_variant_of(label: str, tag: str) -> bool:
    """Tells whether a label names a wanted language, in no other script or region than it."""
    own, wanted = ("nb" if code == "no" else code for code in map(_code, (label, tag)))
    regions = {region_of(label), region_of(tag)} - {None}
    return own == wanted and len(regions) < 2


def _code(tag: str) -> str:
    """Returns a tag's canonical code, or `und`."""
    return language_or_none(tag) or UNKNOWN


def _is_identifiable(language: str) -> bool:
    """Tells whether language identification knows a language."""
    group = language_group(language)
    return group in identification.scored_groups() or group in identification.cld2_groups()


def _is_in(page: _Summary, by_text: str, tag: str, unidentifiable: Sequence[str]) -> bool:
    """Tells whether a page is in a wanted language.

    Its text decides. Its label counts only where the text cannot: for a language that is not
    identified, for a page with no telling text, and among the variants of one language.
    """
    if page.named != UNKNOWN:
        return is_variant_of(page.named, tag)
    if by_text == UNKNOWN or any(is_variant_of(page.label, other) for other in unidentifiable):
        return is_variant_of(page.label, tag)
    wanted = identifiable(canonical_language(tag))
    names_a_variant = identifiable(_code(page.label)) == wanted
    return by_text == wanted and (not names_a_variant or is_variant_of(page.label, tag))


def _summary(page: Page, tags: Sequence[str]) -> _Summary:
    """Reduces a page to its languages and to hashes of its text."""
    hashes = np.unique(paragraph_hashes([*page.paragraphs, *page.menus]))
    content, label = pair_hash(page.paragraphs), label_of(page, tags)
    return _Summary(Profile(page.profile), hashes, content, page.named, label)


def sort_pages(store: PageStore, site: str, tags: Sequence[str]) -> list[list[int]]:
    """Lists the numbers of a site's pages in each wanted language. Equal pages count once."""
    numbers = store.numbers_in(site)
    pages = [_summary(store[number], tags) for number in numbers]
    by_text = languages_of_pages([x.profile for x in pages], [x.paragraphs for x in pages])
    unidentifiable = [tag for tag in tags if not _is_identifiable(canonical_language(tag))]

    first, sorted_pages = identifiable(canonical_language(tags[0])), []
    for tag in tags:
        distinct: dict[int, int] = {}
        wanted = identifiable(canonical_language(tag))
        for number, page, language in zip(numbers, pages, by_text, strict=True):
            is_wanted = _is_in(page, language, tag, unidentifiable)
            if not is_wanted and wanted != first and page.profile[wanted] >= _BEGUN_BYTES:
                is_wanted = page.named == UNKNOWN and _is_in(
                    page, language, tags[0], unidentifiable
                )
            # Of equal pages, one that is labelled with the language has the telling address.
            if is_wanted and (page.content not in distinct or is_variant_of(page.label, tag)):
                distinct[page.content] = number
        sorted_pages.append(list(distinct.values()))
    return sorted_pages
