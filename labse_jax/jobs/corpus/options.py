"""What `corpus clean`, `classifier` and `stats` take and give."""

import importlib.util
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from labse_jax.display.tables import plain_table
from labse_jax.errors import require
from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import (
    BeamFlags,
    Encodings,
    GinBindings,
    Plot,
    Table,
    TextOptions,
)

_EXTRA = ("apache_beam", "brotli", "mwparserfromhell", "selectolax", "w3lib", "warcio")


def _require_extra(action: str) -> None:
    require(
        all(map(importlib.util.find_spec, _EXTRA)),
        f"corpus {action} needs libraries that come with labse-jax's [corpus] extra",
    )


@dataclass(frozen=True)
class Cleaned:
    """`languages` has a row of counts for each. `unsure` counts the sentences set apart."""

    output: str
    languages: list[dict[str, Any]]
    documents: int
    damaged: int
    unsure: int
    classified: bool
    left_out: dict[str, int]

    @property
    def failure(self) -> str | None:
        return None if self.documents else "the inputs hold no document that can be read"

    def __str__(self) -> str:
        lines = [
            plain_table(self.languages) if self.languages else "No sentence was kept.",
            f"\n{self.documents:,} document(s) read, {self.damaged:,} damaged record(s) skipped.",
            *(f"Left out of documents: {kind}: {n:,}" for kind, n in self.left_out.items()),
            f"{self.unsure:,} sentence(s) whose language is unsure are set apart in "
            f"{self.output}/_unsure." * bool(self.unsure),
            "The quality classifier was skipped: there is no --classifier." * (not self.classified),
            f"{self.output}/report.html shows what each rule removed.",
        ]
        return "\n".join(filter(None, lines))


@dataclass(frozen=True)
class CleanOptions(Options[Cleaned]):
    """Dumps in, clean sentences by language out. The same command resumes it."""

    inputs: Annotated[
        Sequence[str],
        Flag(
            "files or folders of WARC, WET, Wikipedia XML, WikiExtractor's output, HTML or text; "
            "kab=INPUT names the language",
            "INPUT",
        ),
    ]
    _: KW_ONLY
    output: Annotated[str, Flag("a folder or gs://", "DIR")]
    classifier: Annotated[str | None, Flag("what corpus classifier has written", "FILE")] = None
    encoding: Encodings = ()
    gin_file: Annotated[Sequence[str], Flag("settings", "F")] = ()
    gin_bindings: GinBindings = ()
    processes: Annotated[int, Flag("how many inputs are cleaned here at once", low=1)] = (
        os.cpu_count() or 1
    )
    beam_options: BeamFlags = ""

    def check(self) -> None:
        _require_extra("clean")


@dataclass(frozen=True)
class Learnt:
    sites: int
    languages: list[str]
    held_out: list[dict[str, Any]]

    def as_json(self) -> Any:
        return vars(self)

    def __str__(self) -> str:
        measured = f"\n{plain_table(self.held_out)}\n"
        if self.held_out[0]["auc"] is None:
            measured = "There are too few sites to hold one out, so it has not been measured."
        return (
            f"Learnt from {self.sites:,} site(s). It judges: {', '.join(self.languages)}\n"
            f"{measured}\n"
            "The labels come from the pages' structure, not from anyone's judgement of the text."
        )


@dataclass(frozen=True)
class ClassifierOptions(Options[Learnt]):
    """Learn a quality classifier from web pages. It needs no labels."""

    inputs: Annotated[Sequence[str], Flag("WARC or HTML files, or folders", "INPUT")]
    _: KW_ONLY
    output: Annotated[str, Flag("as quality.safetensors", "FILE")]
    max_pages: Annotated[int, Flag("how many to read, shared equally by the inputs", low=1)] = (
        100_000
    )

    def check(self) -> None:
        _require_extra("classifier")


@dataclass(frozen=True, kw_only=True)
class CountOptions(TextOptions, Options[Table]):
    """Count sentences and pairs by language."""

    plot: Plot = None
