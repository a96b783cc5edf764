import dataclasses
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from labse_jax.hardware import process, processors
from labse_jax.inference import onednn
from labse_jax.model_folders.writer import save_model
from tests.samples import cipher_pairs, tiny_model

needs_two_cores = pytest.mark.skipif(
    not hasattr(os, "sched_setaffinity") or processors.usable_cores() < 2,
    reason="needs two cores, and a way to restrict a process to one",
)


def run_on_cores(cores, program, **variables):
    """Runs Python on the first `cores` cores, with JAX's settings at their defaults."""
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    return subprocess.run(
        [sys.executable, "-c", f"import os; os.sched_setaffinity(0, {chosen})\n{program}"],
        env=environment | {"JAX_PLATFORMS": "cpu"} | variables,
        capture_output=True,
        text=True,
    )


def test_the_key_follows_cores_threads_and_processor(monkeypatch):
    keys = [process.compilation_cache_key()]
    assert process.compilation_cache_key() == keys[0]
    monkeypatch.setattr(process, "usable_cores", lambda: 977)
    keys.append(process.compilation_cache_key())
    monkeypatch.setenv("OMP_NUM_THREADS", "977")
    keys.append(process.compilation_cache_key())
    monkeypatch.setattr(processors, "_cpuinfo_words", lambda field: {"another"})
    keys.append(process.compilation_cache_key())
    assert len(set(keys)) == 4


@needs_two_cores
@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "JAX_COMPILATION_CACHE_DIR"])
def test_one_core_and_two_never_share_a_folder(tmp_path, variable):
    program = (
        "import jax; from labse_jax.hardware.process import keep_compiled_programs as keep\n"
        "keep(); keep(); print(jax.config.jax_compilation_cache_dir)"
    )
    one, two = (run_on_cores(n, program, **{variable: str(tmp_path)}).stdout for n in (1, 2))
    assert one != two and one.startswith(str(tmp_path)) and one.count("machine-") == 1


@pytest.mark.slow
@needs_two_cores
def test_a_run_on_one_core_does_not_crash_the_next_on_two(tmp_path):
    if not onednn.is_available():
        pytest.skip("the crash is oneDNN's, which this release of JAX does not use")
    # LaBSE's widths, with weights small enough that rounding errors do not grow.
    model = tiny_model(width=768, heads=12, feed_forward=3072)
    params = jax.tree.map(lambda x: x / 10 if x.ndim > 1 else x, model.params)
    save_model(dataclasses.replace(model, params=params), str(tmp_path / "model"))
    lines = [f"{source} {target}\n" for source, target in cipher_pairs(120)]
    (tmp_path / "in.txt").write_text("".join(lines), "utf-8")
    for cores in (1, 2):
        program = (
            "import labse_jax.inference.onednn as onednn; onednn.is_faster = lambda config: True\n"
            f"import labse_jax; labse_jax.jobs.embed('{tmp_path}/in.txt', precision='float32', "
            f"model='{tmp_path}/model', output='{tmp_path}/{cores}.npy')"
        )
        result = run_on_cores(
            cores,
            program,
            JAX_COMPILATION_CACHE_DIR=str(tmp_path / "cache"),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
        assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(np.load(tmp_path / "1.npy"), np.load(tmp_path / "2.npy"), atol=1e-4)
