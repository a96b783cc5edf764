import dataclasses
import functools

import jax
import numpy as np
import optax
import pytest

from labse_jax.inference.likelihood import Likelihood
from labse_jax.inference.translator import Translator
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.models.config import EncoderConfig
from labse_jax.models.translation import init_translation_params
from labse_jax.objectives.translation import TranslationObjective
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import TwinPacker, stack_twins
from labse_jax.tokens.pieces import END, PAD
from tests import reference
from tests.objectives import plain_translation as plain
from tests.samples import lively_params

CONFIG = EncoderConfig(20, 16, 2, 2, 24, max_positions=24, dropout=0.0)
PARAMS = lively_params(CONFIG, rows=128, init=init_translation_params)
RANDOM = np.random.default_rng(0)
PAIRS = [[RANDOM.integers(4, 20, RANDOM.integers(1, 9)).tolist() for _ in "st"] for _ in range(20)]
plain_model = jax.jit(functools.partial(plain.log_probabilities, CONFIG))


class NumberTokenizer:
    """A stand-in for `SentencePieces`, in which a text is its token ids, written out."""

    def first_ids(self, texts, limit):
        return [list(map(int, text.split()))[:limit] for text in texts]

    def text(self, ids):
        return " ".join(map(str, ids))


def padded_pair(source, target):
    return plain.padded([*source, END], 24), plain.padded([*target, END], 24)


def test_packed_and_sharded_it_has_the_plain_loss_and_gradient():
    layout, packers = Layout.create(model_shards=2), [TwinPacker(2, 24) for _ in range(4)]
    for index, (source, target) in enumerate(PAIRS):
        assert packers[index % 4].add([*source, END], [*target, END])
    objective = TranslationObjective(
        dataclasses.replace(CONFIG, remat=True), layout, 2, smoothing=0.1
    )
    (loss, metrics), gradient = jax.jit(jax.value_and_grad(objective.loss, has_aux=True))(
        layout.place(PARAMS), layout.global_batch(stack_twins(packers, PAD)), jax.random.key(0)
    )
    sources, targets = np.array([padded_pair(*pair) for pair in PAIRS]).swapaxes(0, 1)

    def plain_loss(params):
        predicted = jax.vmap(plain_model, (None, 0, 0))(params, sources, targets)
        wanted = optax.smooth_labels(jax.nn.one_hot(targets, 20), 0.1)
        return optax.softmax_cross_entropy(predicted, wanted).mean(where=targets != PAD)

    expected, expected_gradient = jax.jit(jax.value_and_grad(plain_loss))(PARAMS)
    assert float(loss) == pytest.approx(float(expected), rel=1e-5)
    assert metrics["examples"] == len(PAIRS)
    reference.assert_trees_close(gradient, expected_gradient)


def test_each_pair_gets_its_own_likelihood_across_batches():
    layout = Layout.create(devices=jax.devices()[:2])
    texts = [[NumberTokenizer().text(side) for side in pair] for pair in PAIRS]
    likelihood = Likelihood(TranslationObjective(CONFIG, layout, rows=2), NumberTokenizer(), texts)
    expected = [
        np.array(plain_model(PARAMS, *padded_pair(x, y)))[range(len(y) + 1), [*y, END]].sum()
        for x, y in PAIRS
    ]
    np.testing.assert_allclose(likelihood.log_probabilities(PARAMS), expected, rtol=1e-4)


@pytest.mark.parametrize(("beams", "length_penalty"), [(1, 0.0), (3, 1.0)])
def test_cached_decoding_equals_uncached_decoding(beams, length_penalty):
    # Small embeddings and large layer weights, or the model would only repeat its last token.
    params = PARAMS | {"table": 0.4 * PARAMS["table"][:20]}
    params["layers"] = jax.tree.map(lambda x: 2 * x, PARAMS["layers"])
    sources = [source for source, _ in PAIRS]
    translator = Translator(
        TranslationModel(CONFIG, params, NumberTokenizer(), ("en", "de")),
        "float32",
        beams,
        length_penalty,
    )
    found, _ = translator.translate([*map(NumberTokenizer().text, sources), ""])

    def uncached(source):
        def predict_next(tokens):
            return np.array(plain_model(params, *padded_pair(source, tokens)))[len(tokens)]

        limit = min(2 * (len(source) + 1) + 10, 24)
        return NumberTokenizer().text(plain.beam_search(predict_next, limit, beams, length_penalty))

    assert found == [*map(uncached, sources), ""]
    assert len(set(found)) > 5
