import numpy as np
import pytest

from labse_jax import UserError
from labse_jax.bitext.selection import Budget, BudgetCut, choose_threshold, is_copy, keep_best


@pytest.mark.parametrize("seed", range(20))
def test_the_calibrated_threshold_is_the_lowest_that_is_precise_enough(seed):
    random = np.random.default_rng(seed)
    scores = np.append(random.integers(0, 20, 60) / 20, 1)
    good = random.random(61) < scores
    enough = [t for t in set(scores) if good[scores >= t].mean() >= 0.8]
    assert choose_threshold(scores, good, 0.8) == pytest.approx(min(enough))


def test_a_precision_out_of_reach_is_refused():
    with pytest.raises(UserError, match="the best is 50%"):
        choose_threshold(np.array([0.9, 0.8]), np.array([False, True]), 0.8)


def test_the_strictest_filter_decides_and_ties_keep_the_earlier_row():
    scores = np.array([0.5, 0.9, 0.7, 0.99, 0.7, 0.1, 0.2, 0.3, 0.4, 0.45], np.float32)
    usable = np.arange(10) != 3

    def kept(threshold=None, top_fraction=None, cap=None):
        budget = Budget.of(len(scores), top_fraction, cap)
        return np.flatnonzero(keep_best(scores, usable, threshold, budget)).tolist()

    assert kept(threshold=0.7) == kept(top_fraction=0.3) == [1, 2, 4]
    assert kept(top_fraction=0.5, cap=2) == kept(cap=2, threshold=0.2) == [1, 2]


def test_copies_differ_only_in_case_spacing_and_punctuation():
    assert is_copy("Save as…", "save  AS") and is_copy("ＡＢＣ 1", "abc 1.")
    assert not is_copy("Page 1", "Page 2") and not is_copy("कि", "का")
    assert not is_copy("Dose 1.5 mg", "Dose 15 mg")


@pytest.mark.parametrize("seed", range(10))
def test_a_streamed_budget_keeps_what_sorting_would(seed):
    random = np.random.default_rng(seed)
    scores, words = random.integers(-5, 30, 500) / 10, random.integers(1, 20, 500)
    budget = Budget(random.integers(0, 600), random.integers(0, 6000))
    batches = list(zip(np.array_split(scores, 17), np.array_split(words, 17), strict=True))
    cut = BudgetCut(batches, budget)
    kept = np.concatenate([cut.admit(*batch) for batch in batches])
    order = np.argsort(-scores, kind="stable")
    fits = (np.arange(500) < budget.rows) & (words[order].cumsum() <= budget.words)
    assert np.flatnonzero(kept).tolist() == sorted(order[fits])
