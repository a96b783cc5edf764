"""The text and the model that the speed benchmarks share."""

import argparse
import collections
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from labse_jax.formats.lines import read_lines
from labse_jax.model_folders import hub
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.writer import save_model
from labse_jax.models.config import EncoderConfig, Normalize, Projection
from labse_jax.models.encoder import init_params
from labse_jax.models.layers import INIT_STDDEV
from labse_jax.tokens.repair import JOINER
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer

LABSE = EncoderConfig(501_153, head=(Projection(768), Normalize()))
_LABSE_MAX_LENGTH = 256


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags `--model`, `--random` and `--rounds`."""
    parser.add_argument("--model", default=hub.DEFAULT_MODEL)
    parser.add_argument(
        "--random", action="store_true", help="LaBSE's shape with random weights; no network"
    )
    parser.add_argument("--rounds", type=int, default=3)


def read_distinct_lines(folder: Path, pattern: str) -> list[str]:
    """Reads the distinct, non-blank lines of all matching files, in a fixed random order."""
    paths = sorted(folder.rglob(pattern))
    lines = sorted({line.strip() for path in paths for line in read_lines(str(path))} - {""})
    if not lines:
        raise SystemExit(f"{folder} holds no text in files named {pattern}")
    return [lines[index] for index in np.random.default_rng(0).permutation(len(lines))]


def random_model(config: EncoderConfig, texts: list[str]) -> Model:
    """Builds a model with random weights, and a vocabulary that covers `texts`."""
    shapes = jax.eval_shape(lambda: init_params(config, jax.random.key(0), config.vocab_size))
    random = np.random.default_rng(0)

    def draw(path: Any, expected: jax.ShapeDtypeStruct) -> np.ndarray:
        values = INIT_STDDEV * random.standard_normal(expected.shape, np.float32)
        is_layer_norm_scale = path[-1].key == "scale"
        return values + 1 if is_layer_norm_scale else values

    params = jax.tree.map_with_path(draw, {"table": shapes["table"], "encoder": shapes["encoder"]})
    tokenizer = _build_tokenizer(texts, config.vocab_size)
    return Model(config, params, tokenizer, min(_LABSE_MAX_LENGTH, config.max_positions))


def _build_tokenizer(texts: list[str], size: int) -> Tokenizer:
    """Builds a vocabulary of the texts' characters and commonest words, padded to `size`."""
    splitter = Tokenizer.from_pieces(RESERVED)
    word_counts = collections.Counter(word for text in texts for word in splitter.words(text))
    characters = sorted({character for word in word_counts for character in word})
    candidates = [
        *RESERVED,
        *characters,
        *(JOINER + character for character in characters),
        *(word for word, _ in word_counts.most_common()),
        *(f"[unused{index}]" for index in range(size)),
    ]
    return Tokenizer.from_pieces(list(dict.fromkeys(candidates))[:size])


@contextlib.contextmanager
def model_folder(args: argparse.Namespace, texts: list[str]) -> Iterator[str]:
    """Yields the model's local folder, so that no timed program waits for the network.

    With `--random`, it is a temporary `random_model` for `texts`.
    """
    if not args.random:
        yield str(hub.locate(args.model))
        return
    with tempfile.TemporaryDirectory() as scratch:
        save_model(random_model(LABSE, texts), f"{scratch}/model")
        yield f"{scratch}/model"
