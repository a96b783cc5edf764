"""From the bucket, a worker must read what the same arguments read on the user's machine."""

import runpy
import tarfile
from pathlib import Path

import pytest

from labse_jax.cli.main import build_parser
from labse_jax.formats.corpus_folder import parse_monolingual
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.model_folders.reader import load_model
from tests.samples import ROOT, TINY_GIN

FILES = {
    "wide [1].tsv": "0.9\tHund\tdog\n0.8\tKatze\tcat\n",
    "de-en.sample.gold": "de-000000002\ten-000000001\n",
    "de-en.sample.de": "de-000000001\tHaus\nde-000000002\tBaum\n",
    "de-en.sample.en": "en-000000001\ttree\n",
    "a.en": "river\n",
    "a.de": "Fluss\n",
    "corpus/de/1.txt": "Eins\n",
    "corpus/de/2.txt": "Zwei\n",
    "corpus/fr/1.txt": "Un\n",
    "corpus/_unsure/1.txt": "Hm\n",
}


@pytest.fixture
def on_worker(tmp_path, monkeypatch, bucket):
    """Stages and uploads a job, takes the local text away, and gives the worker's arguments."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def run(*arguments):
        (folder := tmp_path / "job").mkdir()
        stage = runpy.run_path(str(ROOT / "launch/tpu/stage.py"))["stage"]
        stage(folder, "gs://bucket", "run", [f"--gin_file={TINY_GIN}", *arguments])
        for path in filter(Path.is_file, folder.glob("data/**/*")):
            bucket.pipe(f"bucket/{path.relative_to(folder)}", path.read_bytes())
        for name in FILES:
            Path(name).unlink()
        with tarfile.open(folder / "job.tar.gz") as job:
            remote = job.extractfile("arguments").read().decode().split("\0")[:-1]
        return build_parser().parse_args(["train", *remote])

    return run


def text_of(sources):
    return [(source.languages, list(read_source(source, Reading()))) for source in sources]


@pytest.mark.parametrize("flag", ["pairs", "selected"])
@pytest.mark.parametrize(
    ("spec", "pairs"),
    [
        ("en-de=wide [1].tsv:3,2", [("dog", "Hund"), ("cat", "Katze")]),
        ("en-de=de-en.sample.gold", [("tree", "Baum")]),
        ("en-de=a.en,a.de", [("river", "Fluss")]),
    ],
)
def test_pairs_arrive_as_they_were_chosen(on_worker, flag, spec, pairs):
    (staged,) = vars(on_worker("--mono=en=a.en", f"--{flag}={spec}"))[flag]
    assert text_of([parse_source(staged, 2)]) == [(("en", "de"), pairs)]


def test_a_corpus_folder_keeps_its_languages(on_worker):
    sources = [one for spec in on_worker("--mono=corpus").mono for one in parse_monolingual(spec)]
    assert text_of(sources) == [(("de",), [("Eins",), ("Zwei",)]), (("fr",), [("Un",)])]


def test_a_miner_arrives_whole(on_worker, model_folder):
    miner = on_worker("--pairs=a.en,a.de", f"--miner={model_folder}").miner
    assert miner.startswith("gs://")
    assert load_model(miner).fingerprint() == load_model(str(model_folder)).fingerprint()
