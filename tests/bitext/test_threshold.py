import numpy as np
import pytest

from labse_jax.bitext.margins import with_decoys
from labse_jax.bitext.search import nearest_both_ways
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.mining.thresholds import threshold_without_ratings
from tests.bitext.plain import unit


def mined(shared, noise, seed, has_text=False, **how):
    """Whether each candidate is a planted pair, whether it is written, and the cut."""
    random = np.random.default_rng(seed)
    sources, targets = random.normal(size=(2, 1500, 96))
    # As in text, some sentences are on subjects that many share, and so have close neighbours.
    subjects = random.normal(size=(150, 96))[random.integers(150, size=(2, 1500))]
    sources, targets = (sources, targets) + subjects * random.uniform(0, 0.8, (2, 1500, 1))
    targets[:shared] = sources[:shared] + noise * random.normal(size=(shared, 96))
    nearest = nearest_both_ways(np.float32(unit(sources)), np.float32(unit(targets)), 5)
    pairs, decoys = with_decoys(*nearest, "distance", "max")
    lengths = random.lognormal(4, 0.4, (2, 1500))
    lengths[1, :shared] = lengths[0, :shared] * random.lognormal(0.1, 0.15, shared)
    texts = [np.array(["x" * int(n) for n in side]).take for side in lengths if has_text]
    cut = threshold_without_ratings(pairs, decoys, MineSettings(**how), texts)
    is_planted = (pairs.source == pairs.target) & (pairs.source < shared)
    return is_planted, pairs.score >= cut.threshold - 1e-6, cut


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("noise", [0.7, 1.2])
@pytest.mark.parametrize("shared", [75, 1200])
def test_the_threshold_is_nearly_the_best_and_knows_its_precision(shared, noise, seed):
    right, written, cut = mined(shared, noise, seed)
    f = 2 * right.cumsum() / (np.arange(1, len(right) + 1) + shared)
    assert f[written.sum() - 1] > f.max() - 0.04
    assert cut.precisions[written.sum() - 1] == pytest.approx(right[written].mean(), abs=0.06)


@pytest.mark.parametrize("has_text", [False, True])
@pytest.mark.parametrize("shared", [450, 1200])
def test_translations_that_overlap_chance_matches_are_still_written(shared, has_text):
    right, written, cut = mined(shared, 2.4, 0, has_text)
    f = 2 * right.cumsum() / (np.arange(1, len(right) + 1) + shared)
    assert written.any() and f[written.sum() - 1] > f.max() - 0.03
    if has_text:
        assert cut.precisions[written.sum() - 1] == pytest.approx(right[written].mean(), abs=0.05)


@pytest.mark.parametrize("has_text", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_without_translations_next_to_nothing_is_written(seed, has_text):
    assert mined(0, 1, seed, has_text)[1].sum() <= 2


def test_a_target_precision_is_met_and_not_far_exceeded():
    right, written, _ = mined(300, 1.2, 0, target_precision=0.7)
    assert right[written].mean() == pytest.approx(0.7, abs=0.06)
