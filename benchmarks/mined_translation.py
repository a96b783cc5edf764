"""The paper's last experiment in small: mine an unpaired corpus, and train on what is found.

python benchmarks/mined_translation.py MULTI30K_FOLDER SCRATCH_FOLDER

Each side's distractors are other captions, whose translations are left out. A rerun resumes.
"""

import argparse
from pathlib import Path

import numpy as np
from multi30k import lines_of, path_of, write_lines
from timing import hardware, run_command

from labse_jax import jobs
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines


def scores_after_training(args: argparse.Namespace, name: str, pairs: str) -> dict[str, float]:
    workdir = args.scratch / name
    run_command(
        *("train", "--gin_file=translate_small.gin", f"--workdir={workdir}", f"--pairs={pairs}"),
        f"--gin_bindings=Translation.steps = {args.steps}",
        "--gin_bindings=Corpus.held_out_fraction = 0",
    )
    source, reference = (path_of(args.data, f"test_2016_flickr.{code}") for code in ("en", "de"))
    scores = jobs.translate(source, model=workdir, references=reference, output=f"{workdir}.de")
    return {row["metric"]: row["score"] for row in scores.rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--pairs", type=int, default=20_000)
    parser.add_argument("--distractors", type=int, default=4500, help="on each side")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--threshold", default="auto")
    args = parser.parse_args()
    scratch, random = args.scratch, np.random.default_rng(0)
    sides = {code: lines_of(args.data, f"train.{code}") for code in ("en", "de")}
    if args.pairs + 2 * args.distractors > len(sides["en"]):
        parser.error(f"the pairs and both sides' distractors must fit in {len(sides['en']):,}")
    true = list(map("{}\t{}".format, *sides.values()))[: args.pairs]
    write_lines(scratch / "true.tsv", true)
    for side, (code, lines) in enumerate(sides.items()):
        own = (
            lines[: args.pairs] + lines[args.pairs + side * args.distractors :][: args.distractors]
        )
        write_lines(scratch / f"unpaired.{code}", (own[at] for at in random.permutation(len(own))))
    run_command(
        *("mine", *(f"{code}={scratch}/unpaired.{code}" for code in sides)),
        *(f"--output={scratch}/mined.tsv", f"--workdir={scratch}/mining"),
        f"--threshold={args.threshold}",
    )
    mined = [line.split("\t", 1)[1] for line in read_lines(f"{scratch}/mined.tsv")]
    known, table = set(true), []
    for name, pairs, columns in (("true", true, ""), ("mined", mined, ":2,3")):
        row = {"pairs": name, "count": len(pairs), "right": sum(pair in known for pair in pairs)}
        table.append(
            row | scores_after_training(args, name, f"en-de={scratch}/{name}.tsv{columns}")
        )
    print(f"{hardware()}\n{plain_table(table)}")


if __name__ == "__main__":
    main()
