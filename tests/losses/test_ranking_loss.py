import jax
import numpy as np
import pytest

from labse_jax.losses.ranking import PairEmbeddings, anchored_loss, ranking_loss
from tests import reference


def random_unit_vectors(random, count):
    vectors = random.normal(size=(count, 6)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_the_margin_is_inside_the_scale_and_the_directions_add_up():
    x = np.eye(2, dtype=np.float32)
    loss, accuracy = ranking_loss(
        PairEmbeddings(x, x, np.arange(4).reshape(2, 2), np.ones(2, bool)), 0.9, 10.0
    )
    assert loss == pytest.approx(2 * np.log(1 + np.exp(-1)), rel=1e-5)
    assert accuracy == 1


@pytest.mark.parametrize("seed", range(6))
def test_equals_the_plain_loss_with_duplicates_and_empty_slots(seed):
    random = np.random.default_rng(seed)
    x, y, keys = (
        random_unit_vectors(random, 16),
        random_unit_vectors(random, 16),
        random.integers(0, 12, (16, 2)),
    )
    valid = random.random(16) < 0.8
    texts = [tuple(pair) for pair in keys[valid]]
    found = jax.value_and_grad(
        lambda v: ranking_loss(PairEmbeddings(*v, keys, valid), 0.3, 100.0)[0]
    )((x, y))
    expected = jax.value_and_grad(
        lambda v: reference.ranking_loss(v[0][valid], v[1][valid], texts)
    )((x, y))
    assert found[0] == pytest.approx(float(expected[0]), rel=1e-5)
    reference.assert_trees_close(found[1], expected[1])


def test_a_sentence_is_no_negative_of_its_translation_from_another_row():
    # The pairs are (A, x), (A, y) and (B, y). The second makes y a translation of A, so the third
    # pair's y must not count as a negative of the first pair's A.
    keys = np.array([[1, 10], [1, 11], [2, 11]])
    sources = np.array([[1, 0], [1, 0], [0, 1]], np.float32)
    targets = np.array([[1, 0], [1, 1], [1, 1]], np.float32) / np.sqrt(
        [[1], [2], [2]], dtype=np.float32
    )
    loss, _ = ranking_loss(PairEmbeddings(sources, targets, keys, np.ones(3, bool)), 0.3, 100.0)
    assert loss < 1e-4


def test_an_anchor_is_ranked_against_every_negative_but_itself():
    random = np.random.default_rng(0)
    vectors, negatives = random_unit_vectors(random, 4), random_unit_vectors(random, 9)
    vectors[0] = negatives[0]
    losses, distances, is_first = anchored_loss(vectors, negatives[:4], negatives, 0.1, 20.0)
    cosines = vectors @ negatives.T
    exp_logits = np.exp(20 * (cosines - 0.1 * np.eye(4, 9)))
    np.testing.assert_allclose(
        losses, np.log(exp_logits.sum(axis=1) / exp_logits.diagonal()), atol=1e-4
    )
    np.testing.assert_allclose(distances, 1 - cosines.diagonal(), atol=1e-6)
    assert is_first.tolist() == (cosines.argmax(axis=1) == np.arange(4)).tolist()
