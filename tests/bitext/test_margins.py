import numpy as np
import pytest

from labse_jax.bitext.margins import retrieve
from labse_jax.bitext.search import nearest_both_ways
from tests.bitext import plain


@pytest.mark.parametrize("retrieval", ["fwd", "bwd", "intersect", "max"])
@pytest.mark.parametrize("margin", ["absolute", "distance", "ratio"])
@pytest.mark.parametrize("sizes", [(90, 120, 30), (3, 9, 2)])
def test_pairs_and_scores_are_those_of_the_plain_version(sizes, margin, retrieval):
    left, right = plain.planted(*sizes)
    pairs = retrieve(*nearest_both_ways(left, right, 4), margin, retrieval)
    found = {(int(i), int(j)): score for i, j, score in zip(*pairs, strict=True)}
    assert len(found) == len(pairs.score)
    assert found == pytest.approx(plain.mined(left, right, margin, retrieval), abs=2e-5)
    assert (np.diff(pairs.score) <= 0).all()
