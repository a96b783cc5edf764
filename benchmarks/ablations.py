"""The paper's ablations, on one file of pairs whose first column is English.

python benchmarks/ablations.py PAIRS.tsv SCRATCH_FOLDER [RUN...]

English sentences that no run has seen look for a translation: among the held-out translations, and
among every distinct translation in the file. A rerun resumes.
"""

import argparse
import json
import os
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from multi30k import write_lines
from noise import spoiled
from timing import hardware, run_command

from labse_jax import SentenceEncoder
from labse_jax.bitext.search import best_matches
from labse_jax.data.groups import lot
from labse_jax.display.tables import plain_table
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts, read_source
from labse_jax.formats.sources import parse_source

HELD_OUT = 0.03
_TRUSTED = 1000


class Run(NamedTuple):
    """Files of gin_configs/ablations. Runs that pretrain alike start from one model."""

    pretraining: str = "mlm_tlm"
    ranking: str = "margin_0.3"
    seed: int = 0
    bindings: tuple[str, ...] = ()
    base: str = "ablations/baseline"


RUNS = {
    **{f"baseline_{seed}": Run(seed=seed) for seed in range(3)},
    **{f"margin_{margin}": Run(ranking=f"margin_{margin}") for margin in ("0", "0.1", "0.2")},
    "no_pretraining": Run("", "no_pretraining"),
    "no_pretraining_longer": Run("", "no_pretraining", bindings=("Ranking.steps = 1000",)),
    "mlm_only": Run("mlm_only"),
    "no_stacking": Run("no_stacking"),
    "local_negatives": Run(ranking="local_negatives"),
    "hard_negatives": Run(ranking="hard_negatives"),
    # Pretraining would have shown these the clean pairs.
    "noisy": Run("", "noisy"),
    "noisy_selected": Run("", "noisy_selected"),
    "scale_100": Run(bindings=("Ranking.scale = 100.0",)),
    "cpu_small": Run(base="cpu_small"),
    "cpu_small_no_pretraining": Run("", "no_pretraining", base="cpu_small"),
}


def write_corpora(pairs: list[Texts]) -> None:
    pairs = [pairs[at] for at in np.random.default_rng(0).permutation(len(pairs))]
    sources, targets = zip(*pairs[_TRUSTED:], strict=True)
    noisy = zip(sources, spoiled(sources, targets)[0], strict=True)
    for name, rows in {"clean": pairs, "trusted": pairs[:_TRUSTED], "noisy": noisy}.items():
        if not Path(f"{name}.tsv").exists():
            write_lines(Path(f"{name}.tsv"), map("\t".join, rows))


def train(name: str, *flags: str) -> str:
    if not Path(name, "results.json").exists():
        run_command("train", f"--workdir={name}", *flags, quiet=True)
    return f"{name}/model"


def trained(name: str) -> str:
    if name == "dan":
        return train(name, "--gin_file=dan.gin", "--pairs=clean.tsv")
    run = RUNS[name]

    def stage(kind: str, change: str) -> list[str]:
        bindings = f"Run.stages = [{kind!r}]", f"Run.seed = {run.seed}"
        return [
            *(f"--gin_file={file}.gin" for file in (run.base, f"ablations/{change}")),
            *(f"--gin_bindings={binding}" for binding in bindings),
            *["--pairs=clean.tsv"] * ("noisy" not in change),
        ]

    flags = [*stage("rank", run.ranking), *(f"--gin_bindings={text}" for text in run.bindings)]
    if run.pretraining:
        shared = f"{Path(run.base).name}_{run.pretraining}_{run.seed}".removeprefix("baseline_")
        start = train(f"pretrained_{shared}", *stage("pretrain", run.pretraining))
        flags.append(f"--init={start}")
    if name == "hard_negatives":
        flags.append(f"--miner={trained('dan')}")
    if name == "noisy_selected" and not Path("selected.tsv").exists():
        files = "noisy.tsv", "--trusted=trusted.tsv", "--output=selected.tsv"
        run_command("corpus", "select", *files, "--top_fraction=0.7", "--copies=keep")
    devices = {"JAX_NUM_CPU_DEVICES": "8"} if name == "local_negatives" else {}
    with mock.patch.dict(os.environ, devices):
        return train(name, *flags)


def precisions(model: str, held_out: list[Texts], pairs: list[Texts]) -> dict[str, float]:
    """P@1 by the size of the pool. Any known translation is right."""
    encoder, known = SentenceEncoder.load(model, "float32"), set(held_out)
    queries, result = sorted({source for source, _ in held_out}), {}
    vectors = encoder.encode(queries)
    for rows in (held_out, pairs):
        pool = sorted({target for _, target in rows})
        nearest = best_matches(vectors, encoder.encode(pool))[0].nearest
        right = [(query, pool[at]) in known for query, at in zip(queries, nearest, strict=True)]
        result[f"{len(queries):,} in {len(pool):,}"] = 100 * float(np.mean(right))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"of dan, {', '.join(RUNS)}")
    args = parser.parse_args()
    if unknown := {*args.runs} - {"dan", *RUNS}:
        parser.error(f"no such run: {', '.join(unknown)}")
    pairs = list(read_source(parse_source(args.pairs, 2), Reading()))
    args.scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(args.scratch)
    # From the other end than what a run holds out for itself.
    held_out = [pair for pair in pairs if lot(pair[0]) > 1 - HELD_OUT]
    write_corpora([pair for pair in pairs if lot(pair[0]) <= 1 - HELD_OUT])
    table = []
    for name in args.runs or [*RUNS, "dan"]:
        if not (scores := Path(f"{name}.json")).exists():
            scores.write_text(json.dumps(precisions(trained(name), held_out, pairs)))
        table.append({"run": name, **json.loads(scores.read_text())})
    print(f"{hardware()}\n{plain_table(table)}")


if __name__ == "__main__":
    main()
