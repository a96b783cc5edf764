"""Adds synthetic noise of known kinds to a clean parallel corpus."""

from collections.abc import Sequence

import numpy as np

KINDS = ("misaligned", "truncated", "copied", "wrong language")


def spoiled(
    sources: Sequence[str], targets: Sequence[str], foreign: Sequence[str] = ()
) -> tuple[list[str], np.ndarray]:
    """Corrupts a random 30% of the targets, in equal parts by each kind of noise.

    Args:
        sources: The source sentences.
        targets: Their translations.
        foreign: Their translations into a third language. Without these, no target is replaced by
            one in the wrong language.

    Returns:
        The new targets, and each one's kind of noise, or "good".
    """
    random = np.random.default_rng(0)
    count = len(sources)
    kinds = np.full(count, "good", object)
    chosen = random.permutation(count)[: count * 3 // 10]
    kinds[chosen] = np.resize(KINDS if foreign else KINDS[:-1], len(chosen))
    result = []
    for row, kind in enumerate(kinds):
        words = targets[row].split()
        # Every version is drawn for every row, so the draws do not depend on the kinds.
        versions = {
            "good": targets[row],
            "misaligned": targets[(row + random.integers(1, count)) % count],
            "truncated": " ".join(words[: max(1, int(len(words) * random.uniform(0.3, 0.7)))]),
            "copied": sources[row],
        }
        result.append(versions[kind] if kind in versions else foreign[row])
    return result, kinds
