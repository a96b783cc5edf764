"""Translation retrieval within the user's own parallel text, for one model or several."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.search import best_matches
from labse_jax.errors import require
from labse_jax.evaluation.report import Encode, Report, TableRow
from labse_jax.evaluation.retrieval import RetrievalTask, embed_to_disk, is_translation
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.languages import UNKNOWN

# A smaller pool gets a warning. Set by judgement.
_MIN_USEFUL_POOL = 100


class ParallelText(NamedTuple):
    """A retrieval task, with its direction in words, such as "de to en"."""

    direction: str
    task: RetrievalTask


def read(data: str, reading: Reading) -> ParallelText:
    """Reads parallel text. Its English side becomes the pool, or else its first side does."""
    source = parse_source(data, 2)
    rows = read_source(source, reading)
    first, second = source.languages
    is_second_the_pool = second == "en"
    if UNKNOWN in source.languages:
        first, second = "first side", "second side"
    if is_second_the_pool:
        text = ParallelText(f"{first} to {second}", RetrievalTask.from_rows(rows))
    else:
        swapped = (row[::-1] for row in rows)
        text = ParallelText(f"{second} to {first}", RetrievalTask.from_rows(swapped))
    require(
        len(text.task.queries) > 1 and len(text.task.pool) > 1,
        f"{data}: retrieval needs two different pairs at least",
    )
    return text


def evaluate(
    text: ParallelText, models: Iterable[tuple[str, Encode]]
) -> tuple[Report, list[TableRow]]:
    """Measures each model's nearest-neighbour retrieval accuracy, in both directions.

    Args:
        text: The sentences.
        models: Each model's name and encoder. The others are compared with the first.

    Returns:
        The report, and a row for every query that a model got wrong.
    """
    task = text.task
    rows: list[TableRow] = []
    errors: list[TableRow] = []
    correct_by_model = []
    for name, encode in models:
        forward, backward = best_matches(
            embed_to_disk(task.queries, encode), embed_to_disk(task.pool, encode)
        )
        is_correct = is_translation(forward.nearest, task.pairs)
        is_correct_backward = is_translation(backward.nearest, task.pairs[:, ::-1])
        correct_by_model.append(is_correct)
        rows.append(
            {
                "model": name,
                "accuracy": 100 * float(is_correct.mean()),
                "backward": 100 * float(is_correct_backward.mean()),
                "errors": int(np.count_nonzero(~is_correct)),
            }
        )
        errors += _describe_errors(name, task, forward.nearest, is_correct)

    notes = []
    if len(rows) > 1:
        first_is_correct = correct_by_model[0]
        for row, is_correct in zip(rows, correct_by_model, strict=True):
            row["only_it_right"] = int(np.count_nonzero(is_correct & ~first_is_correct))
            row["only_it_wrong"] = int(np.count_nonzero(~is_correct & first_is_correct))
        notes.append("The last two columns compare each model with the first.")
    if len(task.pool) < _MIN_USEFUL_POOL:
        notes.append(f"A pool of {len(task.pool)} is too small to tell models apart.")
    title = (
        f"Accuracy (%), {text.direction}: "
        f"{len(task.queries):,} sentences in a pool of {len(task.pool):,}"
    )
    return Report("pairs", "accuracy", title, {"models": rows}, notes), errors


def _describe_errors(
    model: str, task: RetrievalTask, nearest: np.ndarray, is_correct: np.ndarray
) -> list[TableRow]:
    """Lists each wrong query with its first known translation, and what was retrieved instead."""
    # In reverse, so that a query's first translation overwrites its later ones.
    first_translation = dict(task.pairs[::-1].tolist())
    return [
        {
            "model": model,
            "query": task.queries[query],
            "expected": task.pool[first_translation[query]],
            "retrieved": task.pool[nearest[query]],
        }
        for query in np.flatnonzero(~is_correct).tolist()
    ]
