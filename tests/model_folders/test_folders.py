import dataclasses
import json
import os
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy

from labse_jax import SentenceEncoder, UserError
from labse_jax.model_folders import digests
from labse_jax.model_folders.reader import load_model
from labse_jax.model_folders.writer import save_model
from labse_jax.models.config import Normalize, Projection
from tests.samples import tiny_model


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def edit_json(path, **changes):
    """Replaces entries of a JSON file."""
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes), "utf-8")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"pooling": "mean", "head": ()},
        {"head": (Normalize(), Projection(8, tanh=False))},
        {"layers": 0, "pooling": "mean"},
    ],
)
def test_a_model_comes_back_as_it_was_written(tmp_path, changes):
    model = dataclasses.replace(tiny_model(**changes), card="# Ünï")
    save_model(model, str(tmp_path / "model"))
    loaded = load_model(str(tmp_path / "model"))
    assert (loaded.config, loaded.max_length, loaded.card) == (model.config, 80, model.card)
    assert loaded.fingerprint() == model.fingerprint() != tiny_model(seed=1).fingerprint()
    jax.tree.map(np.testing.assert_array_equal, loaded.params, model.params)


def test_a_bucket_holds_a_model_too(bucket):
    save_model(tiny_model(), "gs://models/tiny")
    assert load_model("gs://models/tiny").fingerprint() == tiny_model().fingerprint()


def test_saving_never_replaces_what_is_there(model_folder, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        SentenceEncoder.load(model_folder).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_failed_save_leaves_nothing(tmp_path):
    with pytest.raises(KeyError):
        save_model(dataclasses.replace(tiny_model(), params={}), str(tmp_path / "model"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("config.json", {"model_type": "t5"}, "model_type 't5' is not supported"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act 'relu' is not supported"),
        ("config.json", {"intermediate_size": 64}, r"has shape \(32, 16\)"),
        ("config.json", {"num_hidden_layers": 3}, r"encoder\.layer\.2.* is missing"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling .* not supported"),
        ("2_Dense/config.json", {"activation_function": "a.ReLU"}, "ReLU is not supported"),
        ("labse_jax.json", {"format": 99}, "needs a newer labse-jax"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(folder, name, changes, message):
    edit_json(folder / name, **changes)
    with pytest.raises(UserError, match=message):
        load_model(str(folder))


@pytest.mark.parametrize(
    "name", ["model.safetensors", "2_Dense/model.safetensors", "tokenizer.json", "config.json"]
)
@pytest.mark.parametrize("missing", [False, True])
def test_a_damaged_or_missing_file_is_named(folder, name, missing):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if not missing:
        (folder / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match=name):
        load_model(str(folder))


def test_half_precision_weights_are_read(folder, model_folder):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    halves = {name: value.astype(np.float16) for name, value in tensors.items()}
    safetensors.numpy.save_file(halves, folder / "model.safetensors")
    half, full = (SentenceEncoder.load(f, "float32").encode("a b") for f in (folder, model_folder))
    assert 0 < np.abs(half - full).max() < 0.01


def test_any_one_weight_or_setting_changes_the_fingerprint():
    model = tiny_model(max_positions=1024)
    table = np.tile(model.params["table"], (8, 1))
    model = dataclasses.replace(model, params=model.params | {"table": table})
    changed = table.copy()
    changed[1, 3] += 1
    others = [
        {"params": model.params | {"table": changed}},
        {"config": dataclasses.replace(model.config, heads=4)},
        {"config": dataclasses.replace(model.config, norm_epsilon=1e-3)},
        {"config": dataclasses.replace(model.config, head=model.config.head[:1])},
        {"tokenizer": model.tokenizer.changed(exact=True)},
        {},
    ]
    assert len({dataclasses.replace(model, **x).fingerprint() for x in others}) == len(others)


def test_a_large_model_is_read_for_its_fingerprint_once_and_after_a_change(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "_MIN_CACHED_BYTES", 0)
    save_model(tiny_model(), str(tmp_path / "model"))
    first = load_model(str(tmp_path / "model")).fingerprint()
    with monkeypatch.context() as patch:
        patch.setattr(digests, "release_pages", lambda _: pytest.fail("read again"))
        assert load_model(str(tmp_path / "model")).fingerprint() == first
    path = tmp_path / "model" / "model.safetensors"
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(tiny_model().params["table"][-1].tobytes()))
        file.write(np.float32(7).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_model(str(tmp_path / "model")).fingerprint() != first


def test_a_folder_that_has_lost_its_list_of_modules_is_refused(tmp_path):
    save_model(tiny_model(), str(tmp_path))
    (tmp_path / "modules.json").unlink()
    with pytest.raises(UserError, match=r"incomplete.*no modules\.json"):
        load_model(str(tmp_path))
