"""Times each command and Python function, with no flags, beside the fastest peers.

python benchmarks/commands.py DATA [--large 4000] [--jobs filter align]

The text is WMT news in English and French, and a size counts the lines of both. A command and its
peers each start a new process. A Python function and its peers get a model that has already run.
"""

import argparse
import functools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from peers import PEERS, convert_for_ctranslate2, convert_to_onnx, quantize_for_openvino
from timing import hardware, in_turn, measured, run_command

import labse_jax
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.hardware.processors import resolve_precision
from labse_jax.model_folders import hub

# A student's largest input is this many times LaBSE's.
_STUDENT_FACTOR = 30
_STUDENT_ROWS = 4000
_SIZES, _ROUNDS = {"10 lines": 10, "1,000 lines": 1000}, (3, 2, 1)
# A first, untimed run on so many lines compiles most shapes, and keeps them for the commands.
_WARM_UP_LINES = 200
# OpenVINO is the faster, but has to be calibrated, here on so many lines.
_LABSE_PEERS, _CALIBRATION_LINES = ("CTranslate2", "OpenVINO"), 128


class Text(NamedTuple):
    """Parallel lines."""

    english: list[str]
    french: list[str]

    def pairs(self) -> list[tuple[str, str]]:
        return list(zip(*self, strict=True))

    def write(self, folder: str) -> None:
        """Writes the files `en` and `fr`, and `both`."""
        files = {"en": self.english, "fr": self.french, "both": self.english + self.french}
        for name, lines in files.items():
            Path(folder, name).write_text("\n".join(lines), "utf-8")


# For each name and way of running it, the call that does the work.
Runs = dict[tuple[str, str], Callable[[Text], object]]


class Job(NamedTuple):
    """One row of the table.

    Attributes:
        peers: Their names in `PEERS`. Beside all but LaBSE's peers, our model is a student.
        command: The arguments, with `{}` for the folder of the text. Empty if there is no command.
        function: The same work in Python.
        allows_int8: Whether the job's `auto` may be int8.
    """

    peers: tuple[str, ...]
    command: str
    function: Callable[[Text, labse_jax.SentenceEncoder], object]
    allows_int8: bool = False


def _encode(text: Text, model: labse_jax.SentenceEncoder) -> object:
    return model.encode(text.english + text.french)


def _judge(text: Text, model: labse_jax.SentenceEncoder) -> object:
    return list(labse_jax.judge(text.pairs(), ("en", "fr"), model))


_EMBED = "embed {}/both --output {}/out.npy"
_PAIRS, _SIDES = "en-fr={}/en,{}/fr --output {}/out.tsv", "en={}/en fr={}/fr --output {}/out.tsv"
JOBS = {
    "embed": Job(_LABSE_PEERS, _EMBED, _encode),
    "score": Job(_LABSE_PEERS, f"score {_PAIRS}", lambda x, m: labse_jax.score(x.pairs(), m)),
    "search": Job(_LABSE_PEERS, "", lambda x, m: labse_jax.search(*x, model=m)),
    "mine": Job(_LABSE_PEERS, f"mine {_SIDES}", lambda x, m: labse_jax.mine(*x, m), True),
    "filter": Job(_LABSE_PEERS, f"filter {_PAIRS}", _judge, True),
    "align": Job(_LABSE_PEERS, f"align {_SIDES}", lambda x, m: labse_jax.align(*x, m), True),
    "student-embed": Job(("model2vec",), _EMBED, _encode),
    "student-filter": Job(("OpusFilter",), f"filter {_PAIRS}", _judge),
}


def news(data: Path, lines: int) -> Text:
    """Takes rows in their order. Past the file's end they come again, with a number added."""
    rows = [x.split("\t") for x in read_lines(str(data / "wmt-news-train/eng-fra.tsv.gz"))]
    text = Text([], [])
    for index in range(lines // 2):
        repeat, row = divmod(index, len(rows))
        for side, line in zip(text, rows[row], strict=True):
            side.append(f"{line} ({repeat})" if repeat else line)
    return text


def make_student(data: Path, scratch: str) -> str:
    """Has `filter --screen auto` make a student, and returns its folder."""
    pairs = news(data, 2 * _STUDENT_ROWS).pairs()
    labse_jax.judge(pairs, screen="auto", screen_share=0.01, workdir=f"{scratch}/work")
    return str(next(Path(scratch, "work/students").iterdir()))


def convert_labse(labse: str, data: Path, converted: Path) -> dict[str, str]:
    """Returns each peer's folder of LaBSE in int8, and writes those that are missing."""
    folders = {peer: str(converted / peer) for peer in _LABSE_PEERS}
    if not Path(folders["CTranslate2"]).exists():
        convert_for_ctranslate2(labse, folders["CTranslate2"], "int8")
    if not Path(folders["OpenVINO"]).exists():
        english, french = news(data, _CALIBRATION_LINES)
        quantize_for_openvino(convert_to_onnx(labse, folders["OpenVINO"]), english + french)
    return folders


def _peer_runs(peer: str, folder: str, scratch: str) -> Runs:
    """Prepares a peer as a command, which finds the text in `scratch`, and as a function."""
    program = [sys.executable, Path(__file__).with_name("peers.py"), peer, folder]
    loaded = PEERS[peer](folder)
    return {
        (peer, "command"): lambda _: measured([*program, f"{scratch}/both"]),
        (peer, "function"): lambda text: loaded(text.english + text.french),
    }


def _our_runs(jobs: list[str], model: str, scratch: str) -> Runs:
    """Does as `_peer_runs` for our jobs."""
    runs: Runs = {}
    load = functools.cache(lambda dtype: labse_jax.SentenceEncoder(model, precision=dtype))
    for name in jobs:
        job = JOBS[name]
        if job.command:
            flags = [x.replace("{}", scratch) for x in job.command.split()] + ["--model", model]
            runs[name, "command"] = lambda _, flags=flags: run_command(*flags, quiet=True)
        encoder = load(resolve_precision("auto", job.allows_int8))
        runs[name, "function"] = lambda text, job=job, encoder=encoder: job.function(text, encoder)
    return runs


def compare(
    model: str, peers: dict[str, str], args: argparse.Namespace, scratch: str
) -> list[dict[str, str]]:
    """Times our jobs and their peers in turn, each with the folder of its model.

    Returns:
        Rows in which a cell is our speed over each peer's, and our lines a second.
    """
    jobs = [name for name in args.jobs if JOBS[name].peers == tuple(peers)]
    runs = _our_runs(jobs, model, scratch)
    rows = {key: {"job": key[0], "as": key[1], "peers": " / ".join(peers)} for key in runs}
    for peer, folder in peers.items():
        runs |= _peer_runs(peer, folder, scratch)
    for lines in (_WARM_UP_LINES, _SIZES["10 lines"]):
        for (_, way), run in runs.items():
            if way == "function":
                run(news(args.data, lines))
    large = args.large if tuple(peers) == _LABSE_PEERS else args.large * _STUDENT_FACTOR
    for (column, lines), rounds in zip((_SIZES | {"large": large}).items(), _ROUNDS, strict=True):
        text = news(args.data, lines)
        text.write(scratch)
        seconds = in_turn({key: functools.partial(run, text) for key, run in runs.items()}, rounds)
        for (name, way), row in rows.items():
            ours = seconds[name, way]
            ratios = " / ".join(f"{np.median(seconds[peer, way] / ours):.2f}" for peer in peers)
            row[column] = f"{ratios} ({lines / np.median(ours):,.0f}/s)"
        print(plain_table(list(rows.values())), file=sys.stderr, flush=True)
    return list(rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--large", type=int, default=4000, help="the lines of the large input")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--student", help="by default, one is made")
    parser.add_argument(
        "--converted", type=Path, help="keeps LaBSE in the peers' formats, which take PyTorch"
    )
    args = parser.parse_args()
    labse, rows = str(hub.locate(hub.DEFAULT_MODEL)), []
    with tempfile.TemporaryDirectory() as scratch:
        for peers in dict.fromkeys(JOBS[name].peers for name in args.jobs):
            if peers == _LABSE_PEERS:
                folders = convert_labse(labse, args.data, args.converted or Path(scratch))
                rows += compare(labse, folders, args, scratch)
            else:
                args.student = args.student or make_student(args.data, scratch)
                rows += compare(args.student, dict.fromkeys(peers, args.student), args, scratch)
    print(f"{hardware()}; JAX {jax.__version__}\nOur speed over the peers'\n{plain_table(rows)}")


if __name__ == "__main__":
    main()
