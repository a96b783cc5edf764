"""Matrix products with narrow operands and float32 results."""

import functools

import jax
import jax.numpy as jnp


def product(equation: str, left: jax.Array, right: jax.Array, dtype: str) -> jax.Array:
    """An einsum of two operands rounded to `dtype`, summed in float32."""
    # int8 is for products with weights, which are rounded ahead of time.
    if dtype in ("float32", "int8"):
        # Accelerators would otherwise round float32 operands without being asked.
        return jnp.einsum(equation, left, right, precision="highest")
    return _narrow_product(equation, dtype, left, right)


def _einsum(equation: str, dtype: str, left: jax.Array, right: jax.Array) -> jax.Array:
    left, right = left.astype(dtype), right.astype(dtype)
    return jnp.einsum(equation, left, right, preferred_element_type=jnp.float32)


_narrow_product = jax.custom_vjp(_einsum, nondiff_argnums=(0, 1))


def _forward(
    equation: str, dtype: str, left: jax.Array, right: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    types = jnp.zeros(0, left.dtype), jnp.zeros(0, right.dtype)
    left, right = left.astype(dtype), right.astype(dtype)
    return _einsum(equation, dtype, left, right), (left, right, *types)


def _backward(
    equation: str, dtype: str, saved: tuple[jax.Array, ...], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    # Left to itself, autodiff would do these two products in float32.
    left, right, left_type, right_type = saved
    operands, out = equation.split("->")
    left_axes, right_axes = operands.split(",")
    narrow = functools.partial(_einsum, dtype=dtype, left=cotangent)
    return (
        narrow(f"{out},{right_axes}->{left_axes}", right=right).astype(left_type.dtype),
        narrow(f"{out},{left_axes}->{right_axes}", right=left).astype(right_type.dtype),
    )


_narrow_product.defvjp(_forward, _backward)
