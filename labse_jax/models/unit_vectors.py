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
