"""BUCC 2018: the F1 of mining the few translations that are hidden in two monolingual files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax.bitext.search import Matches, best_matches
from labse_jax.bitext.selection import precision_recall_curve
from labse_jax.errors import UserError, require
from labse_jax.evaluation.report import Encode, Report, TableRow, find_files
from labse_jax.formats.bucc_ids import read_id_lines
from labse_jax.languages import canonical_language

# The LaBSE paper's F1 on the training sets.
_PAPER = {
    "forward": {"fr-en": 88.7, "de-en": 92.5, "ru-en": 88.9, "zh-en": 88.9},
    "backward": {"fr-en": 87.8, "de-en": 92.0, "ru-en": 88.4, "zh-en": 89.0},
}


@dataclass(frozen=True)
class BuccTask:
    """One language pair's data.

    Attributes:
        pair: The languages, as `de-en`.
        split: `sample` or `training`.
        sources: The distinct sentences of the language that is not English.
        targets: The distinct English sentences.
        gold: The true pairs, as indices into those two.
    """

    pair: str
    split: str
    sources: list[str]
    targets: list[str]
    gold: set[tuple[int, int]]


def read(data: str, languages: Sequence[str] = ()) -> list[BuccTask]:
    """Reads each `xx-en.SPLIT.gold` under `data` with its two sides, or those of `languages`."""
    wanted = {canonical_language(code) for code in languages}
    tasks = []
    for path in find_files(data, "*-en.*.gold"):
        match = re.search(r"(\w+)-en\.(\w+)\.gold$", path)
        if match and (not wanted or canonical_language(match[1]) in wanted):
            tasks.append(_read_task(path.removesuffix("gold"), match[1], match[2]))
    require(tasks, f"{data} has no BUCC files for {', '.join(languages) or 'any language'}")
    return tasks


def _read_side(path: str) -> tuple[list[str], dict[str, int]]:
    """Returns a file's distinct sentences, and each id's index among them.

    The same sentence can stand under several ids, which no model could tell apart.
    """
    index_of_text: dict[str, int] = {}
    index_of_id = {}
    for _, sentence_id, text in read_id_lines(path):
        index_of_id[sentence_id] = index_of_text.setdefault(text, len(index_of_text))
    return list(index_of_text), index_of_id


def _read_task(stem: str, language: str, split: str) -> BuccTask:
    """Reads the three files whose names are `stem` with the language, `en` and `gold`."""
    sources, source_ids = _read_side(stem + language)
    targets, target_ids = _read_side(stem + "en")
    gold = set()
    for number, source, target in read_id_lines(stem + "gold"):
        try:
            gold.add((source_ids[source], target_ids[target]))
        except KeyError as error:
            raise UserError(f"{stem}gold, line {number}: no sentence has the id {error}") from None
    require(gold, f"{stem}gold is empty")
    return BuccTask(f"{language}-en", split, sources, targets, gold)


def best_threshold(cosines: np.ndarray, correct: np.ndarray, gold_pairs: int) -> TableRow:
    """Finds the threshold with the best F1, and gives its precision, recall and F1 in percent.

    Args:
        cosines: The score of each candidate pair.
        correct: Whether each is a gold pair.
        gold_pairs: How many gold pairs there are, including those that are not candidates.
    """
    thresholds, kept, true_positives = precision_recall_curve(cosines, correct)
    f_scores = 2 * true_positives / (kept + gold_pairs)
    best = f_scores.argmax()
    return {
        "threshold": float(thresholds[best]),
        "precision": 100 * float(true_positives[best] / kept[best]),
        "recall": 100 * float(true_positives[best]) / gold_pairs,
        "f": 100 * float(f_scores[best]),
    }


def _score_matches(matches: Matches, gold: set[tuple[int, int]]) -> TableRow:
    """Pairs each query with its nearest neighbour, and scores those pairs at their best F1."""
    correct = np.array([pair in gold for pair in enumerate(matches.nearest.tolist())])
    return best_threshold(matches.cosine, correct, len(gold))


def evaluate(tasks: list[BuccTask], encode: Encode) -> Report:
    """Mines each task by the best match by cosine, in each direction, and reports the best F1."""
    tables: dict[str, list[TableRow]] = {"forward": [], "backward": []}
    for task in tasks:
        forward, backward = best_matches(encode(task.sources), encode(task.targets))
        scores = {
            "forward": _score_matches(forward, task.gold),
            "backward": _score_matches(
                backward, {(target, source) for source, target in task.gold}
            ),
        }
        for direction, score in scores.items():
            paper = _PAPER[direction].get(task.pair)
            label = {"set": f"{task.pair} {task.split}", "gold_pairs": len(task.gold)}
            tables[direction].append({**label, **score, "paper": paper})
    notes = ["Forward is xx to en. The threshold is the one with the best F on these very files."]
    if any(task.split != "training" for task in tasks):
        notes.append("The paper's figures are for the training sets, which are larger and harder.")
    return Report("bucc", "f", "BUCC 2018: best match by cosine", tables, notes)
