"""ModernBERT (Warner et al., 2024), which mmBERT and IBM's Granite embedding models use."""

import dataclasses
import functools
import json

import numpy as np

from labse_jax.model_folders.architectures import rotary
from labse_jax.model_folders.architectures.config_file import ConfigFile
from labse_jax.model_folders.tensor_files import TensorFile, Tensors
from labse_jax.models.config import EncoderConfig, RotaryConfig
from labse_jax.models.rotary import ACTIVATION_NAMES
from labse_jax.sharding.layout import Params

EMBEDDING_MATRIX = "embeddings.tok_embeddings.weight"
# Our names of the normalisations, and Hugging Face's: outside the blocks, and in each.
_OUTER_NORMS = {"input_norm": "embeddings.norm", "final_norm": "final_norm"}
_BLOCK_NORMS = {"attention_norm": "attn_norm", "feed_forward_norm": "mlp_norm"}

config_entries = functools.partial(rotary.config_entries, class_name="ModernBertModel")


def read_config(file: ConfigFile) -> EncoderConfig:
    """Converts `config.json`. A missing entry has the default of `transformers`."""
    entries, sizes = file.entries, file.sizes()
    for key in ("attention_bias", "mlp_bias", "norm_bias"):
        file.choice(key, False, False)
    period = entries.get("global_attn_every_n_layers", 3)
    types = [rotary.SLIDING if index % period else rotary.FULL for index in range(sizes["layers"])]
    global_theta = entries.get("global_rope_theta", 160_000)
    # An explicit null means that all layers share the global base.
    local_theta = entries.get("local_rope_theta", 10_000) or global_theta
    thetas = {rotary.FULL: global_theta, rotary.SLIDING: local_theta}
    layers = rotary.read_layers(file, types, thetas, entries.get("local_attention", 128) // 2)
    variant = RotaryConfig(
        model_type="modernbert",
        # The first block's input has just been normalised.
        layers=tuple(dataclasses.replace(x, normalises_input=i > 0) for i, x in enumerate(layers)),
        head_size=sizes["width"] // max(sizes["heads"], 1),
        key_value_heads=sizes["heads"],
        activation=file.choice("hidden_activation", "gelu", *ACTIVATION_NAMES),
        normalises_embeddings=True,
        original_config=json.dumps(entries),
    )
    return EncoderConfig(
        **sizes,
        norm_epsilon=entries.get("norm_eps", 1e-5),
        dropout=0.0,
        pooling="mean",
        rotary=variant,
    )


def read_body(file: TensorFile, config: EncoderConfig) -> Params:
    """Reads the parameters of `RotaryBody`."""
    width, hidden = config.width, config.feed_forward
    body: Params = {
        ours: {"scale": file.read(f"{theirs}.weight", width)}
        for ours, theirs in _OUTER_NORMS.items()
    }
    for index in range(config.layers):
        prefix = f"layers.{index}"
        qkv = np.split(file.read(f"{prefix}.attn.Wqkv.weight", 3 * width, width), 3)
        gate, expand = np.split(file.read(f"{prefix}.mlp.Wi.weight", 2 * hidden, width), 2)
        block = body[f"layer_{index}"] = {
            "qkv": rotary.fuse_qkv(qkv, config),
            "attention_out": {"kernel": file.read(f"{prefix}.attn.Wo.weight", width, width).T},
            "gate": {"kernel": gate.T},
            "expand": {"kernel": expand.T},
            "contract": {"kernel": file.read(f"{prefix}.mlp.Wo.weight", width, hidden).T},
        }
        for ours, theirs in _BLOCK_NORMS.items():
            if index > 0 or ours != "attention_norm":
                block[ours] = {"scale": file.read(f"{prefix}.{theirs}.weight", width)}
    return body


def body_tensors(body: Params, config: EncoderConfig) -> Tensors:
    """Converts the parameters of `RotaryBody` to tensors: the inverse of `read_body`."""
    tensors = {f"{theirs}.weight": body[ours]["scale"] for ours, theirs in _OUTER_NORMS.items()}
    for index in range(config.layers):
        block = body[f"layer_{index}"]
        weights = {
            "attn.Wqkv": np.concatenate(rotary.unfuse_qkv(block["qkv"], config)),
            "attn.Wo": block["attention_out"]["kernel"].T,
            "mlp.Wi": np.concatenate([block["gate"]["kernel"].T, block["expand"]["kernel"].T]),
            "mlp.Wo": block["contract"]["kernel"].T,
        }
        weights |= {name: block[x]["scale"] for x, name in _BLOCK_NORMS.items() if x in block}
        tensors |= {f"layers.{index}.{name}.weight": x for name, x in weights.items()}
    return tensors


def read_mlm_head(file: TensorFile, config: EncoderConfig) -> Params:
    """Reads the MLM head as BERT's with zero biases, unless it has another form."""
    assert config.rotary is not None
    entries = json.loads(config.rotary.original_config)
    is_like_berts = entries.get("classifier_activation", "gelu") == "gelu"
    if "decoder.bias" not in file.tensors or "head.dense.bias" in file.tensors or not is_like_berts:
        return {}
    width = config.width
    zeros = np.zeros(width, np.float32)
    head = {
        "transform": {"kernel": file.read("head.dense.weight", width, width).T, "bias": zeros},
        "norm": {"scale": file.read("head.norm.weight", width), "bias": zeros},
    }
    return {"mlm_head": head, "mlm_bias": file.read("decoder.bias", config.vocab_size)}
