"""Which pairs have come before, at 8 bytes for each distinct one."""

import hashlib
from collections.abc import Sequence

import numpy as np

from labse_jax.bitext.selection import wording

# Each is merged by itself, so that little more than the hashes is ever held.
_SHELVES = 64


class SeenPairs:
    def __init__(self) -> None:
        self._shelves: list[list[np.ndarray]] = [[] for _ in range(_SHELVES)]

    def are_repeated(self, pairs: Sequence[Sequence[str]]) -> np.ndarray:
        """Whatever their case, spacing and punctuation. These count as seen from now on."""
        spelled = ("\t".join(map(wording, pair)).encode(errors="replace") for pair in pairs)
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in spelled)
        hashes, firsts = np.unique(np.frombuffer(digests, "<u8"), return_index=True)
        repeated = np.ones(len(pairs), bool)
        for number, runs in enumerate(self._shelves):
            new = np.flatnonzero(hashes % _SHELVES == number)
            for run in runs:
                new = new[run.take(run.searchsorted(hashes[new]), mode="clip") != hashes[new]]
            repeated[firsts[new]] = False
            runs += [hashes[new]] * bool(len(new))
            while len(runs) > 1 and len(runs[-2]) < 2 * len(runs[-1]):
                runs.append(np.sort(np.concatenate([runs.pop(), runs.pop()]), kind="stable"))
        return repeated
