"""The commands on a platform that has no wheel of tensorflow-text, where TensorFlow is left out."""

import json
import subprocess
import sys

import pytest

from tests.samples import cipher_pairs, write_pairs
from tests.stored.archives import extract

_RUN_COMMANDS = """
import contextlib, io, json, sys
sys.modules.update(tensorflow=None, tensorflow_text=None, seqio=None)
from labse_jax.cli.main import main
results = {}
for command in sys.argv[1:]:
    log = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(log):
        results[command] = main(command.split()), log.getvalue()
print(json.dumps(results))
"""
REFUSED = (
    "train --gin_file=cpu_small.gin --pairs=en-de=pairs.tsv --workdir=new",
    "plan --gin_file=paper.gin --tpu=v3-8",
    "vocab learn --pairs=en-de=pairs.tsv --output=new",
    "vocab extend --pairs=en-de=pairs.tsv --model=run --output=new",
    "corpus select en-de=pairs.tsv --trusted=en-de=pairs.tsv --output=new.tsv",
    "corpus stats --pairs=en-de=seqio:my_task",
)
WORKING = (
    "compare run",
    "translate in.txt --model=model --output=translated.txt",
    "vocab stats --pairs=en-de=pairs.tsv --model=run",
    "vocab trim --pairs=en-de=pairs.tsv --model=run --output=trimmed",
    "corpus stats --pairs=en-de=pairs.tsv",
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each command's exit status and standard error, all from one process."""
    folder = tmp_path_factory.mktemp("without_tensorflow")
    extract("format_1", folder)
    extract("translation_1", folder)
    write_pairs(folder / "pairs.tsv", cipher_pairs(20))
    process = subprocess.run(
        [sys.executable, "-c", _RUN_COMMANDS, *REFUSED, *WORKING],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert not (folder / "new").exists() and not (folder / "new.tsv").exists()
    return json.loads(process.stdout)


@pytest.mark.parametrize("command", REFUSED)
def test_a_command_that_needs_tensorflow_says_why_it_cannot_run(results, command):
    status, errors = results[command]
    message = errors.splitlines()[-1]
    assert status == 1
    assert "not installed: tensorflow, tensorflow-text, seqio" in message
    assert "Windows" in message and "embed, mine" in message


@pytest.mark.parametrize("command", WORKING)
def test_the_other_commands_work(results, command):
    status, errors = results[command]
    assert status == 0, errors
