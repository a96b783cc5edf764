"""The options of `translate`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from labse_jax.jobs.embedding.options import InputLines
from labse_jax.jobs.flags import Flag, Options
from labse_jax.jobs.shared_options import Encodings, Precision, Table


@dataclass(frozen=True)
class TranslateOptions(Options[Table]):
    """Translate a text file: line i of the output translates line i."""

    input: InputLines
    _: KW_ONLY
    model: Annotated[str, Flag("a translation model's folder")]
    output: Annotated[str, Flag("a text file, perhaps .gz, .bz2 or .xz")]
    references: Annotated[
        Sequence[str], Flag("report BLEU and chrF against these translations; repeatable", "FILE")
    ] = ()
    beams: Annotated[
        int, Flag("the beam size: hypotheses to keep for each sentence", low=1, high=64)
    ] = 4
    length_penalty: Annotated[float, Flag("higher favours longer translations", low=0, high=5)] = (
        1.0
    )
    precision: Precision = "auto"
    encoding: Encodings = ()
