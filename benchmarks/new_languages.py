"""Trains finetune.gin on Wikipedia sentences, and measures it on another kind of text.

python benchmarks/new_languages.py SEED FLORES SCRATCH_FOLDER LANGUAGE... [--pairs 2000]

SEED and FLORES hold line-aligned files such as `bam_Latn.txt.gz`. A rerun resumes.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from multi30k import write_lines
from timing import hardware, run_command

import labse_jax
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines


def write_sample(source: Path, destination: Path, count: int) -> None:
    """Copies a random sample of lines. Files of the same length give the same line numbers."""
    lines = list(read_lines(str(source)))
    chosen = sorted(np.random.default_rng(0).permutation(len(lines))[:count])
    write_lines(destination, (lines[index] for index in chosen))


def train_and_measure(language: str, args: argparse.Namespace) -> dict[str, object]:
    """Adds one language to LaBSE, and returns its row of the table."""
    code = language[:3]
    english_file = "eng_Latn.txt.gz"
    language_file = f"{language}.txt.gz"
    run = args.scratch / f"{language}_{args.pairs}"
    write_sample(args.seed / english_file, Path(f"{run}.eng"), args.pairs)
    write_sample(args.seed / language_file, Path(f"{run}.{code}"), args.pairs)
    start = time.perf_counter()
    run_command(
        "train",
        "--gin_file=finetune.gin",
        f"--workdir={run}",
        f"--pairs=en-{code}={run}.eng,{run}.{code}",
        *(f"--gin_bindings={binding}" for binding in args.gin_bindings),
    )
    minutes = (time.perf_counter() - start) / 60
    results = json.loads((run / "results.json").read_text())
    test = f"en-{code}={args.flores / english_file},{args.flores / language_file}"
    scores = labse_jax.evaluate("pairs", test, against=run / "model").tables["models"]
    return {
        "language": language,
        "before": scores[0]["accuracy"],
        "after": scores[1]["accuracy"],
        "in_domain": results["held_out"][0]["after"],
        "minutes": minutes,
    }


def main() -> None:
    """Trains a model for each language, and prints the table so far after each."""
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("seed", "flores", "scratch"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("languages", nargs="+")
    parser.add_argument("--pairs", type=int, default=2000)
    parser.add_argument("--gin_bindings", action="append", default=[])
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    table = []
    for language in args.languages:
        table.append(train_and_measure(language, args))
        print(f"{hardware()}\n{plain_table(table)}", flush=True)


if __name__ == "__main__":
    main()
