"""Reads a sentence-transformers folder, or a plain Hugging Face BERT or XLM-R checkpoint."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.model_folders import bert_tensors, hub, static
from labse_jax.model_folders.digests import hash_file_metadata
from labse_jax.model_folders.meaning import LANGUAGE_MAP
from labse_jax.model_folders.model import Model, StoredWeights, Usage
from labse_jax.model_folders.tensor_files import TensorFile
from labse_jax.models.config import EncoderConfig, Normalize, Projection
from labse_jax.sharding.layout import Params
from labse_jax.tokens.tokenizer import Tokenizer

# The version of the folders that labse-jax writes, and the file that records it.
FORMAT = 1
FORMAT_FILE = "labse_jax.json"
# A plain checkpoint has none of these, so a folder with any of them needs a `modules.json`.
_SENTENCE_TRANSFORMERS_PATTERNS = ("*_Pooling", "*_Dense", "*sentence_*.json", FORMAT_FILE)
_POOLING_BY_FLAG = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}


class _Module(NamedTuple):
    """An entry of `modules.json`: its class name, such as `Pooling`, and its folder."""

    kind: str
    folder: Path


def load_model(name: str, prompt: str | None = None) -> Model:
    """Loads a sentence encoder, with its weights memory-mapped.

    Args:
        name: A folder, a work directory, a `gs://` folder or a Hugging Face name.
        prompt: Replaces the model's default prompt.

    Raises:
        UserError: If the model is missing, damaged, or of a kind that is not supported.
    """
    folder = hub.locate(name)
    try:
        return _read_folder(folder, prompt)
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{name}: a config file lacks or mistypes an entry ({error})") from None


def read_tokenizer(folder: Path, prompt: str | None = None) -> Tokenizer:
    """Reads a model folder's tokenizer, with `prompt` or else the model's default prompt."""
    if prompt is None:
        usage = _read_usage(folder)
        prompt = usage.prompt(usage.default_prompt_name)
    settings = _read_optional_json(folder / "sentence_bert_config.json")
    lowercase = settings.get("do_lower_case", False)
    return Tokenizer.read(str(folder / "tokenizer.json"), prompt or "", lowercase)


def _read_folder(folder: Path, prompt: str | None) -> Model:
    """Reads a static model or a Transformer, whichever the folder holds."""
    if (folder / FORMAT_FILE).exists():
        storage.read_versioned(str(folder / FORMAT_FILE), FORMAT)  # Refuses a newer format.
    usage = _read_usage(folder)
    if prompt is None:
        prompt = usage.prompt(usage.default_prompt_name)
    card_path = folder / "README.md"
    card = card_path.read_text("utf-8", "replace") if card_path.exists() else ""
    modules = _read_module_list(folder)
    if modules and modules[0].kind == static.MODULE_KIND:
        later_modules = [module.kind for module in modules[1:]]
        return static.read_static(modules[0].folder, later_modules, prompt, usage, card)
    return _read_transformer(folder, prompt, usage, card)


def _read_transformer(folder: Path, prompt: str, usage: Usage, card: str) -> Model:
    """Reads a BERT or XLM-R encoder, with its pooling and the layers after that."""
    require((folder / "config.json").exists(), f"{folder} is not a model: it has no config.json")
    config = _read_transformer_config(folder / "config.json")
    require(
        (folder / hub.WEIGHTS_FILE).exists(),
        f"{folder} has no {hub.WEIGHTS_FILE}; pickled or sharded weights are not read",
    )
    files_hash = hash_file_metadata([*folder.glob("*.*"), *folder.glob("*_Dense/*.*")])
    config, head_params = _read_pooling_and_head(folder, config)
    params = _read_params(folder, config, head_params)
    tokenizer = read_tokenizer(folder, prompt)
    require(
        tokenizer.size <= config.vocab_size,
        f"{folder}: tokenizer.json has {tokenizer.size:,} subwords, "
        f"but the weights have {config.vocab_size:,}",
    )
    max_length = _read_max_length(folder, config)
    stored = StoredWeights(params, files_hash)
    return Model(config, params, tokenizer, max_length, card, usage, stored)


def _read_params(folder: Path, config: EncoderConfig, head_params: Params) -> Params:
    """Reads the embedding matrix and the layers, and any MLM head or language map."""
    file = TensorFile(folder / hub.WEIGHTS_FILE)
    params = {
        "table": file.view(bert_tensors.EMBEDDING_MATRIX, config.vocab_size, config.width),
        "encoder": {"body": bert_tensors.read_body(file, config), **head_params},
    }
    # labse-jax stores the MLM head in a file of its own, and Hugging Face with the other weights.
    mlm_path = folder / hub.MLM_HEAD_FILE
    mlm_file = TensorFile(mlm_path) if mlm_path.exists() else file
    params |= bert_tensors.read_mlm_head(mlm_file, config)
    if (folder / hub.LANGUAGE_MAP_FILE).exists():
        map_file = TensorFile(folder / hub.LANGUAGE_MAP_FILE)
        params[LANGUAGE_MAP] = map_file.read_dense("linear", config.dimension, config.dimension)
    return params


def _read_max_length(folder: Path, config: EncoderConfig) -> int:
    """Reads the most tokens of an input, with sentence-transformers' order of precedence."""
    max_length = (
        _read_optional_json(folder / "sentence_bert_config.json").get("max_seq_length")
        or _read_optional_json(folder / "tokenizer_config.json").get("model_max_length")
        or config.max_positions
    )
    return int(min(max_length, config.max_positions))


def _read_optional_json(path: Path) -> Any:
    return storage.read_json(str(path)) if path.exists() else {}


def _read_module_list(folder: Path) -> list[_Module]:
    """Reads `modules.json`. The list is empty if there is no such file."""
    return [
        _Module(kind=entry["type"].rpartition(".")[2], folder=folder / entry["path"])
        for entry in _read_optional_json(folder / "modules.json")
    ]


def _read_usage(folder: Path) -> Usage:
    """Reads `config_sentence_transformers.json`, with defaults for missing or empty entries."""
    raw = _read_optional_json(folder / "config_sentence_transformers.json")
    values = {field.name: raw.get(field.name) for field in dataclasses.fields(Usage)}
    if values["default_prompt_name"] not in (values["prompts"] or {}):
        del values["default_prompt_name"]
    if values["similarity_fn_name"] == "dot_product":
        values["similarity_fn_name"] = "dot"
    return Usage(**{name: value for name, value in values.items() if value})


def _read_transformer_config(path: Path) -> EncoderConfig:
    """Converts a Hugging Face `config.json`, with mean pooling and no layers after it."""
    raw = storage.read_json(str(path))
    require(
        raw.get("model_type") != hub.TRANSLATION_MODEL_TYPE,
        f"{path.parent} is a translation model, not an encoder",
    )

    def require_supported(key: str, default: Any, choices: tuple[Any, ...]) -> None:
        value = raw.get(key, default)
        listed = " or ".join(map(str, choices))
        require(value in choices, f"{path}: {key} {value!r} is not supported, only {listed}")

    require_supported("model_type", None, ("bert", "xlm-roberta"))
    require_supported("hidden_act", "gelu", ("gelu",))
    require_supported("position_embedding_type", "absolute", ("absolute",))
    require_supported("is_decoder", False, (False,))
    # XLM-R numbers its positions from the id after the padding token's.
    position_offset = raw.get("pad_token_id", 1) + 1 if raw["model_type"] == "xlm-roberta" else 0
    return EncoderConfig(
        vocab_size=raw["vocab_size"],
        width=raw["hidden_size"],
        layers=raw["num_hidden_layers"],
        heads=raw["num_attention_heads"],
        feed_forward=raw["intermediate_size"],
        max_positions=raw["max_position_embeddings"] - position_offset,
        position_offset=position_offset,
        token_types=raw.get("type_vocab_size", 2),
        norm_epsilon=raw.get("layer_norm_eps", 1e-12),
        dropout=raw.get("hidden_dropout_prob", 0.1),
        pooling="mean",
    )


def _read_pooling_and_head(folder: Path, config: EncoderConfig) -> tuple[EncoderConfig, Params]:
    """Reads the modules after the Transformer. A plain checkpoint has none.

    Returns:
        `config` with their `pooling` and `head`, and the parameters of the head's dense layers.
    """
    listing = folder / "modules.json"
    if not listing.exists():
        _require_plain_checkpoint(folder)
        return config, {}
    modules = _read_module_list(folder)
    kinds = [module.kind for module in modules]
    require(
        kinds[:2] == ["Transformer", "Pooling"] and set(kinds[2:]) <= {"Dense", "Normalize"},
        f"{listing}: the modules {', '.join(kinds)} are not supported, "
        "only Transformer and Pooling followed by Dense and Normalize",
    )
    config = dataclasses.replace(config, pooling=_read_pooling(modules[1].folder / "config.json"))
    params = {}
    for index, module in enumerate(modules[2:]):
        layer: Projection | Normalize
        if module.kind == "Dense":
            layer, params[f"head_{index}"] = _read_dense(module.folder, inputs=config.dimension)
        else:
            layer = Normalize()
        config = dataclasses.replace(config, head=(*config.head, layer))
    return config, params


def _require_plain_checkpoint(folder: Path) -> None:
    """Refuses a folder that has lost its `modules.json`: it would silently get mean pooling."""
    leftovers = sorted(
        path.name for pattern in _SENTENCE_TRANSFORMERS_PATTERNS for path in folder.glob(pattern)
    )
    require(
        not leftovers,
        f"{folder} is incomplete: it has {', '.join(leftovers)}, but no modules.json; "
        "copy or download it again",
    )


def _read_pooling(path: Path) -> Any:
    """Reads a `Pooling` module's mode, `cls` or `mean`, from its name or from its boolean flags."""
    raw = storage.read_json(str(path))
    flags = [key for key, value in raw.items() if key.startswith("pooling_mode_") and value]
    modes = raw.get("pooling_mode", flags)
    mode = modes if isinstance(modes, str) else " + ".join(modes)
    mode = _POOLING_BY_FLAG.get(mode, mode)
    require(mode in ("cls", "mean"), f"{path}: pooling {mode!r} is not supported, only cls or mean")
    require(raw.get("include_prompt", True), f"{path}: include_prompt false is not supported")
    return mode


def _read_dense(folder: Path, inputs: int) -> tuple[Projection, Params]:
    """Reads a `Dense` module's config and parameters. One with no bias gets a bias of zeros."""
    raw = storage.read_json(str(folder / "config.json"))
    activation = raw["activation_function"].rpartition(".")[2]
    require(
        activation in ("Tanh", "Identity"),
        f"{folder}: the activation {activation} is not supported, only Tanh or Identity",
    )
    require(not raw.get("use_residual"), f"{folder}: use_residual is not supported")
    file = TensorFile(folder / hub.WEIGHTS_FILE)
    outputs = raw["out_features"]
    if not raw.get("bias", True):
        file.tensors["linear.bias"] = np.zeros(outputs, np.float32)
    projection = Projection(outputs, tanh=activation == "Tanh")
    return projection, file.read_dense("linear", inputs, outputs)
