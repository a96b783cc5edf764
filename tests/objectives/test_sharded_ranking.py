import dataclasses
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from labse_jax.models.encoder import EncoderModule
from labse_jax.objectives.ranking import RankingObjective
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import PairShape, RowPacker, stack
from tests import reference
from tests.samples import ROOT, lively_params, random_sequences, tiny_config

CONFIG = tiny_config()
PARAMS = {name: lively_params(CONFIG, rows=128)[name] for name in ("table", "encoder")}
KEY = jax.random.key(3)


def make_pairs(duplicates):
    """Draws 64 sentences, and the indices of each of 32 pairs' two sentences."""
    random = np.random.default_rng(1)
    sentences = random_sequences(random, 64)
    keys = random.integers(0, 30, (32, 2)) if duplicates else np.arange(64).reshape(32, 2)
    return sentences, keys


def make_batch(sentences, keys, groups, chunks):
    """Packs all pairs but the last, so that one slot stays empty. Also returns the shape."""
    pairs = 32 // (groups * chunks)
    valid = np.arange(32) < 31
    packed = []
    for part in np.arange(32).reshape(-1, pairs):
        packer = RowPacker(pairs, 24)
        assert packer.add(*[sentences[key] for key in keys[part[valid[part]]].ravel()])
        packed.append(packer.packed(2 * pairs, 0))
    batch = {
        "rows": stack(packed),
        "keys": keys.reshape(-1, pairs, 2).astype(np.uint32),
        "valid": valid.reshape(-1, pairs),
    }
    batch = jax.tree.map(lambda x: x.reshape(groups, chunks, *x.shape[1:]), batch)
    return batch, PairShape(chunks, pairs, rows=pairs, length=24)


def sharded_loss_and_gradients(objective, batch):
    layout = objective.layout
    step = jax.jit(jax.value_and_grad(lambda p, b: objective.loss(p, b, KEY)[0]))
    return step(layout.place(PARAMS), layout.global_batch(batch))


def plain_loss_and_gradients(sentences, keys):
    def loss(params):
        vectors = reference.embeddings(CONFIG, params, sentences)[keys[:31]]
        return reference.ranking_loss(vectors[:, 0], vectors[:, 1], [tuple(k) for k in keys[:31]])

    return jax.jit(jax.value_and_grad(loss))(PARAMS)


@pytest.mark.parametrize(
    ("model_shards", "chunks", "duplicates"),
    [(1, 1, False), pytest.param(1, 2, True, marks=pytest.mark.slow), (2, 1, True)],
)
def test_eight_devices_give_the_plain_loss_and_gradients(model_shards, chunks, duplicates):
    layout = Layout.create(model_shards)
    assert layout.mesh.size == 8
    sentences, keys = make_pairs(duplicates)
    batch, shape = make_batch(sentences, keys, layout.groups, chunks)
    loss, gradients = sharded_loss_and_gradients(RankingObjective(CONFIG, layout, shape), batch)
    expected_loss, expected_gradients = plain_loss_and_gradients(sentences, keys)
    assert loss == pytest.approx(float(expected_loss), rel=1e-5)
    reference.assert_trees_close(gradients, expected_gradients)


@pytest.mark.slow
def test_local_negatives_are_another_and_easier_loss():
    sentences, keys = make_pairs(duplicates=False)
    batch, shape = make_batch(sentences, keys, groups=8, chunks=1)
    loss, _ = sharded_loss_and_gradients(
        RankingObjective(CONFIG, Layout.create(), shape, gather_negatives=False), batch
    )
    vectors = reference.embeddings(CONFIG, PARAMS, sentences)
    parts = np.split(keys[:31], range(4, 31, 4))
    by_device = [
        len(p) * reference.ranking_loss(*vectors[p.T], [tuple(k) for k in p]) for p in parts
    ]
    assert loss == pytest.approx(float(sum(by_device) / 31), rel=1e-5)
    assert loss < 0.9 * reference.ranking_loss(*vectors[keys[:31].T], [tuple(k) for k in keys[:31]])


@pytest.mark.slow
def test_gradient_caching_is_exact_with_dropout_on():
    config = dataclasses.replace(CONFIG, dropout=0.3)
    sentences, keys = make_pairs(duplicates=True)
    batch, shape = make_batch(sentences, keys, groups=1, chunks=4)

    def all_at_once(params):
        """Keeps every chunk's activations, and encodes nothing twice."""
        parts = []
        for chunk, key in enumerate(jax.random.split(KEY, 4)):
            rows = jax.tree.map(lambda x, at=chunk: x[:, at], batch["rows"])
            variables, vectors = {"params": params["encoder"]}, params["table"][rows.tokens]
            parts.append(
                EncoderModule(config, train=True).apply(
                    variables, vectors, rows, rngs={"dropout": key}
                )
            )
        sides = jnp.concatenate(parts).reshape(32, 2, -1)[:31]
        return reference.ranking_loss(sides[:, 0], sides[:, 1], [tuple(k) for k in keys[:31]])

    loss, gradients = sharded_loss_and_gradients(
        RankingObjective(config, Layout.create(devices=jax.devices()[:1]), shape), batch
    )
    expected_loss, expected_gradients = jax.jit(jax.value_and_grad(all_at_once))(PARAMS)
    assert loss == pytest.approx(float(expected_loss), rel=1e-5)
    assert loss != pytest.approx(float(plain_loss_and_gradients(sentences, keys)[0]), rel=1e-2)
    reference.assert_trees_close(gradients, expected_gradients)


@pytest.mark.slow
def test_gradient_caching_needs_far_less_memory():
    config = tiny_config(layers=4, feed_forward=256)
    layout = Layout.create(devices=jax.devices()[:1])

    def temporary_bytes(shape):
        objective = RankingObjective(config, layout, shape)
        step = jax.jit(jax.grad(lambda p, b: objective.loss(p, b, KEY)[0]))
        lowered = step.lower(jax.eval_shape(objective.init, KEY), objective.batch_spec())
        return lowered.compile().memory_analysis().temp_size_in_bytes

    assert (
        temporary_bytes(PairShape(16, 16, 16, 64)) < temporary_bytes(PairShape(1, 256, 256, 64)) / 6
    )


_MEMORY = """
import jax, sys
from labse_jax.objectives.ranking import RankingObjective
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import PairShape
from tests.samples import tiny_config

for devices in (8, 64):
    layout = Layout.create(devices=jax.devices()[:devices])
    config = tiny_config(vocab_size=8192 * devices, width=128, layers=1)
    objective = RankingObjective(config, layout, PairShape(1, 128, 64, 64))
    params = jax.eval_shape(objective.init, jax.random.key(0))
    gradient = jax.jit(
        jax.grad(lambda *given: objective.loss(*given, jax.random.key(0))[0]),
        in_shardings=(layout.shardings(params), layout.by_group),
        out_shardings=layout.shardings(params),
    )
    program = gradient.lower(params, objective.batch_spec()).compile()
    print(program.memory_analysis().temp_size_in_bytes)
"""


@pytest.mark.slow
def test_a_devices_memory_grows_only_by_the_gathered_embeddings_and_logits():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "64"}
    sizes = subprocess.check_output([sys.executable, "-c", _MEMORY], env=environment, cwd=ROOT)
    few, many = map(int, sizes.split())
    logits, embeddings = (4 * 2 * (64 - 8) * 128 * across for across in (128, 16))
    # Each is held a few times, for its gradient and its masks. A vector for every device's tokens
    # would add 16 times the logits, and a matrix of all pairs by all pairs 70 times.
    assert many - few < 4 * (logits + embeddings)
