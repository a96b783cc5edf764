"""What `corpus harvest` takes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from labse_jax.errors import require
from labse_jax.jobs.corpus.options import require_extra
from labse_jax.jobs.filtering.options import FilterSettings
from labse_jax.jobs.flags import Flag
from labse_jax.jobs.shared_options import Encodings
from labse_jax.languages import canonical_language, region_of


@dataclass(frozen=True)
class HarvestOptions(FilterSettings):
    """Find the translated pages of crawled sites, and make clean sentence pairs of them."""

    inputs: Annotated[
        Sequence[str],
        Flag(
            "WARC files, mirrored sites or folders of documents; de=DIR names a language", "CRAWL"
        ),
    ]
    _: KW_ONLY
    languages: Annotated[
        Sequence[str], Flag("as en,de,ja: the first is paired with each of the others", "CODES")
    ]
    output: Annotated[str, Flag("a folder, which gets en-de.tsv, en-ja.tsv and a report", "DIR")]
    format: Annotated[Literal["tsv", "tmx", "parquet"], Flag("of the files of pairs")] = "tsv"
    encoding: Encodings = ()

    @property
    def tags(self) -> list[str]:
        """The codes of `--languages`, as the user wrote them."""
        return [tag.strip() for value in self.languages for tag in value.split(",") if tag.strip()]

    @property
    def report(self) -> str:
        """The path of the HTML report."""
        return f"{self.output.rstrip('/')}/report.html"

    def check(self) -> None:
        """Also requires two or more different languages, and the `corpus` extra."""
        super().check()
        distinct = {(canonical_language(tag), region_of(tag)) for tag in self.tags}
        require(
            len(distinct) == len(self.tags) > 1,
            "--languages needs two or more different codes, as en,de,ja",
        )
        require_extra("harvest")
