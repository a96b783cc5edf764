"""Qwen3 (Yang et al., 2025) and Qwen3-Embedding: causal attention, and the last token's state."""

import functools
import json

from labse_jax.model_folders.architectures import rotary
from labse_jax.model_folders.architectures.config_file import ConfigFile
from labse_jax.models.config import EncoderConfig, RotaryConfig
from labse_jax.models.rotary import ACTIVATION_NAMES

_TENSORS = rotary.DecoderTensors(
    {"attention_norm": "input_layernorm", "feed_forward_norm": "post_attention_layernorm"}
)
EMBEDDING_MATRIX = _TENSORS.EMBEDDING_MATRIX
read_body = _TENSORS.read_body
body_tensors = _TENSORS.body_tensors
read_mlm_head = _TENSORS.read_mlm_head
config_entries = functools.partial(rotary.config_entries, class_name="Qwen3Model")


def read_config(file: ConfigFile) -> EncoderConfig:
    """Converts `config.json`. A missing entry has the default of `transformers`."""
    entries, sizes = file.entries, file.sizes()
    file.choice("attention_bias", False, False)
    file.choice("use_sliding_window", False, False)
    thetas = dict.fromkeys((rotary.FULL, rotary.SLIDING), entries.get("rope_theta", 10_000))
    variant = RotaryConfig(
        model_type="qwen3",
        layers=rotary.read_layers(file, [rotary.FULL] * sizes["layers"], thetas, window=None),
        head_size=entries.get("head_dim", 128),
        key_value_heads=entries.get("num_key_value_heads") or sizes["heads"],
        activation=file.choice("hidden_act", "silu", *ACTIVATION_NAMES),
        is_causal=entries.get("is_causal", True),
        has_rms_norm=True,
        normalises_queries_and_keys=True,
        original_config=json.dumps(entries),
    )
    return EncoderConfig(
        **sizes,
        norm_epsilon=entries.get("rms_norm_eps", 1e-6),
        dropout=0.0,
        pooling="last" if variant.is_causal else "mean",
        rotary=variant,
    )
