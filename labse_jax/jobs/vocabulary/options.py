"""The options and the results of the `vocab` commands."""

from dataclasses import dataclass
from typing import Annotated

from labse_jax.errors import require
from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import BeamOptions, ModelName, Table, TextOptions
from labse_jax.model_folders.hub import DEFAULT_MODEL


@dataclass(frozen=True)
class WrittenVocabulary:
    """The tokenizer or model that was written to `output`, and its number of subwords."""

    output: str
    pieces: int

    def __str__(self) -> str:
        """Returns nothing to print, since the log has said what was written."""
        return ""


@dataclass(frozen=True, kw_only=True)
class LearnOptions(BeamOptions, TextOptions, Options[WrittenVocabulary]):
    """Learn a cased WordPiece vocabulary."""

    output: Annotated[str, Flag("the tokenizer.json to write")]
    size: Annotated[int, Flag("most subwords")] = 32000
    smoothing: Annotated[float, Flag("the exponent on each language's share; 1 is none")] = 0.3

    def check(self) -> None:
        """Requires the size and the smoothing exponent to be in range."""
        require(self.size >= 16, "--size must be at least 16")
        require(0 <= self.smoothing <= 1, "--smoothing must be from 0 to 1")


@dataclass(frozen=True, kw_only=True)
class MeasureOptions(TextOptions, Options[Table]):
    """Measure the unknown-token rate, token length and sentence length of each language."""

    model: ModelName = DEFAULT_MODEL


@dataclass(frozen=True, kw_only=True)
class TrimOptions(TextOptions, Options[WrittenVocabulary]):
    """Keep only those of a model's subwords that the text needs."""

    output: Annotated[str, Flag("a new folder for the model")]
    model: ModelName = DEFAULT_MODEL


@dataclass(frozen=True, kw_only=True)
class ExtendOptions(TrimOptions):
    """Add subwords for the text's language or script to a model."""

    size: Annotated[int, Flag("most subwords to add")] = 8000

    def check(self) -> None:
        """Requires a positive size."""
        require(self.size > 0, "--size must be at least 1")
