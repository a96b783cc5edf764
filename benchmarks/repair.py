"""Measures retrieval accuracy into English with the repair of text, and with `--exact_tokens`.

python benchmarks/repair.py DATA

A test set is left out if the repair changes at most 2 lines per 1,000 pairs.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from labse_jax.display.tables import plain_table
from labse_jax.evaluation import tatoeba
from labse_jax.evaluation.retrieval import retrieval_accuracy
from labse_jax.formats.lines import read_lines
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.hub import DEFAULT_MODEL

_MIN_CHANGED_LINES_PER_PAIR = 0.002


def read_test_sets(data: Path) -> dict[str, Any]:
    """Reads the (foreign, English) pairs of each Tatoeba language, and of NTREX Thai and Khmer."""
    test_sets = tatoeba.read(str(data / "tatoeba"))
    ntrex = data / "ntrex" / "NTREX-128"
    for code in ("tha", "khm"):
        foreign = read_lines(str(ntrex / f"newstest2019-ref.{code}.txt"))
        english = read_lines(str(ntrex / "newstest2019-src.eng.txt"))
        test_sets[f"NTREX {code}"] = list(zip(foreign, english, strict=True))
    return test_sets


def compare_tokenisations(data: Path, precision: str) -> Iterator[dict[str, object]]:
    """Yields a row with both accuracies for each test set that the repair changes."""
    repaired = TextEmbedder.load(DEFAULT_MODEL, precision)
    exact = TextEmbedder.load(DEFAULT_MODEL, precision, exact_tokens=True)
    for name, pairs in read_test_sets(data).items():
        texts = [text for pair in pairs for text in pair]
        both_ids = zip(repaired.tokenised(texts)[0], exact.tokenised(texts)[0], strict=True)
        changed = np.flatnonzero([ids != exact_ids for ids, exact_ids in both_ids])
        if len(changed) <= _MIN_CHANGED_LINES_PER_PAIR * len(pairs):
            continue
        vectors, _ = repaired.embed(texts)
        repaired_accuracy = retrieval_accuracy(vectors[::2], vectors[1::2])[0]
        vectors[changed], _ = exact.embed([texts[index] for index in changed])
        exact_accuracy = retrieval_accuracy(vectors[::2], vectors[1::2])[0]
        yield {
            "text": name,
            "lines_changed": len(changed),
            "exact": exact_accuracy,
            "repaired": repaired_accuracy,
        }


def main() -> None:
    """Runs the benchmark, and prints its table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    print(plain_table(list(compare_tokenisations(args.data, args.precision))))


if __name__ == "__main__":
    main()
