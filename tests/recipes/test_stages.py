"""Tiny runs in this process, on all of its simulated devices."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import labse_jax
from labse_jax.model_folders.reader import load_model
from tests.samples import TINY_GIN, cipher_pairs, write_pairs

pytestmark = pytest.mark.slow


def train(folder, name, pairs, **bindings):
    spec = f"en-de={write_pairs(folder / f'{name}.tsv', pairs)}"
    lines = [f"{key.replace('__', '.')} = {value!r}" for key, value in bindings.items()]
    model = labse_jax.train(TINY_GIN, folder / name, pairs=[spec], bindings=lines).model
    return model, json.loads(Path(model).with_name("results.json").read_text())["held_out"]


def test_pretraining_learns_what_follows_what(tmp_path):
    """In these languages a sentence keeps to one of 12 words, so only its context tells which."""
    random = np.random.default_rng(0)
    shapes = zip(random.integers(12, size=2000), *random.integers(4, 14, (2, 2000)), strict=True)
    pairs = [(f"{chr(97 + n)} " * a, f"{chr(110 + n)} " * b) for n, a, b in shapes]
    settings = {"Pretraining__steps": [100, 100], "Pretraining__learning_rates": [5e-3, 5e-3]}
    _, rows = train(tmp_path, "run", pairs, Run__stages=["pretrain"], **settings)
    # Guessing gives a loss of log 24, which is 3.2.
    assert len(rows) == 2 and max(row["loss"] for row in rows) < 1.6
    # The words of the held-out sentences are a little rarer in the rest.
    assert [row["frequency_loss"] for row in rows] == pytest.approx([np.log(24)] * 2, abs=0.3)


def test_ranking_starts_from_the_pretrained_weights(tmp_path):
    still = {"Ranking__steps": 1, "Ranking__learning_rate": 1e-9}
    still |= {"Ranking__table_learning_rate": 1e-9}
    pretrained, ranked = (
        load_model(train(tmp_path, name, cipher_pairs(300), **bindings)[0]).params
        for name, bindings in (("a", {"Run__stages": ["pretrain"]}), ("b", still))
    )
    pretrained = {name: pretrained[name] for name in ("table", "encoder")}
    for ours, theirs in zip(*map(jax.tree.leaves, (ranked, pretrained)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.long
def test_bfloat16_learns_on_several_devices_and_compiles_a_few_programs(tmp_path, caplog):
    jax.clear_caches()
    with jax.log_compiles():
        _, (row,) = train(tmp_path, "run", cipher_pairs(1000), Run__precision="bfloat16")
    compiled = [x.split()[1] for x in caplog.messages if x.startswith("Compiling ")]
    assert jax.device_count() == 8 and row["before"] < 20 < 80 < row["after"]
    assert sum("step" in name for name in compiled) == 3 and len(compiled) <= 60
