"""Imported by a run's gin config: records its batches, or plays those of other hosts to it."""

import itertools
import os
from pathlib import Path

import jax
import numpy as np

from labse_jax.data.streams import PairStream

_real_batches = PairStream.batches


def _batches(stream, position):
    folder = Path(os.environ["SPY_FOLDER"])
    for step, (batch, after) in zip(itertools.count(), _real_batches(stream, position)):
        leaves, structure = jax.tree.flatten(batch)
        if jax.process_count() > 1:
            np.savez(folder / f"{step}-{jax.process_index()}.npz", *leaves)
        elif files := sorted(folder.glob(f"{step}-*.npz")):
            parts = zip(*(np.load(file).values() for file in files), strict=True)
            leaves = list(map(np.concatenate, parts))
        yield jax.tree.unflatten(structure, leaves), after


PairStream.batches = _batches
