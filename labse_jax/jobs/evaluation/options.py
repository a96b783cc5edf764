"""What `eval` takes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, Literal

from labse_jax.display.tables import plain_table, printable
from labse_jax.errors import require
from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import (
    EncoderOptions,
    EncoderPrecision,
    Encodings,
    Plot,
    SkipBadRows,
)

_SHOWN_ERRORS = 5


@dataclass(frozen=True)
class Evaluated:
    """Named tables of rows. A row's first entry is its label, and `paper` is a published figure."""

    model: str
    benchmark: str
    metric: str
    title: str
    tables: dict[str, list[dict[str, Any]]]
    notes: list[str]
    errors: list[dict[str, str]] = field(default_factory=list, repr=False)

    def as_json(self) -> Any:
        return vars(self)

    def __str__(self) -> str:
        tables = (f"{name.capitalize()}\n{plain_table(rows)}" for name, rows in self.tables.items())
        parts = [self.title, *tables, "\n".join(self.notes)]
        for model in dict.fromkeys(error["model"] for error in self.errors):
            parts.append(f"The first errors of {printable(model)} (--json has them all)")
            for error in [x for x in self.errors if x["model"] == model][:_SHOWN_ERRORS]:
                lines = ("query", "expected", "retrieved")
                parts.append("\n".join(f"  {key:10}{printable(error[key])}" for key in lines))
        return "\n\n".join(filter(None, parts))


@dataclass(frozen=True)
class EvaluateOptions(EncoderOptions, Options[Evaluated]):
    """Score a model on one of the paper's benchmarks, or on your own pairs."""

    benchmark: Annotated[Literal["tatoeba", "bucc", "un", "sts", "qe", "pairs"], Flag("which one")]
    _: KW_ONLY
    data: Annotated[str, Flag("the folder with the publisher's files; for pairs, as en-de=dev.tsv")]
    # Rounding flips a near tie now and then, and a score should not depend on the hardware.
    precision: EncoderPrecision = "float32"
    languages: Annotated[
        Sequence[str],
        Flag("only these, as de,fr; Tatoeba also takes the groups 14, 36, 82 and zero-shot"),
    ] = ()
    split: Annotated[Literal["dev", "test"] | None, Flag("for qe (default: test)")] = None
    against: Annotated[
        Sequence[str] | None,
        Flag("a model to compare with: one for qe, any number for pairs", "MODEL"),
    ] = None
    match_words: Annotated[bool, Flag("for qe: rate as score --match_words does")] = False
    skip_bad_rows: SkipBadRows = False
    encoding: Encodings = ()
    plot: Plot = None

    def check(self) -> None:
        require(
            self.benchmark == "qe" or not (self.split or self.match_words),
            "--split and --match_words are for qe",
        )
        require(
            self.benchmark == "pairs" or len(self.against or ()) <= (self.benchmark == "qe"),
            "--against is for qe, which takes one model, and for pairs",
        )
        require(
            self.benchmark == "pairs" or not (self.skip_bad_rows or self.encoding),
            "--skip_bad_rows and --encoding are for pairs",
        )
        require(
            self.benchmark != "pairs" or not self.languages,
            "pairs takes its languages with the file, as --data en-de=FILE",
        )
