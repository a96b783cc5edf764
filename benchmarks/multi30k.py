"""Reads Multi30k's files, and writes the text files that benchmarks build."""

from collections.abc import Iterable
from pathlib import Path

from labse_jax.formats.lines import read_lines


def path_of(data: Path, name: str) -> Path:
    """Finds the first file under `data` whose name begins with `name`, such as `train.de`."""
    paths = sorted(data.rglob(f"{name}*"))
    if not paths:
        raise SystemExit(f"{data} holds no {name}")
    return paths[0]


def lines_of(data: Path, name: str) -> list[str]:
    """Reads that file's lines, with whitespace normalised: one German line holds a tab."""
    return [" ".join(line.split()) for line in read_lines(str(path_of(data, name)))]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Writes lines as UTF-8, and makes the file's folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
