"""Unpacks the archives in this folder, which tests/test_stored_formats.py describes."""

import tarfile
from pathlib import Path

import numpy as np

from labse_jax import SentenceEncoder

FOLDER = Path(__file__).parent


def extract(name, folder):
    with tarfile.open(FOLDER / f"{name}.tar.gz") as files:
        files.extractall(folder, filter="data")


def assert_gives_stored_vectors(folder):
    """The model of the unpacked run must embed its pairs as it did when it was stored."""
    lines = (folder / "pairs.tsv").read_text().splitlines()
    vectors = SentenceEncoder.load(folder / "run", "float32").encode(lines)
    np.testing.assert_allclose(vectors, np.load(folder / "vectors.npy"), atol=1e-5)


def finetune_command(name, folder, epochs=1, workdir=None):
    """The command that wrote a fine-tuning archive, for its copy in `folder`."""
    bindings = [
        "Finetuning.batch_size = 8",
        "Corpus.min_shards = 1",
        "Run.precision = 'float32'",
        f"Finetuning.epochs = {epochs}",
    ]
    if "layers" in name:
        bindings += ["Finetuning.train_layers = True", "Corpus.held_out_fraction = 0.2"]
    return (
        *("train", "--gin_file=finetune.gin", f"--pairs=en-kab={folder}/pairs.tsv"),
        *(f"--init={folder}/start", f"--workdir={workdir or folder / 'run'}"),
        *(f"--gin_bindings={binding}" for binding in bindings),
    )
