import dataclasses
import json
from types import SimpleNamespace

import numpy as np
import pytest

from labse_jax.config.gin_files import load_settings
from labse_jax.data.groups import gather_groups
from labse_jax.recipes import sizing
from labse_jax.recipes.context import Context
from labse_jax.sharding.layout import Layout
from tests.processes import run_command
from tests.samples import cipher_pairs, tiny_model, write_pairs


def sized(file, pairs=(), bindings=(), start=None, layout=None):
    settings, config = load_settings([file], bindings, {})
    context = Context.from_settings(settings, layout or Layout.create())
    if pairs:
        context = dataclasses.replace(context, groups=gather_groups(pairs, ()))
    return sizing.with_automatic_sizes(settings, context, start or tiny_model(), config["shipped"])


def pod(replicas):
    devices = np.array([SimpleNamespace(platform="tpu")])
    return SimpleNamespace(groups=replicas, mesh=SimpleNamespace(devices=devices))


def test_finetuning_takes_the_settings_that_suit_its_languages(tmp_path):
    unknown = write_pairs(tmp_path / "unknown.tsv", cipher_pairs(80))
    known = write_pairs(tmp_path / "known.tsv", [(x, f"{x}.") for x, _ in cipher_pairs(80)])
    start = tiny_model(pooling="mean", head=(), layers=0)
    start.params["encoder"]["body"]["positions"][:] = 0
    for pairs, expected in {
        (f"en-kab={unknown}",): "finetune.gin",
        (f"en-kab={unknown}", f"en-de={known}"): "finetune_many.gin",
        (f"en-de={known}",): "adapt.gin",
    }.items():
        found = sized("finetune.gin", pairs, start=start)
        wanted = load_settings([expected], [], {})[0]
        assert (found.finetuning, found.corpus) == (wanted.finetuning, wanted.corpus)
    own = ["Finetuning.new_pieces = 7"]
    found = sized("finetune.gin", [f"en-de={known}"], own, start).finetuning
    assert (found.new_pieces, found.retraining_ratio) == (7, 60)
    assert sized("adapt.gin", [f"en-kab={unknown}"], start=start).finetuning.new_pieces == 0


def test_ranking_on_a_cpu_makes_three_passes_unless_that_takes_too_long(tmp_path, monkeypatch):
    pairs = [f"en-de={write_pairs(tmp_path / 'pairs.tsv', cipher_pairs(640))}"]
    ranking = sized("from_pretrained.gin", pairs).ranking
    assert (ranking.steps, ranking.batch_size, ranking.learning_rate) == (60, 32, 8e-5)
    own = sized("from_pretrained.gin", pairs, ["Ranking.batch_size = 960"]).ranking
    assert (own.steps, own.batch_size, own.chunk_size) == (2, 960, 60)

    encoder = tiny_model()
    del encoder.params["mlm_bias"]
    assert sized("from_pretrained.gin", pairs, start=encoder).ranking.learning_rate == 2e-5

    monkeypatch.setattr(sizing, "_CPU_FLOPS", dict.fromkeys(("float32", "bfloat16"), 2e9))
    shallow, deep = (
        sized("from_pretrained.gin", pairs, start=tiny_model(layers=layers)) for layers in (2, 8)
    )
    assert 60 > shallow.ranking.steps > 2 * deep.ranking.steps
    assert deep.corpus.max_pairs == 32 * deep.ranking.steps < 640


@pytest.mark.parametrize("replicas", [1, 6, 8, 32, 512])
@pytest.mark.parametrize("pairs", [300, 10**5, 10**8])
def test_ranking_on_accelerators_grows_to_the_papers_size(monkeypatch, replicas, pairs):
    monkeypatch.setattr(sizing, "_measure_text", lambda *_: sizing.TextSize(pairs, 50))
    ranking = sized("from_pretrained.gin", layout=pod(replicas)).ranking
    assert ranking.batch_size % (replicas * ranking.chunk_size) == 0 and ranking.chunk_size <= 64
    if (pairs, replicas) == (10**8, 32):
        assert (ranking.steps, ranking.batch_size) == (50_000, 2048)
    if pairs < 10**8:
        assert 0 <= ranking.steps * ranking.batch_size - 3 * pairs < ranking.batch_size


@pytest.mark.slow
def test_a_language_model_learns_without_warnings_and_resumes_with_its_sizes(
    model_folder, tmp_path
):
    pairs = write_pairs(tmp_path / "pairs.tsv", cipher_pairs(2600))
    command = (
        *("train", "--gin_file=from_pretrained.gin", f"--init={model_folder}"),
        *(f"--pairs=en-de={pairs}", f"--workdir={tmp_path}/run"),
    )
    _, log = run_command(*command)
    assert "122 steps of 64 pairs" in log and "embed stored text" not in log
    rows = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    losses = [row["loss"] for row in rows if "loss" in row]
    assert losses[-1] < 0.8 * losses[0]

    settings, config = load_settings(["from_pretrained.gin"], [], {})
    context = Context.from_settings(settings, pod(4))
    context = dataclasses.replace(context, workdir=f"{tmp_path}/run")
    resumed = sizing.with_automatic_sizes(
        settings, context, tiny_model(), config["shipped"]
    ).ranking
    assert (resumed.steps, resumed.batch_size, resumed.chunk_size) == (122, 64, 16)
