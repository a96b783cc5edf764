"""`bitext_1.tar.gz` holds the work directories of `mine` and `filter` in version 1, with their
inputs, model and outputs."""

import tarfile
from pathlib import Path

import pytest

from tests.samples import ROOT

MODEL = "--model=model", "--precision=float32"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests" / "stored" / "bitext_1.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_mine_reuses_the_stored_vectors_and_gives_the_same_pairs(cli):
    flags = "--workdir=mining", "--output=again.tsv", "--ids", "--threshold=-1"
    _, _, errors = cli("mine", "a", "b", *MODEL, *flags)
    assert "Embedding: reusing 2 of 2" in errors
    assert Path("again.tsv").read_bytes() == Path("mined.tsv").read_bytes() != b""


def test_filter_opens_its_folder_and_keeps_the_same_rows(cli):
    cli("filter", "pairs.tsv", *MODEL, "--workdir=filtering", "--output=again.tsv", "--threshold=0")
    assert Path("again.tsv").read_bytes() == Path("kept.tsv").read_bytes() != b""
