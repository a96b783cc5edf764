"""Gemma 3's text model (Gemma Team, 2025), and EmbeddingGemma, its bidirectional form."""

import functools
import json
import math

from labse_jax.model_folders.architectures import rotary
from labse_jax.model_folders.architectures.config_file import ConfigFile
from labse_jax.models.config import EncoderConfig, RotaryConfig
from labse_jax.models.rotary import ACTIVATION_NAMES

_TENSORS = rotary.DecoderTensors(
    {
        "attention_norm": "input_layernorm",
        "attention_out_norm": "post_attention_layernorm",
        "feed_forward_norm": "pre_feedforward_layernorm",
        "feed_forward_out_norm": "post_feedforward_layernorm",
    },
    scale_offset=1,
)
EMBEDDING_MATRIX = _TENSORS.EMBEDDING_MATRIX
read_body = _TENSORS.read_body
body_tensors = _TENSORS.body_tensors
read_mlm_head = _TENSORS.read_mlm_head
config_entries = functools.partial(rotary.config_entries, class_name="Gemma3TextModel")


def read_config(file: ConfigFile) -> EncoderConfig:
    """Converts `config.json`. A missing entry has the default of `transformers`."""
    entries, sizes = file.entries, file.sizes()
    file.choice("attention_bias", False, False)
    file.choice("attn_logit_softcapping", None, None)
    is_causal = not entries.get("use_bidirectional_attention")
    # A causal window counts the token itself. A bidirectional one is shared between both sides.
    span = entries.get("sliding_window", 4096)
    window = span - 1 if is_causal else span // 2
    period = entries.get("sliding_window_pattern", 6)
    types = [rotary.SLIDING if (i + 1) % period else rotary.FULL for i in range(sizes["layers"])]
    thetas = {
        rotary.FULL: entries.get("rope_theta", 1_000_000),
        rotary.SLIDING: entries.get("rope_local_base_freq", 10_000),
    }
    head_size = entries.get("head_dim", 256)
    variant = RotaryConfig(
        model_type="gemma3_text",
        layers=rotary.read_layers(file, types, thetas, window),
        head_size=head_size,
        key_value_heads=entries.get("num_key_value_heads", 4),
        activation=file.choice("hidden_activation", "gelu_pytorch_tanh", *ACTIVATION_NAMES),
        is_causal=is_causal,
        has_rms_norm=True,
        normalises_queries_and_keys=True,
        normalises_outputs=True,
        embedding_scale=math.sqrt(sizes["width"]),
        query_scale=math.sqrt(head_size / entries.get("query_pre_attn_scalar", 256)),
        original_config=json.dumps(entries),
    )
    return EncoderConfig(
        **sizes,
        norm_epsilon=entries.get("rms_norm_eps", 1e-6),
        dropout=0.0,
        pooling="last" if is_causal else "mean",
        rotary=variant,
    )
