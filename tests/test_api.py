"""Each function beside its command."""

import dataclasses
import inspect
import pickle
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow
import pytest

import labse_jax
from labse_jax import SentenceEncoder, UserError, api
from labse_jax.hardware import processors
from labse_jax.jobs.alignment.options import AlignSettings
from labse_jax.jobs.commands import COMMANDS
from labse_jax.jobs.filtering.options import FilterSettings
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.scoring.options import ScoreSettings
from tests.samples import cipher_pairs, write_pairs

PAIRS = cipher_pairs(30)
SOURCES, TARGETS = (list(side) for side in zip(*PAIRS, strict=True))


@pytest.fixture
def written(cli, model_folder, tmp_path, monkeypatch):
    """The cells of the file `out` after a command."""
    monkeypatch.chdir(tmp_path)
    write_pairs(Path("pairs.tsv"), PAIRS)
    for name, texts in {"a": SOURCES, "b": TARGETS}.items():
        write_pairs(Path(name), [[text] for text in texts])

    def run(name, *arguments):
        status, _, errors = cli(name, f"--model={model_folder}", "--output=out", *arguments)
        assert status == 0, errors
        return [line.split("\t") for line in Path("out").read_text().splitlines()]

    return run


def scores_of(rows):
    return pytest.approx([float(row[0]) for row in rows], abs=2e-6)


@pytest.mark.parametrize("margin", ["absolute", "ratio"])
def test_score(written, model_folder, margin):
    found = labse_jax.score(iter(PAIRS), model_folder, margin=margin)
    assert found == scores_of(written("score", "pairs.tsv", f"--margin={margin}"))


def test_mine(written, model_folder):
    model = SentenceEncoder(model_folder, precision="float32")
    found = labse_jax.mine(SOURCES, iter(TARGETS), model, threshold=-1)
    rows = written("mine", "a", "b", "--threshold=-1", "--precision=float32")
    assert [[SOURCES[x.source], TARGETS[x.target]] for x in found] == [row[1:] for row in rows]
    assert found and [match.score for match in found] == scores_of(rows)


@pytest.mark.parametrize("is_fast", [True, False])
def test_auto_is_int8_only_where_that_is_fast_and_the_job_only_decides(
    model_folder, monkeypatch, is_fast
):
    monkeypatch.setattr(processors, "_has_fast_int8", lambda: is_fast)
    kinds = MineSettings, FilterSettings, AlignSettings, ScoreSettings
    found = [kind(model=model_folder).embedder().precision == "int8" for kind in kinds]
    assert found == [is_fast, is_fast, is_fast, False]


def test_align(written, model_folder):
    found, rows = labse_jax.align(SOURCES, TARGETS, model_folder), written("align", "a", "b")
    texts = [
        [" ".join(SOURCES[i] for i in x.source), " ".join(TARGETS[i] for i in x.target)]
        for x in found
    ]
    assert texts == [row[1:] for row in rows] and [x.score for x in found] == scores_of(rows)


def test_judge(written, model_folder):
    found = labse_jax.judge([*PAIRS, PAIRS[0]], model=model_folder)
    rows = written("filter", "pairs.tsv", "--output=kept", "--scores=out")
    assert [x.reason for x in found] == [*(reason for _, reason in rows), "duplicate"]
    assert [x.score for x in found[:-1]] == scores_of(rows)
    assert sum(x.keep for x in found) == len(Path("kept").read_text().splitlines())


def test_jobs_write_the_same_file_and_print_nothing(written, model_folder, capsys):
    rows = written("score", "pairs.tsv", "--top_fraction=0.5")
    result = labse_jax.jobs.score(
        "pairs.tsv", output=Path("2"), model=model_folder, top_fraction=0.5
    )
    assert Path("2").read_text() == Path("out").read_text() and result.rows == len(rows) == 15
    assert tuple(capsys.readouterr()) == ("", "")


def test_evaluate(cli, model_folder, tmp_path):
    for code, texts in {"deu": SOURCES, "eng": SOURCES[:20] + TARGETS[20:]}.items():
        write_pairs(tmp_path / f"tatoeba.deu-eng.{code}", [[text] for text in texts])
    _, printed, _ = cli("eval", "tatoeba", "--data", tmp_path, "--model", model_folder)
    assert "deu" in printed
    assert f"{labse_jax.evaluate('tatoeba', tmp_path, model_folder)}\n" == printed


@pytest.mark.peers
def test_pandas_columns_are_counted_by_position_and_may_have_holes(model_folder):
    import pandas

    frame = pandas.DataFrame([*PAIRS[:2], ("abc", None)], index=[7, 3, 5])
    expected = [*labse_jax.score(PAIRS[:2], model_folder), -1]
    np.testing.assert_allclose(labse_jax.score(frame, model_folder), expected, atol=1e-6)
    found = labse_jax.mine(frame[1], frame[1][::-1], model_folder, margin="absolute")
    assert {match[1:] for match in found} == {(0, 2), (1, 1)}


@pytest.mark.peers
def test_encode_takes_a_frames_column_and_its_holes(model_folder):
    import pandas

    encoder = SentenceEncoder(model_folder)
    frame = pandas.DataFrame({"words": [SOURCES[0], None, SOURCES[1]], "number": [1, 2, 3]})
    expected = encoder.encode([SOURCES[0], "", SOURCES[1]])
    for given in (frame[["words"]], frame["words"], frame.rename(columns={"number": "n"})):
        np.testing.assert_array_equal(encoder.encode(given), expected)
    assert encoder.similarity(frame[["words"]], pandas.Series(list(expected))).shape == (3, 3)
    with pytest.raises(UserError, match="pass only those with the text"):
        encoder.encode(pandas.DataFrame(PAIRS, columns=["left", "right"]))


def test_the_rows_of_a_hugging_face_dataset_are_pairs(model_folder):
    rows = [{"id": n, "translation": {"de": de, "en": en}} for n, (en, de) in enumerate(PAIRS)]
    expected = labse_jax.judge(PAIRS, ("en", "de"), model_folder)
    for given in (rows, [row["translation"] for row in rows], pyarrow.Table.from_pylist(rows)):
        assert labse_jax.judge(given, ("en", "de"), model_folder) == expected
    scores = labse_jax.score(PAIRS, model_folder)
    np.testing.assert_allclose(labse_jax.score(rows, model_folder), scores, atol=0.01)


def test_mine_flags_copies(model_folder):
    options = {"copies": "flag", "margin": "absolute", "threshold": -1}
    found = labse_jax.mine(SOURCES[:2], [TARGETS[0], SOURCES[1]], model_folder, **options)
    assert [match[1:] for match in found] == [(1, 1, True), (0, 0, False)]


def test_align_splits_paragraphs_and_its_links_are_whole_values(model_folder):
    paragraphs = ["", "Abc def. Gha bcd."]
    links = labse_jax.align(paragraphs, paragraphs, model_folder, split=True)
    assert [(x.source, x.source_text) for x in links] == [((1,), "Abc def."), ((1,), "Gha bcd.")]
    assert pickle.loads(pickle.dumps(links)) == links and 0 < links[0]._asdict()["confidence"] <= 1


@pytest.mark.parametrize(
    ("pairs", "options", "cause"),
    [
        ("pairs.tsv", {}, "labse_jax.jobs takes files"),
        ([("a", 3)], {}, r"pairs\[0\]\[1\] is int"),
        ([("a", "b\ud83d")], {}, r"pairs\[0\]\[1\] holds the lone surrogate"),
        ([("a", "b", "c")], {}, "3 text"),
        (PAIRS, {"margin": "wide"}, "margin"),
    ],
)
def test_mistakes_are_user_errors(model_folder, pairs, options, cause):
    with pytest.raises(UserError, match=cause):
        labse_jax.score(pairs, model_folder, **options)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (labse_jax.score, api.ScoreSettings),
        (labse_jax.judge, api.FilterSettings),
        (labse_jax.mine, api.MineSettings),
        (labse_jax.align, api.AlignSettings),
        (labse_jax.train, COMMANDS["train"].options),
        (labse_jax.evaluate, COMMANDS["eval"].options),
    ],
)
def test_a_function_has_its_commands_flags_and_defaults_and_documents_them(function, options):
    parameters = inspect.signature(function).parameters
    for field in dataclasses.fields(options):
        default = parameters[field.name].default
        assert field.default == (dataclasses.MISSING if default is inspect._empty else default)
    described = re.findall(r"^ {8}([\w, ]+):", function.__doc__.partition("Returns:")[0], re.M)
    assert {name for line in described for name in line.split(", ")} == set(parameters)


def test_help_shows_the_functions_and_their_keywords():
    assert {"score", "judge", "mine", "align", "train", "evaluate", "jobs"} <= {*dir(labse_jax)}
    assert "corpus_clean" in dir(labse_jax.jobs)
    assert "top_fraction" in pydoc.render_doc(labse_jax.jobs.score)


def test_scoring_is_quiet_and_loads_no_tensorflow(model_folder):
    program = f"""import sys, labse_jax
labse_jax.judge([("abc", "pqr")], model={str(model_folder)!r})
assert not {{"tensorflow", "torch", "orbax"}} & set(sys.modules)"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
