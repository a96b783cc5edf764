"""Whether pretraining pays with few pairs and much unpaired text.

python benchmarks/pretraining.py PAIRS.tsv SCRATCH_FOLDER [--steps 500] [--seeds 3]

Of a file of English and German, 5,000 rows stay pairs. Half of the rest give their English
and the others their German, so no further translation is hidden in the unpaired text. The
measure is that of ablations.py. One pretrained model serves every seed of ranking.
"""

import argparse
import os
from pathlib import Path

from ablations import HELD_OUT, precisions, train
from multi30k import write_lines
from timing import hardware

from labse_jax.data.groups import lot
from labse_jax.display.tables import plain_table
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source

_PAIRS = 5000
_VOCABULARIES = 4000, 1500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--steps", type=int, default=500, help="of each of the three stages")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    pairs = sorted(read_source(parse_source(args.pairs, 2), Reading()), key=lambda x: lot(x[0]))
    args.scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(args.scratch)
    held_out = [pair for pair in pairs if lot(pair[0]) > 1 - HELD_OUT]
    # A run holds out the lowest lots for itself, so the pairs come from the other end.
    rest = [pair for pair in pairs if lot(pair[0]) <= 1 - HELD_OUT]
    unpaired, kept = rest[:-_PAIRS], rest[-_PAIRS:]
    write_lines(Path("pairs.tsv"), map("\t".join, kept))
    for side in (0, 1):
        own = (pair[side] for pair in unpaired if int(lot(pair[0]) * 1e6) % 2 == side)
        write_lines(Path(f"side_{side}.txt"), own)

    def run(name: str, stage: str, *bindings: str, flags: tuple[str, ...] = ()) -> str:
        given = f"Run.stages = [{stage!r}]", "Ranking.steps = 250", *bindings
        text = "--gin_file=ablations/baseline.gin", "--pairs=en-de=pairs.tsv"
        return train(name, *text, *flags, *(f"--gin_bindings={binding}" for binding in given))

    pretrained = run(
        *("pretrained", "pretrain", f"Pretraining.steps = {[args.steps] * 3}"),
        *(f"Vocabulary.size = {_VOCABULARIES[0]}", "Pretraining.tlm_share = 0.2"),
        flags=("--mono=en=side_0.txt", "--mono=de=side_1.txt"),
    )
    table = []
    for seed in range(args.seeds):
        seeded = f"Run.seed = {seed}"
        models = [run(f"pretrained_{seed}", "rank", seeded, flags=(f"--init={pretrained}",))] + [
            run(f"alone_{size}_{seed}", "rank", seeded, f"Vocabulary.size = {size}")
            for size in _VOCABULARIES
        ]
        table += [{"run": Path(x).parent.name, **precisions(x, held_out, held_out)} for x in models]
        print(f"{hardware()}\n{plain_table(table)}", flush=True)


if __name__ == "__main__":
    main()
