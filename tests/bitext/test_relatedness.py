import numpy as np
import pytest

from labse_jax.bitext.alignment import EmbeddedDocument, aligned_groups
from labse_jax.bitext.alignment.relatedness import without_chance_pairs
from tests.bitext.plain import unit


def count_pairs(seed, size, cosine):
    """Counts pairs before and after the test, where sentence i has about this cosine to i."""
    random = np.random.default_rng(seed)
    left, noise = unit(random.normal(size=(2, size, 48)))
    right = unit(cosine * left + np.sqrt(1 - cosine**2) * noise)
    lengths = random.uniform(30, 60, size).astype(np.float32)
    source = EmbeddedDocument(left.astype(np.float32), lengths)
    target = EmbeddedDocument(right.astype(np.float32), lengths if cosine else lengths[::-1])
    groups = list(aligned_groups(source, target))
    tested = list(without_chance_pairs(source, target, groups))
    assert [row for group in tested for row in group.source] == list(range(size))
    assert [row for group in tested for row in group.target] == list(range(size))
    return [sum(group.is_pair for group in found) for found in (groups, tested)]


@pytest.mark.parametrize("size", [3, 10, 80])
def test_unrelated_documents_lose_their_chance_pairs(size):
    before, after = np.sum([count_pairs(seed, size, 0) for seed in range(8)], axis=0)
    assert before > 0 and after == 0


@pytest.mark.parametrize(("size", "cosine"), [(1, 0.8), (3, 0.7), (60, 0.35)])
def test_short_close_and_long_loose_translations_keep_theirs(size, cosine):
    for seed in range(5):
        before, after = count_pairs(seed, size, cosine)
        assert after == before >= 0.7 * size
