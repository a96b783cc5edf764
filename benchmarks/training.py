"""Pairs a second and peak memory in training, beside sentence-transformers on PyTorch.

python benchmarks/training.py PAIRS.tsv labse
python benchmarks/training.py PAIRS.tsv small

Each contestant is a process of its own. Its first steps, which compile, are not timed.
"""

import argparse
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from speed_inputs import add_model, model_folder
from timing import hardware, measured, run_command, with_spread

from labse_jax.display.tables import plain_table
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.hardware.processors import resolve_precision
from labse_jax.training.metrics import read_metrics

PEER = "sentence-transformers"
_PAIRS = 20_000
_UNTIMED = 2


def ours(scratch: Path, name: str, *arguments: str) -> tuple[float, float]:
    workdir = Path(tempfile.mkdtemp(dir=scratch)) if name != "small" else scratch / name
    bindings = "Run.log_every = 1", "Corpus.held_out_fraction = 0"
    flags = [a if a.startswith("--") else f"--gin_bindings={a}" for a in (*arguments, *bindings)]
    _, gigabytes = run_command("train", f"--workdir={workdir}", *flags, quiet=True)
    # A step's metrics are fetched a step late, so the last one's time is not its own.
    steps = read_metrics(str(workdir))[_UNTIMED:-1]
    return len(steps) / sum(1 / step["examples_per_second"] for step in steps), gigabytes


def theirs(scratch: Path, model: str, batch: int, steps: int) -> tuple[float, float]:
    script, result = Path(__file__).with_name("training_peer.py"), scratch / "rate"
    _, gigabytes = measured(
        [sys.executable, script, model, scratch / "all.tsv", batch, steps, result]
    )
    return float(result.read_text()), gigabytes


def labse_round(scratch: Path, model: str) -> dict[str, tuple[float, float]]:
    batch, steps = 64, 3
    total = _UNTIMED + steps + 1
    every_layer = (
        *("--gin_file=finetune.gin", f"--init={model}", f"--pairs={scratch}/all.tsv"),
        *("Run.stages = ['rank']", "Encoder.dropout = 0.1"),
        *(f"Ranking.batch_size = {batch}", f"Ranking.steps = {total}"),
    )
    results = {PEER: theirs(scratch, model, batch, steps)}
    for dtype in dict.fromkeys(("float32", resolve_precision("auto"))):
        results[f"every layer, {dtype}"] = ours(
            scratch, "", *every_layer, f"Run.precision = {dtype!r}"
        )
    # It embeds the known side of all its pairs first, so it gets only those that it will use.
    lines = (scratch / "all.tsv").read_text("utf-8").split("\n")
    (scratch / "few.tsv").write_text("\n".join(lines[: batch * total]), "utf-8")
    results["finetune.gin"] = ours(
        *(scratch, "", "--gin_file=finetune.gin", f"--init={model}", f"--pairs={scratch}/few.tsv"),
        *(f"Finetuning.batch_size = {batch}", "Finetuning.epochs = 1"),
    )
    return results


def small_round(scratch: Path, _: str) -> dict[str, tuple[float, float]]:
    """The peer trains the very model that our run has written."""
    steps = 20
    own = ours(
        *(scratch, "small", "--gin_file=cpu_small.gin", f"--pairs={scratch}/all.tsv"),
        *("Run.stages = ['rank']", f"Ranking.steps = {_UNTIMED + steps + 1}"),
    )
    return {PEER: theirs(scratch, f"{scratch}/small/model", 256, steps), "cpu_small.gin": own}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("job", choices=("labse", "small"))
    add_model(parser)
    args = parser.parse_args()
    pairs = ["\t".join(pair) for pair in read_source(parse_source(args.pairs, 2), Reading())]
    pairs = [pairs[at] for at in np.random.default_rng(0).permutation(len(pairs))[:_PAIRS]]

    def one_round(model: str) -> dict[str, tuple[float, float]]:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "all.tsv").write_text("\n".join(pairs), "utf-8")
            return {"labse": labse_round, "small": small_round}[args.job](Path(scratch), model)

    with model_folder(args, pairs) if args.job == "labse" else nullcontext("") as model:
        rounds = [one_round(model) for _ in range(args.rounds)]
    found = {name: np.array([one[name] for one in rounds]).T for name in rounds[0]}
    rows = [
        {
            "trainer": name,
            "pairs_a_second": with_spread(rates),
            "ratio": with_spread(rates / found[PEER][0]),
            "peak_GB": with_spread(gigabytes),
        }
        for name, (rates, gigabytes) in found.items()
    ]
    print(f"{hardware()}\n{plain_table(rows)}")


if __name__ == "__main__":
    main()
