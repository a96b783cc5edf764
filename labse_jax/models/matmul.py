"""Mixed-precision matrix multiplication: low-precision operands, accumulated in float32."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


def mixed_precision_einsum(
    equation: str, left: jax.Array, right: jax.Array, dtype: str
) -> jax.Array:
    """Computes an einsum of two operands that are rounded to `dtype`, with a float32 result.

    The two matrix multiplications of the backward pass round their operands in the same way.

    Args:
        equation: An einsum equation with an explicit output, such as `"ti,io->to"`.
        left: The first operand.
        right: The second operand.
        dtype: `"float32"`, `"bfloat16"` or `"int8"`. Here int8 means float32, because only dense
            layers, whose kernels are quantised ahead of time, multiply in int8.
    """
    if dtype in ("float32", "int8"):
        # At their default precision, TPUs and GPUs round float32 operands.
        return jnp.einsum(equation, left, right, precision="highest")
    return _low_precision_einsum(equation, dtype, left, right)


def _cast_and_multiply(equation: str, dtype: str, left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.einsum(
        equation, left.astype(dtype), right.astype(dtype), preferred_element_type=jnp.float32
    )


class _Residuals(NamedTuple):
    """What the forward pass saves for the backward pass. JAX allows only arrays here."""

    left: jax.Array  # Already rounded.
    right: jax.Array
    empty_like_left: jax.Array  # Has no elements; it records the operand's original dtype.
    empty_like_right: jax.Array


def _forward(
    equation: str, dtype: str, left: jax.Array, right: jax.Array
) -> tuple[jax.Array, _Residuals]:
    """Computes the einsum, and saves the rounded operands."""
    empty_like_left = jnp.zeros(0, left.dtype)
    empty_like_right = jnp.zeros(0, right.dtype)
    saved = _Residuals(left.astype(dtype), right.astype(dtype), empty_like_left, empty_like_right)
    return _cast_and_multiply(equation, dtype, saved.left, saved.right), saved


def _backward(
    equation: str, dtype: str, saved: _Residuals, cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Computes both operands' gradients in low precision, where autodiff would use float32."""
    operand_axes, output_axes = equation.split("->")
    left_axes, right_axes = operand_axes.split(",")
    left_gradient = _cast_and_multiply(
        f"{output_axes},{right_axes}->{left_axes}", dtype, cotangent, saved.right
    ).astype(saved.empty_like_left.dtype)
    right_gradient = _cast_and_multiply(
        f"{output_axes},{left_axes}->{right_axes}", dtype, cotangent, saved.left
    ).astype(saved.empty_like_right.dtype)
    return left_gradient, right_gradient


_low_precision_einsum = jax.custom_vjp(_cast_and_multiply, nondiff_argnums=(0, 1))
_low_precision_einsum.defvjp(_forward, _backward)
