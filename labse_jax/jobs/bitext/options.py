"""The options and the result that `mine`, `score`, `align` and `corpus select` share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from labse_jax.bitext.defaults import NEIGHBOURS, PROBES
from labse_jax.errors import require
from labse_jax.formats.reading import SKIP_HINT, Reading
from labse_jax.jobs.flags import Flag
from labse_jax.jobs.shared_options import BeamOptions, EncoderOptions, Encodings, SkipBadRows

MAX_NEIGHBOURS = 256

Facts = dict[str, int | str]
MarginName = Literal["absolute", "distance", "ratio"]
SearchMethod = Literal["auto", "exact", "approximate"]
Margin = Annotated[
    MarginName,
    Flag("absolute is the cosine; the others compare it with the neighbours'"),
]
Copies = Literal["keep", "flag", "drop"]
COPIES_HELP = "what becomes of untranslated copies; flag adds a column"
Excluded = Annotated[
    Sequence[str],
    Flag("remove rows that copy, nearly copy or translate this test set; repeatable", "TEXT"),
]
FullDepth = Annotated[
    bool, Flag("run all text through every layer, where by default easy cases stop early")
]


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """How files of pairs or sentences are read."""

    skip_bad_rows: SkipBadRows = False
    encoding: Encodings = ()

    def reading(self) -> Reading:
        """Returns how the inputs are to be read, with fresh counts."""
        return Reading(self.skip_bad_rows, self.encoding, SKIP_HINT)


@dataclass(frozen=True, kw_only=True)
class OutputOptions(ReadingOptions):
    """What a job on files takes, and one in memory does not."""

    output: Annotated[
        str,
        Flag("a .tsv, .csv, .jsonl, .parquet or .tmx file; two parallel ones, out.de,out.en; or -"),
    ]
    report: Annotated[str | None, Flag("the HTML report (default: OUTPUT.report.html)")] = None


@dataclass(frozen=True, kw_only=True)
class WorkOptions(BeamOptions, EncoderOptions):
    """The model, the work directory, and where tasks run."""

    workdir: Annotated[
        str | None,
        Flag("keep vectors and indexes here for later runs (default: OUTPUT.work, until the end)"),
    ] = None

    def advice_if_slow(self) -> str:
        """Says how to save time, for a run that will take hours."""
        return ""


@dataclass(frozen=True, kw_only=True)
class ScreenOptions(WorkOptions):
    """A student that encodes all the text, so that the model, its teacher, encodes little."""

    ALLOWS_INT8 = True

    screen: Annotated[
        str | None,
        Flag(
            "a fast model that encodes everything, so that --model encodes little; "
            "auto makes one from the input",
            "STUDENT",
        ),
    ] = None
    screen_share: Annotated[
        float | None,
        Flag(
            "how much of the text --model encodes (default: as pays to mine, 0.27 to filter)",
            "SHARE",
            0,
            1,
        ),
    ] = None
    screen_minutes: Annotated[
        float | None, Flag("or for about how many minutes it encodes, on this machine", "N", 0)
    ] = None

    @property
    def makes_student(self) -> bool:
        """Whether the student is to be made from the input. A folder of that name is `./auto`."""
        return self.screen == "auto"

    def advice_if_slow(self) -> str:
        """Names `--screen auto`, unless the run is screened already."""
        return (
            "" if self.screen else "With --screen auto, the model encodes only a part of the text."
        )

    def check_screen(self) -> None:
        """Refuses a budget without a student, and two budgets."""
        budgets = [x for x in (self.screen_share, self.screen_minutes) if x is not None]
        require(self.screen or not budgets, "--screen_share and --screen_minutes need --screen")
        require(len(budgets) < 2, "give --screen_share or --screen_minutes, not both")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The nearest-neighbour search behind a margin score."""

    neighbours: Annotated[
        int, Flag("the k nearest neighbours of a margin", "K", 1, MAX_NEIGHBOURS)
    ] = NEIGHBOURS
    search: Annotated[
        SearchMethod,
        Flag("auto is exact up to about 100,000 by 100,000 sentences"),
    ] = "auto"
    probes: Annotated[int, Flag("inverted lists that an approximate search visits", low=1)] = PROBES


@dataclass(frozen=True)
class WrittenPairs:
    """The result of `mine`, `score`, `filter`, `align`, and `corpus select`, `harvest` and `split`.

    Attributes:
        outputs: The paths of the files that hold the pairs.
        report: The path of the HTML report, if one was written.
        rows: The number of rows written.
        facts: The counts that the command prints, by their labels.
    """

    outputs: tuple[str, ...]
    report: str | None
    rows: int
    facts: Facts

    def __str__(self) -> str:
        """Lays the facts out in two columns."""
        shown = {label: f"{x:,}" if isinstance(x, int) else x for label, x in self.facts.items()}
        width = max(len(label) + len(value) for label, value in shown.items()) + 2
        return "\n".join(label + x.rjust(width - len(label)) for label, x in shown.items())
