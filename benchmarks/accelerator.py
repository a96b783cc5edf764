"""Checks and times labse-jax on this machine's GPU or TPU, and prints a report to send us.

python benchmarks/accelerator.py

It needs no network, data or TensorFlow: the model has LaBSE's shape and random weights, and the
text is made up. First the device's vectors, loss and gradients are compared with the CPU's. Then
encoding, search and the train step are timed, beside sentence-transformers if that is installed.
The exit status is 1 if a check fails.
"""

import argparse
import dataclasses
import importlib.util
import multiprocessing
import string
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from speed_inputs import LABSE, random_model
from timing import hardware

from labse_jax import __version__
from labse_jax.bitext.search import nearest_both_ways
from labse_jax.display.tables import plain_table
from labse_jax.hardware.chips import peak_flops
from labse_jax.hardware.processors import resolve_precision
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.writer import save_model
from labse_jax.models.config import EncoderConfig, Normalize, Projection
from labse_jax.models.layers import INIT_STDDEV
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.objectives.ranking import RankingObjective
from labse_jax.sharding.layout import Layout, Params
from labse_jax.sharding.table import padded_rows
from labse_jax.tokens.packing import PairShape, RowPacker, stack
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.step import compiled_step, fresh_state, state_spec

_ROW_LENGTH = 64
_NEIGHBOURS = 4
_WORDS = 2000
_CHECKED_PAIRS = 16
_PEER_BATCH_SIZE = 256
# The largest relative error against the CPU's float32 that passes, set by judgement. Rounding to
# bfloat16 costs about a hundredth, and a wrong mask or a lost gradient a half or more.
_TOLERANCE = {"float32": 2e-3, "bfloat16": 0.1}
_ENCODING, _SEARCH, _TRAINING = "encoding", "search", "train step"
_DETERMINISTIC = "train step, Run.deterministic"
_UNITS = {_ENCODING: "sentences", _SEARCH: "queries", _TRAINING: "pairs", _DETERMINISTIC: "pairs"}


class Workload(NamedTuple):
    """The sizes of the timed jobs, and the least seconds that each is repeated for."""

    config: EncoderConfig
    sentences: int
    vectors: int
    pairs_per_device: int
    seconds: float


# 64 pairs are one core's share of the paper's batch.
_FULL = Workload(LABSE, sentences=20_000, vectors=100_000, pairs_per_device=64, seconds=10)
_SMALL = Workload(
    EncoderConfig(4096, 32, 1, 2, feed_forward=64, head=(Projection(32), Normalize())),
    sentences=200,
    vectors=500,
    pairs_per_device=8,
    seconds=0,
)


class Report(NamedTuple):
    """What was found on JAX's devices.

    Attributes:
        heading: The devices, the versions and the precision.
        checks: A row for each comparison with the CPU.
        rates: Each job's items a second.
        flops_per_item: The model FLOPs of one item of each job.
        peak_flops: Those that all devices together can do in a second, if that is known.
    """

    heading: str
    checks: list[dict[str, Any]]
    rates: dict[str, float]
    flops_per_item: dict[str, float]
    peak_flops: float | None


def made_up_sentences(count: int) -> list[str]:
    """Draws sentences of about 20 words, each of which becomes one token."""
    random = np.random.default_rng(0)
    words = ["".join(letters) for letters in random.choice([*string.ascii_lowercase], (_WORDS, 6))]
    lengths = random.lognormal(np.log(18), 0.5, count).clip(2, _ROW_LENGTH - 2).astype(int)
    return [" ".join(words[i] for i in random.integers(0, _WORDS, length)) for length in lengths]


def random_vectors(workload: Workload) -> np.ndarray:
    """Draws the two sides of a search, as [2, vectors, width] unit vectors."""
    shape = 2, workload.vectors, workload.config.width
    return unit_rows(np.random.default_rng(0).standard_normal(shape, np.float32))


def items_per_second(run: Callable[[], object], items: int, seconds: float) -> float:
    """Times a blocking function for at least `seconds`, after one call that may compile."""
    run()
    start = time.perf_counter()
    calls = 0
    while calls == 0 or time.perf_counter() - start < seconds:
        run()
        calls += 1
    return items * calls / (time.perf_counter() - start)


def ranking_problem(
    model: Model, texts: Sequence[str], layout: Layout, precision: str, dropout: float
) -> tuple[RankingObjective, Params, Any]:
    """Builds the objective, the sharded parameters and a batch whose pairs are adjacent texts."""
    sequences, _ = model.tokenizer.sequences(texts, _ROW_LENGTH)
    slots = len(sequences) // layout.groups
    rows = sum(map(len, sequences)) // layout.groups // _ROW_LENGTH
    while True:
        rows += 1
        packers = [RowPacker(rows, _ROW_LENGTH) for _ in range(layout.groups)]
        shares = (sequences[start : start + slots] for start in range(0, len(sequences), slots))
        if all(packer.add(*share) for packer, share in zip(packers, shares, strict=True)):
            break
    packed = stack([packer.packed(slots, model.tokenizer.pad_id) for packer in packers])
    batch = {
        "rows": jax.tree.map(lambda array: array[:, None], packed),
        "keys": np.arange(len(sequences), dtype=np.uint32).reshape(layout.groups, 1, -1, 2),
        "valid": np.ones((layout.groups, 1, slots // 2), bool),
    }
    config = dataclasses.replace(model.config, dtype=precision, dropout=dropout)
    objective = RankingObjective(config, layout, PairShape(1, slots // 2, rows, _ROW_LENGTH))
    padding = padded_rows(config.vocab_size) - config.vocab_size
    params = model.params | {"table": np.pad(model.params["table"], ((0, padding), (0, 0)))}
    return objective, layout.place(params), layout.place(batch, layout.by_group)


def loss_and_gradients(objective: RankingObjective, params: Params, batch: Any) -> dict[str, Any]:
    """Computes a batch's loss, and all gradients as one vector on the host."""
    differentiate = jax.jit(jax.value_and_grad(objective.loss, has_aux=True))
    (loss, _), gradients = jax.device_get(differentiate(params, batch, jax.random.key(0)))
    flat_gradients = np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(gradients)])
    return {"loss": loss, "gradients": flat_gradients}


def compare_with_cpu(workload: Workload, texts: list[str]) -> list[dict[str, Any]]:
    """Compares vectors, loss and gradients on all devices with those of one CPU in float32."""
    texts = texts[: 2 * max(_CHECKED_PAIRS // jax.device_count(), 1) * jax.device_count()]
    # LaBSE's layers. Its whole embedding matrix would only cost the CPU time.
    model = random_model(dataclasses.replace(workload.config, vocab_size=2 * _WORDS), texts)
    # With random weights, all sentences have nearly the same `[CLS]` state. The gradient would be
    # a small difference of large terms, and rounding alone would fail the check.
    pooled = dataclasses.replace(
        model,
        config=dataclasses.replace(model.config, pooling="mean"),
        params=model.params | {"table": model.params["table"] / INIT_STDDEV},
    )
    cpu = Layout.create(devices=jax.devices("cpu")[:1])
    expected = loss_and_gradients(*ranking_problem(pooled, texts, cpu, "float32", dropout=0))
    objective, params, batch = ranking_problem(model, texts, cpu, "float32", dropout=0)
    rows = jax.tree.map(lambda array: array[:, 0], batch["rows"])
    expected["vectors"] = np.asarray(jax.jit(objective.embed)(params, rows))[0]

    checks = []
    for precision, tolerance in _TOLERANCE.items():
        found = {"vectors": TextEmbedder(model, precision).embed(texts)[0]}
        found |= loss_and_gradients(*ranking_problem(pooled, texts, Layout.create(), precision, 0))
        for name, value in found.items():
            error = np.linalg.norm(value - expected[name]) / np.linalg.norm(expected[name])
            checks.append(_check_row(f"{name}, {precision}", float(error), tolerance))
    return checks


def _check_row(name: str, error: float, limit: float) -> dict[str, Any]:
    result = "ok" if error <= limit else "FAILED"
    return {"check": name, "error": f"{error:.1e}", "limit": f"{limit:g}", "result": result}


def train_steps(
    model: Model, texts: list[str], precision: str, is_deterministic: bool
) -> tuple[Callable[[], object], Callable[[], np.ndarray]]:
    """Returns a function that takes a train step on a new state, and one that samples weights."""
    layout = Layout.create()
    objective, params, batch = ranking_problem(model, texts, layout, precision, LABSE.dropout)
    optimizer = build_optimizer(Schedule(steps=100_000, learning_rate=1e-5))
    shardings = layout.shardings(state_spec(objective, optimizer, layout))
    state = jax.jit(lambda x: fresh_state(optimizer, x), out_shardings=shardings)(params)
    step = compiled_step(objective, optimizer, layout, seed=0, is_deterministic=is_deterministic)

    def take_step() -> object:
        nonlocal state
        state, metrics = step(state, {}, batch)
        return jax.block_until_ready((state, metrics))

    def sample_weights() -> np.ndarray:
        """The embeddings in use, whose gradients pass through every layer and a scatter."""
        return np.asarray(state.params["table"][: 2 * _WORDS])

    return take_step, sample_weights


def time_training(
    model: Model, texts: list[str], precision: str, seconds: float
) -> tuple[dict[str, float], dict[str, Any]]:
    """Times both kinds of train step, and checks that the deterministic one repeats exactly."""
    rates, weights = {}, []
    for job in (_TRAINING, _DETERMINISTIC, None):
        take_step, sample_weights = train_steps(model, texts, precision, job != _TRAINING)
        take_step()
        take_step()
        weights.append(sample_weights())
        if job:
            rates[job] = items_per_second(take_step, len(texts) // 2, seconds)
        del take_step, sample_weights  # Frees the state, of which a device may hold only one.
    difference = float(np.abs(weights[1] - weights[2]).max())
    return rates, _check_row("two deterministic runs", difference, limit=0)


def measure_ours(workload: Workload, folder: str) -> Report:
    """Runs the checks and the timings, and saves the timed model in `folder` for the peer."""
    devices, precision = jax.devices(), resolve_precision("auto")
    texts = made_up_sentences(workload.sentences)
    checks = compare_with_cpu(workload, texts)
    model = random_model(workload.config, texts)
    save_model(model, folder)

    embedder = TextEmbedder(model, precision)
    left, right = random_vectors(workload)
    seconds = workload.seconds
    rates = {
        _ENCODING: items_per_second(lambda: embedder.embed(texts), len(texts), seconds),
        _SEARCH: items_per_second(
            lambda: nearest_both_ways(left, right, _NEIGHBOURS), 2 * len(left), seconds
        ),
    }
    batch_texts = texts[: 2 * workload.pairs_per_device * len(devices)]
    training_rates, repeatability = time_training(model, batch_texts, precision, seconds)

    device_flops = peak_flops(devices[0])
    heading = (
        f"{len(devices)} x {devices[0].device_kind}, {precision}; {hardware()}; "
        f"labse-jax {__version__}, JAX {jax.__version__}"
    )
    return Report(
        heading,
        [*checks, repeatability],
        rates | training_rates,
        _flops_per_item(workload, texts),
        device_flops and device_flops * len(devices),
    )


def _flops_per_item(workload: Workload, texts: list[str]) -> dict[str, float]:
    """Counts the FLOPs of the dense layers on real tokens, and of one search for both sides."""
    config = workload.config
    weights = config.layers * config.width * (4 * config.width + 2 * config.feed_forward)
    sentence = 2 * weights * float(np.mean([len(text.split()) + 2 for text in texts]))
    # A pair has two sentences, and the backward pass costs twice the forward one.
    pair = 2 * 3 * sentence
    query = workload.vectors * config.width
    return {_ENCODING: sentence, _SEARCH: query, _TRAINING: pair, _DETERMINISTIC: pair}


def measure_peer(workload: Workload, folder: str) -> tuple[str, dict[str, float]]:
    """Times sentence-transformers on one device, in bfloat16 on a GPU that has it.

    Returns:
        A description of how it ran, and each job's items a second.
    """
    import sentence_transformers
    import torch
    from sentence_transformers.util import semantic_search
    from training_peer import train_step

    model = sentence_transformers.SentenceTransformer(folder, local_files_only=True)
    device = model.device
    is_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    texts = made_up_sentences(workload.sentences)
    vectors = random_vectors(workload)
    pair_texts = texts[: 2 * workload.pairs_per_device]
    batch = [model.tokenize(pair_texts[side::2]) for side in (0, 1)]
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def encode() -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=is_bfloat16):
            model.encode(texts, batch_size=_PEER_BATCH_SIZE)

    def search() -> None:
        left, right = torch.from_numpy(vectors).to(device)
        semantic_search(left, right, top_k=_NEIGHBOURS)
        semantic_search(right, left, top_k=_NEIGHBOURS)

    def take_step() -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=is_bfloat16):
            train_step(model.train(), optimizer, batch)

    rates = {
        _ENCODING: items_per_second(encode, len(texts), workload.seconds),
        _SEARCH: items_per_second(search, 2 * workload.vectors, workload.seconds),
        _TRAINING: items_per_second(take_step, workload.pairs_per_device, workload.seconds),
    }
    precision = "bfloat16" if is_bfloat16 else "float32"
    return (
        f"sentence-transformers {sentence_transformers.__version__}, {device}, {precision}",
        rates,
    )


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function in a process of its own, which gives the device back when it ends."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def speed_rows(report: Report, peer_rates: dict[str, float]) -> list[dict[str, str]]:
    """Builds the table of rates, ratios to the peer, and model FLOPs utilisation."""
    rows = []
    for job, rate in report.rates.items():
        peer_rate = peer_rates.get(job)
        flops = rate * report.flops_per_item[job]
        rows.append(
            {
                "job": f"{job}: {_UNITS[job]} a second",
                "labse-jax": f"{rate:,.0f}",
                "peer": f"{peer_rate:,.0f}" if peer_rate else "-",
                "ratio": f"{rate / peer_rate:.2f}" if peer_rate else "-",
                "TFLOP/s": f"{flops / 1e12:.3g}",
                "MFU": f"{flops / report.peak_flops:.1%}" if report.peak_flops else "-",
            }
        )
    return rows


def main() -> None:
    """Prints the checks and the speeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a toy size, for a CPU")
    parser.add_argument("--no_peer", action="store_true", help="leave sentence-transformers out")
    parser.add_argument("--peak_tflops", type=float, help="of all devices, if the MFU is missing")
    args = parser.parse_args()
    workload = _SMALL if args.small else _FULL
    with tempfile.TemporaryDirectory() as scratch:
        report = in_new_process(measure_ours, workload, f"{scratch}/model")
        if args.peak_tflops:
            report = report._replace(peak_flops=args.peak_tflops * 1e12)
        print(f"{report.heading}\n\n{plain_table(report.checks)}\n", flush=True)
        peer, peer_rates = "none", {}
        if not args.no_peer and importlib.util.find_spec("sentence_transformers"):
            peer, peer_rates = in_new_process(measure_peer, workload, f"{scratch}/model")
    print(f"Peer: {peer}\n{plain_table(speed_rows(report, peer_rates))}")
    if any(check["result"] != "ok" for check in report.checks):
        raise SystemExit("A check failed: do not trust this device's results.")


if __name__ == "__main__":
    main()
