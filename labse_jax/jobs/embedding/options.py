"""What `embed` takes and gives."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import EncoderOptions, Encodings

InputLines = Annotated[
    str, Flag("a sentence on each line, a table's column, as a.csv or a.tsv:2, or -", "INPUT")
]


@dataclass(frozen=True)
class Embedded:
    output: str
    rows: int
    dimension: int
    truncated: int
    unreadable: int

    def __str__(self) -> str:
        return ""


@dataclass(frozen=True)
class EmbedOptions(EncoderOptions, Options[Embedded]):
    """Embed a text file: row i of the output is line i. The same command again resumes it."""

    input: InputLines
    _: KW_ONLY
    output: Annotated[
        str, Flag("a .npy file, or - for the same; any other name gets LASER's raw rows")
    ]
    encoding: Encodings = ()
    dtype: Annotated[Literal["float32", "float16"], Flag("how the numbers are stored")] = "float32"
