import jax
import numpy as np
import optax
import pytest

from labse_jax.objectives.masked_words import MaskedWords
from labse_jax.sharding import table
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import MaskedShape, RowPacker, stack
from tests import reference
from tests.samples import lively_params, random_sequences, tiny_config


@pytest.mark.parametrize(("devices", "model_shards", "chunk_rows"), [(1, 1, 32768), (8, 2, 32)])
def test_equals_a_full_softmax_at_every_position(monkeypatch, devices, model_shards, chunk_rows):
    monkeypatch.setattr(table, "_CHUNK_ROWS", chunk_rows)
    config, layout = tiny_config(), Layout.create(model_shards, jax.devices()[:devices])
    params, random = lively_params(config, rows=128), np.random.default_rng(0)
    sequences, labels = random_sequences(random, 16), random.integers(0, 100, 16)
    labels[5] = -1
    groups = []
    for part in np.arange(16).reshape(layout.groups, -1):
        packer = RowPacker(len(part) // 2, 24)
        assert packer.add(*[sequences[index] for index in part])
        groups.append(packer.packed(len(part), 0))
    rows = stack(groups)
    batch = {
        "rows": rows._replace(starts=rows.starts + 1),
        "labels": labels.reshape(layout.groups, -1),
    }

    def plain(params):
        logits = reference.masked_lm_logits(config, params, sequences)[labels >= 0, 1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[labels >= 0]).mean()

    objective = MaskedWords(config, layout, MaskedShape(1, 24, 1))
    step = jax.jit(jax.value_and_grad(lambda p, b: objective.loss(p, b, None)[0]))
    loss, gradients = step(layout.place(params), layout.global_batch(batch))
    expected_loss, expected_gradients = jax.jit(jax.value_and_grad(plain))(params)
    assert loss == pytest.approx(float(expected_loss), rel=1e-5)
    reference.assert_trees_close(gradients, expected_gradients)
