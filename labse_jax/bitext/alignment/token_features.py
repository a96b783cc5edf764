"""The conditional random field's features from the word alignment of `token_links`.

A good group contains its tokens' best matches, no link crosses its border, and it neither begins
nor ends with a clause that belongs to a neighbouring group.

The feature names, with `words_` before them, are keys of the weights. The features were chosen by
cross-validation on the development sets, and the constants are set by judgement.
"""

from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.groups import has_both_sides, source_spans, target_spans
from labse_jax.bitext.alignment.similarity import length_mismatch
from labse_jax.bitext.alignment.token_links import EncodedSentences, TokenLinks, link_tokens
from labse_jax.bitext.defaults import LONGEST_GROUP
from labse_jax.bitext.weights import Features

# A token whose best match inside the group is weaker than this counts as partly untranslated.
_GOOD_MATCH = 0.7
# What a token of an unaligned sentence is taken to match, since chance matches are always there.
_CHANCE_MATCH = 0.5
# By how much a match outside the group must beat the one inside to count as far better.
_FAR_BETTER = 0.25
# What each token costs a clause that would move to a neighbour, by links and by probabilities.
_LINK_COST, _PROBABILITY_COST = 0.05, 0.2
# A token that comes again in one of this many sentences has half the weight of a unique one.
_HALF_WEIGHT_SENTENCES = 20
_PRIOR_SENTENCES = 10
# The two sides' usual ratio of tokens is a median, with this many more pairs of equal sides.
_PRIOR_EQUAL_PAIRS = 3


class _Coverage(NamedTuple):
    """How well the other side of each group covers one side's tokens. Each field is [groups].

    A token's match is its best cosine inside the group. `rare_` sums weigh tokens by their rarity.
    A `start` or `end` is the highest sum over the group's first or last few tokens.

    Attributes:
        tokens: The number of tokens.
        mean: Their mean match.
        weakest_sentence: The lowest such mean among the side's sentences.
        first, last: The match of the first token, and that of the last.
        missed, missed_start, missed_end: By how much the matches fall short of a good one.
        far_better, rare_far_better: By how much matches outside the group are far better.
        inside, rare_inside: The links that stay inside the group.
        crossing, rare_crossing: The links that leave it.
        rare_adjacent: Those of them that lead to the sentence just before or after it.
        linked_start, linked_end: How much more is linked before, or after, than inside the group.
        likely_start, likely_end: The same by one-way probabilities.
    """

    tokens: np.ndarray
    mean: np.ndarray
    weakest_sentence: np.ndarray
    first: np.ndarray
    last: np.ndarray
    missed: np.ndarray
    missed_start: np.ndarray
    missed_end: np.ndarray
    far_better: np.ndarray
    rare_far_better: np.ndarray
    inside: np.ndarray
    rare_inside: np.ndarray
    crossing: np.ndarray
    rare_crossing: np.ndarray
    rare_adjacent: np.ndarray
    linked_start: np.ndarray
    linked_end: np.ndarray
    likely_start: np.ndarray
    likely_end: np.ndarray


class _GroupTokens:
    """One side's tokens of each group, laid end to end, with reductions over each group.

    Attributes:
        counts: The number of tokens of each group, none of which is 0, [groups].
        firsts: Where each group's tokens begin, [groups].
        tokens: Each entry's index among the side's tokens, [entries].
    """

    def __init__(self, starts: np.ndarray, spans: np.ndarray) -> None:
        first_tokens, stops = starts[spans].T
        self.counts = stops - first_tokens
        self.firsts = self.counts.cumsum() - self.counts
        self.tokens = np.arange(self.counts.sum()) + self.spread(first_tokens - self.firsts)
        self._sentence_firsts = np.flatnonzero(np.isin(self.tokens, starts, kind="table"))

    def spread(self, of_groups: np.ndarray) -> np.ndarray:
        """Repeats each group's value for each of its tokens."""
        return np.repeat(of_groups, self.counts)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Sums a per-entry value over each group."""
        return np.add.reduceat(values, self.firsts)

    def lowest_sentence_mean(self, values: np.ndarray) -> np.ndarray:
        """Averages a per-entry value over each sentence, and takes each group's lowest mean."""
        sizes = np.diff(self._sentence_firsts, append=len(values))
        means = np.add.reduceat(values, self._sentence_firsts) / sizes
        return np.minimum.reduceat(means, self._sentence_firsts.searchsorted(self.firsts))

    def best_prefix(self, values: np.ndarray) -> np.ndarray:
        """Finds each group's highest sum over its first k entries, for any k from 0 on."""
        sums = np.cumsum(values, dtype=np.float64)
        before = sums[self.firsts] - values[self.firsts]
        return (np.maximum.reduceat(sums, self.firsts) - before).clip(0)

    def best_suffix(self, values: np.ndarray) -> np.ndarray:
        """Finds each group's highest sum over its last k entries, for any k from 0 on."""
        return (self.sum(values) + self.best_prefix(-values)).clip(0)


def token_features(
    source: EncodedSentences, target: EncodedSentences, groups: np.ndarray
) -> Features:
    """Computes the CRF's features of each group from a soft alignment of its tokens.

    Args:
        source: Every source sentence that is in one of the groups.
        target: The same for the target.
        groups: The candidate groups, [groups, 4].

    Returns:
        An array of shape [groups] for each feature, or nothing if a side has no sentences.
    """
    if not (source and target):
        return {}
    sources, targets = source_spans(groups), target_spans(groups)
    forward, backward = link_tokens(source, target, groups)
    left = _measure_coverage(forward, sources, targets)
    right = _measure_coverage(backward, targets, sources)
    return _combine_sides(left, right, has_both_sides(groups))


def _rarity(side: TokenLinks) -> np.ndarray:
    """Weighs each token by how seldom its side repeats it, as inverse document frequency does."""
    _, inverse, counts = np.unique(side.ids, return_inverse=True, return_counts=True)
    sentences = np.count_nonzero(np.diff(side.starts)) + _PRIOR_SENTENCES
    repeats = counts[inverse].astype(np.float32) - 1
    return 1 / (1 + repeats * float(_HALF_WEIGHT_SENTENCES / sentences))


def _running_totals(table: np.ndarray) -> np.ndarray:
    """Turns [sentences, tokens] into each token's total before each sentence, and last over all."""
    totals = np.zeros((len(table) + 1, table.shape[1]), np.float32)
    # Several times as fast as `np.cumsum` along the first axis.
    for sentence, row in enumerate(table):
        np.add(totals[sentence], row, out=totals[sentence + 1])
    return totals


def _measure_coverage(side: TokenLinks, spans: np.ndarray, other_spans: np.ndarray) -> _Coverage:
    """Sums, for one side of each group, its tokens' matches and links inside and outside it.

    Args:
        side: This side's links.
        spans: This side of each group, [groups, 2]. An empty one gets zeros.
        other_spans: The other side of each group, [groups, 2].
    """
    is_present = spans[:, 0] < spans[:, 1]
    entries = _GroupTokens(side.starts, spans[is_present])
    tokens, rarity = entries.tokens, _rarity(side)[entries.tokens]
    start, stop = map(entries.spread, other_spans[is_present].T)

    match = np.zeros(len(tokens), np.float32)
    for offset in range(LONGEST_GROUP):
        reaching = np.flatnonzero(start + offset < stop)
        cosines = side.cosines[start[reaching] + offset, tokens[reaching]]
        match[reaching] = np.maximum(match[reaching], cosines)
    gain_outside = side.cosines.max(axis=0)[tokens] - np.where(start == stop, _CHANCE_MATCH, match)
    far_better = (gain_outside - _FAR_BETTER).clip(0)
    missed = _GOOD_MATCH - match

    def before_inside_after(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        before, through = totals[start, tokens], totals[stop, tokens]
        return before, through - before, totals[-1][tokens] - through

    link_totals = _running_totals(side.links)
    before, inside, after = before_inside_after(link_totals)
    wider_start, wider_stop = (start - 1).clip(0), (stop + 1).clip(max=len(side.links))
    adjacent = link_totals[wider_stop, tokens] - link_totals[wider_start, tokens] - inside
    likely_before, likely, likely_after = before_inside_after(_running_totals(side.probabilities))

    measures = _Coverage(
        tokens=entries.counts,
        mean=entries.sum(match) / entries.counts,
        weakest_sentence=entries.lowest_sentence_mean(match),
        first=match[entries.firsts],
        last=match[entries.firsts + entries.counts - 1],
        missed=entries.sum(missed.clip(0)),
        missed_start=entries.best_prefix(missed),
        missed_end=entries.best_suffix(missed),
        far_better=entries.sum(far_better),
        rare_far_better=entries.sum(rarity * far_better),
        inside=entries.sum(inside),
        rare_inside=entries.sum(rarity * inside),
        crossing=entries.sum(before + after),
        rare_crossing=entries.sum(rarity * (before + after)),
        rare_adjacent=entries.sum(rarity * adjacent),
        linked_start=entries.best_prefix(before - inside - _LINK_COST),
        linked_end=entries.best_suffix(after - inside - _LINK_COST),
        likely_start=entries.best_prefix(likely_before - likely - _PROBABILITY_COST),
        likely_end=entries.best_suffix(likely_after - likely - _PROBABILITY_COST),
    )
    table = np.zeros((len(measures), len(spans)))
    table[:, is_present] = measures
    return _Coverage(*table)


def _combine_sides(left: _Coverage, right: _Coverage, is_pair: np.ndarray) -> Features:
    """Turns the token coverage of each group's two sides into the CRF's symmetric features."""
    both = _Coverage(*np.add(left, right))
    gap = _Coverage(*abs(np.subtract(left, right)))
    root_tokens = np.sqrt(both.tokens + 1)
    # A language that the vocabulary serves badly has many more tokens for the same content.
    ratios = np.append(right.tokens[is_pair] / left.tokens[is_pair], np.ones(_PRIOR_EQUAL_PAIRS))
    scale = np.sqrt(np.median(ratios))
    of_pairs = {
        # How well tokens match inside the group: on average, on the worse side, in the worst
        # sentence, and at the two ends.
        "cover": both.mean / 2,
        "least_cover": np.minimum(left.mean, right.mean),
        "weakest_cover": np.minimum(left.weakest_sentence, right.weakest_sentence),
        "first_cover": both.first,
        "last_cover": both.last,
        # How much has no good match inside the group, in all and at its ends, and how one-sided
        # that is.
        "missed": both.missed / root_tokens,
        "missed_on_one_side": gap.missed / root_tokens,
        "missed_ends": np.log1p(both.missed_start) + np.log1p(both.missed_end),
        "missed_ends_on_one_side": np.log1p(gap.missed_start) + np.log1p(gap.missed_end),
        # How much better tokens match outside the group.
        "far_better": np.log1p(both.far_better),
        "rare_far_better": np.log1p(both.rare_far_better),
        # The links that stay inside the group, those that cross its border, and the latter's share.
        "links": np.sqrt(both.inside),
        "rare_links": np.sqrt(both.rare_inside),
        "crossing": np.log1p(both.crossing),
        "rare_crossing": np.log1p(both.rare_crossing),
        "rare_adjacent": np.log1p(both.rare_adjacent),
        "crossing_share": both.crossing / (both.inside + both.crossing + 1),
        # Whether a clause at the start or the end belongs to the neighbouring group.
        "linked_ends": np.log1p(both.linked_start) + np.log1p(both.linked_end),
        "likely_ends": np.log1p(both.likely_start) + np.log1p(both.likely_end),
        # The Gale-Church length mismatch, in tokens.
        "token_misfit": np.log1p(length_mismatch(left.tokens * scale, right.tokens / scale)),
    }
    return {
        **{name: np.where(is_pair, values, 0) for name, values in of_pairs.items()},
        # Plain totals, for groups of any shape.
        "all_crossing": both.crossing,
        "all_rare_crossing": both.rare_crossing,
        # The links of a sentence that would be left unaligned: in all, and per token.
        "alone_crossing": np.where(is_pair, 0, np.log1p(both.crossing)),
        "alone_linked": np.where(is_pair, 0, both.crossing / (both.tokens + 1)),
    }
