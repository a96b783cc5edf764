"""The options and the result of `embed`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import EncoderOptions, Encodings

InputLines = Annotated[
    str, Flag("a sentence on each line, a table's column, as a.csv or a.tsv:2, or -", "INPUT")
]


@dataclass(frozen=True)
class EmbeddedFile:
    """The result of `embed`.

    Attributes:
        output: The file of vectors.
        rows: Its number of rows, one for each line of the input.
        dimension: Its number of columns.
        truncated: How many lines were cut to the model's length.
        unreadable: How many lines are mostly in characters that the model does not know.
    """

    output: str
    rows: int
    dimension: int
    truncated: int
    unreadable: int

    def __str__(self) -> str:
        """Returns nothing to print, since standard output may hold the vectors."""
        return ""


@dataclass(frozen=True)
class EmbedOptions(EncoderOptions, Options[EmbeddedFile]):
    """Embed a text file: row i of the output is line i. The same command again resumes it."""

    input: InputLines
    _: KW_ONLY
    output: Annotated[
        str, Flag("a .npy file, or - for the same; any other name gets LASER's raw rows")
    ]
    encoding: Encodings = ()
    dtype: Annotated[Literal["float32", "float16"], Flag("how the numbers are stored")] = "float32"
