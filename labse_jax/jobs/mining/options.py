"""What `mine` takes."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from labse_jax.bitext.defaults import MARGIN, THRESHOLDS
from labse_jax.errors import require
from labse_jax.jobs.bitext.options import (
    COPIES_HELP,
    Copies,
    FullDepth,
    Margin,
    OutputOptions,
    ScreenOptions,
    SearchOptions,
    WrittenPairs,
)
from labse_jax.jobs.flags import Flag, Options

Retrieval = Literal["fwd", "bwd", "intersect", "max"]
_SIDE = "sentences, as de=text.txt or de=FOLDER, or a file of vectors alone"
_THRESHOLDS = ", ".join(f"{THRESHOLDS[margin]} for {margin}" for margin in ("absolute", "ratio"))


@dataclass(frozen=True, kw_only=True)
class MineSettings(SearchOptions, ScreenOptions, Options[WrittenPairs]):
    """Which pairs are found, in files or in memory."""

    margin: Margin = MARGIN
    retrieval: Annotated[
        Retrieval,
        Flag("each source's best, each target's, the mutual ones, or both made one-to-one"),
    ] = "max"
    threshold: Annotated[
        float | Literal["auto"] | None,
        Flag(f"the lowest score to write, or auto to estimate it (default: auto; {_THRESHOLDS})"),
    ] = None
    target_precision: Annotated[
        float | None,
        Flag("how many written pairs must be right (default: the best F)", "SHARE", 0.01, 1),
    ] = None
    copies: Annotated[Copies, Flag(COPIES_HELP)] = "keep"
    full_depth: FullDepth = False

    @property
    def estimates_threshold(self) -> bool:
        """Whether the threshold is to be estimated: if asked for, and with the default margin."""
        if isinstance(self.threshold, float):
            return False
        return bool(self.threshold or self.target_precision) or self.margin == MARGIN

    def check(self) -> None:
        """Refuses conflicting screening flags, and a threshold beside `--target_precision`."""
        self.check_screen()
        require(
            not (self.target_precision and isinstance(self.threshold, float)),
            "--target_precision finds the --threshold; give one",
        )


@dataclass(frozen=True)
class MineOptions(MineSettings, OutputOptions):
    """Find the translations in two collections of sentences. The same command again resumes it."""

    source: Annotated[str, Flag(_SIDE, "SOURCE")]
    target: Annotated[str, Flag(_SIDE, "TARGET")]
    _: KW_ONLY
    ids: Annotated[bool, Flag("add each side's ids, or line numbers, as two columns")] = False
    rated: Annotated[
        str | None,
        Flag("find the threshold from mined pairs that you have rated good or bad", "PAIRS"),
    ] = None
    source_vectors: Annotated[
        str | None, Flag("a ready vector for each line of SOURCE: .npy or LASER's raw rows", "FILE")
    ] = None
    target_vectors: Annotated[str | None, Flag("the same for TARGET", "FILE")] = None
    dimension: Annotated[int | None, Flag("the width of raw rows", low=1)] = None
    dtype: Annotated[
        Literal["float32", "float16"] | None, Flag("their type, if there is no text to tell by")
    ] = None

    def check(self) -> None:
        """Also refuses a threshold beside `--rated`."""
        super().check()
        require(not self.rated or self.threshold is None, "--rated finds the --threshold; give one")
