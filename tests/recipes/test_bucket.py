import json
from urllib.request import urlopen

import pytest

from tests.processes import run_command
from tests.samples import TINY_GIN, cipher_pairs, write_pairs
from tests.storage_emulator import BUCKET, storage_emulator


@pytest.mark.slow
def test_a_run_lives_in_a_bucket_and_its_model_is_used_from_there(tmp_path):
    pairs, workdir = write_pairs(tmp_path / "pairs.tsv", cipher_pairs(200)), f"gs://{BUCKET}/run"
    bindings = ["Run.stages = ['rank']", "Run.profile_step = 3"]
    command = ("train", "--gin_file", TINY_GIN, "--pairs", pairs, "--workdir", workdir)
    command += tuple(f"--gin_bindings={binding}" for binding in bindings)
    with storage_emulator() as environment:
        run_command(*command, "--gin_bindings=Ranking.steps = 40", environment=environment)
        _, errors = run_command(
            *command, "--gin_bindings=Ranking.steps = 50", environment=environment
        )
        assert "resuming from step 40" in errors
        text, output = f"{workdir}/operative_config.gin", f"--output={workdir}/vectors.npy"
        run_command("embed", text, f"--model={workdir}/model", output, environment=environment)
        with urlopen(f"{environment['STORAGE_EMULATOR_HOST']}/storage/v1/b/{BUCKET}/o") as response:
            names = [item["name"] for item in json.load(response)["items"]]
    assert {name.split("/")[3] for name in names if name.endswith("commit_success.txt")} == {
        *("30", "40", "50")
    }
    assert "run/vectors.npy" in names
    assert any(name.endswith(".xplane.pb") for name in names)
