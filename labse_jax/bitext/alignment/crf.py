"""Aligns sentences with a conditional random field (CRF) over a lattice of candidate groups.

A group's score is linear in its features, and an alignment's probability is proportional to the
exponential of its groups' total score (Lafferty, McCallum and Pereira, 2001). There are two sets of
weights, which `benchmarks/fit_aligner.py` fits: `sentences` for the sentence features alone, and
`words` for those together with the token features.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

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
from labse_jax.bitext.alignment.token_features import TokenEmbeddings, token_features
from labse_jax.bitext.defaults import LONGEST_GROUP
from labse_jax.bitext.weights import Weights, shipped, weighed

# Gives the contextual embeddings of each text's tokens, [tokens, width].
EmbedTokens = Callable[[Sequence[str]], Sequence[np.ndarray]]

# Groups with a lower marginal probability are pruned before the third pass. Set by judgement.
_PRUNING_THRESHOLD = 0.002
# A probability this close to 0 or 1 is taken to be exactly that.
_EPSILON = 1e-9
# Predicting a group raises the expected F1 if its probability is above half of the best F1 that
# can be reached. This is about that half.
_DECISION_THRESHOLD = 0.4
# Keeps a group of probability 0 out of the decoded path.
_IMPOSSIBLE = -1000


def aligned_groups(
    source: EmbeddedDocument,
    target: EmbeddedDocument,
    embed_tokens: EmbedTokens | None = None,
    max_group: int = LONGEST_GROUP,
    weights: Mapping[str, Weights] | None = None,
) -> Iterator[AlignedGroup]:
    """Aligns two documents' sentences with a conditional random field around a first-pass path.

    Args:
        source: A document.
        target: Its translation.
        embed_tokens: If given, a third pass rescores the uncertain groups with token features.
            Both documents then need their `texts`.
        max_group: The most sentences on one side of a group.
        weights: The `sentences` and `words` weights. The default is those that ship.

    Yields:
        Groups that hold every sentence of both documents, once and in order.
    """
    if not (len(source.lengths) and len(target.lengths)):
        yield from unaligned_groups(range(len(source.lengths)), range(len(target.lengths)))
        return
    weights = weights or shipped("aligner")
    for section in candidate_sections(source, target, max_group):
        scores = score_groups(section, weights["sentences"])
        if embed_tokens and section.features:
            section = prune_and_add_token_features(section, scores, source, target, embed_tokens)
            scores = score_groups(section, weights["words"])
        yield from _decode(section, scores, source, target)


def score_groups(section: Section, weights: Weights) -> np.ndarray:
    """Computes each candidate group's CRF score: its weighted features plus its fixed penalties."""
    return section.fixed_scores + weighed(section.features, weights)


def prune_and_add_token_features(
    section: Section,
    scores: np.ndarray,
    source: EmbeddedDocument,
    target: EmbeddedDocument,
    embed_tokens: EmbedTokens,
) -> Section:
    """Prunes a section's groups by forward-backward marginals, and adds token features to the rest.

    The Viterbi path is always kept, so that a complete alignment remains. A group that is then on
    every path needs no evidence: its token features are 0, and its sentences are not encoded again.

    Args:
        section: The candidate groups, with their sentence features.
        scores: Their scores under the first CRF, [groups].
        source: The whole source document.
        target: The whole target document.
        embed_tokens: Encodes the sentences of the uncertain groups.
    """
    lattice = Lattice(section.groups)
    marginals, _ = lattice.marginals(scores)
    is_kept = marginals > _PRUNING_THRESHOLD
    is_kept[lattice.viterbi(scores)] = True
    groups = section.groups[is_kept]
    features = {name: values[is_kept] for name, values in section.features.items()}

    is_uncertain = _confidences(groups, scores[is_kept]) < 1 - _EPSILON
    uncertain = groups[is_uncertain]
    source_start, _, target_start, _ = section.offset
    added = token_features(
        _embed_spans(source_spans(uncertain), source.texts, source_start, embed_tokens),
        _embed_spans(target_spans(uncertain), target.texts, target_start, embed_tokens),
        (source_spans(groups).max(), target_spans(groups).max()),
        uncertain,
    )
    for name, values in added.items():
        features[f"words_{name}"] = np.zeros(len(groups))
        features[f"words_{name}"][is_uncertain] = values
    return Section(section.offset, groups, features, section.fixed_scores[is_kept])


def _embed_spans(
    spans: np.ndarray, texts: Sequence[str], offset: int, embed_tokens: EmbedTokens
) -> TokenEmbeddings:
    """Encodes the tokens of each sentence in any span, once. Spans count from `texts[offset]`."""
    sentences = sorted({index for start, stop in spans.tolist() for index in range(start, stop)})
    embeddings = embed_tokens([texts[offset + index] for index in sentences])
    return dict(zip(sentences, embeddings, strict=True))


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
    gains = np.where(confidences > _EPSILON, confidences - _DECISION_THRESHOLD, _IMPOSSIBLE)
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
