"""The quality classifier, which tells a web page's main content from its boilerplate.

It is logistic regression on hashed features (the hashing trick: Weinberger et al., 2009):

    logit = sum(weights of the n-gram features) / sqrt(length) + sum(weights of sentence features)

The n-grams are those of 1 to 3 characters, and those of 4 Unicode categories. The sentence features
describe its length, and its first and last character. Stored weights depend on the exact hashes, so
any change to the features needs a new `FORMAT`.
"""

import functools
import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from labse_jax.errors import UserError

FORMAT = 1

# The sizes, the penalty and the number of iterations are set by judgement.
_HASH_BITS = 18
_FEATURE_COUNT = 1 << _HASH_BITS
_LONGEST_CHARACTER_NGRAM = 3
_CATEGORY_NGRAM = 4
_L2_PENALTY = 3e-5
_ITERATIONS = 60
_BATCH_SENTENCES = 4096
# 2^32 divided by the golden ratio, the usual constant of multiplicative hashing.
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)
# Each kind of feature hashes from its own seed. The sentence features take those from 3 on.
_CHARACTER_SEED = 1
_CATEGORY_SEED = 2
_FIRST_SENTENCE_SEED = 3


class _HashedFeatures(NamedTuple):
    """The features of a batch of sentences, as indices into the weights.

    Attributes:
        ngrams: The n-grams that begin at each position, [kinds of n-gram, positions]. A sentence
            has a position for the boundary before it, and one for each character.
        sentences: The features of each whole sentence, [kinds of feature, sentences].
        lengths: Each sentence's number of positions, [sentences].
    """

    ngrams: np.ndarray
    sentences: np.ndarray
    lengths: np.ndarray


@dataclass(frozen=True)
class Classifier:
    """A trained quality classifier.

    Attributes:
        weights: The weight of each hashed feature.
        languages: The languages that it has learnt. Its scores for any other would be noise.
    """

    weights: np.ndarray
    languages: frozenset[str]

    def quality(self, sentences: Sequence[str]) -> np.ndarray:
        """Returns each sentence's probability of being main content, under equal class priors."""
        logits = []
        for features in _features_in_batches(sentences):
            by_position = self.weights.take(features.ngrams).sum(axis=0)
            starts = np.cumsum(features.lengths) - features.lengths
            of_ngrams = np.add.reduceat(by_position, starts) / np.sqrt(features.lengths)
            logits.append(of_ngrams + self.weights.take(features.sentences).sum(axis=0))
        # The logistic function, in a form that cannot overflow.
        return 0.5 + 0.5 * np.tanh(np.concatenate(logits) / 2)

    def to_bytes(self) -> bytes:
        """Serialises the classifier as a safetensors file."""
        record = json.dumps({"format": FORMAT, "languages": sorted(self.languages)}).encode()
        return safetensors.numpy.save(
            {"weights": self.weights, "record": np.frombuffer(record, np.uint8)}
        )

    @classmethod
    def from_bytes(cls, content: bytes, path: str) -> "Classifier":
        """Restores a classifier from the result of `to_bytes`. `path` is named in errors."""
        try:
            tensors = safetensors.numpy.load(content)
            record = json.loads(tensors["record"].tobytes())
            if record["format"] <= FORMAT:
                weights = tensors["weights"].reshape(_FEATURE_COUNT)
                return cls(weights, frozenset(record["languages"]))
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError):
            raise UserError(f"{path}: not a quality classifier, or a damaged one") from None
        raise UserError(f"{path}: format {record['format']} needs a newer labse-jax; upgrade it")


class TrainingSet:
    """Labelled sentences as a sparse feature matrix, on any subset of which weights can be fit."""

    def __init__(self, sentences: Sequence[str], is_main: np.ndarray) -> None:
        """Extracts the features. `is_main` tells for each sentence whether it is main content."""
        from scipy import sparse

        blocks = [_sparse_matrix(features) for features in _features_in_batches(sentences)]
        self._features = sparse.vstack(blocks, "csr")
        self._is_main = is_main

    def fit(self, rows: np.ndarray) -> np.ndarray:
        """Fits class-balanced, L2-penalised logistic regression by L-BFGS, on the given sentences.

        Args:
            rows: The indices of the sentences to train on. Both classes must occur.

        Returns:
            The weights for a `Classifier`.
        """
        from scipy import optimize, special

        features, is_main = self._features[rows], self._is_main[rows]
        labels = np.where(is_main, 1.0, -1.0)
        class_sizes = np.where(is_main, np.count_nonzero(is_main), np.count_nonzero(~is_main))
        example_weights = 0.5 / class_sizes

        def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            margins = labels * (features @ weights.astype(np.float32))
            loss = example_weights @ np.logaddexp(0, -margins) + _L2_PENALTY / 2 * weights @ weights
            by_logit = (-example_weights * labels * special.expit(-margins)).astype(np.float32)
            return loss, features.T @ by_logit + _L2_PENALTY * weights

        result = optimize.minimize(
            loss_and_gradient,
            np.zeros(_FEATURE_COUNT),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": _ITERATIONS},
        )
        return np.asarray(result.x, np.float32)


def area_under_curve(scores: np.ndarray, is_positive: np.ndarray) -> float | None:
    """Computes the ROC AUC: the probability that a positive outscores a negative, ties as half.

    Returns:
        None unless there are both positives and negatives.
    """
    positives = scores[is_positive]
    negatives = np.sort(scores[~is_positive])
    if not (len(positives) and len(negatives)):
        return None
    below = np.searchsorted(negatives, positives, "left").sum()
    below_or_equal = np.searchsorted(negatives, positives, "right").sum()
    return float((below + below_or_equal) / (2 * len(positives) * len(negatives)))


@functools.cache
def _category_table() -> np.ndarray:
    """Maps each code point below 2^16 to a number for its Unicode category, such as Lu or Nd."""
    # The oldest database that Python has, so that a stored model sees the same in any release.
    categories = [unicodedata.ucd_3_2_0.category(chr(code)) for code in range(1 << 16)]
    return np.array([int.from_bytes(category.encode()) for category in categories], np.uint32)


def _features_in_batches(sentences: Sequence[str]) -> Iterator[_HashedFeatures]:
    """Yields the features of consecutive batches of sentences, which bounds their memory."""
    for start in range(0, len(sentences), _BATCH_SENTENCES):
        yield _hash_features(sentences[start : start + _BATCH_SENTENCES])


def _hash_features(sentences: Sequence[str]) -> _HashedFeatures:
    """Hashes the features of many sentences at once, from one array of their code points."""
    lengths = np.fromiter(map(len, sentences), np.int64, len(sentences)) + 1
    # A NUL stands before each sentence, and more of them pad the end.
    text = "\0".join(["", *sentences, "\0" * _CATEGORY_NGRAM])
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    categories = _category_table()[np.minimum(codes, 0xFFFF)]

    positions = int(lengths.sum())
    of_characters = _hash_ngrams(codes, codes, positions, _LONGEST_CHARACTER_NGRAM, _CHARACTER_SEED)
    of_categories = _hash_ngrams(categories, codes, positions, _CATEGORY_NGRAM, _CATEGORY_SEED)
    ngrams = np.stack([_to_index(hashes) for hashes in (*of_characters, of_categories[-1])])
    return _HashedFeatures(ngrams, _hash_sentence_features(codes, categories, lengths), lengths)


def _hash_ngrams(
    values: np.ndarray, codes: np.ndarray, positions: int, longest: int, seed: int
) -> list[np.ndarray]:
    """Hashes the n-grams that begin at each position, by extending all of them a step at a time.

    An n-gram stops after the NUL that ends its sentence, so a score ignores other sentences.

    Args:
        values: What the n-grams consist of: one value for each code point.
        codes: The code points themselves, with enough padding after the last position.
        positions: How many positions begin an n-gram.
        longest: The largest n.
        seed: Sets this kind of n-gram apart from others.

    Returns:
        For each n from 1 to `longest`, the 32-bit hashes, [positions].
    """
    hashes = np.full(positions, seed << 24, np.uint32)
    is_in_sentence = np.ones(positions, bool)
    by_size = []
    for offset in range(longest):
        window = slice(offset, offset + positions)
        hashes = (hashes + np.where(is_in_sentence, values[window], 0)) * _HASH_MULTIPLIER
        hashes ^= hashes >> 15
        by_size.append(hashes)
        if offset > 0:
            is_in_sentence &= codes[window] != 0
    return by_size


def _hash_sentence_features(
    codes: np.ndarray, categories: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Hashes each sentence's length and its first and last character, [kinds, sentences]."""
    last = np.cumsum(lengths) - 1
    first = last - lengths + 2
    length_bucket = (2 * np.log2(lengths)).astype(np.uint32)
    ending_with_length = categories[last] * 64 + length_bucket
    bias = np.zeros_like(length_bucket)
    values = np.stack([length_bucket, categories[first], codes[last], ending_with_length, bias])
    seeds = _FIRST_SENTENCE_SEED + np.arange(len(values), dtype=np.uint32)
    return _to_index(values + (seeds[:, None] << 24))


def _to_index(hashes: np.ndarray) -> np.ndarray:
    """Reduces 32-bit values to indices into the weights, by multiplicative hashing."""
    return (hashes * _HASH_MULTIPLIER) >> (32 - _HASH_BITS)


def _sparse_matrix(features: _HashedFeatures) -> Any:
    """Builds the matrix, [sentences, features], whose product with the weights is the logits."""
    from scipy import sparse

    sentences = np.arange(len(features.lengths), dtype=np.int32)
    ngram_rows = np.tile(np.repeat(sentences, features.lengths), len(features.ngrams))
    sentence_rows = np.tile(sentences, len(features.sentences))
    rows = np.append(ngram_rows, sentence_rows)
    columns = np.append(features.ngrams, features.sentences).astype(np.int32)
    values = np.concatenate(
        [features.lengths[ngram_rows] ** -0.5, np.ones(len(sentence_rows))], dtype=np.float32
    )
    return sparse.csr_array((values, (rows, columns)), (len(sentences), _FEATURE_COUNT))
