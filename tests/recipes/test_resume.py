"""Real processes, really killed."""

import os
import random
import time

import pytest

from labse_jax.training.checkpoints import saved_steps
from tests.processes import Command, run_command, start_hosts
from tests.samples import TINY_GIN, cipher_pairs, weights_of, write_pairs

pytestmark = pytest.mark.slow


def newest(workdir, stage):
    return max(saved_steps(f"{workdir}/checkpoints/{stage}"), default=0)


@pytest.fixture
def train(tmp_path):
    pairs = write_pairs(tmp_path / "pairs.tsv", cipher_pairs(400))
    return "train", "--gin_file", TINY_GIN, "--pairs", pairs


def test_a_killed_run_ends_on_the_same_bits_also_across_a_stacking_boundary(train, tmp_path):
    command = (*train, "--gin_bindings=Pretraining.steps = [100, 100]", "--workdir")
    run_command(*command, tmp_path / "alone")
    killed = tmp_path / "killed"
    for stage, step in [("pretrain_1", 10), ("pretrain_1", 100), ("pretrain_2", 10), ("rank", 10)]:
        running = Command(*command, killed)
        running.wait_until(lambda stage=stage, step=step: newest(killed, stage) >= step)
        running.kill()
        assert (newest(killed, stage) == 100) == (step == 100)
    assert "rank: resuming from step" in run_command(*command, killed)[1]
    assert weights_of(killed) == weights_of(tmp_path / "alone")


@pytest.mark.long
def test_two_hosts_lose_only_the_steps_since_the_last_checkpoint(train, tmp_path):
    """LABSE_JAX_KILLS sets how often a worker is killed. Every other kill comes during a save."""
    kills, generator = int(os.environ.get("LABSE_JAX_KILLS", "2")), random.Random(0)
    bindings = ["Run.stages = ['rank']", f"Ranking.steps = {30 * kills + 100}"]
    command = (*train, *(f"--gin_bindings={binding}" for binding in bindings), "--workdir")
    for host in start_hosts(*command, tmp_path / "alone"):
        host.finish()
    killed = tmp_path / "killed"
    for kill in range(kills):
        saved, hosts = newest(killed, "rank"), start_hosts(*command, killed)
        hosts[0].wait_until(lambda saved=saved: newest(killed, "rank") > saved)
        if kill % 2:
            hosts[0].wait_until(lambda: any(killed.glob("checkpoints/rank/*tmp*")))
        time.sleep(generator.random() * (0.05 if kill % 2 else 0.5))
        generator.shuffle(hosts)
        hosts[0].kill()
        time.sleep(0.3)
        hosts[1].kill()
        errors = "".join(host.finish(None)[1] for host in hosts)
        assert f"Checkpoint {saved} " not in errors
        assert not saved or f"resuming from step {saved}\n" in errors

    saved, hosts = newest(killed, "rank"), start_hosts(*command, killed)
    hosts[0].wait_until(lambda: newest(killed, "rank") > saved)
    hosts[1].process.terminate()
    for errors in [host.finish(143)[1] for host in hosts]:
        assert f"rank stopped at step {newest(killed, 'rank')};" in errors

    for host in start_hosts(*command, killed):
        host.finish()
    assert weights_of(killed) == weights_of(tmp_path / "alone")
