"""Aligns sentences with a conditional random field (CRF) over a lattice of candidate groups.

A group's score is linear in its features, and an alignment's probability is proportional to the
exponential of its groups' total score (Lafferty, McCallum and Pereira, 2001). Four CRFs form a
cascade (Weiss and Taskar, 2010): each scores only the groups that the one before finds plausible.
`benchmarks/fit_aligner.py` fits their weights: `sentences` for the sentence features alone, and one
set for each `Rescoring`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from labse_jax.bitext.alignment.context_features import context_features
from labse_jax.bitext.alignment.first_pass import align_first_pass
from labse_jax.bitext.alignment.groups import (
    AlignedGroup,
    EmbeddedDocument,
    source_spans,
    span_sizes,
    target_spans,
    unaligned_groups,
)
from labse_jax.bitext.alignment.lattice import Lattice
from labse_jax.bitext.alignment.sections import Section, candidate_sections
from labse_jax.bitext.alignment.similarity import group_cosine
from labse_jax.bitext.alignment.token_features import token_features
from labse_jax.bitext.alignment.token_links import EncodedSentence
from labse_jax.bitext.defaults import LONGEST_GROUP
from labse_jax.bitext.weights import Weights, shipped, weighed

EncodeTokens = Callable[[Sequence[str]], Sequence[EncodedSentence]]


class EncodesTokens(Protocol):
    """What the aligner needs of a `TokenEncoder`."""

    def low_states(self, texts: Sequence[str]) -> Sequence[EncodedSentence]:
        """Encodes texts to a low layer."""

    def middle_states(self, texts: Sequence[str]) -> Sequence[EncodedSentence]:
        """Takes some of those texts on to the middle layer."""


class Rescoring(NamedTuple):
    """A CRF after the first one.

    Attributes:
        name: The key of its weights.
        pruning_threshold: It scores only groups that had a higher probability in the pass before.
        layer: Where in the encoder its token features come from, if it has any.
        updates_context: Whether `context_features` are computed anew, from the pass before.
    """

    name: str
    pruning_threshold: float
    layer: Literal["low", "middle"] | None
    updates_context: bool


# The thresholds were chosen on the development sets, as about the highest that cost no F1.
RESCORINGS = (
    Rescoring("context", 1e-5, None, updates_context=True),
    Rescoring("low_tokens", 1e-4, "low", updates_context=False),
    Rescoring("middle_tokens", 0.01, "middle", updates_context=True),
)
# A probability this close to 0 or 1 is taken to be exactly that.
_EPSILON = 1e-9
# Predicting a group raises the expected F1 if its probability is above half of the best F1 that
# can be reached. This is about that half.
_DECISION_THRESHOLD = 0.4
# Where every group is unlikely, the fewest groups would lose the least, however absurd they are.
# A little of the log probability prevents that. Set by judgement.
_LOG_WEIGHT = 0.05
# Keeps a group of probability 0 out of the decoded path.
_IMPOSSIBLE = -1000


def aligned_groups(
    source: EmbeddedDocument,
    target: EmbeddedDocument,
    encoder: EncodesTokens | None = None,
    max_group: int = LONGEST_GROUP,
    weights: Mapping[str, Weights] | None = None,
    first_pass: Sequence[AlignedGroup] | None = None,
) -> Iterator[AlignedGroup]:
    """Aligns two documents' sentences with conditional random fields around a first-pass path.

    Args:
        source: A document.
        target: Its translation.
        encoder: If given, the uncertain groups are rescored with token features. Both documents
            then need their `texts`.
        max_group: The most sentences on one side of a group.
        weights: Each CRF's weights. The default is those that ship for full-depth embeddings.
        first_pass: The result of `align_first_pass`, if the caller has it already.

    Yields:
        Groups that hold every sentence of both documents, once and in order.
    """
    if not (len(source.lengths) and len(target.lengths)):
        yield from unaligned_groups(range(len(source.lengths)), range(len(target.lengths)))
        return
    weights = weights or shipped("aligner")
    rescorings = [rescoring for rescoring in RESCORINGS if encoder or not rescoring.layer]
    first_pass = first_pass or align_first_pass(source, target)
    for section in candidate_sections(source, target, first_pass, max_group):
        scores = score_groups(section, weights["sentences"])
        for rescoring in rescorings if section.features else ():
            section = prepare_pass(rescoring, section, scores, (source, target), encoder)
            scores = score_groups(section, weights[rescoring.name])
        yield from _decode(section, scores, source, target)


def score_groups(section: Section, weights: Weights) -> np.ndarray:
    """Computes each candidate group's CRF score: its weighted features plus its fixed penalties."""
    return section.fixed_scores + weighed(section.features, weights)


def prepare_pass(
    rescoring: Rescoring,
    section: Section,
    scores: np.ndarray,
    documents: Sequence[EmbeddedDocument],
    encoder: EncodesTokens | None,
) -> Section:
    """Prunes a section's groups by forward-backward marginals, and adds a pass's features.

    The Viterbi path is always kept, so that a complete alignment remains. A group that is then on
    every path needs no evidence: its token features are 0, and its sentences are not encoded.

    Args:
        rescoring: The pass to prepare.
        section: The candidate groups of the pass before, with their features.
        scores: Their scores in that pass, [groups].
        documents: The whole source document and the whole target document.
        encoder: Encodes the sentences of the uncertain groups.
    """
    lattice = Lattice(section.groups)
    marginals, _ = lattice.marginals(scores)
    is_kept = marginals > rescoring.pruning_threshold
    is_kept[lattice.viterbi(scores)] = True
    if rescoring.layer:
        confidences = _confidences(section.groups[is_kept], scores[is_kept])
        # Pruning leaves some groups on no complete path.
        is_kept[is_kept] = confidences > 0
        is_uncertain = confidences[confidences > 0] < 1 - _EPSILON
    groups = section.groups[is_kept]
    features = {
        name: values[is_kept]
        for name, values in section.features.items()
        if not name.startswith("words_")
    }
    if rescoring.updates_context:
        features |= context_features(groups, marginals[is_kept])
    if encoder and rescoring.layer:
        encode = encoder.low_states if rescoring.layer == "low" else encoder.middle_states
        uncertain = groups[is_uncertain]
        source, target = _encode_members(uncertain, section.offset, documents, encode)
        for name, values in token_features(source, target, uncertain).items():
            features[f"words_{name}"] = np.zeros(len(groups))
            features[f"words_{name}"][is_uncertain] = values
    return Section(section.offset, groups, features, section.fixed_scores[is_kept])


def _encode_members(
    groups: np.ndarray,
    offset: np.ndarray,
    documents: Sequence[EmbeddedDocument],
    encode: EncodeTokens,
) -> list[dict[int, EncodedSentence]]:
    """Encodes each sentence of a section's `groups` once, and returns them by side and index."""
    members, texts = [], []
    for document, spans, first in zip(
        documents, (source_spans(groups), target_spans(groups)), offset[::2], strict=True
    ):
        indices = sorted({index for start, stop in spans.tolist() for index in range(start, stop)})
        members.append(indices)
        texts += [document.texts[first + index] for index in indices]
    encoded = iter(encode(texts))
    return [{index: next(encoded) for index in indices} for indices in members]


def _confidences(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Computes the probability that each group is right, from forward-backward marginals.

    An unaligned sentence has an edge in the lattice for each place where it could stand among the
    other side's sentences. Those edges all mean the same, so each gets the sum of their marginals.
    """
    marginals, _ = Lattice(groups).marginals(scores)
    sources, targets = source_spans(groups), target_spans(groups)
    for spans, other_spans in ((sources, targets), (targets, sources)):
        is_unaligned = span_sizes(other_spans) == 0
        sentences = spans[is_unaligned, 0]
        marginals[is_unaligned] = np.bincount(sentences, marginals[is_unaligned])[sentences]
    return marginals.clip(max=1)


def _decode(
    section: Section, scores: np.ndarray, source: EmbeddedDocument, target: EmbeddedDocument
) -> Iterator[AlignedGroup]:
    """Yields a section's alignment by posterior decoding: Viterbi over the groups' marginals.

    The path maximises the sum of (marginal - `_DECISION_THRESHOLD`) over its groups. That aims at
    the best expected F1 of groups, where Viterbi over the scores would aim at the whole path.
    """
    confidences = _confidences(section.groups, scores)
    gains = confidences - _DECISION_THRESHOLD + _LOG_WEIGHT * np.log(confidences.clip(_EPSILON))
    gains[confidences < _EPSILON] = _IMPOSSIBLE
    for index in Lattice(section.groups).viterbi(gains):
        source_start, source_stop, target_start, target_stop = (
            section.groups[index] + section.offset
        )
        source_run = range(source_start, source_stop)
        target_run = range(target_start, target_stop)
        cosine = np.nan
        if source_run and target_run:
            cosine = group_cosine(source, target, source_run, target_run)
        yield AlignedGroup(source_run, target_run, cosine, float(confidences[index]))
