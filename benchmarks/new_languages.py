"""finetune.gin on Wikipedia sentences, measured on another kind of text.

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


def main() -> None:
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
        names = "eng_Latn.txt.gz", f"{language}.txt.gz"
        pair, run = f"en-{language[:3]}", args.scratch / f"{language}_{args.pairs}"
        for name in names:
            lines = list(read_lines(str(args.seed / name)))
            chosen = sorted(np.random.default_rng(0).permutation(len(lines))[: args.pairs])
            write_lines(Path(f"{run}.{name[:3]}"), (lines[at] for at in chosen))
        start = time.perf_counter()
        run_command(
            *("train", "--gin_file=finetune.gin", f"--workdir={run}"),
            f"--pairs={pair}={run}.eng,{run}.{language[:3]}",
            *(f"--gin_bindings={binding}" for binding in args.gin_bindings),
        )
        minutes = (time.perf_counter() - start) / 60
        results = json.loads((run / "results.json").read_text())
        test = f"{pair}={','.join(str(args.flores / name) for name in names)}"
        scores = labse_jax.evaluate("pairs", test, against=run / "model").tables["models"]
        table.append(
            {
                "language": language,
                "before": scores[0]["accuracy"],
                "after": scores[1]["accuracy"],
                "in_domain": results["held_out"][0]["after"],
                "minutes": minutes,
            }
        )
        print(f"{hardware()}\n{plain_table(table)}", flush=True)


if __name__ == "__main__":
    main()
