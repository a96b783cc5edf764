"""Tatoeba: the accuracy of retrieving each sentence's English translation among up to 1,000."""

import re
from collections.abc import Sequence

import numpy as np

from labse_jax.errors import require
from labse_jax.evaluation import tatoeba_groups as groups
from labse_jax.evaluation.report import Encode, Report, TableRow, find_files
from labse_jax.evaluation.retrieval import retrieval_accuracy
from labse_jax.formats.lines import read_parallel_lines
from labse_jax.formats.reading import Reading
from labse_jax.languages import language_or_none

_PUBLISHED_PAIRS = 88_877


def read(data: str, languages: Sequence[str] = ()) -> dict[str, list[tuple[str, str]]]:
    """Reads LASER's files, such as `tatoeba.deu-eng.deu` and `tatoeba.deu-eng.eng`.

    Args:
        data: The folder.
        languages: Language codes, or the names of the paper's groups. The default is all.

    Returns:
        By Tatoeba's language code, the pairs of a sentence and its English translation.
    """
    files = _find_parallel_files(data)
    chosen = {code for name in languages for code in _resolve_language(name, list(files), data)}
    sets = {}
    for code in sorted(chosen or files):
        other_path, english_path = files[code]
        lines = read_parallel_lines(other_path, english_path, Reading())
        sets[code] = [
            (other or "", english or "") for _, other, english in lines if other or english
        ]
        require(sets[code], f"{other_path} is empty")
    require(sets, f"{data} holds no Tatoeba files")
    return sets


def _find_parallel_files(data: str) -> dict[str, tuple[str, str]]:
    """Returns, by language code, the path of that language's file and that of the English one."""
    files: dict[str, tuple[str, str]] = {}
    for english_path in find_files(data, "tatoeba.*-eng.eng*"):
        match = re.search(r"tatoeba\.(\w+)-eng\.(eng)(\.gz)?$", english_path)
        if match:
            code, _, compression = match.groups("")
            other_path = english_path[: match.start(2)] + code + compression
            files.setdefault(code, (other_path, english_path))
    return files


def _resolve_language(name: str, available: list[str], data: str) -> list[str]:
    """Returns those of Tatoeba's `available` codes that a group's name or any code stands for."""
    if name in groups.GROUPS:
        codes = [code for code in available if code in groups.GROUPS[name].languages]
    elif name.lower() in available:
        codes = [name.lower()]
    else:
        language = language_or_none(name)
        codes = [code for code in available if language and language_or_none(code) == language]
    require(codes, f"{data} has no Tatoeba files for {name!r}")
    return codes


def evaluate(sets: dict[str, list[tuple[str, str]]], encode: Encode) -> Report:
    """Reports each language's retrieval accuracy, and the mean of each group that is complete."""
    rows = _language_rows(sets, encode)
    means = []
    notes = []
    for name, group in groups.GROUPS.items():
        if group.languages <= sets.keys():
            members = [row for row in rows if row["language"] in group.languages]
            means.append(_mean_row(name, members, group.paper))
            if name in groups.NOTES:
                notes.append(groups.NOTES[name])
    if sets.keys() != groups.ALL:
        means.append(_mean_row("mean", rows, None))
        notes.append(f"The paper's overall figure is for 112 languages, not {len(sets)}.")
    elif sum(map(len, sets.values())) != _PUBLISHED_PAIRS:
        notes.append(f"These are not the paper's files, which hold {_PUBLISHED_PAIRS:,} pairs.")
    title = "Tatoeba: accuracy of the nearest neighbour by cosine"
    return Report("tatoeba", "xx_to_en", title, {"languages": rows, "groups": means}, notes)


def _language_rows(sets: dict[str, list[tuple[str, str]]], encode: Encode) -> list[TableRow]:
    """Computes each language's accuracy into English and out of it."""
    # One call, because many English sentences recur from one language to the next.
    vectors = encode([text for pairs in sets.values() for pair in pairs for text in pair])
    rows: list[TableRow] = []
    start = 0
    for code, pairs in sets.items():
        stop = start + 2 * len(pairs)
        other, english = vectors[start:stop:2], vectors[start + 1 : stop : 2]
        to_english, from_english = retrieval_accuracy(other, english)
        rows.append(
            {
                "language": code,
                "pairs": len(pairs),
                "xx_to_en": to_english,
                "en_to_xx": from_english,
            }
        )
        start = stop
    return rows


def _mean_row(name: str, rows: list[TableRow], paper: float | None) -> TableRow:
    """Macro-averages some languages' rows."""
    means = {key: float(np.mean([row[key] for row in rows])) for key in ("xx_to_en", "en_to_xx")}
    return {"group": name, "languages": len(rows), **means, "paper": paper}
