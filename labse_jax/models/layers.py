"""The basic layers that all models share: dense, layer normalisation and GELU."""

import flax.linen as nn
import jax

from labse_jax.models.config import EncoderConfig
from labse_jax.models.int8 import int8_matmul
from labse_jax.models.matmul import mixed_precision_einsum

# BERT's initialisation (Devlin et al., 2019).
INIT_STDDEV = 0.02
weight_initializer = nn.initializers.truncated_normal(INIT_STDDEV)


class Dense(nn.Module):
    """An affine layer, `x @ kernel + bias`, with a float32 result.

    For inference, `labse_jax.inference.runner` may store the kernel in another form: as
    `transposed_kernel` for oneDNN, or as int8 with a `kernel_scale`.

    Attributes:
        features: The number of outputs.
        dtype: The precision of the matrix multiplication's operands.
        has_bias: Whether there is a bias.
    """

    features: int
    dtype: str = "float32"
    has_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps [..., inputs] to [..., features]."""
        y_TO = self._multiply_by_kernel(x.reshape(-1, x.shape[-1]))
        if self.has_bias:
            y_TO += self.param("bias", nn.initializers.zeros, (self.features,))
        return y_TO.reshape(*x.shape[:-1], self.features)

    def _multiply_by_kernel(self, x_TI: jax.Array) -> jax.Array:
        kernel_OI: jax.Array | None = self.get_variable("params", "transposed_kernel")
        if kernel_OI is not None:
            return mixed_precision_einsum("ti,oi->to", x_TI, kernel_OI, self.dtype)
        kernel_IO = self.param("kernel", weight_initializer, (x_TI.shape[-1], self.features))
        if self.dtype == "int8":
            return int8_matmul(x_TI, kernel_IO, self.get_variable("params", "kernel_scale"))
        return mixed_precision_einsum("ti,io->to", x_TI, kernel_IO, self.dtype)


def layer_norm(config: EncoderConfig, name: str) -> nn.Module:
    """Creates a layer normalisation that computes the variance in two passes, for accuracy."""
    return nn.LayerNorm(config.norm_epsilon, use_fast_variance=False, name=name)


def gelu(x: jax.Array) -> jax.Array:
    """Computes the exact GELU, `x * (1 + erf(x / sqrt(2))) / 2` (Hendrycks and Gimpel, 2016)."""
    # jax.nn.gelu calls erfc, which costs several times as much as erf.
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))
