import jax
import numpy as np
import pytest

from labse_jax import UserError
from labse_jax.objectives.ranking import RankingObjective
from labse_jax.sharding import table
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import PairShape
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.step import random_params, state_spec
from tests.samples import tiny_config


@pytest.mark.parametrize(("devices", "model_shards"), [(8, 1), (8, 4), (3, 1)])
@pytest.mark.parametrize("tokens", [2, 100], ids=["ids travel", "matrix travels"])
def test_a_look_up_in_a_sharded_embedding_matrix_equals_indexing(
    monkeypatch, devices, model_shards, tokens
):
    monkeypatch.setattr(table, "_CHUNK_ROWS", 32)
    layout, random = Layout.create(model_shards, jax.devices()[:devices]), np.random.default_rng(0)
    rows = random.normal(size=(128, 4)).astype(np.float32)
    ids = random.integers(0, 128, (layout.groups, 2, tokens))
    weights = random.normal(size=(*ids.shape, 4)).astype(np.float32)

    @jax.jit
    def look_up_with_gradient(params, ids):
        vectors, backward = jax.vjp(lambda t: table.look_up(layout, t, ids), params["table"])
        return vectors, backward(weights)[0]

    vectors, gradient = look_up_with_gradient(
        layout.place({"table": rows}), layout.global_batch(ids)
    )
    expected = np.zeros_like(rows)
    np.add.at(expected, ids, weights)
    np.testing.assert_array_equal(vectors, rows[ids])
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


def test_weights_and_moments_start_in_their_shards_with_the_same_values_on_any_mesh():
    layout, one = Layout.create(2), Layout.create(devices=jax.devices()[:1])
    objective = RankingObjective(tiny_config(layers=1), layout, PairShape(1, 1, 1, 16))
    params = random_params(objective, layout, seed=0)
    moments = state_spec(objective, build_optimizer(Schedule(1, 1.0)), layout).moments[1]
    for tree in (params, moments.mu, moments.nu):
        layer = tree["encoder"]["body"]["layer_0"]
        for leaf in (tree["table"], layer["qkv"]["kernel"], layer["contract"]["kernel"]):
            assert np.prod(leaf.sharding.shard_shape(leaf.shape)) * 8 == leaf.size
    jax.tree.map(np.testing.assert_array_equal, params, random_params(objective, one, seed=0))


def test_a_mesh_that_does_not_divide_is_refused():
    with pytest.raises(UserError, match="does not divide the 8"):
        Layout.create(3)
