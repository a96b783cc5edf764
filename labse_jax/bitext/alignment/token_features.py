"""The conditional random field's features from word alignment by contextual token embeddings.

Each token is matched to its most similar token in every nearby sentence of the other side. Two
tokens that are each other's best match form a link, as in SimAlign's argmax method (Jalili Sabet et
al., 2020). A good group contains its tokens' best matches, and no link crosses its border.

The feature names, with `words_` before them, are keys of `weights/aligner.json`. The constants here
are set by judgement. Cosines are in units of the mean cosine of a link.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.groups import has_both_sides, source_spans, target_spans
from labse_jax.bitext.alignment.similarity import length_mismatch
from labse_jax.bitext.weights import Features
from labse_jax.models.unit_vectors import unit_rows

# By sentence index, the embeddings of that sentence's tokens, [tokens, width].
TokenEmbeddings = Mapping[int, np.ndarray]

# Tokens are also compared with this many sentences beyond those that their sentence may pair with.
_EXTRA_SENTENCES = 1
# A side's mean embedding is shrunk towards zero, as if there were this many more tokens of zeros.
_MEAN_SHRINKAGE = 50
# The mean cosine of a link is shrunk towards this value, as if this many more links had it.
_PRIOR_LINK_COSINE = 0.6
_PRIOR_LINKS = 10
# A token whose best match inside the group is weaker than this counts as partly untranslated.
_GOOD_MATCH = 0.7
# What a token of an unaligned sentence is taken to match, since chance matches are always there.
_CHANCE_MATCH = 0.5
# By how much a match outside the group must beat the one inside to count as far better.
_FAR_BETTER = 0.25


class _Coverage(NamedTuple):
    """How well the other side of a group covers one side's tokens: scalars, or arrays [groups].

    Attributes:
        mean: The mean over tokens of the best cosine inside the group.
        weakest_sentence: The lowest such mean among the side's sentences.
        missed: The total by which those cosines fall short of a good match.
        better_outside: The total by which the tokens' best matches anywhere exceed them.
        far_better_outside: The same, counting only what exceeds `_FAR_BETTER`.
        links_inside: The sum of squared cosines of the links that stay inside the group.
        links_crossing: The same for the links that leave it.
        tokens: The number of tokens.
    """

    mean: np.ndarray
    weakest_sentence: np.ndarray
    missed: np.ndarray
    better_outside: np.ndarray
    far_better_outside: np.ndarray
    links_inside: np.ndarray
    links_crossing: np.ndarray
    tokens: np.ndarray


class _Tokens(NamedTuple):
    """All tokens of one side.

    Attributes:
        vectors: Centred unit-length embeddings, [tokens, width].
        starts: The index of each sentence's first token, and last the total, [sentences + 1].
    """

    vectors: np.ndarray
    starts: np.ndarray

    def of_sentence(self, sentence: int) -> slice:
        """Returns the range of token indices that belongs to one sentence."""
        return slice(self.starts[sentence], self.starts[sentence + 1])


class _Matches(NamedTuple):
    """The best matches of one side's tokens on the other side.

    Attributes:
        cosine_by_sentence: The best cosine within each sentence there, [tokens, sentences].
        cosine: The best cosine of all, [tokens].
        sentence: The sentence of that best match, [tokens].
        token: The token that is that best match, [tokens].
    """

    cosine_by_sentence: np.ndarray
    cosine: np.ndarray
    sentence: np.ndarray
    token: np.ndarray


def token_features(
    source: TokenEmbeddings,
    target: TokenEmbeddings,
    sentence_counts: tuple[int, int],
    groups: np.ndarray,
) -> Features:
    """Computes the CRF's features of each group from greedy cosine matching of its tokens.

    Args:
        source: The token embeddings of every source sentence that is in one of the groups.
        target: The same for the target.
        sentence_counts: How many sentences the source and the target have.
        groups: The candidate groups, [groups, 4].

    Returns:
        An array of shape [groups] for each feature, or nothing if a side has no embeddings.
    """
    if not (source and target):
        return {}
    sources, targets = source_spans(groups), target_spans(groups)
    source_tokens = _concatenate_and_centre(source, sentence_counts[0])
    target_tokens = _concatenate_and_centre(target, sentence_counts[1])
    forward = _match_tokens(source_tokens, target_tokens, sources, targets)
    backward = _match_tokens(target_tokens, source_tokens, targets, sources)

    source_links = _link_cosines(forward, backward)
    target_links = _link_cosines(backward, forward)
    link_total = source_links.sum() + _PRIOR_LINKS * _PRIOR_LINK_COSINE
    mean_link = link_total / (np.count_nonzero(source_links) + _PRIOR_LINKS)

    left = _measure_coverage(source_tokens, forward, source_links, mean_link, sources, targets)
    right = _measure_coverage(target_tokens, backward, target_links, mean_link, targets, sources)
    return _combine_sides(left, right, has_both_sides(groups))


def _concatenate_and_centre(embeddings: TokenEmbeddings, sentence_count: int) -> _Tokens:
    """Joins one side's token embeddings, and subtracts their mean, which is mostly the language."""
    token_counts = [len(embeddings.get(sentence, ())) for sentence in range(sentence_count)]
    in_order = [embeddings[sentence] for sentence in sorted(embeddings)]
    vectors = unit_rows(np.concatenate(in_order, dtype=np.float32))
    mean = vectors.sum(axis=0) / (len(vectors) + _MEAN_SHRINKAGE)
    return _Tokens(unit_rows(vectors - mean), np.cumsum([0, *token_counts]))


def _match_tokens(
    own: _Tokens, other: _Tokens, spans: np.ndarray, other_spans: np.ndarray
) -> _Matches:
    """Finds each token's nearest neighbour by cosine in each nearby sentence of the other side.

    Args:
        own: The tokens to find matches for.
        other: The tokens to search.
        spans: The `own` side of each candidate group, [groups, 2].
        other_spans: Its `other` side. A sentence is nearby if it is in or next to such a span.
    """
    other_count = len(other.starts) - 1
    cosines = np.zeros((len(own.vectors), other_count), np.float32)
    partners = np.zeros((len(own.vectors), other_count), np.int64)
    for sentence in np.flatnonzero(np.diff(own.starts)).tolist():
        tokens = own.of_sentence(sentence)
        facing = other_spans[(spans[:, 0] <= sentence) & (sentence < spans[:, 1])]
        first = max(facing[:, 0].min() - _EXTRA_SENTENCES, 0)
        stop = min(facing[:, 1].max() + _EXTRA_SENTENCES, other_count)
        for other_sentence in range(first, stop):
            other_tokens = other.of_sentence(other_sentence)
            if other_tokens.start < other_tokens.stop:
                block = own.vectors[tokens] @ other.vectors[other_tokens].T
                cosines[tokens, other_sentence] = block.max(axis=1)
                partners[tokens, other_sentence] = other_tokens.start + block.argmax(axis=1)
    best_sentence = cosines.argmax(axis=1)
    best_token = partners[np.arange(len(partners)), best_sentence]
    return _Matches(cosines, cosines.max(axis=1), best_sentence, best_token)


def _link_cosines(own: _Matches, other: _Matches) -> np.ndarray:
    """Returns each token's cosine to its best match if the two are mutual best matches, else 0."""
    is_mutual = other.token[own.token] == np.arange(len(own.token))
    return np.where(is_mutual, own.cosine, 0)


def _measure_coverage(
    tokens: _Tokens,
    matches: _Matches,
    link_cosines: np.ndarray,
    mean_link: float,
    spans: np.ndarray,
    other_spans: np.ndarray,
) -> _Coverage:
    """Sums, for one side of each group, its tokens' best-match cosines inside and outside it.

    Args:
        tokens: This side's tokens.
        matches: Their best matches on the other side.
        link_cosines: The result of `_link_cosines` for them, [tokens].
        mean_link: The mean cosine of a link, by which all cosines are divided.
        spans: This side of each group, [groups, 2]. An empty one gets zeros.
        other_spans: The other side of each group, [groups, 2].
    """
    table = np.zeros((len(spans), len(_Coverage._fields)))
    for row, (start, stop), (other_start, other_stop) in zip(
        table, spans, other_spans, strict=True
    ):
        sentence_starts = tokens.starts[start : stop + 1]
        own = slice(sentence_starts[0], sentence_starts[-1])
        if own.start == own.stop:
            continue
        candidates = matches.cosine_by_sentence[own, other_start:other_stop]
        inside = candidates.max(axis=1, initial=0) / mean_link
        sentence_sums = np.add.reduceat(inside, sentence_starts[:-1] - own.start)

        floor = _CHANCE_MATCH if other_start == other_stop else 0.0
        gain_outside = matches.cosine[own] / mean_link - np.maximum(inside, floor)

        link_weights = np.square(link_cosines[own] / mean_link)
        stays_inside = (other_start <= matches.sentence[own]) & (matches.sentence[own] < other_stop)
        row[:] = _Coverage(
            mean=inside.mean(),
            weakest_sentence=(sentence_sums / np.diff(sentence_starts)).min(),
            missed=(_GOOD_MATCH - inside).clip(0).sum(),
            better_outside=gain_outside.clip(0).sum(),
            far_better_outside=(gain_outside - _FAR_BETTER).clip(0).sum(),
            links_inside=np.where(stays_inside, link_weights, 0).sum(),
            links_crossing=np.where(stays_inside, 0, link_weights).sum(),
            tokens=own.stop - own.start,
        )
    return _Coverage(*table.T)


def _combine_sides(left: _Coverage, right: _Coverage, is_pair: np.ndarray) -> Features:
    """Turns the token coverage of each group's two sides into the CRF's symmetric features."""
    tokens = left.tokens + right.tokens
    root_tokens = np.sqrt(tokens + 1)
    better_outside = left.better_outside + right.better_outside
    inside = left.links_inside + right.links_inside
    crossing = left.links_crossing + right.links_crossing
    of_pairs = {
        # How well tokens match inside the group: on average, on the worse side, and in the worst
        # sentence.
        "cover": (left.mean + right.mean) / 2,
        "least_cover": np.minimum(left.mean, right.mean),
        "weakest_cover": np.minimum(left.weakest_sentence, right.weakest_sentence),
        # How much has no good match inside the group, and how one-sided that is.
        "missed": (left.missed + right.missed) / root_tokens,
        "missed_on_one_side": abs(left.missed - right.missed) / root_tokens,
        # How much better tokens match outside the group.
        "elsewhere": better_outside / root_tokens,
        "far_better": np.log1p(left.far_better_outside + right.far_better_outside),
        # The links that stay inside the group, those that cross its border, and the latter's share.
        "links": np.sqrt(inside),
        "crossing": np.log1p(crossing),
        "crossing_share": crossing / (inside + crossing + 1),
        # The Gale-Church length mismatch, in tokens.
        "token_misfit": np.log1p(length_mismatch(left.tokens, right.tokens)),
    }
    return {
        **{name: np.where(is_pair, values, 0) for name, values in of_pairs.items()},
        # Plain totals, for groups of any shape.
        "all_crossing": crossing,
        "all_elsewhere": better_outside,
        # The links of a sentence that would be left unaligned: in all, and per token.
        "alone_crossing": np.where(is_pair, 0, np.log1p(crossing)),
        "alone_linked": np.where(is_pair, 0, crossing / (tokens + 1)),
    }
