"""Reads a sentence-transformers folder, or a plain Hugging Face checkpoint."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.model_folders import hub, static
from labse_jax.model_folders.architectures import bert
from labse_jax.model_folders.architectures.registry import architecture_of, read_config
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
_POOLING_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_lasttoken": "last",
    "lasttoken": "last",
}
_LANGUAGE_MODEL_CLASSES = ("ForMaskedLM", "ForPreTraining", "ForCausalLM")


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

    def check_configs(folder: Path) -> None:
        """Refuses an architecture before its weights are downloaded."""
        with _config_errors(name):
            modules = _read_module_list(folder)
            if not (modules and modules[0].kind == static.MODULE_KIND):
                _read_architecture(folder)

    folder = hub.locate(name, check_configs=check_configs)
    with _config_errors(name):
        return _read_folder(folder, prompt)


@contextlib.contextmanager
def _config_errors(name: str) -> Iterator[None]:
    """Turns what a malformed config raises within the block into a `UserError`."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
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


def _read_architecture(folder: Path) -> EncoderConfig:
    """Reads the Transformer's config and its pooling, for which no weights are needed."""
    require((folder / "config.json").exists(), f"{folder} is not a model: it has no config.json")
    config = read_config(folder / "config.json")
    listing = folder / "modules.json"
    if not listing.exists():
        _require_plain_checkpoint(folder)
        return config
    modules = _read_module_list(folder)
    kinds = [module.kind for module in modules]
    require(
        kinds[:2] == ["Transformer", "Pooling"] and set(kinds[2:]) <= {"Dense", "Normalize"},
        f"{listing}: the modules {', '.join(kinds)} are not supported, "
        "only Transformer and Pooling followed by Dense and Normalize",
    )
    return dataclasses.replace(config, pooling=_read_pooling(modules[1].folder / "config.json"))


def _read_transformer(folder: Path, prompt: str, usage: Usage, card: str) -> Model:
    """Reads a Transformer encoder, with its pooling and the layers after that."""
    config = _read_architecture(folder)
    modules = _read_module_list(folder)
    files_hash = hash_file_metadata([*folder.glob("*.*"), *folder.glob("*_Dense/*.*")])
    config, head_params = _read_head(modules[2:], config)
    params = _read_params(folder, config, head_params)
    tokenizer = read_tokenizer(folder, prompt)
    if tokenizer.size > config.vocab_size:
        tokenizer = tokenizer.without_spare_tokens(config.vocab_size)
    require(
        tokenizer.size <= config.vocab_size,
        f"{folder}: tokenizer.json has {tokenizer.size:,} subwords, "
        f"but the weights have {config.vocab_size:,}",
    )
    max_length = _read_max_length(folder, config)
    stored = StoredWeights(params, files_hash)
    model = Model(config, params, tokenizer, max_length, card, usage, stored)
    if not modules:
        classes = _read_optional_json(folder / "config.json").get("architectures") or []
        is_language_model = any(name.endswith(_LANGUAGE_MODEL_CLASSES) for name in classes)
        return dataclasses.replace(model, is_language_model=is_language_model)
    # The last token is never the prompt's.
    includes_prompt = _read_optional_json(modules[1].folder / "config.json").get("include_prompt")
    pools_prompt = includes_prompt is not False or config.pooling == "last"
    return dataclasses.replace(model, pools_prompt=pools_prompt)


def _read_params(folder: Path, config: EncoderConfig, head_params: Params) -> Params:
    """Reads the embedding matrix and the layers, and any MLM head or language map."""
    paths = [folder / name for name in (hub.WEIGHTS_FILE, hub.WEIGHTS_INDEX_FILE)]
    paths = [path for path in paths if path.exists()]
    require(paths, f"{folder} has no {hub.WEIGHTS_FILE}; pickled weights are not read")
    file = TensorFile(paths[0])
    architecture = architecture_of(config)
    params = {
        "table": file.view(architecture.EMBEDDING_MATRIX, config.vocab_size, config.width),
        "encoder": {"body": architecture.read_body(file, config), **head_params},
    }
    # labse-jax stores the MLM head in a file of its own, and Hugging Face with the other weights.
    mlm_path = folder / hub.MLM_HEAD_FILE
    if mlm_path.exists():
        params |= bert.read_mlm_head(TensorFile(mlm_path), config)
    else:
        params |= architecture.read_mlm_head(file, config)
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


def _read_head(modules: list[_Module], config: EncoderConfig) -> tuple[EncoderConfig, Params]:
    """Reads the modules after the pooling.

    Returns:
        `config` with them as its `head`, and the parameters of their dense layers.
    """
    params = {}
    for index, module in enumerate(modules):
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
    """Reads a `Pooling` module's mode, from its name or from its boolean flags."""
    raw = storage.read_json(str(path))
    flags = [key for key, value in raw.items() if key.startswith("pooling_mode_") and value]
    modes = raw.get("pooling_mode", flags)
    mode = modes if isinstance(modes, str) else " + ".join(modes)
    mode = _POOLING_BY_FLAG.get(mode, mode)
    require(
        mode in ("cls", "mean", "last"),
        f"{path}: pooling {mode!r} is not supported, only cls, mean or lasttoken",
    )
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
