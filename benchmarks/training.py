"""Measures training speed and peak memory, for labse-jax and sentence-transformers on PyTorch.

python benchmarks/training.py PAIRS.tsv labse
python benchmarks/training.py PAIRS.tsv small

Each trainer runs in a process of its own. Its first steps, which compile, are not timed.
"""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from speed_inputs import add_model_arguments, model_folder
from timing import hardware, measured, run_command, with_spread

from labse_jax.display.tables import plain_table
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.hardware.processors import resolve_precision
from labse_jax.training.metrics import read_metrics

PEER = "sentence-transformers"
_SAMPLED_PAIRS = 20_000
_WARM_UP_STEPS = 2
# A step's metrics are fetched one step late, so the last step is not timed either.
_UNTIMED_STEPS = _WARM_UP_STEPS + 1


class Measurement(NamedTuple):
    """The result of one trainer in one round."""

    pairs_per_second: float
    peak_gigabytes: float


def measure_ours(workdir: Path, flags: list[str], bindings: list[str]) -> Measurement:
    """Runs `labse-jax train` with these flags and gin bindings, and reads its logged speed."""
    bindings = [*bindings, "Run.log_every = 1", "Corpus.held_out_fraction = 0"]
    binding_flags = [f"--gin_bindings={binding}" for binding in bindings]
    _, gigabytes = run_command("train", f"--workdir={workdir}", *flags, *binding_flags, quiet=True)
    timed_steps = read_metrics(str(workdir))[_WARM_UP_STEPS:-1]
    harmonic_mean = len(timed_steps) / sum(1 / step["examples_per_second"] for step in timed_steps)
    return Measurement(harmonic_mean, gigabytes)


def measure_peer(pairs_file: Path, model: str, batch_size: int, steps: int) -> Measurement:
    """Runs training_peer.py for `steps` timed steps."""
    script = Path(__file__).with_name("training_peer.py")
    output = pairs_file.with_name("rate")
    _, gigabytes = measured([sys.executable, script, model, pairs_file, batch_size, steps, output])
    return Measurement(float(output.read_text("utf-8")), gigabytes)


@contextlib.contextmanager
def temporary_pairs_file(lines: list[str]) -> Iterator[Path]:
    """Yields a file of these lines, in a temporary folder that also takes work directories."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "pairs.tsv")
        path.write_text("\n".join(lines), "utf-8")
        yield path


def run_labse_round(lines: list[str], model: str) -> dict[str, Measurement]:
    """Measures the peer, ranking that trains every layer, and finetune.gin, all from `model`."""
    batch_size = 64
    timed_steps = 3
    steps = timed_steps + _UNTIMED_STEPS
    flags = ["--gin_file=finetune.gin", f"--init={model}"]
    with temporary_pairs_file(lines) as pairs_file:
        results = {PEER: measure_peer(pairs_file, model, batch_size, timed_steps)}
        for precision in dict.fromkeys(("float32", resolve_precision("auto"))):
            bindings = [
                "Run.stages = ['rank']",
                "Encoder.dropout = 0.1",
                f"Ranking.batch_size = {batch_size}",
                f"Ranking.steps = {steps}",
                f"Run.precision = {precision!r}",
            ]
            results[f"every layer, {precision}"] = measure_ours(
                pairs_file.with_name(precision), [*flags, f"--pairs={pairs_file}"], bindings
            )
    # Fine-tuning first embeds the known side of all its pairs, so it gets only those it will use.
    with temporary_pairs_file(lines[: batch_size * steps]) as pairs_file:
        bindings = [f"Finetuning.batch_size = {batch_size}", "Finetuning.epochs = 1"]
        results["finetune.gin"] = measure_ours(
            pairs_file.with_name("run"), [*flags, f"--pairs={pairs_file}"], bindings
        )
    return results


def run_small_round(lines: list[str]) -> dict[str, Measurement]:
    """Measures cpu_small.gin, and then the peer on the very model that this run has written."""
    timed_steps = 20
    with temporary_pairs_file(lines) as pairs_file:
        workdir = pairs_file.with_name("run")
        flags = ["--gin_file=cpu_small.gin", f"--pairs={pairs_file}"]
        bindings = ["Run.stages = ['rank']", f"Ranking.steps = {timed_steps + _UNTIMED_STEPS}"]
        ours = measure_ours(workdir, flags, bindings)
        peer = measure_peer(pairs_file, f"{workdir}/model", batch_size=256, steps=timed_steps)
    return {PEER: peer, "cpu_small.gin": ours}


def sample_lines(path: str) -> list[str]:
    """Reads a fixed random sample of a file's pairs, as tab-separated lines."""
    lines = ["\t".join(pair) for pair in read_source(parse_source(path, 2), Reading())]
    order = np.random.default_rng(0).permutation(len(lines))
    return [lines[index] for index in order[:_SAMPLED_PAIRS]]


def main() -> None:
    """Runs the benchmark, and prints its table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("job", choices=("labse", "small"))
    add_model_arguments(parser)
    args = parser.parse_args()
    lines = sample_lines(args.pairs)
    if args.job == "labse":
        with model_folder(args, lines) as model:
            rounds = [run_labse_round(lines, model) for _ in range(args.rounds)]
    else:
        rounds = [run_small_round(lines) for _ in range(args.rounds)]

    results = {name: np.array([result[name] for result in rounds]).T for name in rounds[0]}
    peer_rates, _ = results[PEER]
    rows = [
        {
            "trainer": name,
            "pairs_a_second": with_spread(rates),
            "ratio": with_spread(rates / peer_rates),
            "peak_GB": with_spread(gigabytes),
        }
        for name, (rates, gigabytes) in results.items()
    ]
    print(f"{hardware()}\n{plain_table(rows)}")


if __name__ == "__main__":
    main()
