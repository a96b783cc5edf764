"""Int8 matrix multiplication for inference, with symmetric absmax quantisation.

Each token and each output channel has a scale of its own: the vector-wise quantisation of Dettmers
et al. (2022), "LLM.int8()", without their separate treatment of outliers.
"""

import jax
import jax.numpy as jnp


def quantize(x: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
    """Rounds `x` to int8, scaling each vector along `axis` so that its largest magnitude is 127.

    Returns:
        The integers, and the scales (of size 1 along `axis`), with `x ≈ integers * scales`.
    """
    scale = jnp.maximum(jnp.abs(x).max(axis=axis, keepdims=True), 1e-30) / 127
    return jnp.round(x * (1 / scale)).astype(jnp.int8), scale


def int8_matmul(x_TI: jax.Array, kernel_IO: jax.Array, kernel_scale: jax.Array) -> jax.Array:
    """Approximates `x @ kernel` by quantising `x` token by token and accumulating in int32.

    Args:
        x_TI: Float activations.
        kernel_IO: An int8 kernel, from `quantize(kernel, axis=0)`.
        kernel_scale: [1, O], the scales from that call.
    """
    integers_TI, token_scale = quantize(x_TI, axis=1)
    sums_TO = jnp.matmul(integers_TI, kernel_IO, preferred_element_type=jnp.int32)
    return sums_TO * token_scale * kernel_scale
