import numpy as np
import pytest

import labse_jax
from labse_jax.bitext.word_match import word_match
from tests.samples import cipher_pairs


@pytest.mark.parametrize("seed", range(5))
def test_omitted_and_untranslated_words_lower_the_score_and_the_language_does_not(seed):
    words, (language,) = np.split(np.random.default_rng(seed).normal(size=(13, 64)), [12])
    source = list(range(12))

    def score(embeddings, ids):
        return word_match(0.9, [words, embeddings], [source, ids])

    whole = score(words[::-1], range(100, 112))
    assert score(words + 5 * language, range(100, 112)) == pytest.approx(whole, abs=1e-5)
    assert whole > score(words[:6], range(100, 106)) + 0.05
    assert whole > score(words, [*source[:6], *range(100, 106)]) > score(words, source)


def test_a_pairs_score_is_its_own_and_is_kept_apart_from_its_cosine(model_folder, tmp_path):
    pairs, options = cipher_pairs(20), {"workdir": tmp_path / "work", "precision": "float32"}
    cosines = labse_jax.score(pairs, model_folder, **options)
    found = labse_jax.score(pairs, model_folder, match_words=True, **options)
    alone = labse_jax.score([pairs[7], ("abc", "")], model_folder, match_words=True, **options)
    assert alone == pytest.approx([found[7], -1], abs=1e-4) and abs(found - cosines).mean() > 0.01
