"""Restricts training to the rows of the embedding matrix whose tokens occur in the text.

A few languages use few of a multilingual model's tokens. The other embeddings would never get a
gradient, so AdamW would only decay them, while their moments filled memory and checkpoints.
"""

import logging
from collections.abc import Sequence

import numpy as np

from labse_jax import storage
from labse_jax.data.shards import SIDES, PreparedGroup, read_shard
from labse_jax.model_folders.model import Model
from labse_jax.recipes.context import Context
from labse_jax.sharding import hosts

FORMAT = 1
# If the text uses more of the vocabulary than this, little would be saved. Set by judgement.
_MAX_USED_SHARE = 0.75

log = logging.getLogger(__name__)


def choose_trained_tokens(
    context: Context, groups: Sequence[PreparedGroup], start: Model, whole_matrix: bool
) -> np.ndarray | None:
    """Returns the sorted ids of the tokens whose embeddings ranking trains, or None for all.

    They are those that occur in the text, unless `whole_matrix` is set. The checkpoints hold only
    their rows, so the choice is stored in `rows_in_use.json` and never made again.
    """
    path = f"{context.workdir}/vocabulary/rows_in_use.json"

    def write_choice() -> None:
        """Finds the tokens in use, and stores their ids in the work directory."""
        token_ids = None if whole_matrix else find_used_tokens(context, groups, start)
        storage.write_json(path, {"format": FORMAT, "rows": token_ids})

    hosts.once(path, write_choice)
    token_ids = storage.read_versioned(path, FORMAT)["rows"]
    if token_ids is None:
        return None
    log.info(
        "The text uses %s of %s subwords", f"{len(token_ids):,}", f"{start.config.vocab_size:,}"
    )
    return np.array(token_ids)


def find_used_tokens(
    context: Context, groups: Sequence[PreparedGroup], model: Model
) -> list[int] | None:
    """Scans the shards and the validation pairs for the token ids that occur in them.

    Returns:
        Those ids and the special ones, sorted; or None if they are most of the vocabulary.
    """
    is_used = np.zeros(model.config.vocab_size, bool)
    is_used[list(model.tokenizer.special_ids)] = True
    for sample in context.validation:
        for ids in model.tokenizer.ids([text for pair in sample.pairs for text in pair]):
            is_used[ids] = True
    for group in groups:
        for path, _ in group.shards("train") + group.shards("validation"):
            columns = read_shard(path)
            for side in SIDES:
                is_used[columns[side].values] = True
            if is_used.mean() > _MAX_USED_SHARE:
                return None
    return np.flatnonzero(is_used).tolist()


def compact_row_index(token_ids: np.ndarray, vocab_size: int) -> np.ndarray:
    """Returns [vocab_size]: each token's row in an embedding matrix of only `token_ids`.

    The other tokens, which never occur, get row 0.
    """
    rows = np.zeros(vocab_size, np.int32)
    rows[token_ids] = np.arange(len(token_ids))
    return rows
