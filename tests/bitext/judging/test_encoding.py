"""Pausing after the lower layers must change nothing for the pairs that go on."""

import dataclasses

import numpy as np
import pytest

from labse_jax.bitext.judging import encoding
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_states import token_states
from labse_jax.models.unit_vectors import unit_rows
from tests.samples import cipher_pairs, tiny_model


@pytest.fixture(scope="module")
def embedder():
    return TextEmbedder(dataclasses.replace(tiny_model(layers=12), max_length=16), "float32")


def in_one_pass(embedder, text):
    (windows,) = encoding.split_into_windows(embedder, [text])
    vectors, states = token_states(embedder, windows, encoding.LAYERS)
    joined = np.concatenate([window[:, 1:-1] for window in states], axis=1)
    return unit_rows(unit_rows(vectors).sum(axis=0)), unit_rows(joined)


@pytest.mark.parametrize("seed", range(3))
def test_pairs_that_go_on_are_as_in_one_pass(embedder, monkeypatch, seed):
    monkeypatch.setattr(encoding, "_WINDOW_CHARACTERS", 200)
    monkeypatch.setattr(encoding, "are_unrelated", lambda left, right: len(left) > len(right))
    sources, targets = zip(*cipher_pairs(12, seed), strict=True)
    # Each source stands in two pairs, of which one may stop and the other go on.
    pairs = [(sources[at // 2], target) for at, target in enumerate(targets)]
    lengths = [[*map(len, embedder.model.tokenizer.ids(pair))] for pair in pairs]
    done = []
    encoded = dict(encoding.encode_pairs(embedder, pairs, done.append, exit_early=True))

    assert list(encoded) == [at for at, (left, right) in enumerate(lengths) if left <= right]
    assert 0 < len(encoded) < len(pairs)
    assert sum(done) == pytest.approx(len(pairs))
    for row, sides in encoded.items():
        for text, side in zip(pairs[row], sides, strict=True):
            vector, states = in_one_pass(embedder, text)
            assert side.ids.tolist() == embedder.model.tokenizer.ids([text])[0]
            np.testing.assert_allclose(side.vector, vector, atol=1e-4)
            np.testing.assert_allclose(side.states, states, atol=1e-4)


@pytest.mark.parametrize(("exit_early", "count"), [(True, 0), (False, 3)])
def test_all_pairs_may_stop_but_only_with_early_exit(embedder, monkeypatch, exit_early, count):
    monkeypatch.setattr(encoding, "are_unrelated", lambda *_: True)
    done = []
    assert (
        len([*encoding.encode_pairs(embedder, cipher_pairs(3), done.append, exit_early)]) == count
    )
    assert sum(done) == pytest.approx(3)
