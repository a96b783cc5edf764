import os
import re
import subprocess
import sys
from types import SimpleNamespace

import jax
import pytest

from labse_jax.hardware.chips import peak_flops
from labse_jax.hardware.processors import encoding_processes
from tests.samples import ROOT


@pytest.mark.parametrize(
    "with_peer",
    [pytest.param(False, marks=pytest.mark.slow), pytest.param(True, marks=pytest.mark.peers)],
)
def test_the_report_for_a_new_device_runs_small_without_tensorflow(tmp_path, with_peer):
    if not with_peer:
        (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    script = [sys.executable, ROOT / "benchmarks" / "accelerator.py", "--small", "--peak_tflops=1"]
    environment = {"JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    result = subprocess.run(
        script if with_peer else [*script, "--no_peer"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(re.findall(r"\bok$", result.stdout, re.MULTILINE)) == 7
    speeds = [line.split("a second")[1].split() for line in result.stdout.splitlines()[-4:]]
    assert [ratio != "-" for _, _, ratio, _, _ in speeds] == [with_peer] * 3 + [False]
    for *_, teraflops, utilisation in speeds:
        assert float(utilisation.rstrip("%")) == pytest.approx(100 * float(teraflops), abs=0.1)


@pytest.mark.parametrize(("backend", "processes"), [("cpu", 2), ("gpu", 1), ("tpu", 1)])
def test_one_process_encodes_on_an_accelerator(monkeypatch, backend, processes):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert encoding_processes() == processes


@pytest.mark.parametrize(
    ("kind", "teraflops"),
    [
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H100 PCIe", 756),
        ("NVIDIA A100-SXM4-40GB", 312),
        ("NVIDIA L4", 121),
        ("NVIDIA L40", None),
        ("TPU v3", 61.5),
    ],
)
def test_a_device_has_its_published_peak(kind, teraflops):
    assert peak_flops(SimpleNamespace(device_kind=kind)) == (teraflops and teraflops * 1e12)
