"""Exact search in both directions, against FAISS's flat index doing the same.

python benchmarks/search.py
"""

import argparse
from typing import Any

import faiss
import jax
import numpy as np
from timing import hardware, in_turn, with_spread

from labse_jax.bitext.search import nearest_both_ways
from labse_jax.models.unit_vectors import unit_rows

K = 4


def flat_search(queries: np.ndarray, indexed: np.ndarray) -> np.ndarray:
    """Returns the indices of each query's K nearest neighbours, by FAISS's exact index."""
    index = faiss.IndexFlatIP(indexed.shape[1])
    index.add(indexed)
    return index.search(queries, K)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    left, right = unit_rows(np.random.default_rng(0).standard_normal((2, args.rows, 768), "f"))
    neighbours: dict[str, Any] = {}

    def search_with_ours() -> None:
        neighbours["ours"] = [matches.nearest for matches in nearest_both_ways(left, right, K)]

    def search_with_faiss() -> None:
        neighbours["faiss"] = [flat_search(left, right), flat_search(right, left)]

    # The first round includes our compilation.
    seconds = in_turn({"ours": search_with_ours, "faiss": search_with_faiss}, args.rounds)
    print(
        f"{hardware()}; JAX {jax.__version__} on {jax.default_backend()}, FAISS {faiss.__version__}"
    )
    print(
        f"Seconds: labse-jax {with_spread(seconds['ours'])}, FAISS {with_spread(seconds['faiss'])}"
    )
    print(f"Times as fast: {with_spread(seconds['faiss'] / seconds['ours'])}")
    print(f"Equal neighbours: {np.mean(np.equal(neighbours['ours'], neighbours['faiss'])):.3%}")


if __name__ == "__main__":
    main()
