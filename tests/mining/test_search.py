import numpy as np
import pytest

from labse_jax.mining.search import best_matches


@pytest.mark.parametrize(("rows", "columns", "block"), [(1, 1, 4096), (70, 45, 16), (9, 300, 64)])
def test_blocks_find_what_the_whole_matrix_does(rows, columns, block):
    random = np.random.default_rng(rows)
    left, right = random.normal(size=(rows, 8)), random.normal(size=(columns, 8))
    cosines = left @ right.T / np.outer(*(np.linalg.norm(x, axis=1) for x in (left, right)))
    for matches, matrix in zip(best_matches(left, right, block), (cosines, cosines.T), strict=True):
        np.testing.assert_array_equal(matches.nearest, matrix.argmax(axis=1))
        np.testing.assert_allclose(matches.cosine, matrix.max(axis=1), atol=1e-6)


def test_ties_go_to_the_first_and_padding_never_wins():
    forward, _ = best_matches(np.ones((1, 4)), -np.ones((40, 4)), block=16)
    assert (forward.nearest[0], forward.cosine[0]) == (0, pytest.approx(-1))
