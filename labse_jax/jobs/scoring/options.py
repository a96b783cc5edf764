"""What `score` takes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from labse_jax.errors import require
from labse_jax.jobs.bitext.options import (
    COPIES_HELP,
    Copies,
    Margin,
    OutputOptions,
    SearchOptions,
    WorkOptions,
    WrittenPairs,
)
from labse_jax.jobs.flags import Flag, Options

# The share of good pairs at which the LaBSE paper sets its threshold.
TARGET_PRECISION = 0.8
TopFraction = Annotated[
    float | None, Flag("keep this share of each language pair's rows", "SHARE", 0, 1)
]
MaxPerLanguage = Annotated[
    int | None, Flag("keep at most this many rows of each language pair", "N", 1)
]


@dataclass(frozen=True)
class SelectionOptions(OutputOptions, Options[WrittenPairs]):
    """Which scored rows are written."""

    pairs: Annotated[Sequence[str], Flag("as en-de=pairs.tsv, en-de=a.en,a.de or a.tmx", "PAIRS")]
    _: KW_ONLY
    copies: Annotated[
        Copies | None, Flag(f"{COPIES_HELP} (default: drop when filtering, else keep)")
    ] = None
    keep_columns: Annotated[bool, Flag("write each row's other columns after the pair")] = False
    threshold: Annotated[float | None, Flag("the lowest score to keep")] = None
    rated: Annotated[
        str | None, Flag("find the threshold from pairs that you have rated good or bad", "PAIRS")
    ] = None
    target_precision: Annotated[
        float | None,
        Flag(
            f"with --rated: how many of the kept pairs must be good (default: {TARGET_PRECISION})",
            *("SHARE", 0.01, 1),
        ),
    ] = None
    top_fraction: TopFraction = None
    max_per_language: MaxPerLanguage = None

    @property
    def filters(self) -> bool:
        """Whether any flag asks to keep only the better rows."""
        limits = self.rated, self.threshold, self.top_fraction, self.max_per_language
        return any(limit is not None for limit in limits)

    @property
    def drops_copies(self) -> bool:
        """Whether untranslated copies are left out: if asked, and by default when filtering."""
        return self.copies == "drop" or (self.copies is None and self.filters)

    def check(self) -> None:
        """Refuses `--target_precision` without ratings, and a threshold beside them."""
        require(self.rated or not self.target_precision, "--target_precision needs --rated")
        require(not self.rated or self.threshold is None, "--rated finds the --threshold; give one")


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(SearchOptions, WorkOptions, Options[WrittenPairs]):
    """How a pair is scored, in a file or in memory."""

    margin: Margin = "absolute"
    match_words: Annotated[
        bool, Flag("rate the second side as a translation of the first, by their words too")
    ] = False

    def check(self) -> None:
        """Refuses a margin beside `--match_words`."""
        require(
            self.margin == "absolute" or not self.match_words, "--match_words takes no --margin"
        )


@dataclass(frozen=True)
class ScoreOptions(SelectionOptions, ScoreSettings):
    """Score sentence pairs, and filter them if asked. The same command again resumes it."""

    def check(self) -> None:
        """Runs the checks of both the scoring and the selection flags."""
        SelectionOptions.check(self)
        ScoreSettings.check(self)
