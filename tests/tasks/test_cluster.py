"""Commands on a Dask scheduler with separate workers, on this machine's loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from labse_jax.tasks import beam
from labse_jax.tasks.beam import Beam
from tests.jobs.test_harvest import write_crawl
from tests.processes import Command
from tests.samples import CASES, cipher_pairs, write_pairs


@pytest.fixture(scope="module")
def cluster():
    import dask
    import distributed

    # Some time after a death, Dask drops that worker for good if it is absent: as it would be
    # while it restarts from the next test's kill.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with patience, distributed.Client(n_workers=2, **local) as client:
        yield client


def beam_flag(cluster):
    return f"--beam_options=--runner=DaskRunner --dask_client_address={cluster.scheduler.address}"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mine", "filter"])
def test_a_cluster_writes_what_one_process_does_though_a_worker_is_killed(
    cluster, cli, model_folder, tmp_path, name
):
    pairs = cipher_pairs(1500)
    inputs = [write_pairs(tmp_path / f"{n}.tsv", pairs[n::3]) for n in range(3)]
    inputs = inputs if name == "filter" else [f"{inputs[0]}:1", f"{inputs[0]}:2"]
    arguments = name, *inputs, f"--model={model_folder}", "--precision=float32", "--threshold=0"
    assert cli(*arguments, f"--output={tmp_path}/one.tsv")[0] == 0
    process_ids = cluster.run(os.getpid)
    command = Command(*arguments, f"--output={tmp_path}/many.tsv", beam_flag(cluster))
    busy_workers = []

    def a_worker_is_busy():
        busy_workers.extend(worker for worker, tasks in cluster.processing().items() if tasks)
        return bool(busy_workers)

    command.wait_until(a_worker_is_busy)
    os.kill(process_ids[busy_workers[0]], getattr(signal, "SIGKILL", signal.SIGTERM))
    command.finish()
    assert (tmp_path / "many.tsv").read_bytes() == (tmp_path / "one.tsv").read_bytes() != b""
    cluster.wait_for_workers(2, timeout=120)


@pytest.mark.slow
def test_a_cluster_cleans_as_one_process_does(cluster, cli, tmp_path):
    inputs = [CASES / name for name in ("brotli.warc", "zstd.warc", "charset.warc")]
    assert cli("corpus", "clean", *inputs, "--processes=1", "--output", tmp_path / "one")[0] == 0
    command = [sys.executable, "-m", "labse_jax", "corpus", "clean", *inputs, beam_flag(cluster)]
    subprocess.run([*command, "--output", tmp_path / "many"], check=True)
    one, many = (
        {path.parent.name: path.read_text("utf-8") for path in Path(tmp_path, name).glob("??/*")}
        for name in ("one", "many")
    )
    assert one == many and one["en"].count("\n") == 3


@pytest.mark.slow
def test_a_cluster_and_a_killed_run_harvest_the_same_bytes(
    cluster, cli, dictionary_folder, tmp_path
):
    crawl = write_crawl(tmp_path / "crawl.warc.gz")
    arguments = "corpus", "harvest", crawl, "--languages=en,de", f"--model={dictionary_folder}"
    assert cli(*arguments, f"--output={tmp_path}/one")[0] == 0
    Command(*arguments, f"--output={tmp_path}/many", beam_flag(cluster)).finish()
    killed = Command(*arguments, f"--output={tmp_path}/resumed")
    killed.wait_until((tmp_path / "resumed.work/vectors").exists)
    killed.kill()
    assert not (tmp_path / "resumed/en-de.tsv").exists()
    assert "reusing" in cli(*arguments, f"--output={tmp_path}/resumed")[2]
    found = {(tmp_path / name / "en-de.tsv").read_bytes() for name in ("one", "many", "resumed")}
    assert len(found) == 1 and found.pop().count(b"\n") == 50


@pytest.mark.parametrize(
    "name", ["dataflow", "DataflowRunner", "apache_beam.runners.DataflowRunner"]
)
def test_what_remote_workers_cannot_reach_is_refused_at_once(cli, model_folder, tmp_path, name):
    pairs, flags = write_pairs(tmp_path / "a.tsv", [("a", "b")]), f"--beam_options=--runner={name}"
    local = f"--output={tmp_path}/b.tsv", "--workdir=gs://bucket/work", f"--model={model_folder}"
    status, _, errors = cli("score", pairs, *local, flags)
    assert status and f"cannot reach {model_folder}" in errors
    assert Beam("--runner direct", 1).is_local and not Beam("--runner=flink", 1).is_local


def test_on_windows_flags_and_the_workers_command_keep_their_backslashes(monkeypatch):
    monkeypatch.setattr(beam, "sys", SimpleNamespace(platform="win32", executable=r"C:\a b\py.exe"))
    assert beam._split_flags(r'--temp_location=C:\tmp "--job_name=a b"') == [
        r"--temp_location=C:\tmp",
        "--job_name=a b",
    ]
    assert beam._worker_command().startswith(r'"C:\a b\py.exe" -m labse_jax.tasks.beam_worker ')
