"""Measures whether pretraining pays with few pairs and much monolingual text.

python benchmarks/pretraining.py PAIRS.tsv SCRATCH_FOLDER [--steps 500] [--seeds 3]

Of a file of English and German, 5,000 rows stay pairs. Half of the rest give their English
and the others their German, so no further translation is hidden in the monolingual text. The
measure is that of ablations.py. One pretrained model serves every seed of ranking.
"""

import argparse
import os
from pathlib import Path

from ablations import TEST_FRACTION, precision_at_1, split_off_test, train
from multi30k import write_lines
from timing import hardware

from labse_jax.data.splitting import hash_fraction
from labse_jax.display.tables import plain_table
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts, read_source
from labse_jax.formats.sources import parse_source

_PAIRS = 5000
# The pretrained model has the first size. Ranking alone is tried with each.
_VOCABULARY_SIZES = (4000, 1500)


def write_corpora(pairs: list[Texts]) -> None:
    """Writes the last pairs to pairs.tsv, and one side of each other pair to side_0 or side_1.txt.

    The pairs must be sorted by hash. A run holds out the lowest hashes, and so none of these pairs.
    """
    write_lines(Path("pairs.tsv"), map("\t".join, pairs[-_PAIRS:]))
    for side in (0, 1):
        given = (pair for pair in pairs[:-_PAIRS] if int(hash_fraction(pair[0]) * 1e6) % 2 == side)
        write_lines(Path(f"side_{side}.txt"), (pair[side] for pair in given))


def train_stage(name: str, stage: str, bindings: list[str], *flags: str) -> str:
    """Trains one stage of the ablations' baseline on pairs.tsv, and returns its model's folder."""
    bindings = [f"Run.stages = [{stage!r}]", "Ranking.steps = 250", *bindings]
    return train(
        name,
        "--gin_file=ablations/baseline.gin",
        "--pairs=en-de=pairs.tsv",
        *flags,
        *(f"--gin_bindings={binding}" for binding in bindings),
    )


def main() -> None:
    """Pretrains once, ranks with and without that for each seed, and prints their P@1."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--steps", type=int, default=500, help="of each of the three stages")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    pairs = list(read_source(parse_source(args.pairs, 2), Reading()))
    pairs.sort(key=lambda pair: hash_fraction(pair[0]))
    args.scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(args.scratch)
    training, test = split_off_test(pairs, TEST_FRACTION)
    write_corpora(training)
    bindings = [
        f"Pretraining.steps = {[args.steps] * 3}",
        f"Vocabulary.size = {_VOCABULARY_SIZES[0]}",
        "Pretraining.tlm_share = 0.2",
    ]
    pretrained = train_stage(
        "pretrained", "pretrain", bindings, "--mono=en=side_0.txt", "--mono=de=side_1.txt"
    )
    table = []
    for seed in range(args.seeds):
        seeded = f"Run.seed = {seed}"
        models = [train_stage(f"pretrained_{seed}", "rank", [seeded], f"--init={pretrained}")]
        for size in _VOCABULARY_SIZES:
            bindings = [seeded, f"Vocabulary.size = {size}"]
            models.append(train_stage(f"alone_{size}_{seed}", "rank", bindings))
        for model in models:
            table.append({"run": Path(model).parent.name, **precision_at_1(model, test, test)})
        print(f"{hardware()}\n{plain_table(table)}", flush=True)


if __name__ == "__main__":
    main()
