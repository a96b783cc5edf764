"""Measures how the time and memory of `embed` grow with ten times the input.

python benchmarks/scaling.py TATOEBA_FOLDER

The model is tiny, so the result shows the cost of everything but its matrix multiplications.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

from speed_inputs import random_model, read_distinct_lines
from timing import hardware, run_command

from labse_jax.model_folders.writer import save_model
from labse_jax.models.config import EncoderConfig

TINY = EncoderConfig(vocab_size=60_000, width=64, layers=1, heads=1, feed_forward=64)


def measure_embed(scratch: str, texts: list[str], count: int) -> tuple[float, float]:
    """Embeds `count` distinct lines made from `texts`. Returns the seconds and peak gigabytes."""
    numbered = enumerate(itertools.islice(itertools.cycle(texts), count))
    content = "".join(f"{number} {text}\n" for number, text in numbered)
    Path(scratch, "text").write_text(content, "utf-8")
    return run_command(
        "embed", f"{scratch}/text", f"--model={scratch}/model", f"--output={scratch}/vectors.npy"
    )


def main() -> None:
    """Runs the benchmark, and prints its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tatoeba", type=Path)
    parser.add_argument("--lines", type=int, default=30_000)
    args = parser.parse_args()
    texts = read_distinct_lines(args.tatoeba, "tatoeba.*")
    with tempfile.TemporaryDirectory() as scratch:
        save_model(random_model(TINY, texts[: args.lines]), f"{scratch}/model")
        measure_embed(scratch, texts, 1000)  # This run only fills the compilation cache.
        seconds, gigabytes = measure_embed(scratch, texts, args.lines)
        more_seconds, more_gigabytes = measure_embed(scratch, texts, 10 * args.lines)
    print(hardware())
    print(f"{seconds:.1f} s, then {more_seconds:.1f} s: {more_seconds / seconds:.1f} times")
    print(f"{gigabytes:.2f} GB, then {more_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
