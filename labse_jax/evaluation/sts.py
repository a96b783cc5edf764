"""The STS benchmark: the Pearson correlation of people's ratings with two embeddings' angle."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.errors import UserError, require
from labse_jax.evaluation.report import Encode, Report, TableRow, find_files
from labse_jax.formats.lines import read_lines

_PAPER_SCORES = {"dev": 74.3, "test": 72.8}
_PAPER_PAIRS = {"dev": 1500, "test": 1379}


class RatedPair(NamedTuple):
    """Two English sentences, and how similar people found them."""

    rating: float
    first: str
    second: str


def read(data: str, languages: Sequence[str] = ()) -> dict[str, list[RatedPair]]:
    """Reads one file, or a folder's `sts-dev.csv` and `sts-test.csv`, by the split's name."""
    require(not languages, "the STS benchmark is English only, and takes no --languages")
    is_file = storage.filesystem(data).isfile(data)
    splits = {}
    for path in [data] if is_file else find_files(data, "sts-[dt]e*.csv*"):
        name = os.path.basename(path).split(".")[0].removeprefix("sts-")
        splits[name] = _read_file(path)
    return splits


def _read_file(path: str) -> list[RatedPair]:
    """Reads one split. It is tab-separated despite its name, and has no quoting."""
    pairs = []
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        pair = _parse_line(line)
        if pair is None:
            raise UserError(
                f"{path}, line {number}: expected tab-separated columns, "
                "with a score in the fifth and two sentences after it"
            )
        pairs.append(pair)
    ratings = {pair.rating for pair in pairs}
    require(len(ratings) > 1, f"{path}: a correlation needs different scores")
    return pairs


def _parse_line(line: str) -> RatedPair | None:
    """Returns the pair in columns 5 to 7, if it is valid. Some lines have two more columns."""
    try:
        rating, first, second = line.split("\t")[4:7]
        pair = RatedPair(float(rating), first, second)
    except ValueError:
        return None
    return pair if math.isfinite(pair.rating) and first.strip() and second.strip() else None


def evaluate(splits: dict[str, list[RatedPair]], encode: Encode) -> Report:
    """Correlates each split's ratings with the negative arc cosine of its pairs' embeddings."""
    rows: list[TableRow] = []
    notes = []
    for name, pairs in splits.items():
        texts = [text for pair in pairs for text in (pair.first, pair.second)]
        vectors = encode(texts).astype(np.float64)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        cosines = np.sum(vectors[0::2] * vectors[1::2], axis=1)
        angles = np.arccos(np.clip(cosines, -1, 1))
        pearson = 100 * float(np.corrcoef(-angles, [pair.rating for pair in pairs])[0, 1])
        paper = _PAPER_SCORES.get(name)
        rows.append({"split": name, "pairs": len(pairs), "pearson": pearson, "paper": paper})
        if len(pairs) != _PAPER_PAIRS.get(name):
            notes.append(f"{name} is not the paper's dev (1,500 pairs) or test set (1,379).")
    title = "STS benchmark: Pearson correlation of the negative angle"
    return Report("sts", "pearson", title, {"splits": rows}, notes)
