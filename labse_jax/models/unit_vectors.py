"""Vectors scaled to length one: on a device, and on the host."""

import jax
import jax.numpy as jnp
import numpy as np


def unit_length(x: jax.Array) -> jax.Array:
    # The epsilon is under the root, so that the gradient at an empty slot is finite.
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-12)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    rows = np.asarray(vectors, np.float32)
    lengths = np.sqrt(np.einsum("...d,...d->...", rows, rows))
    return rows / np.maximum(lengths, 1e-12)[..., None]
