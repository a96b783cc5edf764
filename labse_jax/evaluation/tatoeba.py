"""Tatoeba: find each sentence's English translation among up to 1,000."""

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
    """The pairs of each language, from LASER's files: `tatoeba.deu-eng.deu` and `.eng`."""
    files: dict[str, tuple[str, str]] = {}
    for english in find_files(data, "tatoeba.*-eng.eng*"):
        if match := re.search(r"tatoeba\.(\w+)-eng\.(eng)(\.gz)?$", english):
            other = english[: match.start(2)] + match[1] + (match[3] or "")
            files.setdefault(match[1], (other, english))
    chosen = {code for name in languages for code in _codes_for(name, list(files), data)}
    sets = {}
    for code in sorted(chosen or files):
        lines = read_parallel_lines(*files[code], Reading())
        sets[code] = [(left or "", right or "") for _, left, right in lines if left or right]
        require(sets[code], f"{files[code][0]} is empty")
    require(sets, f"{data} holds no Tatoeba files")
    return sets


def _codes_for(name: str, available: list[str], data: str) -> list[str]:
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
    # One call, because many English sentences recur from one language to the next.
    vectors = encode([text for pairs in sets.values() for pair in pairs for text in pair])
    rows: list[TableRow] = []
    start = 0
    for code, pairs in sets.items():
        own = vectors[start : start + 2 * len(pairs)]
        start += len(own)
        to_english, from_english = retrieval_accuracy(own[0::2], own[1::2])
        rows.append(
            {
                "language": code,
                "pairs": len(pairs),
                "xx_to_en": to_english,
                "en_to_xx": from_english,
            }
        )
    means = [
        _mean_row(name, [row for row in rows if row["language"] in group.languages], group.paper)
        for name, group in groups.GROUPS.items()
        if group.languages <= sets.keys()
    ]
    notes = [groups.NOTES[row["group"]] for row in means if row["group"] in groups.NOTES]
    if sets.keys() != groups.ALL:
        means.append(_mean_row("mean", rows, None))
        notes.append(f"The paper's overall figure is for 112 languages, not {len(sets)}.")
    elif sum(map(len, sets.values())) != _PUBLISHED_PAIRS:
        notes.append(f"These are not the paper's files, which hold {_PUBLISHED_PAIRS:,} pairs.")
    title = "Tatoeba: accuracy of the nearest neighbour by cosine"
    return Report("tatoeba", "xx_to_en", title, {"languages": rows, "groups": means}, notes)


def _mean_row(name: str, rows: list[TableRow], paper: float | None) -> TableRow:
    means = {key: float(np.mean([row[key] for row in rows])) for key in ("xx_to_en", "en_to_xx")}
    return {"group": name, "languages": len(rows), **means, "paper": paper}
