"""Real processes, really killed."""

import time

import pytest

from labse_jax.training.checkpoints import saved_steps
from tests.samples import TINY_GIN, cipher_pairs, run_command, start_command, write_pairs

pytestmark = pytest.mark.slow


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.005)


def weights(workdir):
    return [path.read_bytes() for path in sorted(workdir.glob("model/**/*.safetensors"))]


def test_a_killed_run_ends_on_the_same_bits_also_across_a_stacking_boundary(tmp_path):
    pairs = write_pairs(tmp_path / "pairs.tsv", cipher_pairs(400))
    command = (
        *("train", "--gin_file", TINY_GIN, "--pairs", pairs),
        *("--gin_bindings=Pretraining.steps = [100, 100]", "--workdir"),
    )
    run_command(*command, tmp_path / "alone")
    killed = tmp_path / "killed"
    for stage, step in [("pretrain_1", 10), ("pretrain_1", 100), ("pretrain_2", 10), ("rank", 10)]:
        process = start_command(*command, killed)
        folder = f"{killed}/checkpoints/{stage}"
        wait_for(lambda f=folder, s=step: max(saved_steps(f), default=0) >= s, process)
        process.kill()
        process.communicate()
        assert (saved_steps(folder)[-1] == 100) == (step == 100)
    assert "rank: resuming from step" in run_command(*command, killed)[1]
    assert weights(killed) == weights(tmp_path / "alone") != []
