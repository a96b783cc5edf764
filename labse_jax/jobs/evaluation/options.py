"""The options and the result of `eval`."""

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
    """The result of `eval`.

    Attributes:
        model: The model's name.
        benchmark: The benchmark's name.
        metric: The column that holds the main score.
        title: A line that says what was measured.
        tables: Rows by the table's name. A row's first entry is its label, and its `paper` is the
            LaBSE paper's figure.
        notes: What a reader should know, such as where the data is not the paper's.
        errors: For `pairs`, every wrong retrieval: `model`, `query`, `expected` and `retrieved`.
    """

    model: str
    benchmark: str
    metric: str
    title: str
    tables: dict[str, list[dict[str, Any]]]
    notes: list[str]
    errors: list[dict[str, str]] = field(default_factory=list, repr=False)

    def as_json(self) -> Any:
        """Returns all attributes, for `--json`."""
        return vars(self)

    def __str__(self) -> str:
        """Formats the title, the tables, the notes and each model's first errors for a terminal."""
        paragraphs = [self.title]
        for name, rows in self.tables.items():
            paragraphs.append(f"{name.capitalize()}\n{plain_table(rows)}")
        if self.notes:
            paragraphs.append("\n".join(self.notes))
        for model in dict.fromkeys(error["model"] for error in self.errors):
            paragraphs.append(f"The first errors of {printable(model)} (--json has them all)")
            errors = [error for error in self.errors if error["model"] == model]
            paragraphs += map(_format_error, errors[:_SHOWN_ERRORS])
        return "\n\n".join(paragraphs)


def _format_error(error: dict[str, str]) -> str:
    """Formats one wrong retrieval as three lines: the query, what was expected and what came."""
    keys = ("query", "expected", "retrieved")
    return "\n".join(f"  {key:10}{printable(error[key])}" for key in keys)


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
        """Refuses the options that the chosen benchmark does not take."""
        require(
            self.benchmark == "qe" or not (self.split or self.match_words),
            "--split and --match_words are for qe",
        )
        max_other_models = 1 if self.benchmark == "qe" else 0
        require(
            self.benchmark == "pairs" or len(self.against or ()) <= max_other_models,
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
