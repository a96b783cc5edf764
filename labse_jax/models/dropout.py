"""Dropout whose masks a CPU can afford."""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


class Dropout(nn.Module):
    rate: float
    train: bool

    def __call__(self, x: jax.Array) -> jax.Array:
        if not (self.train and self.rate):
            return x
        draw: dict[str, Any] = {"p": 1 - self.rate, "shape": x.shape}
        kept = jax.lax.platform_dependent(
            self.make_rng("dropout"),
            cpu=functools.partial(hashed_mask, **draw),
            default=functools.partial(jax.random.bernoulli, **draw),
        )
        return jnp.where(kept, x / (1 - self.rate), 0)


def hashed_mask(key: jax.Array, p: float, shape: tuple[int, ...]) -> jax.Array:
    """Each element's index through MurmurHash3's finaliser, with the key mixed in.

    On a CPU, JAX's own generator would take longer than a small model's matrix products.
    """
    first, second = jax.random.key_data(key)[:2]
    index = jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
    bits = index * jnp.uint32(0x9E3779B1) + first
    bits = (bits ^ (bits >> 16) ^ second) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits < jnp.uint32(min(p * 2**32, 2**32 - 1))
