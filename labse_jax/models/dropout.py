"""Dropout whose masks come from an integer hash.

On a CPU, JAX's own random generator takes longer than a small model's matrix multiplications.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

_GOLDEN_RATIO = 0x9E3779B1  # A prime near 2**32 / phi, which spreads consecutive indices apart.
_MURMUR_FIRST = 0x85EBCA6B  # The two multipliers of MurmurHash3's 32-bit finaliser.
_MURMUR_SECOND = 0xC2B2AE35


class Dropout(nn.Module):
    """Inverted dropout with probability `rate`. It is the identity unless `train` is set."""

    rate: float
    train: bool

    @property
    def is_active(self) -> bool:
        """Whether anything is dropped."""
        return self.train and self.rate > 0

    def __call__(self, x: jax.Array) -> jax.Array:
        """Zeroes random elements and scales the others up. Each call draws a new mask."""
        if not self.is_active:
            return x
        is_kept = hashed_mask(self.make_rng("dropout"), 1 - self.rate, x.shape)
        return jnp.where(is_kept, x / (1 - self.rate), 0)


def hashed_mask(key: jax.Array, probability: float, shape: tuple[int, ...]) -> jax.Array:
    """Draws a Bernoulli mask by hashing each element's index with MurmurHash3's finaliser.

    Args:
        key: A JAX random key, which is mixed into the hash.
        probability: The probability that an element is true.
        shape: The mask's shape.
    """
    first_key_word, second_key_word = jax.random.key_data(key)[:2]
    # The flat index modulo 2**32, summed axis by axis: a global batch can have more elements.
    index = sum(
        jax.lax.broadcasted_iota(jnp.uint32, shape, axis)
        * jnp.uint32(math.prod(shape[axis + 1 :]) % 2**32)
        for axis in range(len(shape))
    )
    bits = index * jnp.uint32(_GOLDEN_RATIO) + first_key_word
    bits = (bits ^ (bits >> 16) ^ second_key_word) * jnp.uint32(_MURMUR_FIRST)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(_MURMUR_SECOND)
    return bits < jnp.uint32(min(probability * 2**32, 2**32 - 1))
