"""Trains adapt.gin on most of a parallel file, and measures the model on the rest.

python benchmarks/domain.py en-si PAIRS.tsv SCRATCH_FOLDER [--test 0.3]
"""

import argparse
from pathlib import Path

from ablations import split_off_test
from multi30k import write_lines
from timing import hardware, run_command

from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source


def main() -> None:
    """Splits the pairs, adapts LaBSE, and prints its accuracy before and after."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages")
    parser.add_argument("pairs")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--test", type=float, default=0.3, help="the share of pairs to test on")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    pairs = list(read_source(parse_source(args.pairs, 2), Reading()))
    train = args.scratch / "train.tsv"
    test = args.scratch / "test.tsv"
    run = args.scratch / "run"
    _, test_pairs = split_off_test(pairs, args.test)
    test_sentences = {text for pair in test_pairs for text in pair}
    write_lines(test, map("\t".join, test_pairs))
    write_lines(train, ("\t".join(pair) for pair in pairs if test_sentences.isdisjoint(pair)))
    seconds, gigabytes = run_command(
        "train", "--gin_file=adapt.gin", f"--pairs={args.languages}={train}", f"--workdir={run}"
    )
    run_command("eval", "pairs", f"--data={args.languages}={test}", f"--against={run}/model")
    print(f"{hardware()}: training took {seconds / 60:.1f} minutes and {gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
