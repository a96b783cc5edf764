import random

import numpy as np
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from labse_jax.corpus.naive_bayes import language_classifier

WORDS = "the house is das Haus GRÜN дом зелёный 房子是绿色的 घर हरा है é 12 ... \0 😀".split()


def test_scores_equal_the_librarys_for_each_text_of_a_batch():
    chance = random.Random(0)
    texts = [" ".join(chance.choices(WORDS, k=chance.randrange(1, 30))) for _ in range(200)]
    texts += ["DAS HAUS IST GRÜN", "the " * 500]
    library, classifier = LanguageIdentifier.from_model_file(MODEL_FILE), language_classifier()
    labels = np.array(classifier.labels)

    for text, scores in zip(texts, classifier.log_likelihoods(texts), strict=True):
        ranked = library.rank(text)
        if scores.any():
            own = [scores[labels == label].max() for label, _ in ranked]
            np.testing.assert_allclose(own, [score for _, score in ranked], rtol=1e-4)
        else:
            assert len({score for _, score in ranked}) == 1


def test_no_text_and_an_empty_one():
    assert language_classifier().log_likelihoods([]).shape[0] == 0
    assert not language_classifier().log_likelihoods([""]).any()
