"""Trains finetune_scarce.gin on LaBSE's weakest Tatoeba languages. The result is in-domain.

python benchmarks/many_languages.py CHALLENGE_FOLDER SCRATCH_FOLDER

The folder holds files such as `eng-kab.tsv.gz`. Those of all other languages are replayed.
"""

import argparse
from pathlib import Path

from timing import hardware, run_command

# LaBSE scores under 85 in these, and they have 100 pairs or more.
_WEAKEST = "arq ber bre cbk cha cor dtp kab kzj lat lfn nds oci pam tuk tzl war"
# It scores under 92 in these, and their held-out pairs gained in a trial. Tatar's did not.
_WEAK = "ido ile kur yid"
# The file named pmn holds Kapampangan too.
_LANGUAGE_OF_FILE = {"pmn": "pam"}


def main() -> None:
    """Trains all the languages in one run, and prints its time and peak memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("challenge", type=Path)
    parser.add_argument("scratch", type=Path)
    args = parser.parse_args()
    codes = [*_WEAKEST.split(), *_WEAK.split(), *_LANGUAGE_OF_FILE]
    files = {code: args.challenge / f"eng-{code}.tsv.gz" for code in codes}
    others = sorted(set(args.challenge.glob("eng-*.tsv.gz")) - set(files.values()))
    seconds, gigabytes = run_command(
        *("train", "--gin_file=finetune_scarce.gin", f"--workdir={args.scratch}"),
        *(f"--pairs=en-{_LANGUAGE_OF_FILE.get(code, code)}={path}" for code, path in files.items()),
        *(f"--replay={path}" for path in others),
    )
    print(f"{hardware()}: {seconds / 60:.1f} minutes and {gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
