import pickle
import shutil

import numpy as np
import pytest

import labse_jax
from labse_jax import SentenceEncoder, UserError
from labse_jax.formats.array_files import write_arrays
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_features import TokenFeatures, encode_and_sum_states
from labse_jax.inference.token_states import token_states
from labse_jax.model_folders.static import static_model
from labse_jax.model_folders.writer import save_model
from labse_jax.recipes.distil import text as student_text
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer
from tests.bitext.plain import unit
from tests.samples import cipher_pairs, write_pairs

PAIRS, UNSEEN = cipher_pairs(1500), cipher_pairs(100, seed=5)
WORDS = sorted({word for pair in PAIRS for text in pair for word in text.split()})
SETTINGS = ["Distilling.batch_size = 64", "Distilling.width = 24", "Distilling.epochs = 12"]


def accuracy(model):
    scores = SentenceEncoder(model).similarity(*map(list, zip(*UNSEEN, strict=True)))
    return np.mean(scores.argmax(axis=1) == np.arange(len(UNSEEN)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A teacher that knows the words, but not which translates which."""
    folder = tmp_path_factory.mktemp("distil")
    tokenizer = Tokenizer.from_pieces([*RESERVED, *WORDS, "rare", "rarer", "other"])
    table = np.random.default_rng(0).normal(size=(tokenizer.size, 32)).astype(np.float32)
    # A student starts from embeddings of one length, so it has these weights to learn.
    table[::4] *= 5
    table[-2] = table[-3] + 0.1 * table[-2]
    save_model(static_model(table, tokenizer), str(folder / "teacher"))
    return folder


def distil(folder, name, *bindings, **text):
    given = {"init": folder / "teacher", "bindings": [*SETTINGS, *bindings]}
    return labse_jax.train("distil.gin", folder / name, **given, **text)


@pytest.fixture(scope="module")
def student(folder):
    pairs = [f"en-de={write_pairs(folder / 'pairs.tsv', PAIRS)}"]
    return distil(folder, "pairs", "Distilling.table_learning_rate = 2e-2", pairs=pairs).model


def test_pairs_teach_what_the_teacher_did_not_know(folder, student):
    assert accuracy(folder / "teacher") < 0.1 and accuracy(student) > 0.9
    assert SentenceEncoder(student).dimension == 24


def test_words_that_it_never_saw_keep_their_similarity(student):
    alike, unlike = SentenceEncoder(student).similarity(["rare"], ["rarer", "other"])[0]
    assert alike > 0.9 > 0.6 > unlike


def test_a_student_goes_to_a_worker_process_whole(student):
    encoder = SentenceEncoder(student)
    copy = pickle.loads(pickle.dumps(encoder))
    np.testing.assert_array_equal(copy.encode(WORDS), encoder.encode(WORDS))


def test_monolingual_text_teaches_the_teachers_similarities_silently(folder, student, capfd):
    plain = write_pairs(folder / "plain.txt", [pair[:1] for pair in PAIRS])
    texts = [text for text, _ in UNSEEN]

    def agreement(name, *bindings):
        models = distil(folder, name, *bindings, mono=[f"en={plain}"]).model, folder / "teacher"
        return np.corrcoef([SentenceEncoder(x).similarity(texts, texts).ravel() for x in models])

    trained = agreement("plain", "Distilling.table_learning_rate = 2e-2")
    assert trained[0, 1] > agreement("untrained", "Distilling.epochs = 0.01")[0, 1] + 0.05
    assert tuple(capfd.readouterr()) == ("", "")


def test_tokens_start_from_their_states_and_unseen_ones_from_a_map(tmp_path):
    random = np.random.default_rng(0)
    table = np.float32(random.normal(size=(400, 16)))
    states = unit(table - table.mean(axis=0)) @ np.linalg.qr(random.normal(size=(16, 16)))[0]
    # What no map could tell from the embedding matrix.
    states[7] *= -1
    for name, pieces in {"a": np.arange(200), "b": np.arange(100, 300)}.items():
        arrays = {"pieces": pieces, "counts": np.full(200, 5), "sums": 5 * states[pieces]}
        write_arrays(str(tmp_path / name), arrays)
    features = TokenFeatures(table, np.arange(400), [str(tmp_path / name) for name in "ab"], 0.5, 3)
    assert (features.features_of(np.arange(400)) * states).sum(axis=1).min() > 0.98


def test_states_are_summed_by_token_and_centred(model_folder):
    teacher, texts = TextEmbedder.load(str(model_folder), "float32"), [a for a, _ in PAIRS[:20]]
    layer = teacher.model.config.layers - 1
    vectors, found = encode_and_sum_states(texts, teacher, layer, lambda _: None)
    np.testing.assert_allclose(vectors, teacher.embed(texts)[0], atol=1e-5)
    ids = teacher.tokenised(texts)[0]
    states = unit(np.vstack([token_states(teacher, [x], (layer,))[1][0][0, 1:-1] for x in ids]))
    pieces, states = np.concatenate([x[1:-1] for x in ids]), states - states.mean(axis=0)
    expected = [states[pieces == piece].sum(axis=0) for piece in np.unique(pieces)]
    np.testing.assert_allclose(found["sums"], expected, atol=1e-4)


def test_a_teacher_with_layers_encodes_a_few_pairs_and_only_once(folder, model_folder, monkeypatch):
    encoded = []

    def count_and_encode(texts, *rest):
        encoded.append(len(texts))
        return encode_and_sum_states(texts, *rest)

    monkeypatch.setattr(student_text, "encode_and_sum_states", count_and_encode)
    given = {
        "init": model_folder,
        "pairs": [f"en-de={write_pairs(folder / 'few.tsv', PAIRS[:300])}"],
        "mono": [f"fr={write_pairs(folder / 'few.txt', [pair[:1] for pair in UNSEEN])}"],
        "bindings": [*SETTINGS[:2], "Distilling.epochs = 1", "Distilling.studied_pairs = 30"],
    }
    first, again = (
        SentenceEncoder(labse_jax.train("distil.gin", folder / "layers", **given).model).encode(
            WORDS
        )
        for _ in range(2)
    )
    assert sorted(encoded) == pytest.approx([30, 30, 98], abs=3)
    np.testing.assert_array_equal(first, again)


def test_an_unfinished_student_refuses_another_teacher_or_other_settings(folder, student):
    text = {"mono": [f"en={write_pairs(folder / 'short.txt', [pair[:1] for pair in UNSEEN])}"]}
    distil(folder, "unfinished", prepare_only=True, **text)
    # The cached embeddings are those of the first teacher.
    with pytest.raises(UserError, match="its starting model differs"):
        labse_jax.train("distil.gin", folder / "unfinished", init=student, **text)

    distil(folder, "unfinished", "Distilling.epochs = 1", **text)
    shutil.rmtree(folder / "unfinished" / "model")
    with pytest.raises(UserError, match=r"Distilling\.margin was 0\.3"):
        distil(folder, "unfinished", "Distilling.epochs = 1", "Distilling.margin = 0.1", **text)


@pytest.mark.peers
def test_students_pass_between_us_and_sentence_transformers(student, tmp_path):
    from sentence_transformers import SentenceTransformer

    texts = [*(text for pair in UNSEEN for text in pair), "rare unknown"]
    peer = SentenceTransformer(str(student), device="cpu")
    peer.save(str(tmp_path))
    for model in (student, tmp_path):
        np.testing.assert_allclose(
            SentenceEncoder(model).encode(texts), peer.encode(texts), atol=1e-5
        )
