import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from labse_jax.models import attention, fused_attention
from labse_jax.models.attention import AttentionMemory
from labse_jax.models.encoder import EncoderModule
from labse_jax.objectives.embedding import packed_spec
from labse_jax.tokens.packing import RowPacker, stack
from tests.reference import assert_trees_close
from tests.rotary_models import rotary_model
from tests.samples import random_sequences, tiny_model


def model_named(name):
    if name == "bert":
        return tiny_model(max_positions=8192, layers=1, heads=8)
    return rotary_model(name, num_hidden_layers=2)


@pytest.mark.parametrize(
    "name", ["bert", "modernbert", pytest.param("causal_gemma3", marks=pytest.mark.slow)]
)
def test_blocks_of_queries_give_the_embeddings_and_gradients_of_whole_rows(name, monkeypatch):
    model, packer = model_named(name), RowPacker(3, 60)
    assert packer.add(*random_sequences(np.random.default_rng(1), 4, longest=45))
    rows = stack([packer.packed(4, 0)])

    def outputs():
        def encode(token_embeddings):
            variables = {"params": model.params["encoder"]}
            vectors = EncoderModule(model.config).apply(variables, token_embeddings, rows)
            return vectors[..., :3].sum(), vectors

        return jax.jit(jax.grad(encode, has_aux=True))(model.params["table"][rows.tokens])

    expected = outputs()
    monkeypatch.setattr(attention, "_MAX_WHOLE_LENGTH", 16)
    monkeypatch.setattr(attention, "_MAX_BLOCK_QUERIES", 8)
    assert_trees_close(outputs(), expected)


@pytest.mark.parametrize("name", ["bert", "modernbert"])
def test_a_row_of_8192_tokens_never_holds_all_its_attention_weights(name):
    model = model_named(name)
    config = dataclasses.replace(model.config, pooling="mean")
    token_embeddings = jax.ShapeDtypeStruct((1, 1, 8192, config.width), "float32")
    program = jax.jit(EncoderModule(config).apply).lower(
        {"params": model.params["encoder"]}, token_embeddings, packed_spec((1,), 1, 8192, 16)
    )
    all_weights = 4 * config.heads * 8192**2
    assert program.compile().memory_analysis().temp_size_in_bytes < all_weights / 8


def random_attention():
    random = np.random.default_rng(0)
    query, key, value = jnp.asarray(random.standard_normal((3, 2, 3, 4, 10, 8), np.float32))
    segments = np.sort(random.integers(0, 3, (2, 3, 10)))
    return query, AttentionMemory(key, value, attention.segment_mask(segments, segments))


def test_the_fused_kernel_gets_its_operands_in_the_right_layout():
    query, memory = random_attention()
    fused = fused_attention.attend(query, *memory, implementation="xla")
    np.testing.assert_allclose(fused, attention.attend(query, memory, "float32"), atol=0.05)


def test_the_trial_runs_within_a_trace_and_rejects_a_kernel_that_cannot_run():
    results = []

    @jax.jit
    def traced():
        results.extend(fused_attention.passes_trial(16, 8, name) for name in ("xla", "cudnn"))

    traced()
    assert results == [True, False]


def test_a_program_for_the_cpu_leaves_the_fused_kernel_out(monkeypatch):
    query, memory = random_attention()

    def gradient():
        return jax.jit(jax.grad(lambda x: attention.attend(x, memory, "bfloat16").std()))(query)

    expected = gradient()
    monkeypatch.setattr(fused_attention, "is_usable", lambda *_: True)
    monkeypatch.setattr(fused_attention, "attend", lambda query, *_: 0 * query.swapaxes(2, 3))
    assert_trees_close(gradient(), expected)
