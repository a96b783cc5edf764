import os
import re
import subprocess
import sys

import pytest

from labse_jax.cli.main import build_parser
from labse_jax.config.gin_files import load_settings
from scripts import reference
from tests.manual.examples import examples, pages
from tests.manual.stand_ins import lay_out
from tests.samples import ROOT

# Their commands are long checks of their own, on whole data sets.
MEASUREMENTS = ("docs/results.md", "docs/benchmarks.md", "docs/performance.md")
NEEDS_A_CLOUD = r"gs://|gcloud |tpu\.sh|apache-beam\[gcp\]|translate_big"
LOCAL = [
    example
    for example in examples()
    if example.page not in MEASUREMENTS
    and not re.search(rf"{NEEDS_A_CLOUD}|local\.sh test", example.text)
]


def test_the_readme_lists_every_page():
    assert {*pages()[1:]} == {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")}


def test_the_reference_is_what_the_source_gives():
    written = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert written == reference.render(), "run python scripts/reference.py"


def test_every_link_leads_somewhere():
    for page in map(ROOT.joinpath, pages()):
        for name, anchor in re.findall(r"\]\(([^:#)]*)#?([\w-]*)\)", page.read_text("utf-8")):
            text = (page.parent / name if name else page).read_text("utf-8", "replace")
            titles = (re.sub(r"[^\w -]", "", t) for t in re.findall("^#+ (.*)", text, re.M))
            assert anchor in {"", *(t.lower().replace(" ", "-") for t in titles)}, (page, anchor)


def test_every_command_has_real_flags_and_settings():
    commands = [example.arguments for example in examples() if example.arguments]
    assert len(commands) > 40
    for args in (vars(build_parser().parse_args(arguments)) for arguments in commands):
        if (files := args.get("gin_file")) and files != ["mine.gin"]:
            load_settings(files, args["gin_bindings"], {})


@pytest.fixture(scope="module")
def folder(public_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("manual")
    lay_out(path, public_data)
    return path


@pytest.mark.long
@pytest.mark.parametrize("example", LOCAL, ids=lambda one: f"{one.page} {one.text[:40]}")
def test_it_runs_as_written_after_those_before_it(example, folder, request):
    if re.search(r"[ .]plan[ (]", example.text):
        request.getfixturevalue("tpu_compiler")
    environment = os.environ | {
        "PATH": f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}",
        "JAX_NUM_CPU_DEVICES": "1",
    }
    command = ["bash" if example.language == "sh" else sys.executable, "-c", example.text]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    print(result.stderr, result.stdout)
    assert result.returncode == 0 and "Traceback" not in result.stderr
