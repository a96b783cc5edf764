"""Adds a meaning head to a model, removes it, and splits embeddings with it.

A meaning head separates a sentence embedding into a meaning and a language embedding, each by an
affine map. The meaning map is stored as the model's last dense layer, followed by normalisation,
so any library that loads the model gives meaning embeddings. The language map is stored beside it.
"""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

from labse_jax.errors import require
from labse_jax.model_folders.model import Model
from labse_jax.models.config import Normalize, Projection
from labse_jax.sharding.layout import Params

# The key of the language map in `Model.params`.
LANGUAGE_MAP = "language_map"
# A meaning head is this many layers at the end of `config.head`: the map, and the normalisation.
_MEANING_HEAD_LAYERS = 2


class Parts(NamedTuple):
    """The embeddings of some sentences, each [sentences, dimension], as the maps give them.

    Attributes:
        original: The embeddings of the model without its meaning head.
        meaning: The meaning embeddings, not normalised.
        language: The language embeddings, not normalised.
    """

    original: np.ndarray
    meaning: np.ndarray
    language: np.ndarray


def frozen_encoder(
    model: Model,
    head_steps: int,
    layers: int | None = None,
    pooling: Literal["cls", "mean"] | None = None,
) -> Model:
    """Truncates a model to its first layers, giving the encoder on which a meaning head is trained.

    Args:
        model: The whole model.
        head_steps: How many of the layers after pooling (`config.head`) are kept.
        layers: How many Transformer layers are kept. By default, all.
        pooling: Replaces the model's own pooling.
    """
    original = model.config
    layers = layers or original.layers
    require(layers <= original.layers, f"the model has {original.layers} layers, not {layers}")
    config = dataclasses.replace(
        original,
        layers=layers,
        pooling=pooling or original.pooling,
        head=original.head[:head_steps],
    )
    removed = {f"layer_{index}" for index in range(layers, original.layers)}
    removed |= {f"head_{index}" for index in range(head_steps, len(original.head))}

    def drop_removed(modules: Params) -> Params:
        return {name: module for name, module in modules.items() if name not in removed}

    encoder = drop_removed(model.params["encoder"])
    encoder["body"] = drop_removed(encoder["body"])
    params = {"table": model.params["table"], "encoder": encoder}
    usage = dataclasses.replace(model.usage, truncate_dim=None)
    return dataclasses.replace(model, config=config, params=params, usage=usage)


def with_head(frozen: Model, meaning: Params, language: Params | None) -> Model:
    """Appends a trained meaning head to the encoder that it was trained on.

    Args:
        frozen: The encoder.
        meaning: The meaning map's `kernel` and `bias`.
        language: The language map's, or None for the residual: `original - meaning`.
    """
    config = frozen.config
    if language is None:
        identity = np.eye(config.dimension, dtype=np.float32)
        language = {"kernel": identity - meaning["kernel"], "bias": -meaning["bias"]}
    encoder = frozen.params["encoder"] | {f"head_{len(config.head)}": meaning}
    head = (*config.head, Projection(config.dimension, tanh=False), Normalize())
    params = frozen.params | {"encoder": encoder, LANGUAGE_MAP: language}
    return dataclasses.replace(frozen, config=dataclasses.replace(config, head=head), params=params)


def without_head(model: Model) -> Model:
    """Removes a model's meaning head, and raises `UserError` if it has none."""
    require(
        LANGUAGE_MAP in model.params, "this model has no meaning head; disentangle.gin adds one"
    )
    return frozen_encoder(model, len(model.config.head) - _MEANING_HEAD_LAYERS)


def split(model: Model, original: np.ndarray) -> Parts:
    """Applies a model's meaning and language maps to embeddings from `without_head(model)`."""
    meaning_map = model.params["encoder"][f"head_{len(model.config.head) - _MEANING_HEAD_LAYERS}"]
    language_map = model.params[LANGUAGE_MAP]
    return Parts(
        original=original,
        meaning=original @ meaning_map["kernel"] + meaning_map["bias"],
        language=original @ language_map["kernel"] + language_map["bias"],
    )
