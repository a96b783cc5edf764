"""The conditional random field's features from sentence embeddings, lengths and punctuation.

Every feature is symmetric in the two sides. Their names are the keys of the weights, and
they were chosen on the development sets of Text+Berg, MAC and ParIce.

"Similarity" here is the cosine between two runs of sentences, rescaled so that unrelated text has
0 and a usual translation in this pair of documents has 1. One set of weights then serves other
encoders, and both literal and free translations.
"""

from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.groups import (
    has_both_sides,
    source_spans,
    span_sizes,
    sum_over_spans,
    target_spans,
)
from labse_jax.bitext.alignment.similarity import length_mismatch, sentence_weights
from labse_jax.bitext.defaults import LONGEST_GROUP
from labse_jax.bitext.weights import Features

# The frequency of each group shape in documents that people aligned. (n, m) is as common as (m, n).
_SHAPE_FREQUENCIES = {
    (0, 1): 0.025,
    (1, 1): 0.62,
    (1, 2): 0.1,
    (1, 3): 0.02,
    (1, 4): 0.007,
    (1, 5): 0.002,
    (1, 6): 0.001,
    (2, 2): 0.017,
    (2, 3): 0.006,
    (2, 4): 0.001,
    (2, 5): 0.0005,
    (3, 3): 0.002,
    (3, 4): 0.0005,
}
# Every allowed number of source and target sentences in a group, [shapes, 2].
SHAPES = np.array(sorted({*_SHAPE_FREQUENCIES, *(shape[::-1] for shape in _SHAPE_FREQUENCIES)}))
_SHAPE_PRIOR = np.zeros((LONGEST_GROUP + 1, LONGEST_GROUP + 1))
_SHAPE_PRIOR[*SHAPES.T] = [_SHAPE_FREQUENCIES[min(shape), max(shape)] for shape in SHAPES]

# The cues of `sentence_cues` that describe how a sentence ends.
_ENDING_CUES = ("asks", "exclaims", "announces", "pauses", "bare", "ends_in_quote")


class Passage(NamedTuple):
    """Consecutive sentences of one side.

    Attributes:
        vectors: Unit-length sentence embeddings, [sentences, dimension].
        lengths: Sentence lengths, on a scale that both sides share, [sentences].
        cues: The result of `sentence_cues`, [sentences].
    """

    vectors: np.ndarray
    lengths: np.ndarray
    cues: np.ndarray

    def between(self, start: int, stop: int) -> "Passage":
        """Returns the sentences from `start` up to, but not including, `stop`."""
        return Passage(self.vectors[start:stop], self.lengths[start:stop], self.cues[start:stop])


class Calibration(NamedTuple):
    """What is usual in one pair of documents. The features are measured against it.

    Attributes:
        unrelated_cosine: The mean cosine of sentences that do not translate each other.
        translation_cosine: The mean cosine of those that do.
        length_mismatch: The mean Gale-Church length mismatch of those that do.
    """

    unrelated_cosine: float
    translation_cosine: float
    length_mismatch: float


class _SideMeasures(NamedTuple):
    """Measurements of one side of each candidate group. Every field has the shape [groups].

    Attributes:
        size: The number of its sentences.
        length: Their total length.
        best: The highest similarity that this same run has in any candidate group.
        best_beside: The lower of the highest similarities of the sentences before and after it.
        weakest: The lowest similarity between one of its sentences and the other side.
        regret: The most that one of its sentences would gain in similarity with another partner.
        end_gain: The similarity lost by dropping its first or last sentence, whichever loses less.
        shortest: The log length of its shortest sentence.

    The last three are 0 unless the side has several sentences.
    """

    size: np.ndarray
    length: np.ndarray
    best: np.ndarray
    best_beside: np.ndarray
    weakest: np.ndarray
    regret: np.ndarray
    end_gain: np.ndarray
    shortest: np.ndarray


def sentence_features(
    source: Passage, target: Passage, groups: np.ndarray, calibration: Calibration
) -> Features:
    """Computes the CRF's features of each candidate group from embeddings, lengths and punctuation.

    Args:
        source: The source sentences.
        target: The target sentences.
        groups: The candidate groups, as indices into the two passages, [groups, 4].
        calibration: What is usual in this pair of documents.

    Returns:
        An array of shape [groups] for each feature. `usual_shape` is the log prior probability of
        the group's shape. Those of `_pair_features` and `_punctuation_features` are 0 for an
        unaligned sentence, and those of `_unaligned_features` are 0 for all other groups.
    """
    sources, targets = source_spans(groups), target_spans(groups)
    table = _similarity_table(source, target, calibration)
    left = _measure_side(source, table, sources, targets)
    right = _measure_side(target, table.transpose(2, 3, 0, 1), targets, sources)
    similarity = table[left.size, sources[:, 1], right.size, targets[:, 1]]

    of_pairs = _pair_features(left, right, similarity, calibration)
    of_pairs |= _punctuation_features(source.cues, target.cues, groups)
    of_unaligned = _unaligned_features(left, right, source.cues, target.cues, groups)

    is_pair = has_both_sides(groups)
    features = {"usual_shape": np.log(_SHAPE_PRIOR[left.size, right.size])}
    features |= {name: np.where(is_pair, values, 0) for name, values in of_pairs.items()}
    features |= {name: np.where(is_pair, 0, values) for name, values in of_unaligned.items()}
    return features


def _sums_over_runs(values: np.ndarray) -> np.ndarray:
    """Sums [sentences, ...] over every run that a group may hold, giving [size, stop, ...]."""
    sums = np.zeros((LONGEST_GROUP + 1, len(values) + 1, *values.shape[1:]), np.float32)
    for size in range(1, LONGEST_GROUP + 1):
        np.add(sums[size - 1, :-1], values, out=sums[size, 1:])
    return sums


def _inverse_run_norms(vectors: np.ndarray) -> np.ndarray:
    """Computes one over the norm of each run's summed vectors, [size, stop], or 0 if that is 0."""
    sums = _sums_over_runs(vectors)
    norms = np.sqrt(np.vecdot(sums, sums))
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)


def _similarity_table(source: Passage, target: Passage, calibration: Calibration) -> np.ndarray:
    """Computes the rescaled cosine of every source run with every target run.

    The dot product of two sums is the sum of their terms' dot products, so only single sentences
    are multiplied.

    Returns:
        An array indexed by [source size, source stop, target size, target stop].
    """
    sources = sentence_weights(source.lengths)[:, None] * source.vectors
    targets = sentence_weights(target.lengths)[:, None] * target.vectors
    with_target_runs = _sums_over_runs(targets @ sources.T) * _inverse_run_norms(targets)[..., None]
    table = _sums_over_runs(with_target_runs.transpose(2, 0, 1).copy())
    table *= _inverse_run_norms(sources)[..., None, None]
    table -= calibration.unrelated_cosine
    table /= np.float32(calibration.translation_cosine - calibration.unrelated_cosine)
    return table


def _measure_side(
    passage: Passage, table: np.ndarray, spans: np.ndarray, other_spans: np.ndarray
) -> _SideMeasures:
    """Computes, for one side of each group, its similarities and their margins over alternatives.

    Args:
        passage: This side's sentences.
        table: The result of `_similarity_table`, with this side's axes first.
        spans: This side of each group, [groups, 2].
        other_spans: The other side of each group, [groups, 2].
    """
    start, stop = spans.T
    size = span_sizes(spans)
    other_run = span_sizes(other_spans), other_spans[:, 1]
    similarity = table[size, stop, *other_run]

    # The highest similarity of each run in any candidate group, by [size, stop].
    best = np.zeros(table.shape[:2], np.float32)
    np.maximum.at(best, (size, stop), similarity)
    best_before = best[1, start]
    best_after = best[1, (stop + 1).clip(max=len(passage.lengths))]

    # [LONGEST_GROUP, groups]. A shorter run repeats its last sentence.
    member_stops = np.minimum(start + 1 + np.arange(LONGEST_GROUP)[:, None], stop)
    member_similarities = table[1, member_stops, *other_run]
    regret = (best[1, member_stops] - member_similarities).max(axis=0)
    shortest = passage.lengths[member_stops - 1].min(axis=0)

    one_fewer = (size - 1).clip(0)
    without_first = table[one_fewer, stop, *other_run]
    without_last = table[one_fewer, stop - 1, *other_run]
    end_gain = similarity - np.maximum(without_first, without_last)

    has_several = size > 1
    return _SideMeasures(
        size=size,
        length=sum_over_spans(passage.lengths, spans),
        best=best[size, stop],
        best_beside=np.minimum(best_before, best_after),
        weakest=member_similarities.min(axis=0),
        regret=np.where(has_several, regret, 0),
        end_gain=np.where(has_several, end_gain, 0),
        shortest=np.where(has_several, np.log(shortest), 0),
    )


def _pair_features(
    left: _SideMeasures, right: _SideMeasures, similarity: np.ndarray, calibration: Calibration
) -> Features:
    """Computes the size, similarity and Gale-Church length features of groups with two sides."""
    merges = left.size + right.size - 2
    root_length = np.sqrt(left.length + right.length)
    mismatch = length_mismatch(left.length, right.length)
    unrelated = calibration.unrelated_cosine
    # The numbers 10, 4 and 5 below only scale or smooth a feature, and are set by judgement.
    return {
        # A bias for pairing sentences at all.
        "pair": np.ones(len(similarity)),
        # How many sentence boundaries lie inside the group, and how many on both sides at once.
        "joins": merges,
        "joins_on_both_sides": np.minimum(left.size, right.size) - 1,
        # The similarity, and its interactions with the group's size and length.
        "alike": similarity,
        "alike_by_size": similarity * merges,
        "alike_by_length": similarity * root_length / 10,
        # The cosine on a scale where 1 is identical text, and not the usual translation.
        "unscaled": similarity * (calibration.translation_cosine - unrelated) / (1 - unrelated),
        # The amount of text.
        "length": root_length / 10,
        # The Gale-Church mismatch: as it is, and relative to what is usual in these documents.
        "misfit": np.log1p(mismatch),
        "own_misfit": np.log1p(mismatch / calibration.length_mismatch / 4),
        # The absolute log ratio of the two lengths.
        "length_ratio": abs(np.log((left.length + 5) / (right.length + 5))),
        # A margin: by how much the two runs fall short of their best candidate partners.
        "below_best": left.best + right.best - 2 * similarity,
        # Whether every sentence belongs in the group. `_SideMeasures` defines these four.
        "weakest": np.minimum(left.weakest, right.weakest),
        "regret": left.regret + right.regret,
        "end_gain": left.end_gain + right.end_gain,
        "shortest": left.shortest + right.shortest,
    }


def _punctuation_features(
    source_cues: np.ndarray, target_cues: np.ndarray, groups: np.ndarray
) -> Features:
    """Counts the cues at the boundaries inside each group, and compares its two sides' cues.

    Returns:
        `joins_CUE`, the number of inner boundaries with that cue on both sides together, and
        `CUE_differs`, the absolute difference between the sides, capped at 2.
    """
    sources, targets = source_spans(groups), target_spans(groups)
    features = {}
    inside_source = _count_inner_boundaries(source_cues, sources)
    inside_target = _count_inner_boundaries(target_cues, targets)
    for name in inside_source:
        features[f"joins_{name}"] = inside_source[name] + inside_target[name]
    of_source = _cues_of_spans(source_cues, sources)
    of_target = _cues_of_spans(target_cues, targets)
    for name in of_source:
        features[f"{name}_differs"] = abs(of_source[name] - of_target[name]).clip(max=2)
    return features


def _of_next_sentence(cue: np.ndarray) -> np.ndarray:
    """Shifts a per-sentence cue, so that each sentence has its successor's and the last has 0."""
    return np.append(cue[1:], 0)


def _count_inner_boundaries(cues: np.ndarray, spans: np.ndarray) -> Features:
    """Counts, for each cue, the sentence boundaries inside each span that have it.

    Returns:
        `small` counts the boundaries before a lower-case start, and `speech` those before a
        quotation mark or dash. Each ending cue counts the boundaries after such an ending.
    """
    start, stop = spans.T
    all_but_last = np.stack([start, np.maximum(stop - 1, start)], axis=1)
    at_boundary = {
        "small": _of_next_sentence(cues["starts_lower"]),
        "speech": _of_next_sentence(cues["opens_speech"]),
        **{name: cues[name] for name in _ENDING_CUES},
    }
    return {name: sum_over_spans(cue, all_but_last) for name, cue in at_boundary.items()}


def _cues_of_spans(cues: np.ndarray, spans: np.ndarray) -> Features:
    """Looks up each span's opening and closing punctuation, and counts its quotes and questions.

    Returns:
        The ending cues of its last sentence; `opens_speech` of its first; `quotes`, whether it has
        a quotation mark; `questions`, how many it asks; and `goes_on`, whether the sentence after
        it starts in lower case.
    """
    first = spans[:, 0].clip(max=len(cues) - 1)
    last = spans[:, 1] - 1
    return {
        **{name: cues[name][last] for name in _ENDING_CUES},
        "opens_speech": cues["opens_speech"][first],
        "quotes": sum_over_spans(cues["has_quote"], spans).clip(max=1),
        "questions": sum_over_spans(cues["asks"], spans),
        "goes_on": _of_next_sentence(cues["starts_lower"])[last],
    }


def _unaligned_features(
    left: _SideMeasures,
    right: _SideMeasures,
    source_cues: np.ndarray,
    target_cues: np.ndarray,
    groups: np.ndarray,
) -> Features:
    """Computes the CRF's features of 1-0 and 0-1 groups, which are sentences without a partner.

    They are the similarity of the best partner that the sentence could have, and that of its
    neighbours' best partners. Its share of letters, a missing final mark and its log length tell
    whether it looks like a heading or a page number.
    """
    is_source = left.size > 0
    source_sentence = source_cues[source_spans(groups)[:, 1] - 1]
    target_sentence = target_cues[target_spans(groups)[:, 1] - 1]
    sentence = np.where(is_source, source_sentence, target_sentence)
    return {
        "alone_best": np.where(is_source, left.best, right.best),
        "alone_best_beside": np.where(is_source, left.best_beside, right.best_beside),
        "alone_letters": sentence["letters"],
        "alone_bare": sentence["bare"],
        "alone_length": np.log(left.length + right.length),
    }
