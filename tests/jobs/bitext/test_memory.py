import gc
import weakref

import pytest

from labse_jax import jobs
from labse_jax.inference.runner import Runner
from tests.samples import cipher_pairs, write_pairs


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("score", {}),
        ("mine", {}),
        ("align", {}),
        ("filter", {}),
        ("filter", {"screen": "auto", "screen_share": 0.5}),
    ],
)
def test_a_finished_job_frees_its_weights_without_the_cycle_collector(
    model_folder, tmp_path, monkeypatch, job, options
):
    runners, initialise = [], Runner.__init__

    def record(runner, *arguments):
        runners.append(weakref.ref(runner))
        initialise(runner, *arguments)

    monkeypatch.setattr(Runner, "__init__", record)
    path = write_pairs(tmp_path / "pairs.tsv", cipher_pairs(60))
    inputs = [f"{path}:1", f"{path}:2"] if job in ("mine", "align") else [path]
    gc.disable()
    try:
        getattr(jobs, job)(*inputs, model=model_folder, output=tmp_path / "out.tsv", **options)
        assert runners and not any(runner() for runner in runners)
    finally:
        gc.enable()
