import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.launch.stand_in import PROGRAMS, PROJECT, ZONE, TpuApi
from tests.processes import free_port
from tests.samples import ROOT
from tests.storage_emulator import BUCKET, storage_emulator


@pytest.fixture
def api(tmp_path):
    """A stand-in for the Cloud TPU API. The test fails if gcloud tries any real service."""
    if not shutil.which("gcloud"):
        pytest.skip("gcloud is not installed")
    server = TpuApi(tmp_path / "workers")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.power_off()
    server.shutdown()
    assert not server.unexpected


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A home folder with an ssh key, and with stand-ins for ssh, scp and hostname."""
    home = tmp_path_factory.mktemp("home")
    (home / ".ssh").mkdir()
    key = home / ".ssh" / "google_compute_engine"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (home / "bin").mkdir()
    for name, script in PROGRAMS.items():
        (home / "bin" / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (home / "bin" / name).chmod(0o755)
    return home


@pytest.fixture
def environment(api, home, why_no_tpu_compiler):
    """Environment variables that send gcloud to the stand-in API and the storage emulator."""
    address = f"http://127.0.0.1:{api.server_port}"
    cache = subprocess.check_output([sys.executable, "-m", "uv", "cache", "dir"], text=True)
    # These workers have no chip, so they can train without its library.
    (home / "excluded.txt").write_text("libtpu\n" if why_no_tpu_compiler else "")
    with storage_emulator() as storage:
        yield {
            **os.environ,
            **storage,
            "HOME": str(home),
            "PATH": f"{home}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "CLOUDSDK_CONFIG": str(home / "gcloud"),
            "CLOUDSDK_CORE_PROJECT": PROJECT,
            "CLOUDSDK_COMPUTE_ZONE": ZONE,
            "CLOUDSDK_CORE_ACCOUNT": "user@example.com",
            "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
            "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
            "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
            "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": f"{address}/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER": f"{address}/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{address}/compute/v1/",
            "CLOUDSDK_PROXY_TYPE": "http",
            "CLOUDSDK_PROXY_ADDRESS": "127.0.0.1",
            "CLOUDSDK_PROXY_PORT": str(api.server_port),
            "NO_PROXY": "127.0.0.1,localhost",
            "no_proxy": "127.0.0.1,localhost",
            "UV_CACHE_DIR": cache.strip(),
            "UV_EXCLUDE": str(home / "excluded.txt"),
            "UV_PYTHON_DOWNLOADS": "never",
            "WORKER_HOMES": str(api.homes),
            "JAX_NUM_CPU_DEVICES": "1",
            "LABSE_JAX_POLL_SECONDS": "2",
            "LABSE_JAX_PORT": str(free_port()),
        }


@pytest.fixture
def launch(environment, tmp_path):
    """Starts launch/tpu.sh. Its output and errors come as one text."""
    started = []

    def start(command, *flags, tpu="v5litepod-4"):
        options = ["--name", "demo", "--tpu", tpu, f"--bucket=gs://{BUCKET}/"]
        process = subprocess.Popen(
            [ROOT / "launch" / "tpu.sh", command, *options, *map(str, flags)],
            env=environment,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
