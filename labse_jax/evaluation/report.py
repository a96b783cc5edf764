"""What all benchmarks share: the encoder's type, the report's, and the search for their files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labse_jax import storage
from labse_jax.errors import require

# Gives the embeddings of some sentences, [sentences, dimension].
Encode = Callable[[Sequence[str]], np.ndarray]
TableRow = dict[str, Any]


@dataclass(frozen=True)
class Report:
    """The result of one benchmark.

    Attributes:
        benchmark: Its name on the command line.
        metric: The column that holds the main score, and that a plot shows.
        title: A line that says what was measured.
        tables: Rows by the table's name. A row's first entry is its label, and its `paper` is the
            LaBSE paper's figure.
        notes: What a reader should know, such as where the data is not the paper's.
    """

    benchmark: str
    metric: str
    title: str
    tables: dict[str, list[TableRow]]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Projections:
    """Sentence embeddings in two dimensions, for a scatter plot.

    Attributes:
        points: For each kind of embedding, its first two principal components, [sentences, 2].
        languages: Each sentence's language, [sentences].
    """

    points: dict[str, np.ndarray]
    languages: np.ndarray


def find_files(data: str, pattern: str, depth: int = 2) -> list[str]:
    """Lists the files that match a pattern, in the folder `data` or up to `depth` levels below."""
    root = data.rstrip("/")
    require(storage.filesystem(root).isdir(root), f"{data}: no such folder")
    paths = []
    for level in range(depth + 1):
        paths += storage.glob_in(root, "*/" * level + pattern)
    require(paths, f"{data} holds no file named like {pattern}")
    return paths
