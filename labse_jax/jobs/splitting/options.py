"""What `corpus split` takes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from labse_jax.errors import require
from labse_jax.jobs.bitext.options import Excluded, ReadingOptions, WorkOptions, WrittenPairs
from labse_jax.jobs.flags import Flag, Options

# The held-out rows, and several times as many candidates, are in memory.
MAX_HELD_OUT = 100_000


@dataclass(frozen=True)
class SplitOptions(WorkOptions, ReadingOptions, Options[WrittenPairs]):
    """Split pairs into train, dev and test parts that share no near duplicate."""

    ALLOWS_INT8 = True

    pairs: Annotated[Sequence[str], Flag("as en-de=pairs.tsv, en-de=a.en,a.de or a.tmx", "PAIRS")]
    _: KW_ONLY
    output: Annotated[str, Flag("a folder, which gets train.tsv, dev.tsv and test.tsv", "DIR")]
    dev: Annotated[int, Flag("dev rows for each language pair", "N", 0, MAX_HELD_OUT)] = 1000
    test: Annotated[int, Flag("test rows for each language pair", "N", 0, MAX_HELD_OUT)] = 1000
    seed: Annotated[int, Flag("chooses the held-out rows", "N")] = 0
    document: Annotated[
        str | None,
        Flag("keep rows together that agree in this column: its name, or its number", "COLUMN"),
    ] = None
    exclude: Excluded = ()

    def check(self) -> None:
        """Refuses a split that holds nothing out."""
        require(self.dev or self.test, "--dev and --test are both 0")
