import numpy as np
import pytest
from scipy import stats

from labse_jax import UserError
from labse_jax.corpus import quality
from labse_jax.corpus.quality import Classifier, TrainingSet, area_under_curve
from tests.corpus.pages import PROSE, many_sentences

TEXTS = [text for texts in PROSE.values() for text in texts] + ["a", "😀 b"]


def test_scoring_uses_the_features_of_training_and_ignores_the_rest_of_the_batch():
    weights = np.random.default_rng(0).normal(0, 0.3, 1 << 18).astype(np.float32)
    scores = Classifier(weights, frozenset()).quality(TEXTS)
    alone = [Classifier(weights, frozenset()).quality([text])[0] for text in TEXTS]
    logits = TrainingSet(TEXTS, np.ones(len(TEXTS), bool))._features @ weights
    np.testing.assert_allclose(scores, alone, atol=1e-5)
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-logits)), atol=1e-5)


def test_it_learns_and_is_stored_whole(monkeypatch):
    prose = many_sentences(200)
    texts = prose + [f"Next: {text[:20].title()} »" for text in prose]
    is_main, rows = np.arange(400) < 200, np.arange(400)
    stored = Classifier(TrainingSet(texts, is_main).fit(rows[::2]), frozenset({"en"})).to_bytes()
    classifier = Classifier.from_bytes(stored, "q")
    assert classifier.languages == {"en"}
    np.testing.assert_array_equal(classifier.quality(texts[1::2]) > 0.5, is_main[1::2])
    with pytest.raises(UserError, match="damaged"):
        Classifier.from_bytes(stored[:-9], "q")
    monkeypatch.setattr(quality, "FORMAT", 0)
    with pytest.raises(UserError, match="newer labse-jax"):
        Classifier.from_bytes(stored, "q")


def test_the_auc_is_mann_and_whitneys_statistic():
    random = np.random.default_rng(0)
    is_positive = random.random(300) < 0.3
    scores = random.integers(0, 9, 300) + is_positive
    statistic = stats.mannwhitneyu(scores[is_positive], scores[~is_positive]).statistic
    pairs = is_positive.sum() * (~is_positive).sum()
    assert area_under_curve(scores, is_positive) == pytest.approx(statistic / pairs)
