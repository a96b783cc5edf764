"""What the configs and checkpoints of the rotary architectures have in common."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labse_jax.errors import require
from labse_jax.model_folders.architectures.config_file import ConfigFile
from labse_jax.model_folders.tensor_files import TensorFile, Tensors
from labse_jax.models.config import EncoderConfig, RotaryLayer
from labse_jax.sharding.layout import Params
from labse_jax.tokens.tokenizer import Tokenizer

# The two values of `layer_types`.
FULL, SLIDING = "full_attention", "sliding_attention"
# Entries that describe how the original was stored, and not the model.
_STORAGE_ENTRIES = ("torch_dtype", "auto_map", "transformers_version", "_name_or_path")


def read_layers(
    file: ConfigFile, default_types: Sequence[str], thetas: Mapping[str, float], window: int | None
) -> tuple[RotaryLayer, ...]:
    """Reads each layer's kind of attention, from a config of `transformers` 4 or 5.

    Args:
        file: The config.
        default_types: `FULL` or `SLIDING` for each layer, if the config has no `layer_types`.
        thetas: The rotary base of each type, if the config has no `rope_parameters`.
        window: How far a sliding layer attends to each side.
    """
    file.choice("rope_scaling", None, None)
    layer_types = file.entries.get("layer_types") or default_types
    require(
        len(layer_types) == len(default_types) and set(layer_types) <= {FULL, SLIDING},
        f"{file.path}: layer_types must be {FULL} or {SLIDING} for each layer",
    )
    all_parameters = file.entries.get("rope_parameters") or {}
    layers = []
    for layer_type in layer_types:
        parameters = ConfigFile(file.path, all_parameters.get(layer_type) or all_parameters)
        parameters.choice("rope_type", "default", "default")
        theta = float(parameters.entries.get("rope_theta", thetas[layer_type]))
        layers.append(RotaryLayer(theta, window if layer_type == SLIDING else None))
    return tuple(layers)


def config_entries(config: EncoderConfig, tokenizer: Tokenizer, class_name: str) -> dict[str, Any]:
    """Builds `config.json` from the one that was read, with what may have changed since."""
    assert config.rotary is not None
    entries: dict[str, Any] = json.loads(config.rotary.original_config)
    for key in _STORAGE_ENTRIES:
        entries.pop(key, None)
    if entries.get("layer_types"):
        entries["layer_types"] = entries["layer_types"][: config.layers]
    if config.vocab_size != entries["vocab_size"]:
        # The vocabulary has been edited, which renumbers its tokens.
        entries |= dict.fromkeys(("bos_token_id", "cls_token_id"), tokenizer.start_id)
        entries |= dict.fromkeys(("eos_token_id", "sep_token_id"), tokenizer.end_id)
        entries["pad_token_id"] = tokenizer.pad_id
    return entries | {
        "architectures": [class_name],
        "dtype": "float32",
        "vocab_size": config.vocab_size,
        "num_hidden_layers": config.layers,
    }


def fuse_qkv(weights: Sequence[np.ndarray], config: EncoderConfig) -> Params:
    """Joins the query's, key's and value's [outputs, inputs] weights as `RotaryBlock`'s `qkv`."""
    assert config.rotary is not None
    by_key_head = [x.reshape(config.rotary.key_value_heads, -1, config.width) for x in weights]
    return {"kernel": np.concatenate(by_key_head, axis=1).reshape(-1, config.width).T}


def unfuse_qkv(qkv: Params, config: EncoderConfig) -> list[np.ndarray]:
    """Splits `qkv` into the three [outputs, inputs] weights: the inverse of `fuse_qkv`."""
    assert config.rotary is not None
    by_key_head = qkv["kernel"].T.reshape(config.rotary.key_value_heads, -1, config.width)
    head_size = config.rotary.head_size
    parts = np.split(by_key_head, [-2 * head_size, -head_size], axis=1)
    return [part.reshape(-1, config.width) for part in parts]


class DecoderTensors:
    """Converts checkpoints whose tensors are named as Llama's, such as Qwen3's and Gemma 3's.

    Args:
        norms: The normalisations of a block's hidden states: our name, and Hugging Face's.
        scale_offset: What the model adds to a normalisation's stored weight.
    """

    EMBEDDING_MATRIX = "embed_tokens.weight"
    _QKV = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")

    def __init__(self, norms: Mapping[str, str], scale_offset: float = 0) -> None:
        self._norms = norms
        self._head_norms = {"query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"}
        self._dense = {
            "attention_out": "self_attn.o_proj",
            "gate": "mlp.gate_proj",
            "expand": "mlp.up_proj",
            "contract": "mlp.down_proj",
        }
        self._scale_offset = np.float32(scale_offset)

    def read_body(self, file: TensorFile, config: EncoderConfig) -> Params:
        """Reads the parameters of `RotaryBody`."""
        body = {"final_norm": self._read_norm(file, "norm", config.width)}
        for index in range(config.layers):
            body[f"layer_{index}"] = self._read_block(file, f"layers.{index}", config)
        return body

    def _read_block(self, file: TensorFile, prefix: str, config: EncoderConfig) -> Params:
        assert config.rotary is not None
        width, hidden, head_size = config.width, config.feed_forward, config.rotary.head_size
        heads = config.heads, config.rotary.key_value_heads, config.rotary.key_value_heads
        projections = [
            file.read(f"{prefix}.{name}.weight", count * head_size, width)
            for name, count in zip(self._QKV, heads, strict=True)
        ]
        block = {"qkv": fuse_qkv(projections, config)}
        shapes = {
            "attention_out": (width, config.heads * head_size),
            "gate": (hidden, width),
            "expand": (hidden, width),
            "contract": (width, hidden),
        }
        for ours, theirs in self._dense.items():
            block[ours] = {"kernel": file.read(f"{prefix}.{theirs}.weight", *shapes[ours]).T}
        for ours, theirs in self._norms.items():
            block[ours] = self._read_norm(file, f"{prefix}.{theirs}", width)
        for ours, theirs in self._head_norms.items():
            block[ours] = self._read_norm(file, f"{prefix}.{theirs}", head_size)
        return block

    def _read_norm(self, file: TensorFile, name: str, size: int) -> Params:
        return {"scale": file.read(f"{name}.weight", size) + self._scale_offset}

    def body_tensors(self, body: Params, config: EncoderConfig) -> Tensors:
        """Converts the parameters of `RotaryBody` to tensors: the inverse of `read_body`."""
        tensors = {"norm.weight": body["final_norm"]["scale"] - self._scale_offset}
        for index in range(config.layers):
            block = body[f"layer_{index}"]
            weights = dict(zip(self._QKV, unfuse_qkv(block["qkv"], config), strict=True))
            for ours, theirs in self._dense.items():
                weights[theirs] = block[ours]["kernel"].T
            for ours, theirs in {**self._norms, **self._head_norms}.items():
                weights[theirs] = block[ours]["scale"] - self._scale_offset
            tensors |= {f"layers.{index}.{name}.weight": x for name, x in weights.items()}
        return tensors

    def read_mlm_head(self, file: TensorFile, config: EncoderConfig) -> Params:
        """Reads nothing: these models were not trained by masked language modelling."""
        return {}
