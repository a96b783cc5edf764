import numpy as np
import pytest

from labse_jax.bitext.alignment import EmbeddedDocument, aligned_groups, token_encoder
from labse_jax.bitext.alignment.context_features import context_features
from labse_jax.bitext.alignment.early_exit import with_estimated_cosines
from labse_jax.bitext.alignment.groups import AlignedGroup
from labse_jax.bitext.alignment.lattice import groups_near
from labse_jax.bitext.alignment.sentence_features import (
    SHAPES,
    Calibration,
    Passage,
    _similarity_table,
)
from labse_jax.bitext.alignment.token_encoder import TokenEncoder
from labse_jax.bitext.alignment.token_features import _measure_coverage, token_features
from labse_jax.bitext.alignment.token_links import EncodedSentence, link_tokens
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_states import token_states
from tests.bitext.plain import unit
from tests.samples import cipher_pairs, tiny_model

MEANINGS = np.random.default_rng(0).normal(size=(2000, 64))


def sentence(words, random):
    noise = random.normal(0, 0.5, (len(words), 64))
    return EncodedSentence(np.array(words), np.float32(MEANINGS[words] + noise))


def random_sides(seed, counts):
    random = np.random.default_rng(seed)
    return [
        {at: sentence(random.integers(30, size=random.integers(1, 9)), random) for at in range(n)}
        for n in counts
    ]


@pytest.mark.parametrize("seed", range(3))
def test_links_are_those_of_two_softmaxes_over_all_tokens(seed):
    sides = random_sides(seed, (3, 4))
    forward, backward = link_tokens(*sides, np.array([[0, 3, 0, 4]]))

    vectors = [unit(np.vstack([x.states for x in side.values()])) for side in sides]
    source, target = (unit(x - x.sum(axis=0) / (len(x) + 50)) for x in vectors)
    cosines = source @ target.T
    is_mutual = (cosines == cosines.max(axis=0)) & (cosines == cosines.max(axis=1)[:, None])
    cosines /= (cosines[is_mutual].sum() + 6) / (is_mutual.sum() + 10)
    for found, other, own in ((forward, backward, cosines), (backward, forward, cosines.T)):
        weights, no_partner = np.exp(own / 0.12), np.exp(0.6 / 0.12)
        probabilities = weights / (weights.sum(axis=1, keepdims=True) + no_partner)
        links = probabilities * weights / (weights.sum(axis=0) + no_partner)
        for at, columns in enumerate(map(slice, other.starts[:-1], other.starts[1:])):
            expected = (
                own[:, columns].max(1),
                probabilities[:, columns].sum(1),
                links[:, columns].sum(1),
            )
            actual = found.cosines[at], found.probabilities[at], found.links[at]
            np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_coverage_is_that_of_a_loop_over_groups(seed):
    groups = groups_near(np.array([(0, 0), (6, 7)]), SHAPES, 2)
    side, _ = link_tokens(*random_sides(seed, (6, 7)), groups)
    found = _measure_coverage(side, groups[:, :2], groups[:, 2:])
    for at, (start, stop, first, last) in enumerate(groups):
        if start == stop:
            assert not np.array(found)[:, at].any()
            continue
        own = slice(side.starts[start], side.starts[stop])
        match = side.cosines[first:last, own].max(axis=0, initial=0)
        before, inside, after = (x.sum(axis=0) for x in np.split(side.links[:, own], [first, last]))
        sentences = np.split(match, side.starts[start + 1 : stop] - own.start)
        expected = {
            "mean": match.mean(),
            "weakest_sentence": min(x.mean() for x in sentences),
            "last": match[-1],
            "crossing": (before + after).sum(),
            "linked_start": max(0, *np.cumsum(before - inside - 0.05)),
            "linked_end": max(0, *np.cumsum((after - inside - 0.05)[::-1])),
        }
        actual = {name: getattr(found, name)[at] for name in expected}
        assert actual == pytest.approx(expected, abs=1e-4)


def test_token_features_do_not_depend_on_which_side_comes_first():
    source, target = random_sides(0, (12, 14))
    groups = groups_near(np.array([(0, 0), (12, 14)]), SHAPES[SHAPES.max(axis=1) <= 2], 1)
    swapped = token_features(target, source, groups[:, [2, 3, 0, 1]])
    for name, values in token_features(source, target, groups).items():
        np.testing.assert_allclose(values, swapped[name], atol=0.01, err_msg=name)


def test_run_similarities_are_the_cosines_of_weighted_sums():
    random = np.random.default_rng(0)
    source, target = (
        Passage(np.float32(unit(random.normal(size=(n, 8)))), random.uniform(5, 90, n), None)
        for n in (7, 9)
    )
    table = _similarity_table(source, target, Calibration(0.2, 0.7, 1))
    for start, stop, first, last in (0, 1, 8, 9), (1, 7, 2, 4), (3, 6, 0, 5):
        left = unit(np.sqrt(source.lengths[start:stop]) @ source.vectors[start:stop])
        right = unit(np.sqrt(target.lengths[first:last]) @ target.vectors[first:last])
        found = table[stop - start, stop, last - first, last]
        assert found == pytest.approx((left @ right - 0.2) / 0.5, abs=1e-5)


def test_omissions_are_counted_on_the_groups_own_side_and_without_itself():
    groups = np.array([[0, 1, 0, 0], [1, 2, 0, 0], [2, 2, 0, 1], [2, 3, 1, 2]])
    found = context_features(groups, np.array([0.9, 0.5, 0.7, 1]))
    assert found["omissions_next"] == pytest.approx([0.5, 0.9, 0, 0])


class WordEncoder:
    """Encodes texts of numbers, and notes which it takes to the middle layer."""

    def __init__(self):
        self.random, self.deep = np.random.default_rng(0), []

    def low_states(self, texts):
        return [sentence([*map(int, text[:-1].split())], self.random) for text in texts]

    def middle_states(self, texts):
        self.deep += texts
        return self.low_states(texts)


def test_a_clause_that_changes_sentences_joins_them_and_plain_pairs_stop_early():
    def document(cuts):
        words = np.split(np.arange(1000, 1800), cuts)
        texts = [" ".join(map(str, own)) + "." for own in words]
        vectors = unit(np.float32([MEANINGS[own].sum(axis=0) for own in words]))
        return EmbeddedDocument(vectors, np.float32([*map(len, texts)]), texts)

    cuts, encoder = np.arange(20, 800, 20), WordEncoder()
    source, target = document(cuts), document(np.where(cuts == 400, 405, cuts))
    found = [(x.source, x.target) for x in aligned_groups(source, target, encoder)]
    assert [x for x in found if len(x[0]) != 1] == [(range(19, 21), range(19, 21))]
    assert all(left == right for left, right in found)
    assert len(encoder.deep) <= 8


@pytest.fixture(scope="module")
def embedder():
    return TextEmbedder(tiny_model(layers=8), "float32")


@pytest.mark.parametrize("room", [0, 5000, 10**9])
def test_saved_states_stay_in_their_memory_and_equal_a_fresh_run(embedder, monkeypatch, room):
    monkeypatch.setattr(token_encoder, "_SAVED_BYTES", room)
    monkeypatch.setattr(token_encoder, "_WINDOW_SENTENCES", 16)
    texts, done = [text for text, _ in cipher_pairs(30)] * 2, []
    encoder = TokenEncoder(embedder)
    vectors = encoder.mean_states(texts, done.append)
    assert sum(x.states.nbytes for x in encoder._saved.values()) <= room
    assert bool(encoder._saved) == bool(room) and sum(done) == len(texts)

    _, fresh = token_states(embedder, embedder.tokenised(texts)[0], (3, 4))
    low, middle = encoder.low_states(texts), encoder.middle_states(texts)
    for *found, expected in zip(low, middle, fresh, strict=True):
        np.testing.assert_allclose(
            [np.float32(x.states) for x in found], expected[:, 1:-1], atol=0.05
        )
    means = np.stack([states[0, 1:-1].mean(axis=0) for states in fresh])
    assert np.vecdot(vectors, unit(means - means.mean(axis=0))).min() > 0.99


def test_estimated_cosines_are_exact_where_the_early_ones_are_a_linear_map_of_them(embedder):
    sides = list(zip(*cipher_pairs(100), strict=True))
    exact = np.vecdot(*(unit(embedder.embed(texts)[0]) for texts in sides))
    documents = [EmbeddedDocument(None, np.float32([*map(len, x)]), x) for x in sides]
    runs = [range(at, at + 1) for at in range(100)]
    groups = [AlignedGroup(x, x, 30 * cosine - 29) for x, cosine in zip(runs, exact, strict=True)]
    found = with_estimated_cosines(*documents, groups, embedder)
    assert [group.cosine for group in found] == pytest.approx(exact.clip(0), abs=1e-4)
