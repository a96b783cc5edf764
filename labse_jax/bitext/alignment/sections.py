"""Cuts two documents into sections along the first-pass path, and lists each one's candidates.

Feature extraction compares every source run of a section with every target run, so its cost is
quadratic in the section's size. Cutting at confident 1-1 groups keeps the total linear.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.cues import sentence_cues
from labse_jax.bitext.alignment.groups import (
    AlignedGroup,
    EmbeddedDocument,
    groups_along,
    has_both_sides,
    source_spans,
    sum_over_spans,
    target_spans,
)
from labse_jax.bitext.alignment.lattice import groups_near
from labse_jax.bitext.alignment.sentence_features import (
    SHAPES,
    Calibration,
    Passage,
    sentence_features,
)
from labse_jax.bitext.alignment.similarity import MAX_BASELINE, baseline_cosine, length_mismatch
from labse_jax.bitext.weights import Features

# The constants of this module are set by judgement.

# Sentences of both sides together. A section is cut after 1 to 1.7 times as many, and the last one
# has up to twice as many.
_SECTION_SIZE = 300
_LATEST_CUT = 1.7
# How many sentences a candidate group may lie off the first-pass path.
_CANDIDATE_RADIUS = 3

# Logits that are added to a group's score. They could not be learnt, because the documents that
# people aligned have no paragraphs.
_CROSSES_PARAGRAPH_BREAK = -2.0
_ONE_SIDE_BEGINS_PARAGRAPH = -0.7
_PAIRS_UNREADABLE_SENTENCE = -1000.0

# Calibration shrinks its means towards usual values, as if this many more pairs had them.
_PRIOR_SIMILARITY = 0.75
_PRIOR_SIMILARITY_PAIRS = 3
_PRIOR_MISMATCH = 1
_PRIOR_MISMATCH_PAIRS = 5
# Below this, the chance matches between two unrelated texts would pass for translations.
_MIN_TRANSLATION_SIMILARITY = 0.5
# Limits what a wrong pair of the first pass adds to the mean mismatch.
_MAX_MISMATCH = 6
_MIN_PAIRS_FOR_LENGTH_RATIO = 3


class Section(NamedTuple):
    """A part of both documents that is aligned by itself, with its candidate groups.

    Attributes:
        offset: What to add to a row of `groups` to get indices into the whole documents, [4].
        groups: The candidate groups, [groups, 4].
        features: Their features. There are none if only one side has sentences here.
        fixed_scores: What paragraphs and unreadable sentences add to their scores, [groups].
    """

    offset: np.ndarray
    groups: np.ndarray
    features: Features
    fixed_scores: np.ndarray


def candidate_sections(
    source: EmbeddedDocument,
    target: EmbeddedDocument,
    first_pass: Sequence[AlignedGroup],
    max_group: int,
) -> Iterator[Section]:
    """Cuts the first pass's path into sections, and yields their featurised candidates.

    Args:
        source: A document with at least one sentence.
        target: Its translation, likewise.
        first_pass: The result of `align_first_pass` for them.
        max_group: The most sentences on one side of a candidate group.
    """
    sizes = np.array([(len(group.source), len(group.target)) for group in first_pass])
    path = np.vstack([[0, 0], sizes.cumsum(axis=0)])
    cosines = np.nan_to_num([group.cosine for group in first_pass])

    calibration, source_scale, target_scale = _calibrate(source, target, path, cosines)
    all_sources = _whole_passage(source, source_scale)
    all_targets = _whole_passage(target, target_scale)
    shapes = SHAPES[SHAPES.max(axis=1) <= max_group]

    is_one_to_one = (sizes == 1).all(axis=1)
    cuts = _choose_cuts(path, np.where(is_one_to_one, cosines, 0))
    for first, last in itertools.pairwise(cuts):
        offset = np.repeat(path[first], 2)
        local_path = path[first : last + 1] - path[first]
        sources = all_sources.between(path[first, 0], path[last, 0])
        targets = all_targets.between(path[first, 1], path[last, 1])
        if len(sources.lengths) and len(targets.lengths):
            groups = groups_near(local_path, shapes, _CANDIDATE_RADIUS)
            features = sentence_features(sources, targets, groups, calibration)
            yield Section(offset, groups, features, _fixed_scores(source, target, groups + offset))
        else:
            yield Section(offset, groups_along(local_path), {}, np.zeros(last - first))


def _calibrate(
    source: EmbeddedDocument, target: EmbeddedDocument, path: np.ndarray, cosines: np.ndarray
) -> tuple[Calibration, float, float]:
    """Estimates the usual cosines and lengths of translations, as smoothed first-pass means.

    Args:
        source: The source document.
        target: The target document.
        path: The first-pass path, [groups + 1, 2].
        cosines: The cosine of each of its groups, [groups].

    Returns:
        The calibration, and the factors that bring source and target lengths to one scale.
    """
    groups = groups_along(path)
    is_pair = has_both_sides(groups)
    pairs = groups[is_pair]

    source_lengths = sum_over_spans(source.lengths, source_spans(pairs))
    target_lengths = sum_over_spans(target.lengths, target_spans(pairs))
    ratio = 1.0
    if len(pairs) >= _MIN_PAIRS_FOR_LENGTH_RATIO:
        ratio = float(np.median(target_lengths / source_lengths))
    # The side with the shorter sentences is scaled up.
    source_scale = max(ratio, 1)
    target_scale = max(1 / ratio, 1)
    mismatches = length_mismatch(source_lengths * source_scale, target_lengths * target_scale)
    mismatch = _smoothed_mean(
        mismatches.clip(max=_MAX_MISMATCH), _PRIOR_MISMATCH, _PRIOR_MISMATCH_PAIRS
    )

    unrelated = min(baseline_cosine(source, target), MAX_BASELINE)
    similarities = (cosines[is_pair] - unrelated) / (1 - unrelated)
    similarity = _smoothed_mean(similarities, _PRIOR_SIMILARITY, _PRIOR_SIMILARITY_PAIRS)
    translation = unrelated + max(similarity, _MIN_TRANSLATION_SIMILARITY) * (1 - unrelated)
    return Calibration(unrelated, translation, mismatch), source_scale, target_scale


def _smoothed_mean(values: np.ndarray, prior: float, prior_count: int) -> float:
    """Averages `values` together with `prior_count` imagined observations of `prior`."""
    return (values.sum() + prior_count * prior) / (len(values) + prior_count)


def _whole_passage(document: EmbeddedDocument, length_scale: float) -> Passage:
    """Prepares a document for feature extraction: scales its lengths and detects its cues."""
    # Without the text, every sentence gets the cues of an ordinary one.
    texts = document.texts or ["A."] * len(document.lengths)
    return Passage(document.vectors, document.lengths * length_scale, sentence_cues(texts))


def _choose_cuts(path: np.ndarray, cosines: np.ndarray) -> list[int]:
    """Greedily chooses the points at which to cut a path, each between two high-cosine groups.

    Args:
        path: The first-pass path, [groups + 1, 2].
        cosines: The cosine of each of its 1-1 groups, and 0 for the others, [groups].

    Returns:
        Indices into `path`, including its first and its last point.
    """
    depths = path.sum(axis=1)
    weaker_neighbour = np.minimum(np.append(0, cosines), np.append(cosines, 0))
    cuts = [0]
    while depths[-1] - depths[cuts[-1]] > 2 * _SECTION_SIZE:
        first = np.searchsorted(depths, depths[cuts[-1]] + _SECTION_SIZE)
        stop = np.searchsorted(depths, depths[cuts[-1]] + _SECTION_SIZE * _LATEST_CUT)
        cuts.append(int(first + weaker_neighbour[first:stop].argmax()))
    return [*cuts, len(path) - 1]


def _fixed_scores(
    source: EmbeddedDocument, target: EmbeddedDocument, groups: np.ndarray
) -> np.ndarray:
    """Penalises, by fixed logits, groups that pair unreadable sentences or disregard paragraphs.

    Args:
        source: The source document.
        target: The target document.
        groups: Candidate groups, as indices into the whole documents, [groups, 4].

    Returns:
        [groups], with 0 for an unaligned sentence.
    """
    scores = np.zeros(len(groups))
    begins_paragraph_by_side = []
    for document, spans in ((source, source_spans(groups)), (target, target_spans(groups))):
        section = slice(spans[:, 0].min(), spans[:, 1].max())
        local_spans = spans - section.start
        is_unreadable = np.count_nonzero(document.vectors[section], axis=1) == 0
        scores += _PAIRS_UNREADABLE_SENTENCE * sum_over_spans(is_unreadable, local_spans)
        if len(document.begins_paragraph):
            # The extra entry is for an empty span at the end of the section.
            begins_paragraph = np.append(document.begins_paragraph[section], True)
            starts, stops = local_spans.T
            all_but_first = np.stack([np.minimum(starts + 1, stops), stops], axis=1)
            scores += _CROSSES_PARAGRAPH_BREAK * sum_over_spans(begins_paragraph, all_but_first)
            begins_paragraph_by_side.append(begins_paragraph[starts])
    if len(begins_paragraph_by_side) == 2:
        on_source, on_target = begins_paragraph_by_side
        scores[on_source != on_target] += _ONE_SIDE_BEGINS_PARAGRAPH
    return np.where(has_both_sides(groups), scores, 0)
