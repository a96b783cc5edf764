import numpy as np
import pytest

from labse_jax import UserError
from labse_jax.inference import token_states as module
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_states import paired_states, token_states
from labse_jax.model_folders.meaning import frozen_encoder
from tests.samples import cipher_pairs, tiny_model


def test_states_are_those_of_a_model_that_ends_at_their_layer(monkeypatch):
    model, texts = tiny_model(), [text for pair in cipher_pairs(40) for text in pair]
    texts[5] = texts[0]
    sequences, _ = model.tokenizer.sequences(texts, model.max_length)
    embedder, done = TextEmbedder(model, "float32"), []
    monkeypatch.setattr(module, "_WINDOW_TOKENS", 1000)
    pairs = list(zip(sequences[0::2], sequences[1::2], strict=True))
    found = list(paired_states(embedder, pairs, 1, done.append))
    states = [side for _, sides in found for side in sides]

    assert sum(done) == len(pairs) and list(map(len, states)) == list(map(len, sequences))
    vectors = np.concatenate([both for both, _ in found])
    np.testing.assert_allclose(vectors, embedder.embed(texts)[0], atol=1e-5)
    means, _ = TextEmbedder(frozen_encoder(model, 0, 1, "mean"), "float32").embed(texts)
    np.testing.assert_allclose([x.mean(axis=0) for x in states], means, atol=1e-5)
    with pytest.raises(UserError, match="more than 2 layer"):
        token_states(embedder, sequences, (2,))
