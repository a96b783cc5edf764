"""The options and the results of `corpus clean`, `corpus classifier` and `corpus stats`."""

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

_EXTRA_MODULES = ("apache_beam", "brotli", "mwparserfromhell", "selectolax", "w3lib", "warcio")


def require_extra(subcommand: str) -> None:
    """Checks that the libraries of the `corpus` extra are installed, without importing them."""
    require(
        all(map(importlib.util.find_spec, _EXTRA_MODULES)),
        f"corpus {subcommand} needs libraries that come with labse-jax's [corpus] extra",
    )


@dataclass(frozen=True)
class CleanedCorpus:
    """The result of `corpus clean`.

    Attributes:
        output: The corpus's folder.
        languages: A row for each language, with its sentences and its share of characters kept.
        documents: How many documents were read.
        damaged: How many records could not be read.
        unsure: How many sentences were set apart because their language is unsure.
        classified: Whether a quality classifier was given.
        left_out: What the readers of documents skipped, counted by kind.
    """

    output: str
    languages: list[dict[str, Any]]
    documents: int
    damaged: int
    unsure: int
    classified: bool
    left_out: dict[str, int]

    @property
    def failure(self) -> str | None:
        """Why the command is to exit with an error: if no document could be read."""
        return None if self.documents else "the inputs hold no document that can be read"

    def __str__(self) -> str:
        """Formats the table of languages and the counts for a terminal."""
        lines = [
            plain_table(self.languages) if self.languages else "No sentence was kept.",
            "",
            f"{self.documents:,} document(s) read, {self.damaged:,} damaged record(s) skipped.",
        ]
        for kind, count in self.left_out.items():
            lines.append(f"Left out of documents: {kind}: {count:,}")
        if self.unsure:
            lines.append(
                f"{self.unsure:,} sentence(s) whose language is unsure are set apart in "
                f"{self.output}/_unsure."
            )
        if not self.classified:
            lines.append("The quality classifier was skipped: there is no --classifier.")
        lines.append(f"{self.output}/report.html shows what each rule removed.")
        return "\n".join(lines)


@dataclass(frozen=True)
class CleanOptions(Options[CleanedCorpus]):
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
    classifier: Annotated[
        str | None, Flag("a quality classifier, from corpus classifier", "FILE")
    ] = None
    encoding: Encodings = ()
    gin_file: Annotated[Sequence[str], Flag("a gin file with Cleaning settings", "F")] = ()
    gin_bindings: GinBindings = ()
    processes: Annotated[int, Flag("how many local processes clean inputs", low=1)] = (
        os.cpu_count() or 1
    )
    beam_options: BeamFlags = ""

    def check(self) -> None:
        """Refuses to start without the `corpus` extra."""
        require_extra("clean")


@dataclass(frozen=True)
class TrainedClassifier:
    """The result of `corpus classifier`.

    Attributes:
        sites: How many web sites the examples came from.
        languages: The languages that the classifier will judge.
        held_out: Its cross-validated scores: on all sentences, and on those that pass the line
            rules. `main` stands for main content, and `around` for the boilerplate around it.
    """

    sites: int
    languages: list[str]
    held_out: list[dict[str, Any]]

    def as_json(self) -> Any:
        """Returns all attributes, for `--json`."""
        return vars(self)

    def __str__(self) -> str:
        """Formats the languages and the cross-validated scores for a terminal."""
        if self.held_out[0]["auc"] is None:
            measured = "There are too few sites to hold one out, so it has not been measured."
        else:
            measured = f"\n{plain_table(self.held_out)}\n"
        return (
            f"Learnt from {self.sites:,} site(s). It judges: {', '.join(self.languages)}\n"
            f"{measured}\n"
            "The labels come from the pages' structure, not from anyone's judgement of the text."
        )


@dataclass(frozen=True)
class ClassifierOptions(Options[TrainedClassifier]):
    """Learn a quality classifier from web pages. It needs no labels."""

    inputs: Annotated[Sequence[str], Flag("WARC or HTML files, or folders", "INPUT")]
    _: KW_ONLY
    output: Annotated[str, Flag("the classifier's file, as quality.safetensors", "FILE")]
    max_pages: Annotated[int, Flag("how many pages to read, equally from each input", low=1)] = (
        100_000
    )

    def check(self) -> None:
        """Refuses to start without the `corpus` extra."""
        require_extra("classifier")


@dataclass(frozen=True, kw_only=True)
class CountOptions(TextOptions, Options[Table]):
    """Count sentences and pairs by language."""

    plot: Plot = None
