import dataclasses
import json

import jax
import numpy as np
import pytest
import safetensors.numpy

from labse_jax import SentenceEncoder, UserError
from labse_jax.model_folders.reader import load_model
from labse_jax.model_folders.static import static_model
from labse_jax.model_folders.writer import save_model
from labse_jax.tokens.tokenizer import Tokenizer
from tests.rotary_models import MODELS, byte_tokenizer, rotary_model
from tests.samples import letter_tokenizer


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_as_it_was_written(name, tmp_path):
    model = rotary_model(name)
    save_model(model, str(tmp_path))
    loaded = load_model(str(tmp_path))
    assert loaded.config == model.config
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, 1e-6), loaded.params, model.params)


def test_the_attention_window_is_part_of_the_fingerprint():
    narrow, wide = (rotary_model("modernbert", local_attention=size) for size in (8, 16))
    assert narrow.fingerprint() != wide.fingerprint()


@pytest.mark.parametrize(
    ("name", "entries", "message"),
    [
        ("modernbert", {"mlp_bias": True}, "mlp_bias True"),
        ("modernbert", {"hidden_activation": "relu"}, "hidden_activation 'relu'"),
        ("modernbert", {"layer_types": ["full_attention"]}, "for each layer"),
        ("qwen3", {"rope_parameters": {"rope_type": "yarn"}}, "rope_type 'yarn'"),
        ("qwen3", {"num_key_value_heads": 3}, "do not divide 4 heads"),
        ("embeddinggemma", {"rope_scaling": {"factor": 8}}, "rope_scaling"),
    ],
)
def test_an_option_that_is_not_supported_is_refused_by_name(name, entries, message):
    with pytest.raises(UserError, match=message):
        rotary_model(name, **entries)


@pytest.mark.parametrize("name", MODELS)
def test_a_text_gets_the_special_tokens_that_the_library_gives_it(name):
    backend, texts = byte_tokenizer(name), ["", "ab", "much too long"]
    backend.enable_truncation(6)
    expected = [encoding.ids for encoding in backend.encode_batch(texts)]
    assert Tokenizer(backend.to_str()).sequences(texts, 6)[0] == expected


def test_a_special_token_that_has_no_embedding_is_read_as_text(tmp_path):
    backend = byte_tokenizer("embeddinggemma")
    backend.add_special_tokens(["<image>"])
    model = rotary_model("embeddinggemma")
    save_model(dataclasses.replace(model, tokenizer=Tokenizer(backend.to_str())), str(tmp_path))
    assert load_model(str(tmp_path)).tokenizer.ids(["<image>"]) == model.tokenizer.ids(["<image>"])


def test_a_model_that_would_not_pool_its_prompt_takes_none(tmp_path):
    save_model(dataclasses.replace(rotary_model("modernbert"), pools_prompt=False), str(tmp_path))
    assert not load_model(str(tmp_path)).pools_prompt
    with pytest.raises(UserError, match="include_prompt"):
        load_model(str(tmp_path), prompt="query: ")


def test_sharded_weights_are_read_and_a_missing_shard_is_named(tmp_path):
    save_model(rotary_model("qwen3"), str(tmp_path))
    expected = load_model(str(tmp_path)).fingerprint()
    tensors = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    (tmp_path / "model.safetensors").unlink()
    files = {name: f"model-{1 + i % 2}-of-2.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        shard = {name: tensors[name] for name in tensors if files[name] == file}
        safetensors.numpy.save_file(shard, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert load_model(str(tmp_path)).fingerprint() == expected
    (tmp_path / "model-2-of-2.safetensors").unlink()
    with pytest.raises(UserError, match="model-2-of-2"):
        load_model(str(tmp_path))


@pytest.mark.parametrize("dtype", ["int8", "float16"])
@pytest.mark.parametrize("extras", ["", "weights", "weights mapping"])
def test_a_quantised_model2vec_folder(dtype, extras, tmp_path):
    tokenizer, random = letter_tokenizer(), np.random.default_rng(0)
    save_model(static_model(np.ones((tokenizer.size, 8)), tokenizer, False), str(tmp_path))
    rows = 7 if "mapping" in extras else tokenizer.size
    embeddings = random.integers(-127, 128, (rows, 8)).astype(dtype)
    mapping = np.arange(tokenizer.size, dtype=np.int32) % rows
    weights = random.random(tokenizer.size) if extras else np.ones(tokenizer.size)
    available = {"embeddings": embeddings, "weights": weights, "mapping": mapping}
    tensors = {name: available[name] for name in ("embeddings", *extras.split())}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")

    (ids,) = tokenizer.ids(["the walking"])
    expected = np.mean([weights[index] * embeddings[mapping[index]] for index in ids], axis=0)
    found = SentenceEncoder.load(tmp_path).encode("the walking")
    np.testing.assert_allclose(found, expected, atol=0.05)
    safetensors.numpy.save_file(
        available | {"mapping": mapping + 1}, tmp_path / "model.safetensors"
    )
    with pytest.raises(UserError, match="mapping must name a row"):
        load_model(str(tmp_path))
