"""The encoder architectures that load, by their `model_type` in Hugging Face's `config.json`."""

from pathlib import Path
from typing import Any, Protocol

from labse_jax import storage
from labse_jax.errors import require
from labse_jax.model_folders import hub
from labse_jax.model_folders.architectures import bert, gemma3, modernbert, qwen3
from labse_jax.model_folders.architectures.config_file import ConfigFile
from labse_jax.model_folders.tensor_files import TensorFile, Tensors
from labse_jax.models.config import EncoderConfig
from labse_jax.sharding.layout import Params
from labse_jax.tokens.tokenizer import Tokenizer


class Architecture(Protocol):
    """A module that converts one family's checkpoints to our config and parameters, and back.

    The config selects the layers, in `labse_jax.models`, and a parameter's name its sharding rule.
    """

    EMBEDDING_MATRIX: str

    def read_config(self, file: ConfigFile) -> EncoderConfig:
        """Converts `config.json`, and raises `UserError` for an option that is not supported."""

    def config_entries(self, config: EncoderConfig, tokenizer: Tokenizer) -> dict[str, Any]:
        """Builds `config.json`."""

    def read_body(self, file: TensorFile, config: EncoderConfig) -> Params:
        """Reads all parameters of the Transformer but the embedding matrix."""

    def body_tensors(self, body: Params, config: EncoderConfig) -> Tensors:
        """Converts those parameters to a checkpoint's tensors."""

    def read_mlm_head(self, file: TensorFile, config: EncoderConfig) -> Params:
        """Reads `mlm_head` and `mlm_bias`, or nothing if the checkpoint has no such head."""


ARCHITECTURES: dict[str, Architecture] = {
    "bert": bert,
    "xlm-roberta": bert,
    "modernbert": modernbert,
    "qwen3": qwen3,
    "gemma3_text": gemma3,
}


def architecture_of(config: EncoderConfig) -> Architecture:
    """Returns the module that reads and writes models with this config."""
    return ARCHITECTURES[config.rotary.model_type if config.rotary else "bert"]


def read_config(path: Path) -> EncoderConfig:
    """Converts any supported `config.json`, with a plain checkpoint's pooling and no head."""
    file = ConfigFile(path, storage.read_json(str(path)))
    require(
        file.entries.get("model_type") != hub.TRANSLATION_MODEL_TYPE,
        f"{path.parent} is a translation model, not an encoder",
    )
    return ARCHITECTURES[file.choice("model_type", None, *ARCHITECTURES)].read_config(file)
