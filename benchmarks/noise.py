"""Spoils a clean corpus in known ways."""

from collections.abc import Sequence

import numpy as np

KINDS = ("misaligned", "truncated", "copied", "wrong language")


def spoiled(
    sources: Sequence[str], targets: Sequence[str], foreign: Sequence[str] = ()
) -> tuple[list[str], np.ndarray]:
    """The targets with 30% of them spoiled, and each one's kind of fault, or "good".

    A wrong language needs `foreign`, the sources' translations into a third one.
    """
    random, count = np.random.default_rng(0), len(sources)
    kinds = np.full(count, "good", object)
    chosen = random.permutation(count)[: count * 3 // 10]
    kinds[chosen] = np.resize(KINDS if foreign else KINDS[:-1], len(chosen))
    result = []
    for at, kind in enumerate(kinds):
        words = targets[at].split()
        versions = {
            "good": targets[at],
            "misaligned": targets[(at + random.integers(1, count)) % count],
            "truncated": " ".join(words[: max(1, int(len(words) * random.uniform(0.3, 0.7)))]),
            "copied": sources[at],
        }
        result.append(versions[kind] if kind in versions else foreign[at])
    return result, kinds
