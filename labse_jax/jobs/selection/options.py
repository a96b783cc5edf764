"""What `corpus select` takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from labse_jax.errors import require
from labse_jax.jobs.flags import Flag
from labse_jax.jobs.scoring.options import MaxPerLanguage, SelectionOptions
from labse_jax.jobs.shared_options import GinBindings, Precision

# The share that the LaBSE paper's translation models are fine-tuned on.
TOP_FRACTION = 0.2
GIN_FILE = "select_small.gin"


@dataclass(frozen=True, kw_only=True)
class SelectOptions(SelectionOptions):
    """Keep the pairs that are most like trusted ones: by default a fifth. It resumes."""

    max_per_language: MaxPerLanguage = 100_000_000
    trusted: Annotated[
        Sequence[str],
        Flag("pairs that are known to be good, for each language pair; repeatable", "PAIRS"),
    ] = ()
    models: Annotated[
        str | None,
        Flag(
            "where the models are kept (default: OUTPUT.models); without --trusted, reuses them",
            "DIR",
        ),
    ] = None
    gin_file: Annotated[
        Sequence[str], Flag(f"the models' settings (default: {GIN_FILE})", "F")
    ] = ()
    gin_bindings: GinBindings = ()
    precision: Precision = "auto"

    def check(self) -> None:
        """Also requires trusted pairs to train with, or else models that are already trained."""
        super().check()
        require(
            self.trusted or self.models, "give --trusted PAIRS, or an earlier run's --models DIR"
        )
        require(
            self.trusted or not (self.gin_file or self.gin_bindings),
            "gin settings are for training the models, which needs --trusted",
        )

    def claim_process(self) -> None:
        """Tunes the allocator for training, so that freed memory is reused."""
        from labse_jax.hardware.process import keep_freed_memory

        keep_freed_memory()
