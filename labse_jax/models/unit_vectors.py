"""L2 normalisation, in JAX and in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np


def unit_length(x: jax.Array) -> jax.Array:
    """L2-normalises the last axis of a JAX array. The gradient is finite at a zero vector too."""
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-12)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """L2-normalises the last axis of a NumPy array, as float32. A zero vector stays zero."""
    rows = np.asarray(vectors, np.float32)
    norms = np.sqrt(np.einsum("...d,...d->...", rows, rows))
    return rows / np.maximum(norms, 1e-12)[..., None]


def centred(vectors: np.ndarray, is_readable: np.ndarray) -> np.ndarray:
    """Subtracts a text's mean vector, which is mostly its language, in place. Returns unit vectors.

    The rows that are not readable do not count, and become zeros.
    """
    vectors -= np.float32(is_readable / max(is_readable.sum(), 1)) @ vectors
    vectors[~is_readable] = 0
    return unit_rows(vectors)
