"""BERT's token masking (Devlin et al., 2019), seeded so that a resumed run masks the same."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labse_jax.tokens.tokenizer import Tokenizer

# BERT's shares: 80% of the chosen tokens become [MASK], 10% a random token, and 10% stay.
_MASKED_BELOW = 0.8
_RANDOM_BELOW = 0.9


class MaskedTokens(NamedTuple):
    """The input and the labels of masked language modelling.

    Attributes:
        tokens: [rows, length], with the chosen tokens replaced.
        positions: [rows, max_masked], the columns of the chosen tokens, padded with 0.
        labels: [rows, max_masked], their original ids, padded with -1.
    """

    tokens: np.ndarray
    positions: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Masker:
    """Chooses tokens to predict, uniformly among those that are not special, and corrupts them.

    Attributes:
        tokenizer: Gives the special ids and the size of the vocabulary.
        rate: The share of a row's ordinary tokens to choose, rounded up.
        max_masked: The most tokens to choose in a row.
    """

    tokenizer: Tokenizer
    rate: float
    max_masked: int

    def __call__(self, tokens: np.ndarray, seed: int | tuple[int, ...]) -> MaskedTokens:
        """Masks `tokens`, which are [rows, length]. The result depends only on them and `seed`."""
        random = np.random.default_rng(seed)
        is_special = np.isin(tokens, list(self.tokenizer.special_ids))
        # The tokens with the lowest keys are chosen, so a special token gets one above 1.
        sort_keys = np.where(is_special, 2, random.random(tokens.shape, np.float32))
        # Rounding first keeps 0.07 * 100, which is 7.000000000000001, from giving 8.
        counts = np.ceil(np.round(self.rate * (~is_special).sum(axis=1), 4))
        rows, slots = np.nonzero(np.arange(self.max_masked) < counts[:, None])
        columns = sort_keys.argsort(axis=1)[rows, slots]
        originals = tokens[rows, columns]

        positions = np.zeros((len(tokens), self.max_masked), np.int32)
        positions[rows, slots] = columns
        labels = np.full_like(positions, -1)
        labels[rows, slots] = originals

        draws = random.random(len(rows))
        random_ids = random.integers(self.tokenizer.size, size=len(rows))
        masked = tokens.copy()
        masked[rows, columns] = np.select(
            [draws < _MASKED_BELOW, draws < _RANDOM_BELOW],
            [self.tokenizer.mask_id, random_ids],
            default=originals,
        )
        return MaskedTokens(masked, positions, labels)
