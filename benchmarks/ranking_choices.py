"""Compares ways of training a sentence encoder from XLM-R, as choices for from_pretrained.gin.

python benchmarks/ranking_choices.py DATA SCRATCH_FOLDER [TRIAL...]

Every trial sees the same pairs in the same order, and is scored on the development text of
from_pretrained.py. The loop is this script's own, since some choices are not settings of the
product. A rerun skips the finished trials.
"""

import argparse
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from from_pretrained import COLLECTIONS, XLM_R, development_scores, once, write_training_files
from timing import hardware, run_command

from labse_jax import SentenceEncoder
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.hardware.processors import resolve_precision
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.losses.ranking import PairEmbeddings, ranking_loss
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model
from labse_jax.model_folders.weights import joined_rows
from labse_jax.models.encoder import EncoderModule
from labse_jax.models.unit_vectors import unit_length
from labse_jax.tokens.packing import Packed, RowPacker, stack
from labse_jax.training.optimizer import Schedule, build_optimizer

_PAIRS = 1920
# Short pairs give more steps in the same time.
_MAX_ENGLISH_CHARACTERS = 70
_LENGTH = 64
_MARGIN, _SCALE = 0.3, 20.0
_TLM_BINDINGS = (
    'Run.stages = ["pretrain"]',
    "Pretraining.steps = [15]",
    "Pretraining.learning_rates = [5e-5]",
    "Pretraining.warmup_fraction = 0.1",
    "Pretraining.stacking = False",
    "Pretraining.tlm_share = 1.0",
    "Pretraining.batch_size = 16",
    "Pretraining.length = 128",
    "Pretraining.max_masked = 24",
    "Corpus.max_pairs = 1000",
    "Corpus.held_out_fraction = 0.01",
)


class Trial(NamedTuple):
    """One way of training.

    Attributes:
        pooling: How token states become a sentence's vector.
        learning_rate: The peak learning rate.
        batch_size: Pairs in a step. A larger batch makes fewer steps of the same pairs.
        frozen_layers: If above 0, so many lower layers and the embeddings are not trained.
        distillation: The weight of a further loss: the mean squared difference between the batch's
            cosines and those that LaBSE gives its English sides.
        tlm: Whether a stage of TLM comes first.
    """

    pooling: str = "mean"
    learning_rate: float = 8e-5
    batch_size: int = 64
    frozen_layers: int = 0
    distillation: float = 0.0
    tlm: bool = False


TRIALS = {
    "baseline": Trial(),
    "cls": Trial(pooling="cls"),
    "rate_3e-5": Trial(learning_rate=3e-5),
    "rate_2e-4": Trial(learning_rate=2e-4),
    "batch_32": Trial(batch_size=32),
    "batch_128": Trial(batch_size=128),
    "frozen_4": Trial(frozen_layers=4),
    "distillation": Trial(distillation=50.0),
    "tlm": Trial(tlm=True),
}


def sample_sentences(scratch: Path) -> list[str]:
    """Draws pairs from the collections in equal parts, and lists their sides in turn."""
    random = np.random.default_rng(0)
    lines = []
    for collection in COLLECTIONS:
        rows = read_lines(str(scratch / f"{collection}.tsv"))
        pool = [row for row in rows if row.index("\t") <= _MAX_ENGLISH_CHARACTERS]
        lines += [pool[i] for i in random.choice(len(pool), _PAIRS // len(COLLECTIONS), False)]
    return [side for i in random.permutation(len(lines)) for side in lines[i].split("\t")]


def pack_batches(sequences: list[np.ndarray], slots: int) -> list[Packed]:
    """Packs each `slots` consecutive sequences, into as many rows as the fullest batch needs."""
    batches = [sequences[start : start + slots] for start in range(0, len(sequences), slots)]
    rows = max(sum(map(len, batch)) for batch in batches) // _LENGTH
    while not all(RowPacker(rows, _LENGTH).add(*batch) for batch in batches):
        rows += 1
    packed = []
    for batch in batches:
        packer = RowPacker(rows, _LENGTH)
        packer.add(*batch)
        packed.append(stack([packer.packed(slots, pad_id=0)]))
    return packed


def without_frozen_gradients(params: Any, frozen_layers: int) -> Any:
    """Stops the gradients of all that comes before the first trained layer."""
    if not frozen_layers:
        return params
    trained = {
        name: layer
        for name, layer in params["encoder"]["body"].items()
        if name.startswith("layer_") and int(name.removeprefix("layer_")) >= frozen_layers
    }
    params = jax.lax.stop_gradient(params)
    params["encoder"]["body"].update(trained)
    return params


def train(trial: Trial, start: Model, sentences: list[str]) -> Model:
    """Makes one pass of translation ranking over the pairs, on the tokens that they use."""
    config = dataclasses.replace(
        start.config, pooling=trial.pooling, dropout=0.0, dtype=resolve_precision("auto")
    )
    sequences, _ = start.tokenizer.sequences(sentences, _LENGTH)
    used_tokens = np.unique(np.concatenate(sequences))
    batches = pack_batches(
        [np.searchsorted(used_tokens, x) for x in sequences], 2 * trial.batch_size
    )
    keys = np.unique(sentences, return_inverse=True)[1].reshape(len(batches), -1, 2)
    teacher_vectors = np.zeros((_PAIRS, 1), np.float32)
    if trial.distillation:
        teacher_vectors = SentenceEncoder(precision="int8").encode(sentences[::2])
    teacher_vectors = teacher_vectors.reshape(len(batches), trial.batch_size, -1)
    optimizer = build_optimizer(Schedule(len(batches), trial.learning_rate, warmup_fraction=0.1))

    def loss(params: Any, rows: Packed, keys: jax.Array, teacher: jax.Array) -> jax.Array:
        params = without_frozen_gradients(params, trial.frozen_layers)
        embeddings = params["table"][rows.tokens]
        vectors = EncoderModule(config).apply({"params": params["encoder"]}, embeddings, rows)
        sources, targets = unit_length(vectors).reshape(len(keys), 2, -1).swapaxes(0, 1)
        pairs = PairEmbeddings(sources, targets, keys, jnp.ones(len(keys), bool))
        mismatch = jnp.mean(jnp.square(sources @ targets.T - teacher @ teacher.T))
        return ranking_loss(pairs, _MARGIN, _SCALE)[0] + trial.distillation * mismatch

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params: Any, moments: Any, *batch: Any) -> tuple[Any, Any]:
        updates, moments = optimizer.update(jax.grad(loss)(params, *batch), moments, params)
        return optax.apply_updates(params, updates), moments

    table = joined_rows(start.params["table"])
    params = jax.tree.map(
        jnp.array, {"table": table[used_tokens], "encoder": start.params["encoder"]}
    )
    moments = optimizer.init(params)
    for batch in zip(batches, keys, teacher_vectors, strict=True):
        params, moments = jax.block_until_ready(step(params, moments, *batch))
    table[used_tokens] = params["table"]
    weights = {"table": table, "encoder": jax.device_get(params["encoder"])}
    return Model(config, weights, start.tokenizer, start.max_length)


def processor_minutes() -> float:
    """Returns the processor time of this process and its finished children."""
    times = os.times()
    return (times.user + times.system + times.children_user + times.children_system) / 60


def run_trial(trial: Trial, data: Path, scratch: Path, pair_flags: list[str]) -> dict[str, float]:
    """Trains one model, and returns its processor minutes and its development scores."""
    began = processor_minutes()
    start = XLM_R
    if trial.tlm:
        flags = [f"--gin_bindings={binding}" for binding in _TLM_BINDINGS]
        flags += ["--gin_file=from_pretrained.gin", f"--workdir={scratch / 'tlm'}", *pair_flags]
        run_command("train", *flags, quiet=True)
        start = str(scratch / "tlm" / "model")
    model = train(trial, load_model(start), sample_sentences(scratch))
    minutes = processor_minutes() - began
    encoder = SentenceEncoder(TextEmbedder(model, "int8"))
    return {"minutes": minutes, **development_scores(data, encoder)}


def main() -> None:
    """Runs the named trials, or all of them, and prints the table so far after each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}")
    args = parser.parse_args()
    pair_flags = write_training_files(args.data, args.scratch, COLLECTIONS)
    rows = []
    for name in args.trials or TRIALS:
        measure = functools.partial(run_trial, TRIALS[name], args.data, args.scratch, pair_flags)
        rows.append({"trial": name, **once(args.scratch / f"{name}.json", measure)})
        print(f"{hardware()}\n{plain_table(rows)}", flush=True)


if __name__ == "__main__":
    main()
