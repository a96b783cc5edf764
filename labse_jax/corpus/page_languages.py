"""Decides which language each page of a multilingual site stands for.

A partly translated page keeps most of its text in the site's original language. So a page stands
for the rarest language that it has in earnest, or else for the language of its menus.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from labse_jax.corpus.identification import language_group, main_language
from labse_jax.languages import UNKNOWN

# How many bytes of a page are in each language.
Profile = Counter[str]
# The constants are set by judgement.
# A page with this share of its text in a language was translated into it, at least in part.
_TRANSLATED_SHARE = 0.15
# A paragraph belongs to a language's menus if this share of that language's pages have it, which
# must be so many, and that is this many times its share among the original language's pages.
_MENU_SHARE, _MENU_PAGES, _MENU_RATIO = 0.6, 3, 1.5


def identifiable(language: str) -> str:
    """Maps a language to what its text tells: its group, and for Chinese its script."""
    return "zh_Hant" if language.endswith("_Hant") else language_group(language)


def profile_of(paragraphs: Iterable[str], grouping: Callable[[str], str] = identifiable) -> Profile:
    """Identifies the language of each paragraph, and sums their bytes by its `grouping`."""
    profile = Profile()
    for paragraph in paragraphs:
        profile[grouping(main_language([paragraph]))] += len(paragraph.encode())
    del profile[UNKNOWN]
    return profile


def translated_into(profile: Profile) -> list[str]:
    """Lists the languages that have a good share of a page."""
    return [x for x, size in profile.items() if size >= _TRANSLATED_SHARE * profile.total()]


def _rarest_language(profile: Profile, site_totals: Counter[str]) -> str:
    """Returns the site's rarest language among those with a good share of a page, or `und`."""
    present = translated_into(profile)
    return min(
        present, key=lambda language: (site_totals[language], -profile[language]), default=UNKNOWN
    )


def languages_of_pages(profiles: Sequence[Profile], paragraphs: Sequence[np.ndarray]) -> list[str]:
    """Gives each page of one site a language.

    Args:
        profiles: Each page's `profile_of`.
        paragraphs: The distinct hashes of each page's paragraphs, with those of its menus.
    """
    # By pages, since the same text takes more bytes in one script than in another.
    totals = Counter(language for profile in profiles for language in translated_into(profile))
    languages = [_rarest_language(profile, totals) for profile in profiles]
    if not totals:
        return languages
    original = max(totals, key=totals.__getitem__)
    pages_in: dict[str, list[np.ndarray]] = {}
    for language, hashes in zip(languages, paragraphs, strict=True):
        pages_in.setdefault(language, []).append(hashes)
    menus = {
        language: _own_menus(pages, pages_in.get(original, []))
        for language, pages in pages_in.items()
        if language not in (original, UNKNOWN) and len(pages) >= _MENU_PAGES
    }
    for at, hashes in enumerate(paragraphs):
        if languages[at] in (original, UNKNOWN):
            shares = {x: np.isin(menu, hashes).mean() for x, menu in menus.items() if len(menu)}
            best = max(shares, key=shares.__getitem__, default=None)
            if best and shares[best] >= _MENU_SHARE:
                languages[at] = best
    return languages


def _own_menus(pages: Sequence[np.ndarray], originals: Sequence[np.ndarray]) -> np.ndarray:
    """Finds the paragraphs that most of these pages have, and far fewer of the original ones."""
    hashes, counts = np.unique(np.concatenate(pages), return_counts=True)
    shares = counts / len(pages)
    hashes, shares = hashes[shares >= _MENU_SHARE], shares[shares >= _MENU_SHARE]
    in_originals = np.zeros(len(hashes))
    for page in originals:
        in_originals += np.isin(hashes, page) / len(originals)
    return np.asarray(hashes[shares >= _MENU_RATIO * in_originals])
