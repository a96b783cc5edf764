"""The real gcloud against a stand-in for the API. What goes over ssh runs here."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from urllib.parse import quote
from urllib.request import urlopen

import pytest

from tests.samples import TINY_GIN, cipher_pairs, write_pairs
from tests.storage_emulator import BUCKET

pytestmark = pytest.mark.slow

# Every kind of character that a shell would interpret.
AWKWARD = """it's "$HOME" `id` ; \\ *"""


def finish(process, status=0):
    """Waits for the launcher, checks its exit status, and returns its output."""
    output, _ = process.communicate(timeout=600)
    assert process.returncode == status, output
    return output


@pytest.fixture
def train(tmp_path):
    write_pairs(tmp_path / "my pairs [1].tsv", cipher_pairs(300))
    shutil.copy(TINY_GIN, tmp_path)
    stages = "--gin_bindings=Run.stages = ['rank']"
    return "--", "--gin_file", "tiny.gin", "--pairs", "en-de=my pairs [1].tsv", stages


def test_a_queued_spot_tpu_is_created_shown_as_billed_and_deleted(api, launch):
    output = finish(launch("create", "--queued", "--spot"))
    assert "STILL BILLED: the TPU demo" in output
    ((_, kind, body),) = api.changes
    node = body["tpu"]["nodeSpec"][0]["node"]
    assert (kind, node["runtimeVersion"]) == ("queuedResources", "v2-alpha-tpuv5-lite")
    assert "spot" in body
    assert "No TPU named demo is billed" in finish(launch("delete"))
    assert not api.nodes | api.requests


@pytest.mark.parametrize(
    ("refusal", "flags", "message"),
    [
        ("quota", [], "has no quota"),
        ("capacity", [], "wait for it with --queued"),
        (None, ["--project", "other-project"], "cannot use the project"),
        (None, ["--zone", "us-east1-a"], "does not offer v5litepod-4"),
        (None, ["--bucket", "absent"], "cannot use gs://absent"),
    ],
)
def test_a_refusal_is_explained_and_nothing_is_made(api, launch, refusal, flags, message):
    api.refusal = refusal
    assert message in finish(launch("create", *flags), 1)
    assert not api.changes


def test_anothers_tpu_is_never_deleted(api, launch):
    api.add_node("demo", {"acceleratorType": "v5litepod-4"})
    api.add_node("demo-2", {"acceleratorType": "v5litepod-4"})
    assert "was not created by these scripts" in finish(launch("delete"), 1)
    assert not api.changes


def test_the_plan_comes_before_anything_is_created(api, launch, train, tpu_compiler):
    output = finish(launch("run", "--dry_run", *train))
    assert output.index("Memory on each chip") < output.index("tpu-vm create demo")
    assert not api.changes


def test_a_dry_run_prints_the_commands(api, launch, train):
    output = finish(launch("run", "--dry_run", "--skip_plan", "--spot", *train))
    assert re.search(r"storage cp.*create.*--spot.*scp.*ssh.*tpu-vm delete", output, re.DOTALL)
    assert not api.changes


@pytest.fixture
def agent_without_our_key(environment):
    with tempfile.TemporaryDirectory() as folder:
        environment["SSH_AUTH_SOCK"] = f"{folder}/agent"
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", environment["SSH_AUTH_SOCK"]])
        yield
        agent.terminate()


@pytest.mark.usefixtures("agent_without_our_key")
def test_a_failure_of_the_program_is_shown_and_not_retried(api, launch, train, tmp_path):
    write_pairs(tmp_path / "my pairs [1].tsv", [*cipher_pairs(300), ("alone",)])
    output = finish(launch("run", "--skip_plan", *train), 1)
    assert re.search(r"worker 0: labse-jax: .*line 301", output), output
    assert [change[0] for change in api.changes] == ["create", "delete"]


@pytest.mark.long
def test_a_pod_trains_into_a_bucket_through_a_preemption_and_a_stop(
    api, launch, train, environment, tmp_path
):
    def stored(name):
        objects = f"{environment['STORAGE_EMULATOR_HOST']}/storage/v1/b/{BUCKET}/o"
        with urlopen(f"{objects}?prefix={quote(f'labse-jax/demo/{name}')}") as response:
            return [item["name"] for item in json.load(response).get("items", [])]

    def newest():
        found = re.findall(r"rank/(\d+)/commit_success", " ".join(stored("checkpoints")))
        return max(map(int, found), default=0)

    def wait_for_a_checkpoint(process):
        before, deadline = newest(), time.monotonic() + 400
        while newest() <= before:
            assert process.poll() is None and time.monotonic() < deadline, finish(process)
            time.sleep(0.5)

    (tmp_path / "my_module.py").write_text(
        "import gin\n@gin.configurable\ndef note(text): ...\n"
        f"import atexit\natexit.register(lambda: open('{tmp_path}/note', 'a').write("
        "gin.query_parameter('note.text') + '\\n'))\n"
    )
    bindings = ["import my_module", f"note.text = {AWKWARD!r}", "Run.checkpoint_every = 50"]
    flags = ("--skip_plan", "--spot", *train, *(f"--gin_bindings={b}" for b in bindings))
    running = launch("run", *flags, "--gin_bindings=Ranking.steps = 100000", tpu="v5litepod-16")
    wait_for_a_checkpoint(running)
    api.preempt("demo")
    time.sleep(1)
    preempted_at = newest()
    wait_for_a_checkpoint(running)
    assert "worker 1 is running" in finish(launch("status"))
    assert "worker 1 is stopped" in finish(launch("stop"))
    output = finish(running)
    assert "resuming (1 of 5)" in output
    assert f"resuming from step {preempted_at}" in output
    assert "STILL BILLED" in output
    assert f"rank stopped at step {newest()}" in finish(launch("logs"))

    steps = f"--gin_bindings=Ranking.steps = {newest() + 5}"
    output = finish(launch("run", *flags, steps, tpu="v5litepod-16"))
    assert "The model is in gs://runs/labse-jax/demo/model" in output
    assert stored("model/model.safetensors")
    assert [change[0] for change in api.changes] == ["create", "delete"] * 2
    notes = (tmp_path / "note").read_text().splitlines()
    assert len(notes) > 2
    assert set(notes) == {AWKWARD}
