"""What a release wrote must open in every later one. The archives are never made again.

Each `format_N` holds `pairs.tsv`, a work directory `run` that TRAIN left at step 4, and the vectors
that its model gave for the lines of `pairs.tsv`.

Each `finetune_N` holds the same of finetune.gin, after one epoch, and the model `start`. N is the
version of its `new_pieces.json`. `finetune_layers_1` also trained the layers, and has best weights.

Each `student_N` holds the same of distil.gin, with its last two checkpoints, and `text.txt`.

Each `text_N` holds a corpus with its classifier and that one's ratings of the corpus's sentences,
and two files of vectors with the work directory in which they were mined.

Each `split_N` holds `pairs.tsv`, and the folder that `corpus split` made of it.

Each `translation_N` holds a translation model, some lines, and what it made of them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from labse_jax.corpus.quality import Classifier
from labse_jax.recipes.distil import text as student_text
from tests.processes import run_command
from tests.samples import cipher_pairs
from tests.stored.archives import FOLDER, assert_gives_stored_vectors, extract, finetune_command

RUNS = sorted(path.name.removesuffix(".tar.gz") for path in FOLDER.glob("format_*.tar.gz"))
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
DISTIL = (
    "Run.precision = 'float32'",
    "Distilling.batch_size = 16",
    "Distilling.length = 8",
    "Distilling.width = 4",
    "Distilling.epochs = 1",
    "Distilling.studied_pairs = 20",
)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_gives_its_vectors_and_resumes(name, tmp_path):
    extract(name, tmp_path)
    assert_gives_stored_vectors(tmp_path)
    _, errors = run_command(
        *("train", "--gin_file=cpu_small.gin", f"--pairs=en-de={tmp_path}/pairs.tsv"),
        *(f"--gin_bindings={binding}" for binding in (*TRAIN, "Ranking.steps = 6")),
        f"--workdir={tmp_path}/run",
    )
    assert "rank: resuming from step 4" in errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "step"), [("finetune_1", 5), ("finetune_layers_1", 9), ("finetune_2", 5)]
)
def test_a_stored_fine_tuning_run_gives_its_model_again_and_goes_on(name, step, tmp_path):
    extract(name, tmp_path)
    shutil.rmtree(tmp_path / "run" / "model")
    run_command(*finetune_command(name, tmp_path, epochs=1))
    assert_gives_stored_vectors(tmp_path)
    _, errors = run_command(*finetune_command(name, tmp_path, epochs=2))
    assert f"resuming from step {step}" in errors


def test_a_stored_student_resumes_to_the_same_model_from_its_cache(cli, tmp_path, monkeypatch):
    extract("student_1", tmp_path)
    assert_gives_stored_vectors(tmp_path)
    shutil.rmtree(tmp_path / "run" / "model")
    shutil.rmtree(tmp_path / "run" / "checkpoints" / "distil" / "7")
    monkeypatch.setattr(student_text, "encode_and_sum_states", lambda *_: pytest.fail("not cached"))
    status, _, errors = cli(
        *(
            "train",
            "--gin_file=distil.gin",
            f"--init={tmp_path}/start",
            f"--workdir={tmp_path}/run",
        ),
        *(f"--pairs=en-de={tmp_path}/pairs.tsv", f"--mono=de={tmp_path}/text.txt"),
        *(f"--gin_bindings={binding}" for binding in DISTIL),
    )
    assert status == 0 and "distil: resuming from step 4" in errors, errors
    assert_gives_stored_vectors(tmp_path)


def test_a_stored_corpus_classifier_and_mining_run_open(cli, tmp_path, monkeypatch):
    extract("text_1", tmp_path)
    monkeypatch.chdir(tmp_path)
    sizes = json.loads(cli("corpus", "stats", "--mono=corpus", "--json")[1])
    assert {row["language"]: row["monolingual"] for row in sizes} == {"de": 3, "en": 3, "th": 3}
    ratings = json.loads(Path("ratings.json").read_text("utf-8"))
    classifier = Classifier.from_bytes(Path("quality.safetensors").read_bytes(), "")
    np.testing.assert_allclose(classifier.quality(list(ratings)), [*ratings.values()], atol=1e-5)
    rule = "--margin=ratio", "--threshold=1.06"
    assert cli("mine", "a.npy", "b.npy", "--workdir=mining", "--output=again.tsv", *rule)[0] == 0
    assert Path("again.tsv").read_bytes() == Path("mined.tsv").read_bytes() != b""


def test_a_stored_split_keeps_its_held_out_rows_when_the_corpus_grows(cli, tmp_path, monkeypatch):
    extract("split_1", tmp_path)
    monkeypatch.chdir(tmp_path)
    held_out = [Path("parts/dev.tsv"), Path("parts/test.tsv")]
    before = [path.read_bytes() for path in held_out]
    Path("more.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in cipher_pairs(200)))
    arguments = "en-de=more.tsv", "en-de=pairs.tsv", "--dev=4", "--test=4", "--output=parts"
    status, _, errors = cli("corpus", "split", *arguments)
    assert status == 0 and "Keeping 8 dev and test row" in errors
    assert [path.read_bytes() for path in held_out] == before


def test_a_stored_translation_model_translates_as_it_did(cli, tmp_path, monkeypatch):
    extract("translation_1", tmp_path)
    monkeypatch.chdir(tmp_path)
    cli("translate", "in.txt", "--model=model", "--output=again.txt", "--precision=float32")
    assert Path("again.txt").read_bytes() == Path("out.txt").read_bytes()
