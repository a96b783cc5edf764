import dataclasses
import itertools
import os
import signal

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from labse_jax import UserError
from labse_jax.errors import Preempted
from labse_jax.sharding.layout import Layout
from labse_jax.training.checkpoints import saved_steps
from labse_jax.training.loop import Intervals, TrainingStage, train
from labse_jax.training.metrics import read_metrics
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.step import random_params


class Regression:
    """An objective that learns the identity matrix from noisy inputs."""

    def init(self, key):
        return {"kernel": jax.random.normal(key, (8, 8))}

    def loss(self, params, batch, key):
        noisy = batch + 0.01 * jax.random.normal(key, batch.shape)
        return jnp.mean((noisy @ params["kernel"] - batch) ** 2), {"examples": 8, "tokens": 8}


@dataclasses.dataclass
class RandomBatches:
    """A stream that can yield NaNs at one batch, or send SIGTERM before one."""

    nan_at: int = -1
    terminate_at: int = -1

    def batches(self, position):
        for index in itertools.count(int(position["batches"][0]) + 1 if position else 1):
            if index == self.terminate_at:
                os.kill(os.getpid(), signal.SIGTERM)
            batch = np.random.default_rng(index).normal(size=(8, 8)).astype(np.float32)
            if index == self.nan_at:
                batch *= np.nan
            yield batch, {"batches": np.array([index])}


def run(workdir, stream=None, devices=1, steps=20):
    """Trains or resumes the regression, saving every 5 steps, and returns its kernel."""
    layout = Layout.create(devices=jax.devices()[:devices])
    stage = TrainingStage("fit", Regression(), Schedule(steps, 0.1), stream or RandomBatches())

    def start():
        return random_params(Regression(), layout, 0), {}

    params, _ = train(stage, start, layout, str(workdir), Intervals(2, 100, 5), seed=0)
    return np.asarray(params["kernel"])


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return run(tmp_path_factory.mktemp("alone"))


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_checkpoints(tmp_path, undisturbed):
    with pytest.raises(UserError, match="not finite at step 15"):
        run(tmp_path, RandomBatches(nan_at=15))
    assert saved_steps(f"{tmp_path}/checkpoints/fit") == [5, 10]
    np.testing.assert_array_equal(run(tmp_path), undisturbed)
    assert [row["step"] for row in read_metrics(str(tmp_path))] == list(range(2, 21, 2))
    assert list(tmp_path.glob("tensorboard/fit/events.*"))


def test_sigterm_saves_and_the_run_goes_on_on_other_devices(tmp_path, undisturbed):
    with pytest.raises(Preempted, match=r"step [78];"):
        run(tmp_path, RandomBatches(terminate_at=8))
    assert saved_steps(f"{tmp_path}/checkpoints/fit")[-1] in (7, 8)
    np.testing.assert_allclose(run(tmp_path, devices=8), undisturbed, atol=1e-4)


def test_a_damaged_checkpoint_is_set_aside_and_the_one_before_it_used(tmp_path, undisturbed):
    run(tmp_path)
    for file in tmp_path.glob("checkpoints/fit/20/state/**/d/*"):
        file.write_bytes(file.read_bytes()[:10])
    np.testing.assert_array_equal(run(tmp_path), undisturbed)
    assert len(list(tmp_path.glob("checkpoints/fit/damaged-20-*"))) == 1
    assert saved_steps(f"{tmp_path}/checkpoints/fit") == [10, 15, 20]


def test_checkpoints_copied_without_their_markers_are_used(tmp_path, undisturbed, caplog):
    run(tmp_path)
    markers = list(tmp_path.glob("checkpoints/**/commit_success.txt"))
    assert markers
    for marker in markers:
        marker.unlink()
    with pytest.raises(UserError, match="cannot go back"):
        run(tmp_path, steps=7)
    np.testing.assert_array_equal(run(tmp_path), undisturbed)
    assert sorted(os.listdir(tmp_path / "checkpoints/fit")) == ["10", "15", "20"]


@pytest.mark.parametrize(
    "pattern", ["position/metadata", "state/manifest.ocdbt", "state/_METADATA"]
)
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 9)])
def test_a_lost_or_cut_file_is_damage(tmp_path, undisturbed, pattern, damage):
    run(tmp_path)
    damage(tmp_path / "checkpoints/fit/20" / pattern)
    np.testing.assert_array_equal(run(tmp_path), undisturbed)


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("RESOURCE_EXHAUSTED: HBM"), ValueError("UNAVAILABLE")]
)
def test_a_fault_of_the_machine_sends_no_run_back(tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    run(tmp_path, steps=8)
    monkeypatch.setattr("orbax.checkpoint.CheckpointManager.restore", fail)
    with pytest.raises(UserError, match=r"checkpoint 8 .* left as it is"):
        run(tmp_path)
    assert sorted(os.listdir(tmp_path / "checkpoints/fit")) == ["5", "8"]


def test_an_unfinished_checkpoint_is_reported_and_the_users_folders_stay(
    tmp_path, undisturbed, caplog
):
    run(tmp_path)
    folder = tmp_path / "checkpoints/fit"
    (folder / "20").rename(folder / "20.orbax-checkpoint-tmp")
    (folder / "my notes").mkdir()
    np.testing.assert_array_equal(run(tmp_path), undisturbed)
    assert "Checkpoint 20 was not finished" in caplog.text
    assert sorted(os.listdir(folder)) == ["10", "15", "20", "my notes"]


def test_a_run_takes_more_steps_but_not_fewer(tmp_path):
    run(tmp_path, steps=6)
    run(tmp_path, steps=8)
    assert saved_steps(f"{tmp_path}/checkpoints/fit") == [5, 6, 8]
    with pytest.raises(UserError, match="cannot go back"):
        run(tmp_path, steps=7)


def test_the_optimizer_is_adamw_with_linear_decay_and_a_rate_for_the_embedding_matrix():
    def adamw(rate):
        return optax.adamw(optax.linear_schedule(rate, 0, 10), eps=1e-6, weight_decay=0.01)

    labels = {"table": "table", "kernel": "matrix", "bias": "bias"}
    parts = {
        "table": adamw(0.5),
        "matrix": adamw(0.1),
        "bias": optax.adam(optax.linear_schedule(0.1, 0, 10), eps=1e-6),
    }
    plain = optax.chain(optax.clip_by_global_norm(1.0), optax.partition(parts, labels))
    results = []
    for optimizer in (build_optimizer(Schedule(10, 0.1, 0.5)), plain):
        params = {"table": jnp.ones((2, 2)), "kernel": jnp.full((2, 2), 2.0), "bias": jnp.ones(2)}
        state = optimizer.init(params)
        for _ in range(10):
            updates, state = optimizer.update(jax.tree.map(jnp.sin, params), state, params)
            params = optax.apply_updates(params, updates)
        results.append(params)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *results)
