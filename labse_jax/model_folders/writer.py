"""Writes a sentence encoder as a folder that sentence-transformers loads unchanged."""

import dataclasses
from pathlib import Path
from typing import Any

from labse_jax import __version__, storage
from labse_jax.errors import require
from labse_jax.model_folders import hub, static
from labse_jax.model_folders.architectures import bert
from labse_jax.model_folders.architectures.registry import architecture_of
from labse_jax.model_folders.meaning import LANGUAGE_MAP
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import FORMAT, FORMAT_FILE
from labse_jax.model_folders.tensor_files import module_tensors, write_tensors
from labse_jax.models.config import Projection

# The contents of JSON files, by their paths in the folder.
_JsonFiles = dict[str, Any]
# The modules that come before the layers of `config.head`.
_FIRST_MODULES = ("Transformer", "Pooling")


def require_free(path: str) -> None:
    """Raises `UserError` unless `path` does not exist, or is an empty folder."""
    is_taken = storage.names_in(path) or storage.filesystem(path).isfile(path)
    require(not is_taken, f"{path} already exists; choose a new or empty folder")


def save_model(model: Model, path: str, replace: bool = False) -> None:
    """Writes a model in float32. The folder appears only once it is complete.

    Args:
        model: The model.
        path: A local or `gs://` folder.
        replace: Whether a folder that is not empty may be replaced.
    """
    if not replace:
        require_free(path)
    with storage.whole_folder(storage.absolute(path), marker="config.json") as folder:
        json_files = {
            FORMAT_FILE: {"format": FORMAT, "written_by": __version__},
            "config_sentence_transformers.json": _usage_config(model),
        }
        if model.is_static:
            tensors = {static.EMBEDDING_MATRIX: model.params["table"]}
            write_tensors(folder / hub.WEIGHTS_FILE, tensors)
            json_files |= _static_configs(model)
        else:
            _write_transformer_weights(model, folder)
            architecture = architecture_of(model.config)
            json_files["config.json"] = architecture.config_entries(model.config, model.tokenizer)
            json_files |= _tokenizer_configs(model) | _module_configs(model)
        # As bytes, because Windows would change the line ends, and with them the fingerprint.
        (folder / "tokenizer.json").write_bytes(model.tokenizer.definition.encode())
        if model.card:
            (folder / "README.md").write_bytes(model.card.encode())
        for name, content in json_files.items():
            storage.write_json(str(folder / name), content)


def _write_transformer_weights(model: Model, folder: Path) -> None:
    """Writes the Transformer, each dense layer after pooling, and any MLM head or language map."""
    config, encoder = model.config, model.params["encoder"]
    architecture = architecture_of(config)
    tensors = {
        architecture.EMBEDDING_MATRIX: model.params["table"],
        **architecture.body_tensors(encoder["body"], config),
    }
    has_pooler = config.pooling == "cls" and config.head[:1] == (Projection(config.width),)
    if has_pooler and not config.rotary:
        # That layer is exactly BERT's pooler, so a plain `transformers` model gets it too.
        tensors |= module_tensors("pooler.dense", encoder["head_0"])
    write_tensors(folder / hub.WEIGHTS_FILE, tensors)

    for index, layer in enumerate(config.head):
        if isinstance(layer, Projection):
            module_folder = folder / _dense_folder_name(index)
            module_folder.mkdir()
            dense = module_tensors("linear", encoder[f"head_{index}"])
            write_tensors(module_folder / hub.WEIGHTS_FILE, dense)
    if "mlm_head" in model.params:
        write_tensors(folder / hub.MLM_HEAD_FILE, bert.mlm_head_tensors(model.params))
    if LANGUAGE_MAP in model.params:
        language_map = module_tensors("linear", model.params[LANGUAGE_MAP])
        write_tensors(folder / hub.LANGUAGE_MAP_FILE, language_map)


def _dense_folder_name(head_index: int) -> str:
    """Names the module folder of the dense layer `config.head[head_index]`."""
    return f"{len(_FIRST_MODULES) + head_index}_Dense"


def _static_configs(model: Model) -> _JsonFiles:
    """Builds a static model's `config.json` and `modules.json`."""
    normalizes = bool(model.config.head)
    kinds = [static.MODULE_KIND]
    if normalizes:
        kinds.append("Normalize")
    return {
        "config.json": {"model_type": "static", "normalize": normalizes},
        "modules.json": _module_list(kinds),
    }


def _tokenizer_configs(model: Model) -> _JsonFiles:
    """Builds the files that give the special tokens, the length limit and the lowercasing."""
    tokenizer = model.tokenizer
    special_ids = {
        "pad_token": tokenizer.pad_id,
        "unk_token": tokenizer.unknown_id,
        "cls_token": tokenizer.start_id,
        "sep_token": tokenizer.end_id,
        "mask_token": tokenizer.mask_id,
    }
    return {
        "tokenizer_config.json": {
            # The generic class takes tokenizer.json as it is; BERT's would rebuild parts of it.
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": model.max_length,
            **{name: tokenizer.piece(index) for name, index in special_ids.items() if index >= 0},
        },
        "sentence_bert_config.json": {
            "max_seq_length": model.max_length,
            "do_lower_case": tokenizer.lowercase,
        },
    }


def _usage_config(model: Model) -> dict[str, Any]:
    """Builds `config_sentence_transformers.json`, with the prompt in use as the default prompt."""
    usage, prompt = model.usage, model.tokenizer.prompt
    content = dataclasses.asdict(usage)
    if prompt != usage.prompt(usage.default_prompt_name):
        if prompt:
            content["prompts"]["default"] = prompt
            content["default_prompt_name"] = "default"
        else:
            content["default_prompt_name"] = None
    if not usage.truncate_dim:
        del content["truncate_dim"]
    return content


def _module_configs(model: Model) -> _JsonFiles:
    """Builds `modules.json`, and the configs of the pooling and of each dense layer after it."""
    config = model.config
    files: _JsonFiles = {
        "1_Pooling/config.json": {
            "word_embedding_dimension": config.width,
            "pooling_mode_cls_token": config.pooling == "cls",
            "pooling_mode_mean_tokens": config.pooling == "mean",
        }
    }
    if config.pooling == "last":
        files["1_Pooling/config.json"]["pooling_mode_lasttoken"] = True
    if not model.pools_prompt:
        files["1_Pooling/config.json"]["include_prompt"] = False
    kinds = list(_FIRST_MODULES)
    inputs = config.width
    for index, layer in enumerate(config.head):
        if isinstance(layer, Projection):
            kinds.append("Dense")
            activation = "activation.Tanh" if layer.tanh else "linear.Identity"
            files[f"{_dense_folder_name(index)}/config.json"] = {
                "in_features": inputs,
                "out_features": layer.width,
                "bias": True,
                "activation_function": f"torch.nn.modules.{activation}",
            }
            inputs = layer.width
        else:
            kinds.append("Normalize")
    files["modules.json"] = _module_list(kinds)
    return files


def _module_list(kinds: list[str]) -> list[dict[str, Any]]:
    """Builds `modules.json` from the modules' class names. The first lies in the top folder."""
    return [
        {
            "idx": index,
            "name": str(index),
            "path": f"{index}_{kind}" if index > 0 else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, kind in enumerate(kinds)
    ]
