"""Ranking from a released model trains only the rows of the table that its text can reach.

The other rows would never get a gradient, so AdamW would do nothing to them but decay them.
"""

import logging
from collections.abc import Sequence

import numpy as np

from labse_jax import storage
from labse_jax.data.shards import SIDES, Prepared, read_shard
from labse_jax.model_folders.model import Model
from labse_jax.recipes.context import Context
from labse_jax.sharding import hosts
from labse_jax.training.checkpoints import saved_steps
from labse_jax.training.loop import checkpoint_folder

FORMAT = 1
_LARGEST_SHARE = 0.75

log = logging.getLogger(__name__)


def rows_in_use(
    context: Context, groups: Sequence[Prepared], start: Model, whole: bool
) -> np.ndarray | None:
    """Sorted ids, or None if the whole table is to be trained. A run decides this once."""
    path = f"{context.workdir}/vocabulary/rows_in_use.json"

    def decide() -> None:
        # Checkpoints without this record hold the whole table.
        has_begun = saved_steps(checkpoint_folder(context.workdir, "rank"))
        rows = None if has_begun or whole else reached_rows(context, groups, start)
        storage.write_json(path, {"format": FORMAT, "rows": rows})

    hosts.once(path, decide)
    if (rows := storage.read_versioned(path, FORMAT)["rows"]) is None:
        return None
    log.info("The text uses %s of %s pieces", f"{len(rows):,}", f"{start.config.vocab_size:,}")
    return np.array(rows)


def reached_rows(context: Context, groups: Sequence[Prepared], start: Model) -> list[int] | None:
    """None if they are most of the table."""
    used = np.zeros(start.config.vocab_size, bool)
    used[list(start.tokenizer.special_ids)] = True
    for sample in context.validation:
        for ids in start.tokenizer.ids([text for pair in sample.held_out for text in pair]):
            used[ids] = True
    for group in groups:
        for path, _ in group.shards("train") + group.shards("validation"):
            columns = read_shard(path)
            for side in SIDES:
                used[columns[side].values] = True
            if used.mean() > _LARGEST_SHARE:
                return None
    return np.flatnonzero(used).tolist()


def renumbering(rows: np.ndarray, vocab_size: int) -> np.ndarray:
    """Each piece's place among `rows`."""
    places = np.zeros(vocab_size, np.int32)
    places[rows] = np.arange(len(rows))
    return places
