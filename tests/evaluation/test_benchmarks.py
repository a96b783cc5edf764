import json

import numpy as np
import pytest
import scipy.stats

from labse_jax import UserError
from labse_jax.evaluation import bucc, pairs, sts, tatoeba, tatoeba_groups, un
from labse_jax.formats.reading import Reading


def by_angle(texts):
    """A stand-in encoder: each text begins with its embedding's angle in degrees."""
    angles = np.radians([float(text.split()[0]) for text in texts])
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


def write(folder, files):
    """Writes each file's lines as Windows does, with a byte-order mark and CRLF."""
    for name, lines in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes("".join(f"{line}\r\n" for line in lines).encode("utf-8-sig"))
    return str(folder)


TATOEBA = {
    "v1/tatoeba.deu-eng.deu": [0, 10, 40, 60],
    "v1/tatoeba.deu-eng.eng": [0, 30, 35, 60],
    "v1/tatoeba.fra-eng.fra": [0, 20],
    "v1/tatoeba.fra-eng.eng": [1, 21],
}
BUCC = {
    "de-en.sample.de": ["de-1\t0", "de-2\t50", "de-3\t100", "de-4\t150", "de-5\t0"],
    "de-en.sample.en": ["en-1\t1", "en-2\t52", "en-3\t103", "en-4\t170", "en-5\t-90"],
    "de-en.sample.gold": ["de-5\ten-1", "de-3\ten-3", "de-4\ten-5"],
}
UN = {"UNv1.0.devset.en": [0, 0, 40, 80], "UNv1.0.devset.fr": [20, 1, 70, 70]}
STS = {
    "sts-test.csv": [
        'genre\tfile\t2012\t0\t5\t0 "open quote\t10',
        'genre\tfile\t2012\t1\t3.2\t0 "open quote\t50\ta\tb',
        'genre\tfile\t2012\t2\t4\t0 "open quote\t60',
        'genre\tfile\t2012\t3\t0\t0 "open quote\t170\ta\tb',
    ]
}


def test_tatoeba_scores_both_directions_and_averages_languages(tmp_path):
    report = tatoeba.evaluate(tatoeba.read(write(tmp_path, TATOEBA)), by_angle)
    assert [tuple(row.values()) for row in report.tables["languages"]] == [
        ("deu", 4, 75, 75),
        ("fra", 2, 100, 100),
    ]
    assert report.tables["groups"][0]["xx_to_en"] == 87.5
    assert "overall figure is for 112" in report.notes[0]
    assert list(tatoeba.read(str(tmp_path), ["DE"])) == ["deu"]
    with pytest.raises(UserError, match="no Tatoeba files for 'kab'"):
        tatoeba.read(str(tmp_path), ["kab"])


def test_a_data_folder_may_have_brackets_in_its_name(tmp_path):
    folder = tmp_path / "data [1]"
    folder.mkdir()
    assert list(tatoeba.read(write(folder, TATOEBA))) == ["deu", "fra"]


def test_tatoeba_groups_give_the_figures_that_mteb_published(public_data):
    lines = (public_data / "reference" / "labse_mteb.tsv").read_text("utf-8").splitlines()
    rows = [line.split("\t") for line in lines if line.startswith("Tatoeba")]
    scores = {subset[:3]: 100 * float(value) for _, _, subset, _, value in rows}
    for name, published in {"14": 96.15, "36": 95.22, "82": 87.29, "112": 83.50}.items():
        mean = np.mean([scores[code] for code in tatoeba_groups.GROUPS[name].languages])
        assert mean == pytest.approx(published, abs=0.01)


def test_bucc_takes_the_threshold_with_the_best_f_and_merges_repeated_texts(tmp_path):
    (row,) = bucc.evaluate(bucc.read(write(tmp_path, BUCC)), by_angle).tables["forward"]
    assert [row[key] for key in ("precision", "recall", "f")] == pytest.approx([200 / 3] * 3)
    assert row["threshold"] == pytest.approx(np.cos(np.radians(3)))


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_beats_the_best_one(seed):
    random = np.random.default_rng(seed)
    cosines = random.integers(0, 20, 100) / 20
    correct = random.random(100) < cosines
    every = [200 * correct[cosines >= t].sum() / ((cosines >= t).sum() + 70) for t in cosines]
    assert bucc.best_threshold(cosines, correct, 70)["f"] == pytest.approx(max(every))


def test_un_searches_the_deduplicated_pool_and_takes_any_true_translation(tmp_path, monkeypatch):
    monkeypatch.setattr("labse_jax.evaluation.retrieval._CHUNK", 2)
    report = un.evaluate(un.read(write(tmp_path, UN)), by_angle)
    assert report.tables["sets"] == [
        {"set": "en-fr devset", "pool": 3, "p_at_1": pytest.approx(200 / 3), "paper": 88.3}
    ]
    assert "9.5M" in report.notes[0]


def test_sts_correlates_the_angle_and_knows_no_quoting(tmp_path):
    (row,) = sts.evaluate(sts.read(write(tmp_path, STS)), by_angle).tables["splits"]
    expected = scipy.stats.pearsonr([5, 3.2, 4, 0], [-10, -50, -60, -170]).statistic
    assert (row["pairs"], row["pearson"]) == (4, pytest.approx(100 * expected, abs=1e-3))


@pytest.mark.parametrize(
    ("benchmark", "files", "message"),
    [
        (tatoeba, TATOEBA | {"v1/tatoeba.fra-eng.eng": [1]}, "has 2 and .* has 1"),
        (bucc, BUCC | {"de-en.sample.gold": ["de-9\ten-1"]}, "gold, line 1: no sentence has"),
        (sts, {"sts-dev.csv": [*STS["sts-test.csv"], "a,b,c"]}, "line 5: expected"),
        (sts, {"sts-dev.csv": [*STS["sts-test.csv"], "\t\t\t\t12.2\t\t"]}, "line 5: expected"),
        (un, UN | {"UNv1.0.devset.fr": [1]}, "has 4 and .* has 1"),
    ],
)
def test_a_broken_file_is_named(tmp_path, benchmark, files, message):
    with pytest.raises(UserError, match=message):
        benchmark.evaluate(benchmark.read(write(tmp_path, files)), by_angle)


@pytest.mark.parametrize(
    ("name", "files"), [("tatoeba", TATOEBA), ("bucc", BUCC), ("un", UN), ("sts", STS)]
)
def test_the_command_prints_a_table_or_json_and_draws(cli, model_folder, tmp_path, name, files):
    lettered = {
        file: [str(line).translate(str.maketrans("0167", "abcd")) for line in lines]
        for file, lines in files.items()
    }
    command = ("eval", name, "--model", model_folder, "--data", write(tmp_path, lettered))
    if name == "sts":
        write(tmp_path, {"sts-test.csv": [f"\t\t\t\t{n}\ta\t{'b' * n}" for n in range(1, 4)]})
    status, table, _ = cli(*command, "--plot", tmp_path / "plot.png")
    assert status == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    report = json.loads(cli(*command, "--json")[1])
    for rows in report["tables"].values():
        assert all(f"{row[report['metric']]:.1f}" in table for row in rows)
    assert "paper" in table


def test_own_pairs_accept_any_known_translation_and_list_each_models_errors(tmp_path):
    rows = ["0 a\t1 x", "0 a\t2 y", "30 b\t58 z", "60 c\t61 w", "60 c\t61 w"]
    text = pairs.read(f"en-de={write(tmp_path, {'dev.tsv': rows})}/dev.tsv", Reading())
    mended = {"58 z": "31", "2 y": "50"}
    models = {"old": by_angle, "new": lambda texts: by_angle([mended.get(x, x) for x in texts])}
    report, errors = pairs.evaluate(text, models.items())
    assert "de to en: 4 sentences in a pool of 3" in report.title
    old, new = ([*row.values()] for row in report.tables["models"])
    assert old == ["old", 75, pytest.approx(200 / 3), 1, 0, 0]
    assert new == ["new", 75, 100, 1, 1, 1]
    assert [[*error.values()] for error in errors] == [
        ["old", "58 z", "30 b", "60 c"],
        ["new", "2 y", "0 a", "60 c"],
    ]


def test_eval_pairs_prints_models_side_by_side(cli, model_folder, tmp_path):
    write(tmp_path, {"dev.tsv": ["ab\tcd", "ef\tab \x1b[31m", "cd ef\tef"]})
    flags = "--data", tmp_path / "dev.tsv", "--model", model_folder, "--against", model_folder
    status, output, _ = cli("eval", "pairs", *flags)
    assert status == 0 and "retrieved" in output and "\x1b" not in output
    first, second = json.loads(cli("eval", "pairs", *flags, "--json")[1])["tables"]["models"]
    assert first == second and first["errors"] > 0
