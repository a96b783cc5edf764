"""Options that several jobs take."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Union

from labse_jax.display.tables import plain_table
from labse_jax.jobs.flags import Flag
from labse_jax.model_folders.hub import DEFAULT_MODEL

if TYPE_CHECKING:
    from labse_jax.inference.sentence_encoder import SentenceEncoder
    from labse_jax.inference.text_embedder import TextEmbedder
    from labse_jax.tasks.beam import Beam

_AUTO = Flag("auto is bfloat16 on hardware that multiplies it natively")
_MODEL = Flag("a model folder or a Hugging Face name")

ModelName = Annotated[str, _MODEL]
Precision = Annotated[Literal["auto", "float32", "bfloat16"], _AUTO]
EncoderPrecision = Annotated[
    Literal["auto", "float32", "bfloat16", "int8"],
    Flag("auto is the fastest on this hardware that keeps the job's quality"),
]
GinBindings = Annotated[
    Sequence[str],
    Flag("a setting that overrides the gin file, as 'Section.name = 5000'; repeatable", "B"),
]
BeamFlags = Annotated[
    str,
    Flag("Beam's own flags, as --beam_options='--runner=DataflowRunner --project=...'", "FLAGS"),
]
Plot = Annotated[str | None, Flag("also draw the result: .png, .svg or .pdf", "FILE")]
SkipBadRows = Annotated[
    bool, Flag("count and skip rows that cannot be used, instead of stopping at the first")
]
Encodings = Annotated[
    Sequence[str],
    Flag("of text that is not UTF-8 or UTF-16, as cp1250, or FILE=cp1250 for some files", "NAME"),
]


@dataclass(frozen=True, kw_only=True)
class EncoderOptions:
    """Which sentence encoder a job uses, and how."""

    # Whether `auto` may be int8: in the jobs whose quality was measured to stay the same with it.
    ALLOWS_INT8: ClassVar[bool] = False

    model: Annotated[Union[str, os.PathLike[str], "SentenceEncoder"], _MODEL] = DEFAULT_MODEL
    precision: EncoderPrecision = "auto"
    prompt: Annotated[str | None, Flag("text to put before every sentence, as 'query: '")] = None
    exact_tokens: Annotated[
        bool, Flag("the reference tokenizer's ids, even where it loses a long or accented word")
    ] = False

    def embedder(self) -> "TextEmbedder":
        """Loads the model, or takes the one that was given already loaded."""
        from labse_jax.hardware.processors import resolve_precision
        from labse_jax.inference.sentence_encoder import embedder_of

        precision = resolve_precision(self.precision, self.ALLOWS_INT8)
        return embedder_of(self.model, precision, self.prompt, self.exact_tokens)


@dataclass(frozen=True, kw_only=True)
class BeamOptions:
    """Whether tasks run on Apache Beam."""

    beam: Annotated[bool, Flag("work in local Apache Beam processes")] = False
    beam_options: BeamFlags = ""

    def runner(self, processes: int = os.cpu_count() or 1) -> "Beam | None":
        """Returns the Beam runner if one was asked for. A local one has this many processes."""
        from labse_jax.tasks.beam import Beam

        return Beam(self.beam_options, processes) if self.beam or self.beam_options else None


@dataclass(frozen=True, kw_only=True)
class GinOptions:
    """The settings of a training run."""

    gin_file: Annotated[
        Sequence[str],
        Flag("a path, or a shipped name such as demo.gin, cpu_small.gin or finetune.gin", "F"),
    ]
    gin_bindings: GinBindings = ()
    init: Annotated[str | None, Flag("start from this model and its vocabulary", "MODEL")] = None


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    """Parallel and monolingual text, and how it is read."""

    pairs: Annotated[
        Sequence[str],
        Flag("parallel text, as en-de=pairs.tsv or en-de=corpus.en,corpus.de; repeatable", "P"),
    ] = ()
    mono: Annotated[
        Sequence[str],
        Flag("monolingual text, as de=text.txt, or a folder from corpus clean; repeatable", "P"),
    ] = ()
    skip_bad_rows: SkipBadRows = False
    encoding: Encodings = ()


@dataclass(frozen=True)
class Table:
    """The result of a job that measures something."""

    rows: list[dict[str, Any]]

    def as_json(self) -> Any:
        """Returns the rows, for `--json`."""
        return self.rows

    def __str__(self) -> str:
        return plain_table(self.rows) if self.rows else ""
