"""Keeps a frozen model's sentence embeddings in files, so that each is computed only once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labse_jax import storage
from labse_jax.sharding import hosts


def cache_embeddings(
    path: str, compute: Callable[[], np.ndarray], sentences: int, progress: Any
) -> None:
    """Has the first host write embeddings as raw float32 rows, unless the file exists.

    Args:
        path: The file. Its name must follow from the text.
        compute: Encodes the text, and may advance `progress` as it goes.
        sentences: How many sentences the file holds.
        progress: A progress bar. It ends up `sentences` further, also if the file existed.
    """
    final_count = progress.n + sentences
    hosts.once(path, lambda: storage.write_bytes(path, compute().astype("<f4").tobytes()))
    progress.update(final_count - progress.n)
