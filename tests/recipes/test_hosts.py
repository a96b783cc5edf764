"""Two processes with two devices each, through the command line."""

import json
import re
import shutil
import zlib

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from labse_jax import SentenceEncoder
from labse_jax.data.splitting import hash_fraction
from labse_jax.tokens.tokenizer import Tokenizer
from labse_jax.training.checkpoints import saved_steps
from labse_jax.training.metrics import read_metrics
from tests import reference
from tests.processes import run_command, start_hosts
from tests.samples import TINY_GIN, cipher_pairs, weights_of, write_pairs

pytestmark = pytest.mark.slow

PAIRS = sorted(set(cipher_pairs(200)))
BINDINGS = (
    "import tests.recipes.batch_spy",
    "Run.stages = ['rank']",
)


def command(folder, name, *more):
    flags = (f"--gin_bindings={binding}" for binding in (*BINDINGS, *more))
    pairs = f"--pairs=en-de={folder}/pairs.tsv"
    return "train", "--gin_file", TINY_GIN, pairs, "--workdir", folder / name, *flags


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """After eight steps on two hosts."""
    folder = tmp_path_factory.mktemp("hosts")
    write_pairs(folder / "pairs.tsv", PAIRS)
    spy = {"SPY_FOLDER": str(folder)}
    hosts = start_hosts(*command(folder, "two", "Ranking.steps = 8"), environment=spy)
    (first, _), (second, errors) = (host.finish() for host in hosts)
    assert "The model is in" in first
    assert "The model is in" not in second
    assert "Learning a vocabulary" not in errors
    return folder


def test_an_epoch_holds_every_example_once(folder):
    tokenizer = Tokenizer.read(f"{folder}/two/vocabulary/tokenizer.json")
    expected = [
        tuple(zlib.crc32(np.int32(ids).tobytes()) for ids in tokenizer.sequences(pair, 16)[0])
        for pair in PAIRS
        if hash_fraction(pair[0]) >= 0.1
    ]
    sizes = json.loads((folder / "two/data/en-de/manifest.json").read_text())["shard_sizes"]
    seen = []
    for host in range(2):
        batches = [list(np.load(folder / f"{step}-{host}.npz").values()) for step in range(8)]
        keys = np.concatenate([keys[valid] for keys, *_, valid in batches])
        seen += map(tuple, keys[: sum(sizes[host::2])].tolist())
    assert sorted(seen) == sorted(expected)


def test_the_gradients_equal_those_of_one_process_on_the_same_batches(folder):
    spy = {"SPY_FOLDER": str(folder)}
    run_command(*command(folder, "one", "Ranking.steps = 8"), devices=4, environment=spy)

    def first_moments(name):
        """Adam's running mean of the gradients of all eight steps."""
        path, reader = folder / name / "checkpoints/rank/8/state", ocp.PyTreeCheckpointer()
        shapes = reader.metadata(path).item_metadata.tree
        as_numpy = ocp.RestoreArgs(restore_type=np.ndarray)
        state = reader.restore(path, restore_args=jax.tree.map(lambda _: as_numpy, shapes))
        return state["moments"][1]["mu"]

    reference.assert_trees_close(first_moments("two"), first_moments("one"))


def test_their_checkpoint_goes_on_in_one_process_with_one_device(folder):
    shutil.copytree(folder / "two", folder / "moved")
    spy = {"SPY_FOLDER": str(folder / "moved")}
    _, errors = run_command(*command(folder, "moved", "Ranking.steps = 10"), environment=spy)
    assert "resuming from step 8" in errors
    assert read_metrics(f"{folder}/moved")[-1]["step"] == 10


def test_a_bad_row_ends_both_hosts(tmp_path):
    write_pairs(tmp_path / "pairs.tsv", [*PAIRS, ("alone",)])
    first, second = start_hosts(*command(tmp_path, "run"))
    assert f"pairs.tsv, line {len(PAIRS) + 1}" in first.finish(1)[1]
    second.finish(None)


def test_two_hosts_train_the_meaning_head_that_one_process_trains(model_folder, tmp_path):
    arguments = ["train", "--gin_file=disentangle_paper.gin", f"--init={model_folder}"]
    arguments += [f"--pairs=en-de={write_pairs(tmp_path / 'pairs.tsv', PAIRS)}"]
    arguments += [f"--gin_bindings=Disentangling.{x}" for x in ("batch_size=64", "max_epochs=3")]
    arguments += ["--gin_bindings=Corpus.held_out_fraction = 0.1"]
    for host in start_hosts(*arguments, f"--workdir={tmp_path}/two", devices=1):
        host.finish()
    run_command(*arguments, f"--workdir={tmp_path}/one")
    two, one = (SentenceEncoder(f"{tmp_path}/{x}").encode(list(PAIRS[0])) for x in ("two", "one"))
    np.testing.assert_allclose(two, one, atol=1e-4)


def test_two_hosts_train_with_hard_negatives(folder, tmp_path):
    hard = "--gin_file=ablations/hard_negatives.gin", f"--miner={folder}/two"
    spy = {"SPY_FOLDER": str(tmp_path)}
    hosts = start_hosts(*command(folder, "hard", "Ranking.steps = 8"), *hard, environment=spy)
    first, second = (host.finish()[1] for host in hosts)
    assert "hard negatives for" in first and "hard negatives for" not in second
    assert read_metrics(f"{folder}/hard")[-1]["step"] == 8


STAGES = ("Run.stages = ['pretrain', 'rank']", "Pretraining.steps = [6]", "Ranking.steps = 14")
STAGES += ("Pretraining.learning_rates = [1e-3]", "Encoder.layers = 1", "Run.checkpoint_every = 4")


def started(folder, name, sigterm_at=""):
    environment = {"SIGTERM_AT": sigterm_at, "SPY_FOLDER": str(folder)}
    arguments = command(folder, name, *STAGES)
    return start_hosts(*arguments, devices=1, environment=environment)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preempted")
    write_pairs(folder / "pairs.tsv", PAIRS)
    for host in started(folder, "whole"):
        host.finish()
    return folder


@pytest.mark.parametrize(
    "step",
    [*(pytest.param(x, marks=pytest.mark.long) for x in ("step 1", "pretrain_1 6")), "rank 4"],
)
def test_a_sigterm_to_one_host_stops_both_at_one_step(undisturbed, step):
    errors = [host.finish(None)[1] for host in started(undisturbed, f"at{step}", step)]
    (stop,) = {re.search(r"(\w+) stopped at step (\d+)", text).groups() for text in errors}
    assert max(saved_steps(f"{undisturbed}/at{step}/checkpoints/{stop[0]}")) == int(stop[1])
    for host in started(undisturbed, f"at{step}"):
        host.finish()
    assert weights_of(undisturbed / f"at{step}") == weights_of(undisturbed / "whole")
