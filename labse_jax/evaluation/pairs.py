"""Retrieval within the user's own parallel text, for one model or several."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.search import best_matches
from labse_jax.errors import require
from labse_jax.evaluation.report import Encode, Report, TableRow
from labse_jax.evaluation.retrieval import distinct_sides, embed_to_disk, is_translation
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.languages import UNKNOWN

_ENOUGH_PAIRS = 100


class ParallelText(NamedTuple):
    """The `queries` look for their translations in the `pool`, which is English if a side is."""

    direction: str
    queries: list[str]
    pool: list[str]
    pairs: np.ndarray


def read(data: str, reading: Reading) -> ParallelText:
    source = parse_source(data, 2)
    order = 1 if source.languages[1] == "en" else -1
    queries, pool, pairs = distinct_sides(row[::order] for row in read_source(source, reading))
    require(queries[1:] and pool[1:], f"{data}: retrieval needs two different pairs at least")
    names = ("first side", "second side") if UNKNOWN in source.languages else source.languages
    return ParallelText(" to ".join(names[::order]), queries, pool, pairs)


def evaluate(
    text: ParallelText, models: Iterable[tuple[str, Encode]]
) -> tuple[Report, list[TableRow]]:
    """Also gives every wrong look-up, model by model."""
    direction, queries, pool, pairs = text
    expected = dict(pairs[::-1].tolist())
    rows: list[TableRow] = []
    errors: list[TableRow] = []
    verdicts = []
    for name, encode in models:
        forward, backward = best_matches(
            embed_to_disk(queries, encode), embed_to_disk(pool, encode)
        )
        verdicts.append(right := is_translation(forward.nearest, pairs))
        rows.append(
            {
                "model": name,
                "accuracy": 100 * float(right.mean()),
                "backward": 100 * float(is_translation(backward.nearest, pairs[:, ::-1]).mean()),
                "errors": int((~right).sum()),
            }
        )
        errors += [
            {
                "model": name,
                "query": queries[at],
                "expected": pool[expected[at]],
                "retrieved": pool[forward.nearest[at]],
            }
            for at in np.flatnonzero(~right).tolist()
        ]
    notes = []
    if len(rows) > 1:
        for row, right in zip(rows, verdicts, strict=True):
            row["only_it_right"] = int((right & ~verdicts[0]).sum())
            row["only_it_wrong"] = int((~right & verdicts[0]).sum())
        notes.append("The last two columns compare each model with the first.")
    if len(pool) < _ENOUGH_PAIRS:
        notes.append(f"A pool of {len(pool)} is too small to tell models apart.")
    title = f"Accuracy (%), {direction}: {len(queries):,} sentences in a pool of {len(pool):,}"
    return Report("pairs", "accuracy", title, {"models": rows}, notes), errors
