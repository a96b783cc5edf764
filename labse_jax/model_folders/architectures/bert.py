"""BERT (Devlin et al., 2019), which LaBSE is, and XLM-R (Conneau et al., 2020)."""

from typing import Any

import numpy as np

from labse_jax.model_folders.architectures.config_file import ConfigFile
from labse_jax.model_folders.tensor_files import TensorFile, Tensors, module_tensors
from labse_jax.model_folders.weights import release_pages
from labse_jax.models.config import EncoderConfig
from labse_jax.sharding.layout import Params
from labse_jax.tokens.tokenizer import Tokenizer

EMBEDDING_MATRIX = "embeddings.word_embeddings.weight"
_POSITIONS = "embeddings.position_embeddings.weight"
_TOKEN_TYPES = "embeddings.token_type_embeddings.weight"
_INPUT_NORM = "embeddings.LayerNorm"
_MLM_DENSE = "cls.predictions.transform.dense"
_MLM_NORM = "cls.predictions.transform.LayerNorm"
_MLM_BIAS = "cls.predictions.bias"

# Hugging Face has three projections where a block of ours has the fused `qkv`.
_QKV_MODULES = ("attention.self.query", "attention.self.key", "attention.self.value")
# The other modules of a block: our name, and Hugging Face's.
_BLOCK_MODULES = {
    "attention_out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}


def read_config(file: ConfigFile) -> EncoderConfig:
    """Converts `config.json`. A missing entry has the default of `transformers`."""
    entries, sizes = file.entries, file.sizes()
    file.choice("hidden_act", "gelu", "gelu")
    file.choice("position_embedding_type", "absolute", "absolute")
    file.choice("is_decoder", False, False)
    # XLM-R numbers its positions from the id after the padding token's.
    is_xlm_roberta = entries["model_type"] == "xlm-roberta"
    position_offset = entries.get("pad_token_id", 1) + 1 if is_xlm_roberta else 0
    sizes["max_positions"] -= position_offset
    return EncoderConfig(
        **sizes,
        position_offset=position_offset,
        token_types=entries.get("type_vocab_size", 2),
        norm_epsilon=entries.get("layer_norm_eps", 1e-12),
        dropout=entries.get("hidden_dropout_prob", 0.1),
        pooling="mean",
    )


def config_entries(config: EncoderConfig, tokenizer: Tokenizer) -> dict[str, Any]:
    """Builds the `config.json` of a BERT or an XLM-R model."""
    is_xlm_roberta = config.position_offset > 0
    return {
        "architectures": ["XLMRobertaModel" if is_xlm_roberta else "BertModel"],
        "model_type": "xlm-roberta" if is_xlm_roberta else "bert",
        "vocab_size": config.vocab_size,
        "hidden_size": config.width,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "intermediate_size": config.feed_forward,
        "hidden_act": "gelu",
        "hidden_dropout_prob": config.dropout,
        "attention_probs_dropout_prob": config.dropout,
        "max_position_embeddings": config.max_positions + config.position_offset,
        "type_vocab_size": config.token_types,
        "layer_norm_eps": config.norm_epsilon,
        "pad_token_id": tokenizer.pad_id,
    }


def read_body(file: TensorFile, config: EncoderConfig) -> Params:
    """Reads the parameters of `BertBody` from a checkpoint."""
    position_count = config.max_positions + config.position_offset
    body: Params = {
        "positions": file.read(_POSITIONS, position_count, config.width),
        "types": file.read(_TOKEN_TYPES, config.token_types, config.width),
        "input_norm": file.read_layer_norm(_INPUT_NORM, config.width),
    }
    for index in range(config.layers):
        body[f"layer_{index}"] = _read_block(file, f"encoder.layer.{index}", config)
    return body


def _read_block(file: TensorFile, prefix: str, config: EncoderConfig) -> Params:
    """Reads one `EncoderBlock` from the tensors whose names begin with `prefix`."""
    width = config.width
    projections = [file.read_dense(f"{prefix}.{name}", width, width) for name in _QKV_MODULES]
    qkv = {
        name: _fuse_qkv([projection[name] for projection in projections], config.heads)
        for name in ("kernel", "bias")
    }
    release_pages(projections[0]["kernel"])
    names = {ours: f"{prefix}.{theirs}" for ours, theirs in _BLOCK_MODULES.items()}
    return {
        "qkv": qkv,
        "attention_out": file.read_dense(names["attention_out"], width, width),
        "attention_norm": file.read_layer_norm(names["attention_norm"], width),
        "expand": file.read_dense(names["expand"], width, config.feed_forward),
        "contract": file.read_dense(names["contract"], config.feed_forward, width),
        "output_norm": file.read_layer_norm(names["output_norm"], width),
    }


def body_tensors(body: Params, config: EncoderConfig) -> Tensors:
    """Converts the parameters of `BertBody` to a checkpoint's tensors: `read_body`'s inverse."""
    tensors = {
        _POSITIONS: body["positions"],
        _TOKEN_TYPES: body["types"],
        **module_tensors(_INPUT_NORM, body["input_norm"]),
    }
    for index in range(config.layers):
        prefix = f"encoder.layer.{index}"
        block = body[f"layer_{index}"]
        for projection_index, module_name in enumerate(_QKV_MODULES):
            projection = {
                name: _unfuse_qkv(fused, config.heads, projection_index)
                for name, fused in block["qkv"].items()
            }
            tensors |= module_tensors(f"{prefix}.{module_name}", projection)
        for ours, theirs in _BLOCK_MODULES.items():
            tensors |= module_tensors(f"{prefix}.{theirs}", block[ours])
    return tensors


def _fuse_qkv(projections: list[np.ndarray], heads: int) -> np.ndarray:
    """Joins the query's, key's and value's kernels, or biases, with outputs grouped by head."""
    input_axes = projections[0].shape[:-1]
    # Transposed, they are in the file's own order, outputs first, so whole blocks are copied.
    by_head = [projection.T.reshape(heads, -1) for projection in projections]
    return np.stack(by_head, axis=1).reshape(-1, *input_axes).T


def _unfuse_qkv(fused: np.ndarray, heads: int, index: int) -> np.ndarray:
    """Extracts the query's (0), key's (1) or value's (2) part of a fused kernel or bias."""
    input_axes = fused.shape[:-1]
    return fused.reshape(*input_axes, heads, 3, -1)[..., index, :].reshape(*input_axes, -1)


def read_mlm_head(file: TensorFile, config: EncoderConfig) -> Params:
    """Reads `mlm_head` and `mlm_bias`. The result is empty if the checkpoint has no MLM head."""
    if _MLM_BIAS not in file.tensors:
        return {}
    head = {
        "transform": file.read_dense(_MLM_DENSE, config.width, config.width),
        "norm": file.read_layer_norm(_MLM_NORM, config.width),
    }
    return {"mlm_head": head, "mlm_bias": file.read(_MLM_BIAS, config.vocab_size)}


def mlm_head_tensors(params: Params) -> Tensors:
    """Converts a model's MLM head to a checkpoint's tensors: `read_mlm_head`'s inverse."""
    return {
        **module_tensors(_MLM_DENSE, params["mlm_head"]["transform"]),
        **module_tensors(_MLM_NORM, params["mlm_head"]["norm"]),
        _MLM_BIAS: params["mlm_bias"],
    }
