"""Even a model with random weights matches a text with itself, at any layer."""

from pathlib import Path

import numpy as np
import pytest

import labse_jax
from labse_jax.bitext import early_exit_mining
from labse_jax.jobs.mining import early_exit
from labse_jax.model_folders.writer import save_model
from labse_jax.models.config import Normalize
from tests.samples import tiny_model

UNREADABLE = [f"Привет {'я' * length}" for length in range(1, 451)]


def random_lines(seed, count=450, words=8):
    random = np.random.default_rng(seed)
    letters = random.choice([*"abcdefghijklmnopqrstuvwxyz"], (count, words, 3))
    return [" ".join(map("".join, line)) for line in letters]


@pytest.fixture(scope="module")
def deep_model(tmp_path_factory):
    model = tiny_model(layers=4, width=64, head=(Normalize(),))
    for layer in range(4):
        # Large weights would drive all sentences to one vector.
        weights = model.params["encoder"]["body"][f"layer_{layer}"]
        for name in ("qkv", "attention_out", "expand", "contract"):
            weights[name]["kernel"] *= 0.5
    folder = tmp_path_factory.mktemp("deep") / "model"
    save_model(model, str(folder))
    return f"--model={folder}"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    limits = {"_EXIT_LAYER": 2, "_MIN_LAYERS": 4, "_MIN_WIDTH": 64, "_SENTENCES_AT_ONCE": 256}
    for name, value in limits.items():
        monkeypatch.setattr(early_exit, name, value)


@pytest.fixture
def stopped(monkeypatch):
    """For each run that used early exit, the number of sentences that were not finished."""
    counts, run = [], early_exit_mining.EarlyExitMiner.run

    def recording(self):
        neighbours = run(self)
        counts.append(int((~np.concatenate(self._search.is_finished)).sum()))
        return neighbours

    monkeypatch.setattr(early_exit_mining.EarlyExitMiner, "run", recording)
    return counts


def test_sure_pairs_stop_and_the_result_says_so(command, write, deep_model, stopped):
    lines = random_lines(0)
    _, facts, _ = command("mine", write("a", lines), write("b", lines[::-1]), deep_model)
    pairs = [row.split("\t")[1:] for row in Path("out.tsv").read_text("utf-8").splitlines()]
    assert len(pairs) > 400 and all(source == target for source, target in pairs)
    assert stopped[0] > 200 and f" {stopped[0]}\n" in facts and "estimated" in facts
    assert not Path("out.tsv.work").exists()


@pytest.mark.parametrize("saved_bytes", [0, 1 << 20, 1 << 30])
def test_going_on_gives_the_full_depths_scores_with_or_without_saved_states(
    rows, write, deep_model, stopped, monkeypatch, saved_bytes
):
    monkeypatch.setattr(early_exit, "_SAVED_BYTES", saved_bytes)
    lines = random_lines(0)
    arguments = "mine", write("a", lines), write("b", lines[:80] + random_lines(1)), deep_model
    early, full = (
        {row[1]: row[0] for row in rows(*arguments, *flags) if row[1] == row[2]}
        for flags in ([], ["--full_depth"])
    )
    assert stopped == [0]
    assert len(full) > 40 and early == pytest.approx(full, abs=1e-3)


def test_saved_states_stay_in_their_room_and_serve_a_rerun(command, write, deep_model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(early_exit, "_SAVED_BYTES", 1 << 20)
    lines = random_lines(0)
    arguments = "mine", write("a", lines), write("b", lines[::-1]), deep_model
    command(*arguments)
    whole = Path("out.tsv").read_bytes()
    Path("out.tsv").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(early_exit._UpperLayers, "run", interrupt)
        assert command(*arguments)[0] != 0
    vectors = 2 * len(lines) * 64 * 4
    sizes = [path.stat().st_size for path in Path("out.tsv.work/states").iterdir()]
    assert 0.9 < (sum(sizes) - vectors) / (1 << 20) < 1.02
    assert "lower layers: reusing 4 of 4" in command(*arguments)[2]
    assert Path("out.tsv").read_bytes() == whole


def test_the_function_and_a_bucket_give_the_commands_pairs(
    rows, command, write, deep_model, stopped, bucket
):
    lines = random_lines(0)
    written = rows("mine", write("a", lines), write("b", lines[::-1]), deep_model)
    matches = labse_jax.mine(lines, lines[::-1], deep_model.partition("=")[2], precision="float32")
    assert [lines[match.source] for match in matches] == [row[1] for row in written]
    command("mine", "a", "b", deep_model, "--output=gs://bucket/out.tsv")
    assert bucket.cat_file("gs://bucket/out.tsv") == Path("out.tsv").read_bytes()
    assert len(stopped) == 3


@pytest.mark.parametrize(
    "flag",
    [
        "--full_depth",
        "--threshold=0.1",
        "--target_precision=0.9",
        "--margin=ratio",
        "--retrieval=fwd",
        "--workdir=w",
    ],
)
def test_flags_that_need_exact_vectors_get_them(rows, write, deep_model, stopped, flag):
    rows("mine", write("a", random_lines(0)), write("b", random_lines(0)), deep_model, flag)
    assert not stopped


@pytest.mark.parametrize("lines", [random_lines(0, count=300), random_lines(0, words=3)])
def test_few_or_short_sentences_run_at_full_depth(rows, write, deep_model, stopped, lines):
    assert rows("mine", write("a", lines), write("b", lines), deep_model)
    assert not stopped


@pytest.mark.parametrize("readable", [0, 450])
def test_unreadable_lines_are_counted_once_and_never_written(command, write, deep_model, readable):
    lines = random_lines(0, words=20)
    sides = write("a", lines + UNREADABLE[:5]), write("b", lines[:readable] + UNREADABLE)
    status, _, errors = command("mine", *sides, deep_model)
    assert status == 0 and "lower layers" in errors
    counts = [int(line.split()[0]) for line in errors.splitlines() if "does not know" in line]
    assert sum(counts) == 455
    assert "Привет" not in Path("out.tsv").read_text("utf-8")
