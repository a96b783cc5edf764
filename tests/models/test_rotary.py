import dataclasses

import jax
import numpy as np
import pytest

from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_states import token_states
from labse_jax.model_folders.writer import save_model
from labse_jax.models.encoder import EncoderModule
from labse_jax.models.rotary import rotate
from labse_jax.objectives.embedding import encode
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import RowPacker, stack
from tests.reference import assert_trees_close
from tests.rotary_models import MODELS, rotary_model
from tests.samples import cipher_pairs, embed_in_one_program, random_sequences, write_pairs

SEQUENCES = random_sequences(np.random.default_rng(0), 9, longest=30)


def test_rotation_is_complex_multiplication():
    random = np.random.default_rng(0)
    x, positions = random.normal(size=(1, 2, 3, 5, 8)), random.integers(0, 99, (1, 2, 5))
    angles = positions[:, :, None, :, None] / 50 ** (np.arange(4) / 4)
    turned = (x[..., :4] + 1j * x[..., 4:]) * np.exp(1j * angles)
    expected = np.concatenate([turned.real, turned.imag], axis=-1)
    np.testing.assert_allclose(rotate(x, positions, 50), expected, atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_sentence_does_not_depend_on_its_neighbours_in_a_row(name):
    model = rotary_model(name)
    packers = [RowPacker(1, 32) for _ in SEQUENCES]
    assert all(packer.add(ids) for packer, ids in zip(packers, SEQUENCES, strict=True))
    rows = stack([packer.packed(1, 0) for packer in packers])
    apply = jax.jit(EncoderModule(model.config).apply)
    alone = apply({"params": model.params["encoder"]}, model.params["table"][rows.tokens], rows)
    packed = TextEmbedder(model, "float32").get_runner()(SEQUENCES)
    np.testing.assert_allclose(packed, alone[:, 0], atol=1e-4)


def test_embeddings_are_exact_after_a_stop_and_from_saved_states():
    model = rotary_model("modernbert")
    model = dataclasses.replace(model, config=dataclasses.replace(model.config, pooling="cls"))
    embedder, expected = TextEmbedder(model, "float32"), embed_in_one_program(model, SEQUENCES)
    stopped, saved = token_states(embedder, SEQUENCES, (1,), exit_early=True)
    resumed, _ = token_states(embedder, [states[0] for states in saved], (2,), start=1)
    np.testing.assert_allclose([stopped, resumed], [expected, expected], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["modernbert", "qwen3", "embeddinggemma"])
def test_gradients_on_4_by_2_devices_are_those_of_one(name):
    model, layout = rotary_model(name, num_hidden_layers=2), Layout.create(model_shards=2)
    packers = [RowPacker(2, 32) for _ in range(4)]
    assert all(packer.add(*SEQUENCES[2 * i : 2 * i + 2]) for i, packer in enumerate(packers))
    rows = stack([packer.packed(2, 0) for packer in packers])
    inputs, params = (model.params["table"][rows.tokens], rows), model.params["encoder"]
    config = dataclasses.replace(model.config, remat=True)

    def sharded(params):
        return encode(config, layout, params, *inputs, None).std()

    def plain(params):
        return EncoderModule(model.config).apply({"params": params}, *inputs).std()

    placed = layout.place(params)
    for module in ("qkv", "attention_out", "gate", "expand", "contract"):
        kernel = placed["body"]["layer_0"][module]["kernel"]
        assert 8 * kernel.addressable_shards[0].data.size == kernel.size
    assert_trees_close(jax.jit(jax.grad(sharded))(placed), jax.jit(jax.grad(plain))(params))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["modernbert", "qwen3"])
def test_the_commands_on_pairs_find_nearly_equal_lines(name, cli, tmp_path):
    save_model(rotary_model(name), str(tmp_path / "model"))
    lines = list(dict.fromkeys(f"{text}." for text, _ in cipher_pairs(30)))
    pairs = [(line, f"{line[:-2]}z.") for line in lines]
    for side, file in enumerate(("a.txt", "b.txt")):
        (tmp_path / file).write_text("\n".join(pair[side] for pair in pairs))
    sides = tmp_path / "a.txt", tmp_path / "b.txt"
    table = write_pairs(tmp_path / "pairs.tsv", pairs)
    for command, *inputs in (
        ("mine", *sides, "--threshold=-1"),
        ("align", *sides),
        ("filter", table, "--threshold=0"),
        ("score", table, "--match_words"),
    ):
        output = tmp_path / f"{command}.tsv"
        status, _, errors = cli(command, *inputs, f"--model={tmp_path}/model", f"--output={output}")
        assert status == 0, errors
        written = output.read_text()
        assert sum(f"{left}\t{right}" in written for left, right in pairs) > 15, command
