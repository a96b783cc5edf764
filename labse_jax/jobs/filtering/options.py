"""What `filter` takes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from labse_jax.bitext.defaults import RULES, Rule
from labse_jax.errors import require
from labse_jax.jobs.bitext.options import (
    Excluded,
    FullDepth,
    OutputOptions,
    ScreenOptions,
    WrittenPairs,
)
from labse_jax.jobs.flags import Flag, Options


@dataclass(frozen=True, kw_only=True)
class FilterSettings(ScreenOptions, Options[WrittenPairs]):
    """Which pairs are kept, in a file or in memory."""

    without: Annotated[
        Sequence[Rule], Flag(f"a rule to switch off, of {', '.join(RULES)}", "RULE")
    ] = ()
    threshold: Annotated[
        float | None, Flag("the lowest score to keep, in place of the model's own", "P", 0, 1)
    ] = None
    top_fraction: Annotated[
        float | None, Flag("keep the best rows, up to this share of all", "SHARE", 0, 1)
    ] = None
    max_words: Annotated[
        int | None, Flag("keep the best rows, up to this many words on the first side", "N", 1)
    ] = None
    drop_near_duplicates: Annotated[
        bool, Flag("keep only the first of the rows that differ in numbers or a few letters")
    ] = False
    full_depth: FullDepth = False

    def check(self) -> None:
        """Refuses screening flags that do not go together."""
        self.check_screen()


@dataclass(frozen=True)
class FilterOptions(FilterSettings, OutputOptions):
    """Keep the good pairs of a crawled corpus, unchanged, and say why each other row went."""

    pairs: Annotated[Sequence[str], Flag("as en-de=pairs.tsv, en-de=a.en,a.de or a.tmx", "PAIRS")]
    _: KW_ONLY
    rejected: Annotated[
        str | None, Flag("write the other pairs here, each with its score and reason", "FILE")
    ] = None
    scores: Annotated[
        str | None, Flag("write a score, a tab and a reason for every row", "FILE")
    ] = None
    exclude: Excluded = ()
    rated: Annotated[
        str | None, Flag("refit to pairs that you have rated good or bad", "PAIRS")
    ] = None
    target_precision: Annotated[
        float | None,
        Flag("with --rated: how many kept pairs must be good (default: best F)", "SHARE", 0.01, 1),
    ] = None

    def check(self) -> None:
        """Also refuses `--target_precision` without ratings, or beside a threshold."""
        super().check()
        require(self.rated or not self.target_precision, "--target_precision needs --rated")
        require(
            self.threshold is None or not self.target_precision,
            "--target_precision finds the --threshold; give one",
        )
