"""What a release wrote must open in every later one. The archives are never made again.

Each `format_N` holds `pairs.tsv`, a work directory `run` that TRAIN left at step 4, and the vectors
that its model gave for the lines of `pairs.tsv`.

Each `finetune_N` holds the same of finetune.gin, after one epoch, and the model `start`.

Each `text_N` holds a corpus with its classifier and that one's ratings of the corpus's sentences,
and two files of vectors with the work directory in which they were mined.

Each `translation_N` holds a translation model, some lines, and what it made of them.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from labse_jax import SentenceEncoder
from labse_jax.corpus.quality import Classifier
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


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_fine_tuning_run_gives_its_model_again_and_goes_on(version, tmp_path):
    with tarfile.open(Path(__file__).parent / "stored" / f"finetune_{version}.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    bindings = "Finetuning.batch_size = 8", "Corpus.min_shards = 1", "Run.precision = 'float32'"
    command = (
        *("train", "--gin_file=finetune.gin", f"--pairs=en-kab={tmp_path}/pairs.tsv"),
        *(f"--init={tmp_path}/start", f"--workdir={tmp_path}/run"),
        *(f"--gin_bindings={binding}" for binding in bindings),
    )
    run_command(*command, "--gin_bindings=Finetuning.epochs = 1")
    lines = (tmp_path / "pairs.tsv").read_text().splitlines()
    vectors = SentenceEncoder.load(tmp_path / "run", "float32").encode(lines)
    np.testing.assert_allclose(vectors, np.load(tmp_path / "vectors.npy"), atol=1e-5)
    assert (
        "resuming from step 5" in run_command(*command, "--gin_bindings=Finetuning.epochs = 2")[1]
    )


def test_a_stored_corpus_classifier_and_mining_run_open(cli, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "stored" / "text_1.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    sizes = json.loads(cli("corpus", "stats", "--mono=corpus", "--json")[1])
    assert {row["language"]: row["monolingual"] for row in sizes} == {"de": 3, "en": 3, "th": 3}
    ratings = json.loads(Path("ratings.json").read_text("utf-8"))
    classifier = Classifier.from_bytes(Path("quality.safetensors").read_bytes(), "")
    np.testing.assert_allclose(classifier.quality(list(ratings)), [*ratings.values()], atol=1e-5)
    rule = "--margin=ratio", "--threshold=1.06"
    errors = cli("mine", "a.npy", "b.npy", "--workdir=mining", "--output=again.tsv", *rule)[2]
    assert "Merging: reusing 2 of 2" in errors
    assert Path("again.tsv").read_bytes() == Path("mined.tsv").read_bytes() != b""


def test_a_stored_translation_model_translates_as_it_did(cli, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "stored" / "translation_1.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    cli("translate", "in.txt", "--model=model", "--output=again.txt", "--precision=float32")
    assert Path("again.txt").read_bytes() == Path("out.txt").read_bytes()
