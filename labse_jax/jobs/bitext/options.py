"""The options and the result that `mine`, `score`, `align` and `corpus select` share."""

from dataclasses import dataclass
from typing import Annotated, Literal

from labse_jax.bitext.defaults import NEIGHBOURS, PROBES
from labse_jax.errors import require
from labse_jax.formats.reading import SKIP_HINT, Reading
from labse_jax.jobs.flags import Flag
from labse_jax.jobs.shared_options import BeamOptions, EncoderOptions, Encodings, SkipBadRows

MAX_NEIGHBOURS = 256

Facts = dict[str, int | str]
Margin = Annotated[
    Literal["absolute", "distance", "ratio"],
    Flag("absolute is the cosine; the others compare it with the neighbours'"),
]
Copies = Literal["keep", "flag", "drop"]
COPIES_HELP = "what becomes of untranslated copies; flag adds a column"


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """What a job on files takes, and one in memory does not."""

    output: Annotated[
        str,
        Flag("a .tsv, .csv, .jsonl, .parquet or .tmx file; two parallel ones, out.de,out.en; or -"),
    ]
    report: Annotated[str | None, Flag("the HTML report (default: OUTPUT.report.html)")] = None
    skip_bad_rows: SkipBadRows = False
    encoding: Encodings = ()

    def reading(self) -> Reading:
        return Reading(self.skip_bad_rows, self.encoding, SKIP_HINT)


@dataclass(frozen=True, kw_only=True)
class WorkOptions(BeamOptions, EncoderOptions):
    workdir: Annotated[
        str | None,
        Flag("keep vectors and indexes here for later runs (default: OUTPUT.work, until the end)"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ScreenOptions(WorkOptions):
    screen: Annotated[
        str | None,
        Flag("a fast model that reads everything, so that --model reads little", "STUDENT"),
    ] = None
    screen_share: Annotated[
        float | None,
        Flag(
            "how much of the text --model then reads (default: 0.1 to mine, 0.27 to filter)",
            "SHARE",
            0,
            1,
        ),
    ] = None
    screen_minutes: Annotated[
        float | None, Flag("or for about how long it reads, on this machine", "N", 0)
    ] = None

    def check_screen(self) -> None:
        budgets = sum(x is not None for x in (self.screen_share, self.screen_minutes))
        require(self.screen or not budgets, "--screen_share and --screen_minutes need --screen")
        require(budgets < 2, "give --screen_share or --screen_minutes, not both")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    neighbours: Annotated[int, Flag("how many a margin looks at", "K", 1, MAX_NEIGHBOURS)] = (
        NEIGHBOURS
    )
    search: Annotated[
        Literal["auto", "exact", "approximate"],
        Flag("auto is exact up to about 100,000 by 100,000 sentences"),
    ] = "auto"
    probes: Annotated[
        int, Flag("lists that an approximate search looks in: more find more", low=1)
    ] = PROBES


@dataclass(frozen=True)
class WrittenPairs:
    """`facts` are the counts that the command prints, by their labels."""

    outputs: tuple[str, ...]
    report: str | None
    rows: int
    facts: Facts

    def __str__(self) -> str:
        shown = {label: f"{x:,}" if isinstance(x, int) else x for label, x in self.facts.items()}
        width = max(len(label) + len(value) for label, value in shown.items()) + 2
        return "\n".join(label + x.rjust(width - len(label)) for label, x in shown.items())
