"""Tiny models of the rotary architectures, with configs in the form of the released ones."""

import json
from pathlib import Path

import tokenizers

from labse_jax.model_folders.architectures.config_file import ConfigFile
from labse_jax.model_folders.architectures.registry import ARCHITECTURES
from labse_jax.model_folders.model import Model
from labse_jax.tokens.tokenizer import Tokenizer
from tests.samples import lively_params

_SPECIAL = ["<pad>", "<s>", "</s>", "<mask>"]
_SIZES = {
    "vocab_size": 260,
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 2048,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_GEMMA = {
    "model_type": "gemma3_text",
    "num_key_value_heads": 1,
    "head_dim": 16,
    "query_pre_attn_scalar": 9,
    "sliding_window": 10,
    "sliding_window_pattern": 2,
    "rope_theta": 500.0,
    "rope_local_base_freq": 20.0,
}
# Each model's `config.json`, and the tokens that it puts around a text.
MODELS = {
    "modernbert": (
        {
            "model_type": "modernbert",
            "local_attention": 12,
            "global_attn_every_n_layers": 2,
            "global_rope_theta": 500.0,
            "local_rope_theta": 20.0,
            "cls_token_id": 1,
            "sep_token_id": 2,
        },
        "<s> $A </s>",
    ),
    "qwen3": (
        {"model_type": "qwen3", "num_key_value_heads": 2, "head_dim": 16, "rope_theta": 500.0},
        "$A </s>",
    ),
    "embeddinggemma": (_GEMMA | {"use_bidirectional_attention": True}, "<s> $A </s>"),
    "causal_gemma3": (_GEMMA, "<s> $A"),
}


def config_entries(name):
    return _SIZES | MODELS[name][0]


def byte_tokenizer(name):
    """A byte-level BPE vocabulary without merges, and without an unknown token."""
    subwords = [*_SPECIAL, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    ids = {subword: index for index, subword in enumerate(subwords)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        MODELS[name][1], special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    backend.add_special_tokens(_SPECIAL)
    return backend


def rotary_model(name, **entries):
    entries = json.loads(json.dumps(config_entries(name) | entries))
    config = ARCHITECTURES[entries["model_type"]].read_config(ConfigFile(Path(name), entries))
    params = lively_params(config)
    del params["mlm_head"], params["mlm_bias"]
    return Model(config, params, Tokenizer(byte_tokenizer(name).to_str()), config.max_positions)
