"""Measures encoding speed beside sentence-transformers and the int8 runtimes, from strings on.

python benchmarks/encoding.py TATOEBA_FOLDER NTREX_FOLDER

All get the same text and threads. It needs no TensorFlow.
It uses a GPU if JAX and PyTorch see one.
"""

import argparse
import functools
import os
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import peers
import torch
from peers import Encode
from sentence_transformers import SentenceTransformer
from speed_inputs import add_model_arguments, model_folder, read_distinct_lines
from timing import hardware, in_turn, with_spread

from labse_jax import SentenceEncoder
from labse_jax.display.tables import plain_table
from labse_jax.hardware.processors import resolve_precision
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model
from labse_jax.models.unit_vectors import unit_rows

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEER_BATCH_SIZE = 256 if DEVICE == "cuda" else 32
PEER_HALF_PRECISION = "float16" if DEVICE == "cuda" else "bfloat16"
# OpenVINO sets the scales of its activations from so many sentences.
_CALIBRATION_TEXTS = 128
# The pairs of encoders whose ratio of speeds is printed.
COMPARISONS = (
    ("ours float32", "CTranslate2 float32"),
    ("ours float32", "sentence-transformers float32"),
    ("ours bfloat16", "sentence-transformers float32"),
    ("ours bfloat16", f"sentence-transformers {PEER_HALF_PRECISION}"),
    ("ours int8", "CTranslate2 int8"),
    ("ours int8", "ONNX Runtime int8"),
    ("ours int8", "OpenVINO int8"),
)


def load_sentence_transformers(folder: str, dtype: str) -> Encode:
    """Loads a model in sentence-transformers, with its weights cast to `dtype`."""
    model = SentenceTransformer(folder, device=DEVICE).to(getattr(torch, dtype))
    return functools.partial(model.encode, batch_size=PEER_BATCH_SIZE)


def load_encoders(folder: str) -> dict[str, Encode]:
    """Loads the model here and in sentence-transformers; in 16 bits if the hardware has them."""
    our_dtypes = ["float32", "int8"]
    torch_dtypes = ["float32"]
    if resolve_precision("auto") == "bfloat16":
        our_dtypes = ["float32", "bfloat16", "int8"]
        torch_dtypes = ["float32", PEER_HALF_PRECISION]
    encoders: dict[str, Encode] = {}
    for dtype in our_dtypes:
        encoders[f"ours {dtype}"] = SentenceEncoder.load(folder, dtype).encode
    for dtype in torch_dtypes:
        encoders[f"sentence-transformers {dtype}"] = load_sentence_transformers(folder, dtype)
    return encoders


def load_bert_runtimes(folder: str, scratch: str, calibration: list[str]) -> dict[str, Encode]:
    """Converts a BERT model for CTranslate2, and on a CPU for ONNX Runtime and OpenVINO."""
    converted = peers.convert_for_ctranslate2(folder, f"{scratch}/converted")
    encoders = {
        f"CTranslate2 {dtype}": peers.ctranslate2_encoder(converted, dtype, DEVICE, PEER_BATCH_SIZE)
        for dtype in ("float32", "int8")
    }
    if DEVICE == "cpu":
        exported = peers.convert_to_onnx(folder, f"{scratch}/exported")
        encoders["ONNX Runtime int8"] = peers.onnx_runtime_encoder(exported)
        encoders["OpenVINO int8"] = peers.openvino_encoder(
            peers.quantize_for_openvino(exported, calibration)
        )
    return encoders


@functools.cache
def measure_peak_flops(dtype: str) -> float:
    """Measures the best FLOPs a second of 20 large matrix multiplications with 32-bit sums."""
    size = 8192 if DEVICE == "cuda" else 2048
    sum_dtype = "int32" if dtype == "int8" else "float32"
    matrix = jnp.ones((size, size), dtype)
    multiply = jax.jit(
        lambda a, b: jnp.matmul(a, b, precision="highest", preferred_element_type=sum_dtype)
    )
    seconds = in_turn({"matmul": lambda: multiply(matrix, matrix).block_until_ready()}, rounds=20)
    return 2 * size**3 / seconds["matmul"].min()


def token_lengths(model: Model, texts: list[str]) -> np.ndarray:
    """Counts the tokens of each text, as the encoder gets it."""
    sequences, _ = model.tokenizer.sequences(texts, model.max_length)
    return np.array([len(sequence) for sequence in sequences])


def count_needed_flops(model: Model, texts: list[str]) -> float:
    """Counts the FLOPs of the matrix multiplications that BERT needs, with no padding.

    With `[CLS]` pooling, the last layer runs for that token alone.
    """
    config = model.config
    lengths = token_lengths(model, texts)
    dense_per_token = config.width * (4 * config.width + 2 * config.feed_forward)
    last_layer_tokens = 1 if config.pooling == "cls" else lengths
    tokens_of_all_layers = (config.layers - 1) * lengths + last_layer_tokens
    multiply_adds = (dense_per_token + 2 * config.width * lengths) * tokens_of_all_layers
    return 2 * np.sum(multiply_adds)


def take_first_tokens(tokens: int, model: Model, texts: list[str]) -> list[str]:
    """Takes the first texts, as many as stay below `tokens` tokens together."""
    lengths = token_lengths(model, texts[: tokens // 3])  # A text has at least three tokens.
    return texts[: np.searchsorted(np.cumsum(lengths), tokens)]


def warm_up(encoders: dict[str, Encode], texts: list[str]) -> dict[str, float]:
    """Runs each encoder once, and returns the seconds that this took."""
    seconds = {}
    for name, encode in encoders.items():
        start = time.perf_counter()
        # Only ours compile, so only they need to see every shape.
        encode(texts if name.startswith("ours") else texts[:8])
        seconds[name] = time.perf_counter() - start
    return seconds


def compare(
    title: str, texts: list[str], model: Model, encoders: dict[str, Encode], rounds: int
) -> None:
    """Times all encoders on `texts`, and prints their speeds and their cosines to our float32."""
    warm_up_seconds = warm_up(encoders, texts)
    vectors = {}

    def run(name: str) -> None:
        vectors[name] = encoders[name](texts)

    seconds = in_turn({name: functools.partial(run, name) for name in encoders}, rounds)
    rows = []
    for name in encoders:
        cosines = np.vecdot(unit_rows(vectors[name]), vectors["ours float32"])
        row = {
            "encoder": name,
            "sentences_a_second": with_spread(len(texts) / seconds[name]),
            "mean_cosine": f"{cosines.mean():.5f}",
            "min_cosine": f"{cosines.min():.5f}",
        }
        if name.startswith("ours") and not model.config.rotary:
            median_seconds = np.median(seconds[name])
            achieved = count_needed_flops(model, texts) / median_seconds
            peak = measure_peak_flops(name.removeprefix("ours "))
            row["of_peak"] = f"{achieved / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
            row["seconds_compiling"] = f"{max(warm_up_seconds[name] - median_seconds, 0):.1f}"
        rows.append(row)
    print(f"\n{title}: {len(texts):,} sentences\n{plain_table(rows)}")
    for ours, peer in COMPARISONS:
        if ours in seconds and peer in seconds:
            print(f"{ours} over {peer}: {with_spread(seconds[peer] / seconds[ours])}", flush=True)


def main() -> None:
    """Runs the benchmark on short, news and mixed sentences."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tatoeba", type=Path)
    parser.add_argument("ntrex", type=Path)
    parser.add_argument("--tokens", type=int, default=500_000 if DEVICE == "cuda" else 6000)
    add_model_arguments(parser)
    args = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax.config.update("jax_enable_compilation_cache", False)
    torch.set_num_threads(os.cpu_count())
    short = read_distinct_lines(args.tatoeba, "tatoeba.*")
    news = read_distinct_lines(args.ntrex, "news*.txt")
    mixed = [text for pair in zip(short[::-1], news[::-1], strict=False) for text in pair]
    for dtype in ("float32", "bfloat16", "int8"):
        measure_peak_flops(dtype)  # Now, before a peer has started threads of its own.
    with model_folder(args, short + news) as folder, tempfile.TemporaryDirectory() as scratch:
        model = load_model(folder)
        encoders = load_encoders(folder)
        if not model.config.rotary:
            encoders |= load_bert_runtimes(folder, scratch, mixed[-_CALIBRATION_TEXTS:])
        print(f"{hardware()}; {jax.devices()[0].device_kind}; JAX {jax.__version__}")
        print(f"auto is {resolve_precision('auto')}")
        for title, texts in {"short": short, "news": news, "mixed": mixed}.items():
            sample = take_first_tokens(args.tokens, model, texts)
            compare(title, sample, model, encoders, args.rounds)


if __name__ == "__main__":
    main()
