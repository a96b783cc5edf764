import numpy as np
import pytest

from labse_jax import SentenceEncoder, UserError
from labse_jax.inference import sentence_encoder
from tests import reference
from tests.samples import cipher_pairs, tiny_model

TEXTS = [text for pair in cipher_pairs(20) for text in pair] + ["", " ", "the " * 200, "猫", "a"]


@pytest.fixture(scope="module")
def encoder(model_folder):
    return SentenceEncoder.load(model_folder, "float32")


def test_vectors_are_the_plain_models_in_input_order(encoder):
    model, texts = tiny_model(), TEXTS + TEXTS[::-3]
    sequences, _ = model.tokenizer.sequences(texts, model.max_length)
    vectors = encoder.encode(iter(texts))
    assert vectors.dtype == np.float32
    expected = reference.embeddings(model.config, model.params, sequences)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_a_sentence_gives_the_same_vector_alone_and_in_a_batch(encoder):
    alone = [encoder.encode(text) for text in TEXTS]
    np.testing.assert_allclose(alone, encoder.encode(TEXTS), atol=1e-5)


def test_int8_stays_near_float32_whatever_else_is_in_the_batch(encoder, model_folder):
    narrow = SentenceEncoder.load(model_folder, "int8")
    vectors = narrow.encode(TEXTS)
    cosines = np.vecdot(vectors, encoder.encode(TEXTS))
    assert 0.998 < cosines.mean() < 1 - 1e-6
    np.testing.assert_allclose(narrow.encode(TEXTS[::-2]), vectors[::-2], atol=0.02)


def test_windows_that_are_tokenised_ahead_keep_their_order(encoder, monkeypatch):
    whole = encoder.encode(TEXTS + TEXTS[:5])
    monkeypatch.setattr(sentence_encoder, "_WINDOW", 7)
    np.testing.assert_allclose(encoder.encode(TEXTS + TEXTS[:5]), whole, atol=1e-5)


def test_no_sentences_give_no_rows(encoder):
    assert encoder.encode([]).shape == (0, encoder.dimension)


def test_similarity_takes_text_or_vectors(encoder):
    vectors = encoder.encode(TEXTS[:3])
    cosines = vectors @ vectors.T
    np.testing.assert_allclose(encoder.similarity(TEXTS[:3], 5 * vectors), cosines, atol=1e-5)
    np.testing.assert_allclose(encoder.similarity(TEXTS[0], vectors), cosines[:1], atol=1e-5)


def test_a_prompt_goes_before_every_sentence_and_is_saved(encoder, model_folder, tmp_path):
    SentenceEncoder.load(model_folder, prompt="query ").save(tmp_path / "prompted")
    prompted = SentenceEncoder.load(tmp_path / "prompted", "float32")
    np.testing.assert_array_equal(prompted.encode("abc"), encoder.encode("query abc"))


def test_mistakes_are_named(encoder, model_folder, tmp_path):
    with pytest.raises(TypeError, match="sentence 1 is float"):
        encoder.encode(["a", float("nan")])
    with pytest.raises(UserError, match="precision is one of"):
        SentenceEncoder.load(model_folder, "float8")
    with pytest.raises(UserError, match="no such model folder"):
        SentenceEncoder.load(tmp_path / "absent")
