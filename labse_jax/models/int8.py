"""Products of 8-bit integers, for inference. Each token and each output has a scale of its own."""

import jax
import jax.numpy as jnp


def quantized(x: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
    """Integers, and the scales that turn them back into `x`."""
    scale = jnp.maximum(jnp.abs(x).max(axis=axis, keepdims=True), 1e-30) / 127
    return jnp.round(x * (1 / scale)).astype(jnp.int8), scale


def int8_product(x_TI: jax.Array, kernel_IO: jax.Array, kernel_scale: jax.Array) -> jax.Array:
    rounded, scale = quantized(x_TI, axis=1)
    return jnp.matmul(rounded, kernel_IO, preferred_element_type=jnp.int32) * scale * kernel_scale
