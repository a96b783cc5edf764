"""What every benchmark takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labse_jax import storage
from labse_jax.errors import require

Encode = Callable[[Sequence[str]], np.ndarray]
Row = dict[str, Any]


@dataclass(frozen=True)
class Report:
    """Named tables of percentages. A row's first entry is its label, and `paper` is published."""

    benchmark: str
    metric: str
    title: str
    tables: dict[str, list[Row]]
    notes: list[str] = field(default_factory=list)


def find_files(data: str, pattern: str) -> list[str]:
    """The files of a benchmark, in the folder `data` or up to two levels below it."""
    root = data.rstrip("/")
    require(storage.filesystem(root).isdir(root), f"{data}: no such folder")
    found = [path for depth in range(3) for path in storage.glob(f"{root}/{'*/' * depth}{pattern}")]
    require(found, f"{data} holds no file named like {pattern}")
    return found
