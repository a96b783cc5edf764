import dataclasses

import jax
import numpy as np
import pytest

from labse_jax import UserError
from labse_jax.inference import token_states as module
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_states import paired_states, token_states
from labse_jax.model_folders.meaning import frozen_encoder
from labse_jax.models.blocks import EncoderBlock
from labse_jax.models.early_exit import output_layers
from labse_jax.models.encoder import init_params
from tests.samples import cipher_pairs, embed_in_one_program, tiny_model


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


def four_layer_model(pooling):
    model = tiny_model()
    config = dataclasses.replace(model.config, layers=4, pooling=pooling)
    params = init_params(config, jax.random.key(3), len(model.params["table"]))
    random = np.random.default_rng(3)
    params = jax.tree.map(lambda x: np.float32(x + random.normal(0, 0.1, x.shape)), params)
    return dataclasses.replace(model, config=config, params=params)


def some_sequences(model):
    texts = [text for pair in cipher_pairs(30) for text in pair]
    return model.tokenizer.sequences([*texts, ""], model.max_length)[0]


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_going_on_from_saved_states_equals_the_whole_model(pooling):
    model = four_layer_model(pooling)
    embedder, sequences = TextEmbedder(model, "float32"), some_sequences(model)
    _, saved = token_states(embedder, sequences, (1,), exit_early=True)
    vectors, states = token_states(embedder, [x[0] for x in saved], (3,), start=1)

    np.testing.assert_allclose(vectors, embed_in_one_program(model, sequences), atol=1e-4)
    for own, direct in zip(states, token_states(embedder, sequences, (3,))[1], strict=True):
        np.testing.assert_allclose(own, direct, atol=1e-4)


def test_after_an_early_exit_only_the_first_token_changes():
    model = four_layer_model("cls")
    sequences = some_sequences(model)[-4:]
    vectors, saved = token_states(TextEmbedder(model, "float32"), sequences, (1,), exit_early=True)

    encoder = model.params["encoder"]
    for vector, (states,) in zip(vectors, saved, strict=True):
        states, mask = states.copy(), np.ones((1, 1, len(states), len(states)), bool)
        for index in (1, 2, 3):
            layer = {"params": encoder["body"][f"layer_{index}"]}
            output = EncoderBlock(model.config, False).apply(layer, states[None, None], mask)
            states[0] = output[0, 0, 0]
        expected = output_layers(model.config, encoder, states[0], None)
        np.testing.assert_allclose(vector, expected, atol=1e-4)
