import json
import shutil

import pytest

from tests.stored.archives import extract


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    """A stored run, and an unfinished one with another rate and other text."""
    extract("format_1", tmp_path)
    monkeypatch.chdir(tmp_path)
    other = shutil.copytree(tmp_path / "run", tmp_path / "_$other^")
    record = json.loads((other / "run.json").read_text())
    record["settings"] |= {"Ranking.learning_rate": 2e-5, "Run.log_every": 7}
    record["inputs"]["en-de text"][0][2] = ["another fingerprint"]
    (other / "run.json").write_text(json.dumps(record))
    (other / "results.json").unlink()


def test_only_what_differs_is_shown_beside_the_results(cli, tmp_path):
    found = json.loads(cli("compare", "run", "_$other^/", "--json")[1])
    assert found["settings"] == {"Ranking.learning_rate": [1e-3, 2e-5]}
    assert found["inputs"] == {"en-de text": ["version 1", "version 2"]}
    assert found["results"].pop("last step") == ["rank 4"] * 2
    rows = json.loads((tmp_path / "run/results.json").read_text())["held_out"]
    assert found["results"] == {f"{row['pair']} accuracy": [row["after"], None] for row in rows}
    assert (tmp_path / "compare.png").read_bytes().startswith(b"\x89PNG")
    status, output, _ = cli("compare", "run", "_$other^", "--plot=curves.svg")
    assert status == 0 and "Ranking.learning_rate" in output and "2e-05" in output
    assert "_$other^" in (tmp_path / "curves.svg").read_text()


def test_a_folder_that_holds_no_run_is_named(cli):
    status, _, errors = cli("compare", "run", "absent")
    assert status == 1 and "absent is not a work directory" in errors
