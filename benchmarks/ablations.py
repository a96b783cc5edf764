"""Runs the paper's ablations, on one file of pairs whose first column is English.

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
from labse_jax.data.splitting import hash_fraction
from labse_jax.display.tables import plain_table
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts, read_source
from labse_jax.formats.sources import parse_source

TEST_FRACTION = 0.03
# The clean pairs that `corpus select` is given as trusted.
_TRUSTED_PAIRS = 1000


class Run(NamedTuple):
    """One ablation. Runs that pretrain alike start from the same pretrained model.

    Attributes:
        pretraining: The file of gin_configs/ablations for pretraining, "" to pretrain as `base`
            does, or None for no pretraining.
        ranking: The file for ranking, or "".
        seed: The seed of both stages.
        bindings: Further gin bindings for ranking.
        base: The gin file that the ablations change.
    """

    pretraining: str | None = ""
    ranking: str = ""
    seed: int = 0
    bindings: tuple[str, ...] = ()
    base: str = "ablations/baseline"


RUNS = {
    **{f"baseline_{seed}": Run(seed=seed) for seed in range(3)},
    **{f"margin_{margin}": Run(ranking=f"margin_{margin}") for margin in ("0", "0.1", "0.2")},
    "no_pretraining": Run(None, "no_pretraining"),
    "no_pretraining_longer": Run(None, "no_pretraining", bindings=("Ranking.steps = 1000",)),
    "mlm_only": Run("mlm_only"),
    "no_stacking": Run("no_stacking"),
    "local_negatives": Run(ranking="local_negatives"),
    "hard_negatives": Run(ranking="hard_negatives"),
    # Pretraining would have shown these the clean pairs.
    "noisy": Run(None, "noisy"),
    "noisy_selected": Run(None, "noisy_selected"),
    "scale_100": Run(bindings=("Ranking.scale = 100.0",)),
    "cpu_small": Run(base="cpu_small"),
    "cpu_small_no_pretraining": Run(None, "no_pretraining", base="cpu_small"),
}


def split_off_test(pairs: list[Texts], fraction: float) -> tuple[list[Texts], list[Texts]]:
    """Splits pairs into training and test ones, by the hash of their first side.

    A run holds out the lowest hashes for itself, so the test takes the highest.
    """
    training = [pair for pair in pairs if hash_fraction(pair[0]) <= 1 - fraction]
    test = [pair for pair in pairs if hash_fraction(pair[0]) > 1 - fraction]
    return training, test


def write_corpora(pairs: list[Texts]) -> None:
    """Writes the shuffled pairs as clean.tsv, the first as trusted.tsv, the rest as noisy.tsv."""
    pairs = [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))]
    sources, targets = zip(*pairs[_TRUSTED_PAIRS:], strict=True)
    noisy = zip(sources, spoiled(sources, targets)[0], strict=True)
    for name, rows in {"clean": pairs, "trusted": pairs[:_TRUSTED_PAIRS], "noisy": noisy}.items():
        if not Path(f"{name}.tsv").exists():
            write_lines(Path(f"{name}.tsv"), map("\t".join, rows))


def train(name: str, *flags: str) -> str:
    """Trains in the work directory `name` unless that has finished, and returns its model."""
    if not Path(name, "results.json").exists():
        run_command("train", f"--workdir={name}", *flags, quiet=True)
    return f"{name}/model"


def stage_flags(run: Run, stage: str, ablation: str) -> list[str]:
    """Returns the flags that train one stage of a run, with this file of gin_configs/ablations."""
    flags = [
        f"--gin_file={run.base}.gin",
        f"--gin_bindings=Run.stages = [{stage!r}]",
        f"--gin_bindings=Run.seed = {run.seed}",
    ]
    if ablation:
        flags.append(f"--gin_file=ablations/{ablation}.gin")
    # The noisy ablations name their own pairs.
    if "noisy" not in ablation:
        flags.append("--pairs=clean.tsv")
    return flags


def train_ablation(name: str) -> str:
    """Trains one of `RUNS` or "dan", after whatever it needs, and returns its model's folder."""
    if name == "dan":
        return train(name, "--gin_file=dan.gin", "--pairs=clean.tsv")
    run = RUNS[name]
    flags = stage_flags(run, "rank", run.ranking)
    flags += [f"--gin_bindings={binding}" for binding in run.bindings]
    if run.pretraining is not None:
        shared = f"{run.pretraining or Path(run.base).name}_{run.seed}"
        start = train(f"pretrained_{shared}", *stage_flags(run, "pretrain", run.pretraining))
        flags.append(f"--init={start}")
    if name == "hard_negatives":
        flags.append(f"--miner={train_ablation('dan')}")
    if name == "noisy_selected" and not Path("selected.tsv").exists():
        files = "noisy.tsv", "--trusted=trusted.tsv", "--output=selected.tsv"
        run_command("corpus", "select", *files, "--top_fraction=0.7", "--copies=keep")
    devices = {"JAX_NUM_CPU_DEVICES": "8"} if name == "local_negatives" else {}
    with mock.patch.dict(os.environ, devices):
        return train(name, *flags)


def precision_at_1(model: str, test: list[Texts], all_pairs: list[Texts]) -> dict[str, float]:
    """Measures P@1 of the test's sources, among its own targets and among those of `all_pairs`.

    Any known translation counts as right. The keys say how many queries and candidates there are.
    """
    encoder = SentenceEncoder.load(model, "float32")
    translations = set(test)
    queries = sorted({source for source, _ in test})
    query_embeddings = encoder.encode(queries)
    results = {}
    for pairs in (test, all_pairs):
        pool = sorted({target for _, target in pairs})
        nearest = best_matches(query_embeddings, encoder.encode(pool))[0].nearest
        retrieved = zip(queries, (pool[index] for index in nearest), strict=True)
        is_right = [pair in translations for pair in retrieved]
        results[f"{len(queries):,} in {len(pool):,}"] = 100 * float(np.mean(is_right))
    return results


def main() -> None:
    """Trains and scores the named runs, or all of them, and prints a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"of dan, {', '.join(RUNS)}")
    args = parser.parse_args()
    unknown = set(args.runs) - {"dan", *RUNS}
    if unknown:
        parser.error(f"no such run: {', '.join(unknown)}")
    pairs = list(read_source(parse_source(args.pairs, 2), Reading()))
    args.scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(args.scratch)
    training, test = split_off_test(pairs, TEST_FRACTION)
    write_corpora(training)
    table = []
    for name in args.runs or [*RUNS, "dan"]:
        scores = Path(f"{name}.json")
        if not scores.exists():
            scores.write_text(json.dumps(precision_at_1(train_ablation(name), test, pairs)))
        table.append({"run": name, **json.loads(scores.read_text())})
    print(f"{hardware()}\n{plain_table(table)}")


if __name__ == "__main__":
    main()
