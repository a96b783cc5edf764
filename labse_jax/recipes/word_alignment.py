"""Starts a new piece near the pieces that translate it, by IBM Model 1."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse

_ITERATIONS = 8
_MAX_LINKS = 30_000_000


def translation_table(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]], vocab_size: int
) -> scipy.sparse.csr_array:
    """[new-side id, known-side id]: how likely the first is translated by the second.

    `pairs` gives the ids of the known and the new side. Only as many are read as memory allows.
    """
    nothing = vocab_size  # What a known word with no counterpart is aligned to.
    links, choices, count = [], [], 0
    for known, new in pairs:
        candidates = np.append(new, nothing).astype(np.int64)
        links.append((candidates * vocab_size + known[:, None]).ravel())
        choices.append(np.full(len(known), len(candidates)))
        count += len(links[-1])
        if count > _MAX_LINKS:
            break
    entries, entry_of = np.unique(np.concatenate(links), return_inverse=True)
    new_ids, known_ids = np.divmod(entries, vocab_size)
    widths = np.concatenate(choices)
    word_of = np.repeat(np.arange(len(widths)), widths)
    chances = np.ones(len(entries))
    for _ in range(_ITERATIONS):
        weights = chances[entry_of]
        expected = np.bincount(entry_of, weights / np.bincount(word_of, weights)[word_of])
        chances = expected / np.bincount(new_ids, expected)[new_ids]
    shape = (vocab_size + 1, vocab_size)
    return scipy.sparse.csr_array((chances, (new_ids, known_ids)), shape)[:vocab_size]


def aligned_rows(translations: scipy.sparse.csr_array, table: np.ndarray) -> np.ndarray:
    """For each row of `translations`, a mean of `table`'s rows that favours the likeliest.

    A piece with no translation gets zeros.
    """
    used = np.unique(translations.indices)
    weights = translations[:, used].power(2)
    totals = np.maximum(weights.sum(axis=1), 1e-30)[:, None]
    return np.asarray(weights @ table[used].astype(np.float32) / totals, np.float32)
