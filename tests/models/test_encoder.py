import jax
import jax.numpy as jnp
import numpy as np
import pytest

from labse_jax.models.config import Normalize, Projection
from labse_jax.models.encoder import EncoderModule
from labse_jax.models.matmul import mixed_precision_einsum
from labse_jax.models.stacking import deepen
from labse_jax.tokens.packing import RowPacker, stack
from tests import reference
from tests.samples import lively_params, random_sequences, tiny_config

SEQUENCES = random_sequences(np.random.default_rng(0), 11)


def packed_embeddings(config, params):
    packer = RowPacker(rows=4, row_length=32)
    assert packer.add(*SEQUENCES)
    rows = stack([packer.packed(14, 0)])
    vectors = jnp.asarray(params["table"])[rows.tokens]
    return jax.jit(EncoderModule(config).apply)({"params": params["encoder"]}, vectors, rows)[
        0, :11
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"pooling": "mean", "position_offset": 2, "head": (Normalize(), Projection(8, tanh=False))},
    ],
)
def test_packed_rows_give_the_embeddings_of_padded_ones(changes):
    config = tiny_config(**changes)
    params = lively_params(config)
    expected = reference.embeddings(config, params, SEQUENCES)
    np.testing.assert_allclose(packed_embeddings(config, params), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("option", "tolerance"), [({"remat": True}, 1e-5), ({"dtype": "bfloat16"}, 0.05)]
)
@pytest.mark.slow
def test_options_keep_the_gradient(option, tolerance):
    params = lively_params(tiny_config())

    def gradient(config):
        return jax.jit(jax.grad(lambda p: packed_embeddings(config, p)[:, :3].sum()))(params)

    reference.assert_trees_close(
        gradient(tiny_config(**option)), gradient(tiny_config()), tolerance
    )


def test_bfloat16_rounds_the_operands_and_not_the_sum():
    left, right = jnp.full((1, 1001), 1.001), jnp.ones((1001, 1))
    assert mixed_precision_einsum("ti,io->to", left, right, "bfloat16").item() == 1001


def test_stacking_repeats_the_layers_in_order():
    body = {"positions": "p", "layer_0": "a", "layer_1": "b", "layer_2": "c"}
    deeper = deepen({"table": "t", "encoder": {"body": body, "head_0": "h"}}, 6)
    layers = {f"layer_{index}": name for index, name in enumerate("abcabc")}
    assert deeper == {
        "table": "t",
        "encoder": {"body": {"positions": "p", **layers}, "head_0": "h"},
    }
