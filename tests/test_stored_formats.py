"""What a release wrote must open in every later one. The archives are never made again.

Each holds `pairs.tsv`, a work directory `run` that TRAIN left at step 4, and the vectors that its
model gave for the lines of `pairs.tsv`.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

from labse_jax import SentenceEncoder
from tests.processes import run_command

ARCHIVES = sorted((Path(__file__).parent / "stored").glob("format_*.tar.gz"))
TRAIN = (
    "Run.stages = ['rank']",
    "Vocabulary.size = 60",
    "Corpus.min_shards = 1",
    "Encoder.width = 8",
    "Encoder.layers = 1",
    "Encoder.heads = 2",
    "Encoder.feed_forward = 8",
    "Ranking.batch_size = 8",
    "Ranking.length = 16",
)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_stored_run_gives_its_vectors_and_resumes(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    lines = (tmp_path / "pairs.tsv").read_text().splitlines()
    vectors = SentenceEncoder.load(tmp_path / "run", "float32").encode(lines)
    np.testing.assert_allclose(vectors, np.load(tmp_path / "vectors.npy"), atol=1e-5)
    _, errors = run_command(
        *("train", "--gin_file=cpu_small.gin", f"--pairs=en-de={tmp_path}/pairs.tsv"),
        *(f"--gin_bindings={binding}" for binding in (*TRAIN, "Ranking.steps = 6")),
        f"--workdir={tmp_path}/run",
    )
    assert "rank: resuming from step 4" in errors
