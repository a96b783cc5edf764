import dataclasses
import inspect
import json
import pickle
import textwrap

import numpy as np
import pytest

import labse_jax
from labse_jax import SentenceEncoder, UserError
from labse_jax.inference import text_embedder
from labse_jax.model_folders import hub
from labse_jax.model_folders.writer import save_model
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
    int8_encoder = SentenceEncoder.load(model_folder, "int8")
    vectors = int8_encoder.encode(TEXTS)
    cosines = np.vecdot(vectors, encoder.encode(TEXTS))
    assert 0.998 < cosines.mean() < 1 - 1e-6
    np.testing.assert_allclose(int8_encoder.encode(TEXTS[::-2]), vectors[::-2], atol=0.02)


def test_windows_that_are_tokenised_ahead_keep_their_order(encoder, monkeypatch):
    whole = encoder.encode(TEXTS + TEXTS[:5])
    monkeypatch.setattr(text_embedder, "_WINDOW_TEXTS", 7)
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
    with pytest.raises(UserError, match=r"sentences\[1\] is float"):
        encoder.encode(["a", 1.5])
    with pytest.raises(UserError, match="precision is one of"):
        SentenceEncoder.load(model_folder, "float8")
    with pytest.raises(UserError, match="no such model folder"):
        SentenceEncoder.load(tmp_path / "absent")


def test_sentence_transformers_arguments(encoder, model_folder):
    named = SentenceEncoder(str(model_folder), precision="float32", prompts={"q": "query "})
    full = encoder.encode(["query abc", "query the"])
    cut = named.encode(["abc", "the"], prompt_name="q", truncate_dim=4, batch_size=1, device="cpu")
    np.testing.assert_array_equal(cut, full[:, :4])
    unit = named.encode("abc", prompt="query ", truncate_dim=4, normalize_embeddings=True)
    np.testing.assert_allclose(unit, cut[0] / np.linalg.norm(cut[0]), atol=1e-5)
    assert isinstance(named.encode(["a"], convert_to_numpy=False), list)
    assert named.get_sentence_embedding_dimension() == 16
    for name, value in [("convert_to_tensor", True), ("device", "cuda"), ("precision", "int8")]:
        with pytest.raises(UserError, match=name):
            named.encode("a", **{name: value})
    with pytest.raises(UserError, match="no prompt is named 'x'; it has q"):
        named.encode("a", prompt_name="x")


def test_a_pickle_is_small_and_keeps_what_was_set(model_folder):
    encoder = SentenceEncoder(model_folder, precision="float32", truncate_dim=8, prompt="a ")
    encoder.max_seq_length = 5
    pickled = pickle.dumps(encoder)
    assert len(pickled) < 1000
    np.testing.assert_array_equal(pickle.loads(pickled).encode("b c d e"), encoder.encode("b c"))


@pytest.mark.parametrize(
    ("name", "expected"), [("dot", 8), ("euclidean", -(5**0.5)), ("manhattan", -3)]
)
def test_a_folders_usage_is_honoured_and_saved_again(model_folder, tmp_path, name, expected):
    usage = {"prompts": {"q": "a ", "d": "b "}, "default_prompt_name": "d"}
    usage |= {"similarity_fn_name": name, "truncate_dim": 4}
    SentenceEncoder(model_folder, **usage).save(tmp_path / "first")
    loaded = SentenceEncoder(tmp_path / "first", precision="float32")
    loaded.save(tmp_path / "second")
    assert json.loads((tmp_path / "second/config_sentence_transformers.json").read_text()) == usage
    whole = SentenceEncoder(model_folder, precision="float32").encode("b c")
    np.testing.assert_array_equal(loaded.encode("c"), whole[:4])
    assert loaded.similarity([[1, 2]], [[0, 4]]) == pytest.approx(expected)
    assert loaded.similarity_pairwise([[1, 2]], [[0, 4]]) == pytest.approx([expected])


def test_vectors_that_are_not_finite_are_refused(tmp_path):
    model = tiny_model()
    table = model.params["table"] * np.nan
    save_model(dataclasses.replace(model, params=model.params | {"table": table}), str(tmp_path))
    with pytest.raises(UserError, match="not finite"):
        SentenceEncoder(tmp_path).encode("a")


def test_unreadable_lines_are_counted(encoder, caplog):
    encoder.encode(["猫", "the 猫", "🥹", "", "a"])
    assert "2 line(s) are mostly in characters" in caplog.text


@pytest.mark.parametrize(
    "method", [None, "load", "encode", "similarity", "similarity_pairwise", "split", "save"]
)
def test_the_docstring_example_runs(method, model_folder, tmp_path, monkeypatch):
    locate = hub.locate

    def locate_tiny_for_default(name, **options):
        return model_folder if name == hub.DEFAULT_MODEL else locate(name, **options)

    monkeypatch.setattr(hub, "locate", locate_tiny_for_default)
    monkeypatch.chdir(tmp_path)
    documented = getattr(SentenceEncoder, method) if method else SentenceEncoder
    _, example = inspect.getdoc(documented).split("Example:\n")
    exec(textwrap.dedent(example), {"labse_jax": labse_jax})


def test_load_takes_the_keywords_of_the_constructor():
    constructor = list(inspect.signature(SentenceEncoder).parameters)
    assert list(inspect.signature(SentenceEncoder.load).parameters)[1:] == constructor[1:]
