"""A translation model in memory, and its folder. Only labse-jax loads this format."""

import hashlib
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from labse_jax import __version__, storage
from labse_jax.errors import UserError, require
from labse_jax.model_folders import hub
from labse_jax.model_folders.digests import weights_digest
from labse_jax.model_folders.tensor_files import TensorFile, write_tensors
from labse_jax.models.config import EncoderConfig
from labse_jax.models.translation import init_translation_params
from labse_jax.sharding.layout import Params
from labse_jax.tokens.pieces import SentencePieces

# The version of the folder, which `config.json` records.
FORMAT = 1
_STORED_CONFIG_FIELDS = (
    "vocab_size",
    "width",
    "layers",
    "heads",
    "feed_forward",
    "max_positions",
    "norm_epsilon",
)


@dataclass(frozen=True)
class TranslationModel:
    """Everything that a translation model's folder holds.

    Attributes:
        config: The architecture of both the encoder and the decoder.
        params: NumPy arrays, in the tree of `init_translation_params`.
        pieces: The tokenizer of both languages.
        languages: The codes of the source and the target language.
        card: The text of the model card. It is saved, but not loaded.
    """

    config: EncoderConfig
    params: Params
    pieces: SentencePieces
    languages: tuple[str, ...]
    card: str = ""

    def fingerprint(self) -> str:
        """Hashes the tokenizer and all weights. Work directories record this hash."""
        description = self.pieces.definition, self.config.heads, weights_digest(self.params)
        return hashlib.sha256(repr(description).encode()).hexdigest()[:32]


def save_translation_model(model: TranslationModel, path: str) -> None:
    """Writes a local or `gs://` folder, which replaces `path` once it is complete."""
    with storage.whole_folder(storage.absolute(path), marker="config.json") as folder:
        write_tensors(folder / hub.WEIGHTS_FILE, traverse_util.flatten_dict(model.params, sep="/"))
        (folder / hub.PIECES_FILE).write_bytes(model.pieces.definition)
        (folder / "README.md").write_bytes(model.card.encode())
        record = {
            "format": FORMAT,
            "written_by": __version__,
            "model_type": hub.TRANSLATION_MODEL_TYPE,
            "languages": model.languages,
            **{name: getattr(model.config, name) for name in _STORED_CONFIG_FIELDS},
        }
        storage.write_json(str(folder / "config.json"), record)


def load_translation_model(name: str) -> TranslationModel:
    """Loads a translation model from a folder, a work directory, a bucket or Hugging Face.

    Raises:
        UserError: If it is missing or damaged, or is not a translation model of labse-jax.
    """
    folder = hub.locate(name)
    config_path = str(folder / "config.json")
    raw = storage.read_json(config_path) if storage.exists(config_path) else None
    require(
        isinstance(raw, dict) and raw.get("model_type") == hub.TRANSLATION_MODEL_TYPE,
        f"{name} is not a translation model of labse-jax; translate_small.gin trains one",
    )
    record = storage.read_versioned(config_path, FORMAT)
    try:
        config = EncoderConfig(**{field: record[field] for field in _STORED_CONFIG_FIELDS})
        source, target = record["languages"]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{config_path} lacks or mistypes an entry ({error})") from None
    pieces = SentencePieces.read(str(folder / hub.PIECES_FILE))
    require(pieces.size == config.vocab_size, f"{folder}: {hub.PIECES_FILE} is another model's")
    params = _read_params(TensorFile(folder / hub.WEIGHTS_FILE), config)
    return TranslationModel(config, params, pieces, (source, target))


def _read_params(file: TensorFile, config: EncoderConfig) -> Params:
    """Reads every parameter that `config` calls for. Each is stored under its path in the tree."""
    shapes = jax.eval_shape(
        lambda: init_translation_params(config, jax.random.key(0), config.vocab_size)
    )

    def read_leaf(path: Any, expected: jax.ShapeDtypeStruct) -> np.ndarray:
        return file.read(jax.tree_util.keystr(path, simple=True, separator="/"), *expected.shape)

    return jax.tree.map_with_path(read_leaf, shapes)
