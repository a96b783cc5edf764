"""Soft word alignment between nearby sentences, from their contextual token embeddings.

A softmax over cosines gives each token a distribution over the other side's nearby tokens, as in
awesome-align (Dou and Neubig, 2021). The link between two tokens is the product of their
probabilities for each other. Only the sums over each sentence of the other side are kept.

Cosines are in units of the mean cosine of mutual best matches, so that one set of constants serves
any layer, encoder and pair of languages.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.groups import source_spans, target_spans
from labse_jax.bitext.defaults import LONGEST_GROUP

# Chosen from 0.07, 0.12, 0.17 and 0.2 by cross-validation on the development sets.
_TEMPERATURE = 0.12
# The other constants are set by judgement.
# Each softmax has one more outcome, no partner, which competes as a token with this cosine.
_NO_PARTNER_COSINE = 0.6
# A side's mean embedding is shrunk towards zero, as if there were this many more tokens of zeros.
_MEAN_SHRINKAGE = 50
# The mean cosine of mutual best matches is shrunk towards this value, as if this many more had it.
_PRIOR_COSINE = 0.6
_PRIOR_MATCHES = 10
# Keeps the softmax's exponentials finite even if no tokens are alike.
_MIN_COSINE_UNIT = 0.2


class EncodedSentence(NamedTuple):
    """A sentence's token ids, [tokens], and their contextual embeddings, [tokens, width]."""

    ids: np.ndarray
    states: np.ndarray


# The sentences of one side of a section that have been encoded, by their index.
EncodedSentences = Mapping[int, EncodedSentence]


class TokenLinks(NamedTuple):
    """How one side's tokens match each sentence of the other side.

    Attributes:
        starts: The index of each own sentence's first token, and last the total, [sentences + 1].
        ids: The tokens' ids, [tokens].
        cosines: Each token's best cosine within each other sentence, [other sentences, tokens].
        probabilities: The probability that its partner is in that sentence, of the same shape.
        links: The sum of its links to that sentence, of the same shape.
    """

    starts: np.ndarray
    ids: np.ndarray
    cosines: np.ndarray
    probabilities: np.ndarray
    links: np.ndarray


class _Block(NamedTuple):
    """The cosines between one source sentence's tokens and those of the nearby target sentences.

    Attributes:
        source: The source sentence.
        targets: The target sentences that have tokens.
        offsets: Where each of those begins among the columns.
        rows: The block's place among all source tokens.
        columns: Its place among all target tokens.
        cosines: [rows, columns].
    """

    source: int
    targets: np.ndarray
    offsets: np.ndarray
    rows: slice
    columns: slice
    cosines: np.ndarray


def link_tokens(
    source: EncodedSentences, target: EncodedSentences, groups: np.ndarray
) -> tuple[TokenLinks, TokenLinks]:
    """Aligns the tokens of sentences that are in, or next to, the same candidate group.

    Args:
        source: Every source sentence that is in one of the groups. There is at least one.
        target: The same for the target.
        groups: The candidate groups, [groups, 4].

    Returns:
        The source's links and the target's.
    """
    source_count, target_count = source_spans(groups).max(), target_spans(groups).max()
    forward = _empty_links(source, source_count, target_count)
    backward = _empty_links(target, target_count, source_count)
    source_vectors, target_vectors = _centred_unit_vectors(source), _centred_unit_vectors(target)

    blocks = []
    first_targets, target_stops = _nearby_targets(groups)
    has_tokens = np.diff(backward.starts) > 0
    for sentence in sorted(source):
        first, stop = first_targets[sentence], target_stops[sentence]
        targets = first + np.flatnonzero(has_tokens[first:stop])
        if len(targets):
            rows = slice(forward.starts[sentence], forward.starts[sentence + 1])
            columns = slice(backward.starts[first], backward.starts[stop])
            offsets = backward.starts[targets] - columns.start
            cosines = source_vectors[rows] @ target_vectors[columns].T
            blocks.append(_Block(sentence, targets, offsets, rows, columns, cosines))

    _fill_cosines(blocks, forward, backward)
    unit = _mean_mutual_cosine(forward, backward)
    for side in (forward, backward):
        side.cosines[:] /= unit
    _fill_probabilities_and_links(blocks, unit, forward, backward)
    return forward, backward


def _empty_links(sentences: EncodedSentences, count: int, other_count: int) -> TokenLinks:
    """Numbers one side's tokens, and makes its tables of zeros."""
    sizes = [len(sentences[index].ids) if index in sentences else 0 for index in range(count)]
    ids = np.concatenate([sentences[index].ids for index in sorted(sentences)])
    tables = np.zeros((3, other_count, len(ids)), np.float32)
    return TokenLinks(np.cumsum([0, *sizes]), ids, *tables)


def _centred_unit_vectors(sentences: EncodedSentences) -> np.ndarray:
    """Joins one side's token embeddings, and subtracts their mean, which is mostly the language."""
    states = [sentences[index].states for index in sorted(sentences)]
    vectors = np.concatenate(states, dtype=np.float32)
    # In place, because these are the aligner's largest arrays.
    inverse_norms = _inverse_norms(vectors)
    mean = inverse_norms @ vectors / (len(vectors) + _MEAN_SHRINKAGE)
    vectors *= inverse_norms[:, None]
    vectors -= mean
    vectors *= _inverse_norms(vectors)[:, None]
    return vectors


def _inverse_norms(vectors: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(np.vecdot(vectors, vectors) + 1e-12)


def _nearby_targets(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives each source sentence the start and the stop of the targets to compare it with.

    Those are the targets that share a group with it, their neighbours, and those that share one
    with its own neighbours.
    """
    target_count = target_spans(groups).max()
    # With one more entry at each end.
    first = np.full(source_spans(groups).max() + 2, target_count)
    stop = np.zeros_like(first)
    source_start, source_stop, target_start, target_stop = groups.T
    for offset in range(-1, LONGEST_GROUP + 1):
        sentences = np.minimum(source_start + offset, source_stop)
        is_member = (source_start <= sentences) & (sentences < source_stop)
        np.minimum.at(first, sentences + 1, target_start - is_member)
        np.maximum.at(stop, sentences + 1, target_stop + is_member)
    return first[1:-1].clip(min=0), stop[1:-1].clip(max=target_count)


def _fill_cosines(blocks: list[_Block], forward: TokenLinks, backward: TokenLinks) -> None:
    """Writes each token's best cosine within each nearby sentence of the other side."""
    for block in blocks:
        by_target = np.maximum.reduceat(block.cosines, block.offsets, axis=1)
        forward.cosines[block.targets, block.rows] = by_target.T
        backward.cosines[block.source, block.columns] = block.cosines.max(axis=0)


def _mean_mutual_cosine(forward: TokenLinks, backward: TokenLinks) -> float:
    """Averages the cosines of tokens that are each other's best match.

    Such a cosine is among the best of both sides, as the very same number.
    """
    source_best, target_best = forward.cosines.max(axis=0), backward.cosines.max(axis=0)
    mutual = source_best[np.isin(source_best, target_best) & (source_best > 0)]
    mean = (mutual.sum() + _PRIOR_MATCHES * _PRIOR_COSINE) / (len(mutual) + _PRIOR_MATCHES)
    return max(float(mean), _MIN_COSINE_UNIT)


def _fill_probabilities_and_links(
    blocks: list[_Block], unit: float, forward: TokenLinks, backward: TokenLinks
) -> None:
    """Takes the softmax of the cosines in both directions, and sums it over each sentence."""
    no_partner = np.exp(_NO_PARTNER_COSINE / _TEMPERATURE)
    source_totals = np.full(len(forward.ids), no_partner, np.float32)
    target_totals = np.full(len(backward.ids), no_partner, np.float32)
    exponentials = [np.exp(block.cosines / (unit * _TEMPERATURE)) for block in blocks]
    for block, weights in zip(blocks, exponentials, strict=True):
        source_totals[block.rows] += weights.sum(axis=1)
        target_totals[block.columns] += weights.sum(axis=0)

    for block, weights in zip(blocks, exponentials, strict=True):
        of_source = weights / source_totals[block.rows, None]
        of_target = weights / target_totals[block.columns]
        links = of_source * of_target
        in_forward, in_backward = (block.targets, block.rows), (block.source, block.columns)
        forward.probabilities[in_forward] = np.add.reduceat(of_source, block.offsets, axis=1).T
        forward.links[in_forward] = np.add.reduceat(links, block.offsets, axis=1).T
        backward.probabilities[in_backward] = of_target.sum(axis=0)
        backward.links[in_backward] = links.sum(axis=0)
