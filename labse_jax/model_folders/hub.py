"""Resolves a model's name to a local folder, downloading from Hugging Face or a bucket."""

import atexit
import functools
import logging
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from labse_jax import storage
from labse_jax.display.progress import is_reporting
from labse_jax.errors import UserError

DEFAULT_MODEL = "sentence-transformers/LaBSE"
# A translation model's `model_type` in `config.json`, and its SentencePiece file.
TRANSLATION_MODEL_TYPE = "labse-jax-translation"
PIECES_FILE = "pieces.model"
WEIGHTS_FILE = "model.safetensors"
# Names the file of each tensor, if the weights are split over several.
WEIGHTS_INDEX_FILE = "model.safetensors.index.json"
MLM_HEAD_FILE = "mlm_head.safetensors"
LANGUAGE_MAP_FILE = "language_map.safetensors"

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
# What is downloaded. Repositories often hold the same weights in other formats too.
_CONFIG_PATTERNS = ["*.json", "README.md"]
_WEIGHT_PATTERNS = [
    PIECES_FILE,
    WEIGHTS_FILE,
    "model-*-of-*.safetensors",
    MLM_HEAD_FILE,
    LANGUAGE_MAP_FILE,
    "*_Dense/*.safetensors",
    "*_StaticEmbedding/*.safetensors",
]

log = logging.getLogger(__name__)


def locate(
    model: str, weights: bool = True, check_configs: Callable[[Path], None] = lambda _: None
) -> Path:
    """Finds or fetches the local folder of a model.

    Args:
        model: A model folder, a training run's work directory, a `gs://` folder, or a name on
            Hugging Face.
        weights: Whether a download includes the weights, or only the configs and the tokenizer.
        check_configs: Is given the downloaded configs, and may refuse them before any weights come.

    Raises:
        UserError: If there is no such model.
    """
    if storage.is_remote(model):
        return _copy_from_bucket(model.rstrip("/"))
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").exists() and (folder / "model" / "config.json").exists():
            return folder / "model"  # It is a work directory.
        return folder
    if folder.exists():
        raise UserError(f"{model} is a file; a model is a folder or a Hugging Face name")
    if not _HUB_NAME.fullmatch(model):
        raise UserError(f"{model}: no such model folder")
    return _download(model, weights, check_configs)


def _download(name: str, weights: bool, check_configs: Callable[[Path], None]) -> Path:
    """Downloads a model into Hugging Face's cache, or falls back on an earlier download."""
    import huggingface_hub

    fetch = functools.partial(
        huggingface_hub.snapshot_download, name, tqdm_class=_progress_bar_class()
    )
    patterns = _CONFIG_PATTERNS + _WEIGHT_PATTERNS if weights else _CONFIG_PATTERNS
    try:
        has_weights = isinstance(huggingface_hub.try_to_load_from_cache(name, WEIGHTS_FILE), str)
        if weights and not has_weights:
            # Configs first, so that an interrupted download never leaves weights without them.
            check_configs(Path(fetch(allow_patterns=_CONFIG_PATTERNS)))
        return Path(fetch(allow_patterns=patterns))
    except UserError:
        raise
    except Exception as error:  # The hub client raises its HTTP library's errors as they are.
        cause = str(error).strip().split("\n")[0]
    try:
        folder = Path(fetch(allow_patterns=patterns, local_files_only=True))
    except OSError:
        raise UserError(
            f"{name} is not a folder, and cannot be fetched from Hugging Face: {cause}"
        ) from None
    log.warning("Using the copy of %s on this machine, as Hugging Face failed: %s", name, cause)
    return folder


def _progress_bar_class() -> Any:
    """Returns a download bar that appears only on a terminal, and only if progress is asked for."""
    from huggingface_hub.utils import tqdm

    class DownloadBar(tqdm):
        """Hugging Face's bar, delayed by a second so that a cached model shows none."""

        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            is_shown = is_reporting() and sys.stderr.isatty()
            super().__init__(*arguments, **keywords | {"disable": not is_shown, "delay": 1})

    return DownloadBar


def _copy_from_bucket(model: str) -> Path:
    """Copies a `gs://` model into a temporary folder, which lasts until the process exits."""
    if not storage.exists(f"{model}/config.json"):
        raise UserError(f"{model}: no such model folder")
    local_folder = tempfile.mkdtemp(prefix="labse-jax-")
    atexit.register(shutil.rmtree, local_folder, ignore_errors=True)
    storage.filesystem(model).get(f"{model}/", f"{local_folder}/", recursive=True)
    return Path(local_folder)
