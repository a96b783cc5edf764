"""The yield of a harvest at each stage and for each site, with samples."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.filtering.report import Reservoir, VerdictTally
from labse_jax.jobs.filtering.verdicts import Verdict
from labse_jax.jobs.harvesting.aligning import AlignedPages
from labse_jax.jobs.harvesting.pairing import PairedPages, Site
from labse_jax.jobs.pages import write_page

_STAGES = _PAGES, _LIKELY, _CONFIRMED, _ALIGNED, _WRITTEN = (
    "pages",
    "likely pairs of pages",
    "pairs of pages",
    "aligned pairs",
    "pairs written",
)
# The page lists the sites with the most pairs, and shows samples of the first of those.
_LISTED_SITES, _SAMPLED_SITES, _SAMPLES = 1000, 50, 4


class HarvestReport:
    """Counts in each `Site` what it yields. Languages are given by their positions in `tags`."""

    def __init__(
        self,
        tags: Sequence[str],
        sites: Sequence[Site],
        page_pairs: Mapping[int, Sequence[PairedPages]],
    ) -> None:
        self._tags, self._sites = tags, sites
        self._names = {language: f"{tags[0]}-{tags[language]}" for language in page_pairs}
        self._tallies = {language: VerdictTally() for language in page_pairs}
        generator = random.Random(0)
        self._samples = defaultdict[tuple[str, int], Reservoir[Any]](
            lambda: Reservoir(_SAMPLES, generator)
        )
        for language, pairs in page_pairs.items():
            for site in sites:
                if site.pages[language]:
                    site.counts[language, _PAGES] = len(site.pages[language])
            for pair in pairs:
                pair.site.counts[language, _LIKELY] += 1

    def add_pages(self, language: int, pages: AlignedPages) -> None:
        """Counts a pair of pages that its alignment has confirmed."""
        pages.site.counts[language, _CONFIRMED] += 1

    def add_pair(
        self, language: int, pages: AlignedPages, pair: tuple[str, str], verdict: Verdict
    ) -> None:
        """Counts an aligned pair with the filter's verdict, and offers it to the samples."""
        pages.site.counts[language, _ALIGNED] += 1
        self._tallies[language].add(verdict, pair)
        if verdict.keep:
            pages.site.counts[language, _WRITTEN] += 1
            sides = list(zip(pair, pages.addresses, strict=True))
            self._samples[pages.site.name, language].add((verdict.score, sides))

    def facts(self) -> Facts:
        """Sums each stage's yield over the sites."""
        facts: Facts = {
            "Sites": len(self._sites),
            "Pages read": sum(site.size for site in self._sites),
            f"{self._tags[0]}: pages": sum(len(site.pages[0]) for site in self._sites),
        }
        for language, name in self._names.items():
            for stage in _STAGES:
                facts[f"{name}: {stage}"] = sum(x.counts[language, stage] for x in self._sites)
        return facts

    def write(self, path: str, title: str, facts: Facts) -> None:
        """Writes the HTML page."""

        def by_yield(site: Site) -> tuple[int, int]:
            return -sum(site.counts[language, _WRITTEN] for language in self._names), -site.size

        listed = sorted(self._sites, key=by_yield)[:_LISTED_SITES]
        rows = [
            (site.name, name, [site.size, len(site.pages[0]), *self._yield_of(site, language)])
            for site in listed
            for language, name in self._names.items()
        ]
        samples = [
            (site.name, name, self._samples[site.name, language].items)
            for site in listed[:_SAMPLED_SITES]
            for language, name in self._names.items()
            if site.counts[language, _WRITTEN]
        ]
        rejected = [
            (name, self._tallies[language].examples()["reasons"])
            for language, name in self._names.items()
            if self._tallies[language].counts
        ]
        write_page(
            path,
            "harvest.html",
            title=title,
            facts=facts,
            columns=["all pages", f"pages in {self._tags[0]}", "pages in the other", *_STAGES[1:]],
            rows=rows,
            unlisted=len(self._sites) - len(listed),
            site_samples=samples,
            rejected=rejected,
        )

    @staticmethod
    def _yield_of(site: Site, language: int) -> list[int]:
        """Lists a site's count at each stage."""
        return [site.counts[language, stage] for stage in _STAGES]
