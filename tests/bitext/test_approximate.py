import numpy as np
import pytest

from labse_jax.bitext import approximate
from tests.bitext.plain import planted, unit


@pytest.mark.parametrize("width", [64, 30])
def test_planted_pairs_are_found_with_their_exact_cosines(width, monkeypatch):
    monkeypatch.setattr(approximate, "CHUNK_ROWS", 700)
    left, right = planted(1500, 2100, 1000, width)
    stored = approximate.index_bytes(approximate.build_index(right))
    found = approximate.approximate_nearest(
        approximate.index_from_bytes(stored), right, left, 4, 16
    )
    assert np.mean(found.nearest[:1000, 0] == 2099 - np.arange(1000)) > 0.98
    expected = np.take_along_axis(unit(left) @ unit(right).T, found.nearest, 1)
    np.testing.assert_allclose(found.cosine, expected, atol=1e-5)
    assert (np.diff(found.cosine) <= 0).all()


def test_a_list_with_too_few_rows_leaves_gaps_not_wrong_rows():
    left, right = planted(50, 1000, 0)
    found = approximate.approximate_nearest(approximate.build_index(right), right, left, 64, 1)
    real = np.isfinite(found.cosine)
    assert real[:, 0].all() and not real.all()
    expected = np.take_along_axis(unit(left) @ unit(right).T, found.nearest, 1)
    np.testing.assert_allclose(found.cosine[real], expected[real], atol=1e-5)
