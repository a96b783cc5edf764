import gzip
import json
import subprocess
import sys

import numpy as np
import pytest

from labse_jax import SentenceEncoder
from labse_jax.inference.layerwise import LayerwiseRunner
from labse_jax.jobs.embedding import run as embed
from tests.samples import ROOT, cipher_pairs

LINES = ["", "one\u2028line", "the " * 250_000, *(text for text, _ in cipher_pairs(20)), "", ""]


@pytest.fixture(scope="module")
def expected(model_folder):
    return SentenceEncoder.load(model_folder, "float32").encode(LINES)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "lines.txt").write_text("".join(line + "\n" for line in LINES), "utf-8")
    return tmp_path / "lines.txt"


@pytest.fixture
def run(cli, model_folder, monkeypatch):
    monkeypatch.setattr(embed, "WINDOW_LINES", 8)
    return lambda source, output, *flags: cli(
        "embed", source, "--model", model_folder, "--precision=float32", "--output", output, *flags
    )


@pytest.fixture
def interrupted(run, source, monkeypatch):
    """An output whose first two windows are done, with half a row after them."""
    original, calls = LayerwiseRunner.__call__, []

    def stop_at_the_third(self, texts, advance):
        calls.append(len(texts))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return original(self, texts, advance)

    monkeypatch.setattr(LayerwiseRunner, "__call__", stop_at_the_third)
    output = source.with_name("out.npy")
    assert run(source, output)[0] == 130
    assert not output.exists()
    with open(f"{output}.partial", "ab") as file:
        file.write(b"half a row")
    return output, calls


def test_row_i_is_line_i_and_long_lines_are_counted(run, source, tmp_path, expected):
    status, output, errors = run(source, tmp_path / "out.npy")
    assert (status, output) == (0, "")
    assert "1 line(s) were cut to 80 tokens" in errors
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lines.txt", "out.npy"]


@pytest.mark.parametrize("name", ["windows.txt.gz", "lines.jsonl.gz"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_other_inputs_to_lasers_raw_rows(run, tmp_path, expected, name, dtype):
    lines = [json.dumps({"text": x}) if x and "jsonl" in name else x for x in LINES]
    (tmp_path / name).write_bytes(gzip.compress("\r\n".join([*lines, ""]).encode("utf-8-sig")))
    assert run(tmp_path / name, tmp_path / "out.bin", "--dtype", dtype)[0] == 0
    np.testing.assert_allclose(np.fromfile(tmp_path / "out.bin", dtype), expected.flat, atol=1e-3)


def test_a_rerun_does_only_the_rest(run, source, interrupted, expected):
    output, calls = interrupted
    _, _, errors = run(source, output)
    assert calls[3:] == [8, 1]
    assert "Resuming after line 16" in errors
    assert "1 line(s) were cut" in errors
    np.testing.assert_allclose(np.load(output), expected, atol=1e-5)


def test_a_rerun_on_other_text_starts_again(run, source, interrupted, expected):
    source.write_text("".join(line + "\n" for line in LINES[::-1]), "utf-8")
    run(source, interrupted[0])
    np.testing.assert_allclose(np.load(interrupted[0]), expected[::-1], atol=1e-5)


def test_an_empty_file_gives_no_rows(run, tmp_path):
    (tmp_path / "empty.txt").touch()
    run(tmp_path / "empty.txt", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").shape == (0, 16)


def test_from_a_bucket_to_a_bucket(run, source, bucket, expected):
    bucket.put_file(str(source), "gs://text/lines.txt")
    assert run("gs://text/lines.txt", "gs://text/out.npy")[0] == 0
    np.testing.assert_allclose(np.load(bucket.open("gs://text/out.npy")), expected, atol=1e-5)


def test_mistakes_get_one_line_and_no_output(run, source, tmp_path):
    (tmp_path / "latin.txt").write_bytes(b"fine\ncaf\xe9\n")
    for name, output, message in [
        ("latin.txt", "out.npy", "latin.txt, line 2: not UTF-8"),
        ("absent.txt", "out.npy", "no such file"),
        ("lines.txt", "lines.txt", "vectors are written as .npy"),
    ]:
        status, _, errors = run(tmp_path / name, tmp_path / output)
        assert (status, errors.count("\n")) == (1, 1)
        assert message in errors
    assert not list(tmp_path.glob("out*"))


def test_inference_loads_neither_tensorflow_nor_pytorch(model_folder, source, tmp_path):
    for language in ("deu", "eng"):
        (tmp_path / f"tatoeba.deu-eng.{language}").write_text("a\nb\n")
    script = f"""
import sys
from labse_jax.cli.main import main
model = "--model={model_folder.as_posix()}"
assert main(["embed", "{source.as_posix()}", model, "--output={tmp_path.as_posix()}/out.npy"]) == 0
assert main(["eval", "tatoeba", model, "--data={tmp_path.as_posix()}"]) == 0
sys.exit(sorted({{"tensorflow", "seqio", "torch"}} & set(sys.modules)) or 0)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert result.returncode == 0, result.stderr
