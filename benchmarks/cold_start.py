"""Times a new process up to its first embedding, for labse-jax and for sentence-transformers.

python benchmarks/cold_start.py
"""

import argparse
import os
import sys
import tempfile

import numpy as np
from speed_inputs import add_model_arguments, model_folder
from timing import hardware, measured, with_spread

from labse_jax.display.tables import plain_table

TEXT = "The train leaves at noon."
PEER = "sentence-transformers"
_OUR_PROGRAM = "from labse_jax import SentenceEncoder as E; E.load({!r}).encode([{!r}])"
# They run in this order with a new cache folder, so only the last finds compiled programs in it.
PROGRAMS = {
    PEER: "from sentence_transformers import SentenceTransformer as E; E({!r}).encode([{!r}])",
    "ours, first ever": _OUR_PROGRAM,
    "ours, later": _OUR_PROGRAM,
}
# The interpreter's shutdown comes after the first embedding, so it is not timed.
_EXIT_AT_ONCE = "; import os; os._exit(0)"


def run_round(folder: str) -> dict[str, tuple[float, float]]:
    """Runs each program once on the model in `folder`. Returns its seconds and peak gigabytes."""
    with tempfile.TemporaryDirectory() as cache_home:
        os.environ["XDG_CACHE_HOME"] = cache_home
        return {
            name: measured([sys.executable, "-c", program.format(folder, TEXT) + _EXIT_AT_ONCE])
            for name, program in PROGRAMS.items()
        }


def main() -> None:
    """Runs the benchmark, and prints its table."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_arguments(parser)
    args = parser.parse_args()
    with model_folder(args, [TEXT]) as folder:
        run_round(folder)  # This round only brings the files into the page cache.
        rounds = [run_round(folder) for _ in range(args.rounds)]
    results = {name: np.array([result[name] for result in rounds]).T for name in PROGRAMS}
    peer_seconds, _ = results[PEER]
    rows = [
        {
            "program": name,
            "seconds": with_spread(seconds),
            "ratio": with_spread(seconds / peer_seconds),
            "peak_GB": with_spread(gigabytes),
        }
        for name, (seconds, gigabytes) in results.items()
    ]
    print(f"{hardware()}\n{plain_table(rows)}")


if __name__ == "__main__":
    main()
