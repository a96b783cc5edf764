"""The aligner's input and output, and the arrays in which it holds many groups at once.

A span is a run of sentences of one side, as (start, stop), where the stop is excluded. An array of
groups has the shape [groups, 4]: each row is a source span followed by a target span.

A path is an array of points, [points, 2]. A point (i, j) lies after the first i source sentences
and the first j target sentences, and each step from one point to the next is a group.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class EmbeddedDocument(NamedTuple):
    """The sentences of one document, as the aligner needs them.

    Attributes:
        vectors: Unit-length sentence embeddings, [sentences, dimension]. A sentence that the
            encoder cannot represent has zeros.
        lengths: Sentence lengths in characters, [sentences].
        texts: The sentences, if they are known. Punctuation and token features need them.
        begins_paragraph: Whether each sentence begins a paragraph, if that is known.
    """

    vectors: np.ndarray
    lengths: np.ndarray
    texts: Sequence[str] = ()
    begins_paragraph: Sequence[bool] = ()


class AlignedGroup(NamedTuple):
    """Consecutive source sentences, and the consecutive target sentences that translate them.

    Attributes:
        source: Indices of the source sentences. Empty for an unaligned target sentence.
        target: Indices of the target sentences. Empty for an unaligned source sentence.
        cosine: The cosine between the two sides, or NaN if one is empty.
        confidence: The probability that the group is exactly right.
    """

    source: range
    target: range
    cosine: float
    confidence: float = 1.0

    @property
    def is_pair(self) -> bool:
        """Whether the group has sentences on both sides."""
        return bool(self.source and self.target)


def unaligned_groups(source: range, target: range) -> list[AlignedGroup]:
    """Makes a 1-0 group of each source sentence, and then a 0-1 group of each target sentence."""
    groups = [AlignedGroup(range(index, index + 1), range(0), np.nan) for index in source]
    groups += [AlignedGroup(range(0), range(index, index + 1), np.nan) for index in target]
    return groups


def source_spans(groups: np.ndarray) -> np.ndarray:
    """Returns the (start, stop) of each group's source sentences, [groups, 2]."""
    return groups[:, :2]


def target_spans(groups: np.ndarray) -> np.ndarray:
    """Returns the (start, stop) of each group's target sentences, [groups, 2]."""
    return groups[:, 2:]


def span_sizes(spans: np.ndarray) -> np.ndarray:
    """Counts the sentences in each (start, stop) span."""
    return spans[:, 1] - spans[:, 0]


def has_both_sides(groups: np.ndarray) -> np.ndarray:
    """Tells for each group whether it has both source and target sentences."""
    return (span_sizes(source_spans(groups)) > 0) & (span_sizes(target_spans(groups)) > 0)


def sum_over_spans(values: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Sums a per-sentence value over each (start, stop) span, by differences of prefix sums."""
    prefix_sums = np.append(0, np.cumsum(values, dtype=np.float64))
    return prefix_sums[spans[:, 1]] - prefix_sums[spans[:, 0]]


def groups_along(path: np.ndarray) -> np.ndarray:
    """Converts a path, [points, 2], to the groups between its points, [points - 1, 4]."""
    return np.stack([path[:-1], path[1:]], axis=-1).reshape(-1, 4)
