"""Runs ModernBERT, Qwen3 and Gemma 3 one layer at a time. They have no early exit."""

from typing import Any

import jax

from labse_jax.inference.layerwise import LayerwiseRunner
from labse_jax.model_folders.model import Model
from labse_jax.models import early_exit
from labse_jax.models.config import EncoderConfig, RotaryLayer
from labse_jax.models.encoder import pooled_indices
from labse_jax.models.rotary import RotaryBlock, RotaryBody
from labse_jax.sharding.layout import Params
from labse_jax.tokens.packing import Packed


def _first_states(config: EncoderConfig, body: Params, token_embeddings: jax.Array) -> Any:
    return RotaryBody(config).apply({"params": body}, token_embeddings, method="first_states")


def _block(
    kind: tuple[EncoderConfig, RotaryLayer], layer: Params, x: jax.Array, rows: Packed
) -> Any:
    return RotaryBlock(*kind).apply({"params": layer}, x, rows)


def _last_layers(config: EncoderConfig, params: Params, x: jax.Array, rows: Packed) -> Any:
    """Computes sentence embeddings from the last block's input."""
    indices = pooled_indices(config, rows)
    body = RotaryBody(config).bind({"params": params["body"]})
    return early_exit.output_layers(config, params, body.last_states(x, rows, indices), rows)


class RotaryRunner(LayerwiseRunner):
    """A `LayerwiseRunner` whose embeddings are always exact: all tokens go on after a stop."""

    def __init__(self, model: Model, dtype: str) -> None:
        super().__init__(model, dtype)
        self.full_depth = self._config.layers - 1

    def _first_states(self, token_embeddings: jax.Array, rows: Packed) -> jax.Array:
        return self._run(_first_states, self._input, token_embeddings)

    def _block(self, index: int, x: jax.Array, rows: Packed) -> jax.Array:
        assert self._config.rotary is not None
        kind = self._config, self._config.rotary.layers[index]
        return self._compiled(_block)(kind, self._layers[index], x, rows)

    def _embed(self, x: jax.Array, rows: Packed, start: int) -> jax.Array:
        for index in range(start, self.full_depth):
            x = self._block(index, x, rows)
        return self._run(_last_layers, self._params, x, rows)
