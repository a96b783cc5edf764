"""What LaBSE's token states say about a pair: how well each token finds a translation.

Tokens are matched greedily by cosine, as in BERTScore (Zhang et al., 2020). Statistics of the
matches are features of the pair. The worst-matched tokens also go through the token network of
`model`, which tells a harmless one, such as an article, from a negation or a replaced name.
"""

from typing import NamedTuple

import numpy as np

from labse_jax.bitext.judging.encoding import EncodedSentence

# How many tokens of each side the token network sees.
SUSPECTS = 10
# In LaBSE's eighth layer, a token whose best cosine is lower has no translation. Set by judgement.
_MATCHED = 0.65
_MIDDLE, _UPPER = 1, 2
_STATISTICS = (
    "cover new_cover lacking all_lacking gap weakest beginning end lower_cover upper_cover".split()
)


class TokenEvidence(NamedTuple):
    """The inputs of the networks that come from one pair's token states.

    Attributes:
        features: Statistics of the whole pair, by name.
        positions: `[2, SUSPECTS]` places of each side's worst-matched tokens. A short side
            repeats them.
        scalars: `[2, SUSPECTS, 16]` how well each of those and its neighbours match.
        vectors: `[2, SUSPECTS, 3 * width]` each one's state in the middle layer, and its
            differences from its best match in the middle and the upper layer.
        sentences: `[2 * width]` the mean of the two embeddings, and their absolute difference.
        pooled: `[2, 2 * width]` each side's mean state in the lower and the upper layer.
    """

    features: dict[str, float]
    positions: np.ndarray
    scalars: np.ndarray
    vectors: np.ndarray
    sentences: np.ndarray
    pooled: np.ndarray


def _side_statistics(best: np.ndarray, is_copied: np.ndarray) -> list[float]:
    """Summarises one side's `[layers, tokens]` best cosines, in the order of `_STATISTICS`."""
    middle = best[_MIDDLE]
    lacking = (_MATCHED + 0.1 - middle).clip(0)
    # The maximum subarray of the deficits: a clause that is missing, as against scattered words.
    deficits = np.append(0, np.cumsum(_MATCHED - middle))
    return [
        middle.mean(),
        (middle[~is_copied].sum() + _MATCHED) / ((~is_copied).sum() + 1),
        lacking.mean(),
        np.log1p(lacking.sum()),
        np.log1p((deficits - np.minimum.accumulate(deficits)).max()),
        np.sort(middle)[:2].mean(),
        middle[:2].mean(),
        middle[-3:].mean(),
        best[0].mean(),
        best[_UPPER].mean(),
    ]


def _suspects(
    own: EncodedSentence, other: EncodedSentence, cosines: np.ndarray, is_copied: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Picks one side's worst-matched tokens, and returns their positions, scalars and vectors."""
    best, mean = cosines.max(axis=2), cosines.mean(axis=0)
    strength, partners = mean.max(axis=1), mean.argmax(axis=1)
    at = np.resize(np.argsort(strength, kind="stable")[:SUSPECTS], SUSPECTS)
    # Beyond the sentence's ends, a neighbour counts as well matched.
    padded = np.concatenate([[0.8], strength, [0.8]])
    of_pair = strength.mean(), own.vector @ other.vector, np.log(len(strength)) / 4
    scalars = np.column_stack(
        [
            best[:, at].T,
            (best[:, at] - best.mean(axis=1, keepdims=True)).T,
            padded[at],
            padded[at + 2],
            mean.max(axis=0)[partners[at]],
            mean.argmax(axis=0)[partners[at]] == at,
            is_copied[at],
            abs((at + 0.5) / mean.shape[0] - (partners[at] + 0.5) / mean.shape[1]),
            np.tile([*of_pair, np.log(mean.shape[0] / mean.shape[1])], (SUSPECTS, 1)),
        ]
    )
    states = own.states[_MIDDLE:, at]
    differences = states - other.states[_MIDDLE:, partners[at]]
    return at, scalars, np.concatenate([states[0], *differences], axis=1)


def token_evidence(left: EncodedSentence, right: EncodedSentence) -> TokenEvidence:
    """Matches the tokens of two sentences in each layer, and gathers what the networks need."""
    cosines = left.states @ right.states.swapaxes(1, 2)
    same = left.ids[:, None] == right.ids
    sides = (
        (left, right, cosines, same.any(axis=1)),
        (right, left, cosines.swapaxes(1, 2), same.any(axis=0)),
    )
    statistics = np.array([_side_statistics(own.max(axis=2), copied) for *_, own, copied in sides])
    middle = cosines[_MIDDLE]
    partners = middle.argmax(axis=1)
    mutual = np.flatnonzero(middle.argmax(axis=0)[partners] == np.arange(len(partners)))
    features = {
        "linked": len(mutual) / min(middle.shape),
        "linked_of_longer": len(mutual) / max(middle.shape),
        "link_strength": middle[mutual, partners[mutual]].mean(),
        "same_order": (np.sum(np.diff(partners[mutual]) > 0) + 1) / (len(mutual) + 1),
        "copied_tokens": (same.any(axis=1).mean() + same.any(axis=0).mean()) / 2,
        **{f"{name}_least": x for name, x in zip(_STATISTICS, statistics.min(axis=0), strict=True)},
        **{f"{name}_most": x for name, x in zip(_STATISTICS, statistics.max(axis=0), strict=True)},
    }
    positions, scalars, vectors = map(
        np.stack, zip(*(_suspects(*side) for side in sides), strict=True)
    )
    sentences = np.concatenate([(left.vector + right.vector) / 2, abs(left.vector - right.vector)])
    pooled = np.stack([side.states[::_UPPER].mean(axis=1).ravel() for side in (left, right)])
    values = {name: float(value) for name, value in features.items()}
    return TokenEvidence(values, positions, scalars.astype(np.float32), vectors, sentences, pooled)
