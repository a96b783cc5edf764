"""Decides whether float32 matrix multiplications go through oneDNN.

On Intel's processors, XLA's own kernels reach about three quarters of MKL's speed. oneDNN's match
it, provided that each dense layer's kernel is stored transposed, as [outputs, inputs].
"""

import functools

import jax
import numpy as np

from labse_jax.hardware.processors import is_intel_with_avx512
from labse_jax.models.config import EncoderConfig

# XLA would hand matrix multiplications to YNNPACK first, so YNNPACK is limited to reductions.
COMPILER_OPTIONS: dict[str, str | bool] = {
    "xla_cpu_experimental_onednn_custom_call": True,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE",
}
# LaBSE's width, at which the gain was measured. Narrower models keep XLA's own kernels.
_MIN_WIDTH = 768


def is_faster(config: EncoderConfig) -> bool:
    """Tells whether oneDNN would run this model faster than XLA's own kernels on this machine."""
    is_wide_float32 = config.dtype == "float32" and config.width >= _MIN_WIDTH
    return is_wide_float32 and is_intel_with_avx512() and is_available()


@functools.cache
def is_available() -> bool:
    """Compiles a trial program to find out whether `COMPILER_OPTIONS` make XLA call oneDNN.

    The options are experimental: older JAX releases ignore them, and a later one may refuse them.
    """
    if jax.default_backend() != "cpu" or jax.version.__version_info__ < (0, 12):
        return False
    square = jax.ShapeDtypeStruct((_MIN_WIDTH, _MIN_WIDTH), np.float32)
    try:
        compiled = jax.jit(lambda x, y: x @ y.T).lower(square, square).compile(COMPILER_OPTIONS)
    except jax.errors.JaxRuntimeError:
        return False
    return "__onednn$matmul" in (compiled.as_text() or "")
