"""Tells a page's main content from the text around it: a logistic model of hashed features."""

import functools
import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors
import safetensors.numpy

from labse_jax.errors import UserError

FORMAT = 1
_BITS = 18
_MIX = np.uint32(0x9E3779B1)
_LETTER_GRAMS, _SHAPE_GRAMS = 3, 4
_PENALTY = 3e-5
_AT_ONCE = 4096


@functools.cache
def _shapes() -> np.ndarray:
    """Each character's Unicode category, which means the same in every language."""
    # The oldest database that Python has, so that a stored model sees the same in any release.
    categories = [unicodedata.ucd_3_2_0.category(chr(code)) for code in range(1 << 16)]
    return np.array([int.from_bytes(category.encode()) for category in categories], np.uint32)


def _features(sentences: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features that begin at each character, those of each whole sentence, and the lengths."""
    lengths = np.fromiter(map(len, sentences), np.int64, len(sentences)) + 1
    # NULs part the sentences, and no feature reads past one: a score ignores its neighbours.
    text = "\0".join(["", *sentences, "\0" * _SHAPE_GRAMS])
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    shapes, total = _shapes()[np.minimum(codes, 0xFFFF)], int(lengths.sum())
    by_character = []
    for seed, (values, longest, shortest) in enumerate(
        ((codes, _LETTER_GRAMS, 1), (shapes, _SHAPE_GRAMS, _SHAPE_GRAMS)), 1
    ):
        hashed, is_open = np.full(total, seed << 24, np.uint32), np.ones(total, bool)
        for at in range(longest):
            hashed = (hashed + values[at : at + total] * is_open) * _MIX
            hashed ^= hashed >> 15
            is_open &= (codes[at : at + total] != 0) | (at == 0)
            if at + 1 >= shortest:
                by_character.append(hashed * _MIX >> 32 - _BITS)
    ends = np.cumsum(lengths) - 1
    size, first, last = (2 * np.log2(lengths)).astype(np.uint32), ends - lengths + 2, ends
    wholes = np.stack([size, shapes[first], codes[last], shapes[last] * 64 + size, size * 0])
    seeds = np.arange(3, 3 + len(wholes), dtype=np.uint32)[:, None] << 24
    return np.stack(by_character), (wholes + seeds) * _MIX >> 32 - _BITS, lengths


@dataclass(frozen=True)
class Classifier:
    """It judges only `languages`: to text in any other, what it learnt would be noise."""

    weights: np.ndarray
    languages: frozenset[str]

    def quality(self, sentences: Sequence[str]) -> np.ndarray:
        """The chance that each is main content, if both kinds were equally common."""
        logits = []
        for start in range(0, len(sentences), _AT_ONCE):
            by_character, wholes, lengths = _features(sentences[start : start + _AT_ONCE])
            each = self.weights.take(by_character).sum(axis=0)
            sums = np.add.reduceat(each, np.cumsum(lengths) - lengths)
            logits.append(sums / np.sqrt(lengths) + self.weights.take(wholes).sum(axis=0))
        return 0.5 + 0.5 * np.tanh(np.concatenate(logits) / 2)

    def to_bytes(self) -> bytes:
        record = json.dumps({"format": FORMAT, "languages": sorted(self.languages)}).encode()
        return safetensors.numpy.save(
            {"weights": self.weights, "record": np.frombuffer(record, np.uint8)}
        )

    @classmethod
    def from_bytes(cls, content: bytes, path: str) -> "Classifier":
        try:
            tensors = safetensors.numpy.load(content)
            record = json.loads(tensors["record"].tobytes())
            if record["format"] <= FORMAT:
                return cls(tensors["weights"].reshape(1 << _BITS), frozenset(record["languages"]))
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError):
            raise UserError(f"{path}: not a quality classifier, or a damaged one") from None
        raise UserError(f"{path}: format {record['format']} needs a newer labse-jax; upgrade it")


class Learner:
    """Holds the features of labelled sentences, so that several subsets can be fitted."""

    def __init__(self, sentences: Sequence[str], is_main: np.ndarray) -> None:
        from scipy import sparse

        blocks = []
        for start in range(0, len(sentences), _AT_ONCE):
            by_character, wholes, lengths = _features(sentences[start : start + _AT_ONCE])
            rows = np.arange(len(lengths), dtype=np.int32)
            owners = np.tile(np.repeat(rows, lengths), len(by_character))
            values = np.concatenate(
                [lengths[owners] ** -0.5, np.ones(wholes.size)], dtype=np.float32
            )
            at = np.append(owners, np.tile(rows, len(wholes)))
            columns = np.append(by_character, wholes).astype(np.int32)
            blocks.append(sparse.csr_array((values, (at, columns)), (len(rows), 1 << _BITS)))
        self._features, self._is_main = sparse.vstack(blocks, "csr"), is_main

    def fit(self, rows: np.ndarray) -> np.ndarray:
        """The weights, with both kinds of sentence counting equally."""
        from scipy import optimize, special

        features, signs = self._features[rows], np.where(self._is_main[rows], 1.0, -1.0)
        shares = 0.5 / np.where(signs > 0, np.sum(signs > 0), np.sum(signs < 0))

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            margins = signs * (features @ weights.astype(np.float32))
            slopes = (-shares * signs * special.expit(-margins)).astype(np.float32)
            value = shares @ np.logaddexp(0, -margins) + _PENALTY / 2 * weights @ weights
            return value, features.T @ slopes + _PENALTY * weights

        found = optimize.minimize(
            loss, np.zeros(1 << _BITS), jac=True, method="L-BFGS-B", options={"maxiter": 60}
        )
        return np.asarray(found.x, np.float32)


def area_under_curve(scores: np.ndarray, is_positive: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative. None without both."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not (len(positives) and len(negatives)):
        return None
    below = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(positives) * len(negatives)))
