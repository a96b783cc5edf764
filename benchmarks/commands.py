"""Times each command and Python function, with no flags, beside the fastest peer.

python benchmarks/commands.py DATA [--sizes 10 1000 6000] [--jobs filter align]

The text is WMT news in English and French, and a size counts the lines of both. A command and its
peer each start a new process. A Python function and its peer get a model that has already run.
"""

import argparse
import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from peers import PEERS, convert_for_ctranslate2
from timing import hardware, in_turn, measured, run_command

import labse_jax
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.hardware.processors import resolve_precision
from labse_jax.model_folders import hub

# A student's largest input is this many times LaBSE's.
_STUDENT_FACTOR = 30
_STUDENT_ROWS = 4000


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


class Job(NamedTuple):
    """One row of the table.

    Attributes:
        peer: Its name in `PEERS`. Beside all but CTranslate2, our model is a student.
        command: The arguments, with `{}` for the folder of the text. Empty if there is no command.
        function: The same work in Python.
        allows_int8: Whether the job's `auto` may be int8.
    """

    peer: str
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
    "embed": Job("CTranslate2", _EMBED, _encode),
    "score": Job("CTranslate2", f"score {_PAIRS}", lambda x, m: labse_jax.score(x.pairs(), m)),
    "search": Job("CTranslate2", "", lambda x, m: labse_jax.search(*x, model=m)),
    "mine": Job("CTranslate2", f"mine {_SIDES}", lambda x, m: labse_jax.mine(*x, m), True),
    "filter": Job("CTranslate2", f"filter {_PAIRS}", _judge, True),
    "align": Job("CTranslate2", f"align {_SIDES}", lambda x, m: labse_jax.align(*x, m), True),
    "student-embed": Job("model2vec", _EMBED, _encode),
    "student-filter": Job("OpusFilter", f"filter {_PAIRS}", _judge),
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


def _cell(ours: Callable[[], object], peer: Callable[[], object], lines: int, rounds: int) -> str:
    """Times both in turn, and formats the median ratio of their speeds, and our lines a second."""
    seconds = in_turn({"ours": ours, "peer": peer}, rounds)
    ratio = np.median(seconds["peer"] / seconds["ours"])
    return f"{ratio:.2f} ({lines / np.median(seconds['ours']):,.1f}/s)"


def time_job(
    name: str, model: str, peer_model: str, args: argparse.Namespace, scratch: str
) -> Iterator[dict[str, str]]:
    """Yields a row for the job's command, if it has one, and a row for its function."""
    job, sizes = JOBS[name], list(args.sizes)
    if job.peer != "CTranslate2":
        sizes[-1] *= _STUDENT_FACTOR
    flags = [part.replace("{}", scratch) for part in job.command.split()]
    command = functools.partial(run_command, *flags, "--model", model, quiet=True)
    peer_program = [sys.executable, Path(__file__).with_name("peers.py"), job.peer, peer_model]
    peer_command = functools.partial(measured, [*peer_program, f"{scratch}/both"])
    encoder = labse_jax.SentenceEncoder(model, precision=resolve_precision("auto", job.allows_int8))
    peer = PEERS[job.peer](peer_model)
    rows = {way: {"job": name, "as": way, "peer": job.peer} for way in ("command", "function")}
    for number, (title, size) in enumerate(zip(args.sizes, sizes, strict=True)):
        text = news(args.data, size)
        text.write(scratch)
        function = functools.partial(job.function, text, encoder)
        peer_function = functools.partial(peer, text.english + text.french)
        is_largest = number == len(sizes) - 1
        rounds, column = (1, "large") if is_largest else (args.rounds, f"{title:,} lines")
        if not is_largest:
            function()  # Fills the compilation cache.
        rows["function"][column] = _cell(function, peer_function, size, rounds)
        if job.command:
            rows["command"][column] = _cell(command, peer_command, size, rounds)
    if job.command:
        yield rows["command"]
    yield rows["function"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1000, 6000])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=3, help="the largest size has only one")
    parser.add_argument("--student", help="by default, one is made")
    parser.add_argument(
        "--converted", help="LaBSE in CTranslate2's format, which takes PyTorch to make"
    )
    args = parser.parse_args()
    labse, rows = str(hub.locate(hub.DEFAULT_MODEL)), []
    with tempfile.TemporaryDirectory() as scratch:
        peers = {JOBS[name].peer for name in args.jobs}
        if "CTranslate2" in peers:
            converted = args.converted or convert_for_ctranslate2(
                labse, f"{scratch}/converted", "int8"
            )
        if peers != {"CTranslate2"}:
            student = args.student or make_student(args.data, scratch)
        for name in args.jobs:
            models = (labse, converted) if JOBS[name].peer == "CTranslate2" else (student, student)
            for row in time_job(name, *models, args, scratch):
                print(*row.values(), sep="; ", file=sys.stderr, flush=True)
                rows.append(row)
    print(f"{hardware()}; JAX {jax.__version__}\nOur speed over the peer's\n{plain_table(rows)}")


if __name__ == "__main__":
    main()
