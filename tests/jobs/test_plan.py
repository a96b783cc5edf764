"""The real TPU compiler, with no chip."""

import json
import math
import subprocess

import pytest

from tests.samples import ROOT, TINY_GIN

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("tpu_compiler")]


def plan(gin_file, tpu, *bindings):
    flags = [f"--gin_bindings={binding}" for binding in bindings]
    command = [ROOT / "launch/local.sh", "plan", "--gin_file", gin_file, "--tpu", tpu, "--json"]
    result = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert result.stdout, result.stderr
    return result, json.loads(result.stdout)


def test_the_papers_ranking_fits_gathers_embeddings_and_never_holds_the_whole_matrix():
    result, report = plan("paper_ranking.gin", "v3-32")
    assert result.returncode == 0
    (memory,) = report["memory"]
    weights_and_moments = 3 * 4 * 471e6 / 16 / 2**30
    assert weights_and_moments < memory["needed_gib"] < memory["capacity_gib"] == 32
    gathered = {
        (math.prod(shape[:-1]), shape[-1])
        for row in report["collectives"]
        if row["kind"] == "all-gather"
        for shape in row["shapes"]
        if shape
    }
    assert (2048, 768) in gathered
    assert math.prod(memory["largest_array"]) < 501_153 * 768


def test_a_run_that_cannot_fit_is_refused_with_a_setting_that_does():
    bindings = ["Run.stages = ['rank']", "Encoder.layers = 1", "Encoder.feed_forward = 262144"]
    bindings += ["Ranking.batch_size = 2048"]
    result, report = plan(TINY_GIN, "v5litepod-1", *bindings)
    assert result.returncode == 1
    assert not report["fits"]
    (remedy,) = report["would_fit_with"]
    assert remedy.startswith("Ranking.chunk_size")
    assert remedy in result.stderr
    assert plan(TINY_GIN, "v5litepod-1", *bindings, remedy)[0].returncode == 0
