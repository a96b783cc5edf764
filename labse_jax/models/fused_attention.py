"""Attention in cuDNN's fused kernel (FlashAttention; Dao et al., 2022), on NVIDIA GPUs.

The kernel never stores the attention weights. It needs bfloat16 and cannot drop weights out. The
package's docstring explains the axis letters.
"""

import functools
import logging
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# The relative error, against XLA's own attention, above which the kernel is not trusted. Rounding
# to bfloat16 costs about 0.01.
_MAX_TRIAL_ERROR = 0.05
_TRIAL_HEADS = 2

log = logging.getLogger(__name__)


def attend(
    query_GRHQK: jax.Array,
    key_GRHLK: jax.Array,
    value_GRHLK: jax.Array,
    mask_GRQL: jax.Array,
    implementation: Any = "cudnn",
) -> jax.Array:
    """Computes `softmax(query @ key.T / sqrt(K)) @ value` under the mask, as [G, R, Q, H, K]."""
    groups, rows, heads, queries, head_size = query_GRHQK.shape
    query, key, value = (
        array.swapaxes(2, 3).reshape(groups * rows, -1, heads, head_size).astype(jnp.bfloat16)
        for array in (query_GRHQK, key_GRHLK, value_GRHLK)
    )
    mask_GRQL = jnp.broadcast_to(mask_GRQL, (groups, rows, queries, key.shape[1]))
    mask = mask_GRQL.reshape(groups * rows, 1, queries, -1)
    context = jax.nn.dot_product_attention(
        query, key, value, mask=mask, implementation=implementation
    )
    return context.reshape(groups, rows, queries, heads, head_size).astype(jnp.float32)


def is_usable(dtype: str, queries: int, keys: int, head_size: int) -> bool:
    """Tells whether self-attention of this shape can run in the fused kernel on this machine."""
    is_suitable = dtype == "bfloat16" and queries == keys and jax.default_backend() == "gpu"
    return is_suitable and passes_trial(keys, head_size)


@functools.cache
def passes_trial(length: int, head_size: int, implementation: str = "cudnn") -> bool:
    """Compares the kernel's result and gradients with XLA's, on rows of two packed sentences.

    Which shapes the kernel takes depends on the GPU and on cuDNN's version, so a trial decides.
    """
    mesh = Mesh(np.array(jax.local_devices()), ("data",))
    by_group = NamedSharding(mesh, PartitionSpec("data"))
    shape = mesh.size, 1, _TRIAL_HEADS, length, head_size
    *operands, cotangent = np.random.default_rng(0).standard_normal((4, *shape), np.float32)
    segments = np.arange(length) < length // 3
    mask = np.tile(segments[:, None] == segments, (mesh.size, 1, 1, 1))

    def run(implementation: str) -> np.ndarray:
        def both_passes(operands: Any, mask: jax.Array, cotangent: jax.Array) -> jax.Array:
            forward = functools.partial(attend, mask_GRQL=mask, implementation=implementation)
            context, backward = jax.vjp(forward, *operands)
            return jnp.stack([context.swapaxes(2, 3), *backward(cotangent.swapaxes(2, 3))])

        # Compiled ahead of time, so that it runs now, even while a model is being traced.
        arguments = operands, mask, cotangent
        program = jax.jit(both_passes, in_shardings=by_group).lower(*arguments).compile()
        return np.asarray(program(*arguments))

    try:
        found = run(implementation)
    except (NotImplementedError, RuntimeError, ValueError) as error:
        log.debug("No fused attention for rows of %d tokens: %s", length, error)
        return False
    expected = run("xla")
    return bool(np.linalg.norm(found - expected) < _MAX_TRIAL_ERROR * np.linalg.norm(expected))
