"""The jobs for text that is in memory.

Text comes as a list, a generator or a pandas column, and is counted from 0 by its position. Blank
and missing values keep their places. `model` is a name, a folder or a `SentenceEncoder`. Other
keywords are the flags of the command that has the same name, and `progress=True`.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from labse_jax import jobs
from labse_jax.display.progress import reporting
from labse_jax.errors import UserError, require
from labse_jax.inference.sentence_encoder import SentenceEncoder
from labse_jax.jobs.alignment.options import Aligning
from labse_jax.jobs.bitext.job import Workspace, workspace
from labse_jax.jobs.evaluation.options import Evaluated
from labse_jax.jobs.filtering.options import Judging
from labse_jax.jobs.filtering.verdicts import Judgement, Verdict
from labse_jax.jobs.mining.options import Matching
from labse_jax.jobs.scoring.options import Similarity
from labse_jax.jobs.training.options import Trained
from labse_jax.languages import UNKNOWN, canonical_language
from labse_jax.model_folders.hub import DEFAULT_MODEL

Path = str | os.PathLike[str]


class Match(NamedTuple):
    score: float
    source: int
    target: int


class _Link(NamedTuple):
    score: float
    source: tuple[int, ...]
    target: tuple[int, ...]


class Link(_Link):
    """A sentence without a partner has no indexes on the other side, and scores -1.

    `confidence` is the chance that the group is exactly right.
    """

    confidence: float = 1.0


def _text(value: Any, place: str) -> str:
    if isinstance(value, str):
        return value.strip()
    # As pandas marks an empty cell.
    is_missing = value is None or str(value) in ("nan", "<NA>")
    require(is_missing, f"{place} is {type(value).__name__}, not str")
    return ""


def _items(values: Any, name: str) -> Iterator[tuple[int, Any]]:
    require(
        isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping),
        f"{name} must be a list or another iterable, not {type(values).__name__}; "
        "labse_jax.jobs takes files",
    )
    # A DataFrame would give the names of its columns.
    return enumerate(values.itertuples(index=False) if hasattr(values, "itertuples") else values)


def _texts(values: Iterable[str], name: str) -> Iterator[str]:
    return (_text(value, f"{name}[{index}]") for index, value in _items(values, name))


def _pairs(values: Iterable[Sequence[str]]) -> Iterator[list[str]]:
    for index, pair in _items(values, "pairs"):
        texts = list(_texts(pair, f"pairs[{index}]"))
        require(len(texts) == 2, f"pairs[{index}] has {len(texts)} text(s), not 2")
        yield texts


@contextlib.contextmanager
def _working(options: Any) -> Iterator[Workspace]:
    try:
        with reporting(options.progress), workspace(options) as space:
            yield space
    except OSError as error:
        raise UserError(str(error)) from error


def score(
    pairs: Iterable[Sequence[str]], model: Path | SentenceEncoder = DEFAULT_MODEL, **options: Any
) -> np.ndarray:
    """A score for each (source, target): its cosine, or -1 if a side is empty.

    With `margin="distance"` or `"ratio"`, the cosine is compared with those of the neighbours.

    Example:
        labse_jax.score([("Good morning.", "Guten Morgen."), ("Good morning.", "Drei Äpfel.")])
    """
    from labse_jax.jobs.scoring.similarity import score_texts

    how = Similarity(model=model, **options)
    with _working(how) as space:
        return score_texts(_pairs(pairs), how, space)


def judge(
    pairs: Iterable[Sequence[str]],
    languages: Sequence[str] | None = None,
    model: Path | SentenceEncoder = DEFAULT_MODEL,
    **options: Any,
) -> list[Verdict]:
    """What `filter` decides about each (source, target): its `score`, `keep` and `reason`.

    Example:
        labse_jax.judge([("Take 5 mg.", "Nehmen Sie 50 mg.")], languages=("en", "de"))
    """
    codes = [UNKNOWN] * 2 if languages is None else list(_texts(languages, "languages"))
    require(len(codes) == 2, 'languages must be two codes, as ("en", "de")')
    named = tuple(code if languages is None else canonical_language(code) for code in codes)
    how = Judging(model=model, **options)
    with _working(how) as space:
        return list(Judgement([(named, _pairs(pairs))], how, space).verdicts())


def mine(
    sources: Iterable[str],
    targets: Iterable[str],
    model: Path | SentenceEncoder = DEFAULT_MODEL,
    **options: Any,
) -> list[Match]:
    """The translations in two collections, best first. A repeated sentence has its first index.

    Example:
        for match in labse_jax.mine(english, german):
            print(match.score, english[match.source], german[match.target])
    """
    from labse_jax.jobs.mining.run import mine_texts

    how = Matching(model=model, **options)
    with _working(how) as space:
        found = mine_texts(_texts(sources, "sources"), _texts(targets, "targets"), how, space)
        return list(map(Match._make, found))


def align(
    sources: Iterable[str],
    targets: Iterable[str],
    model: Path | SentenceEncoder = DEFAULT_MODEL,
    **options: Any,
) -> list[Link]:
    """The sentences of a document and of its translation, in groups that mean the same, in order.

    Example:
        for group in labse_jax.align(english, german):
            print([english[i] for i in group.source], [german[i] for i in group.target])
    """
    from labse_jax.jobs.alignment.run import align_texts

    how = Aligning(model=model, **options)
    with _working(how) as space:
        found = align_texts(_texts(sources, "sources"), _texts(targets, "targets"), how, space)
        links = []
        for *fields, confidence in found:
            links.append(Link._make(fields))
            links[-1].confidence = confidence
        return links


def train(
    gin_file: Path | Sequence[Path], workdir: Path, *, bindings: Sequence[str] = (), **options: Any
) -> Trained:
    """Trains, or resumes what is in `workdir`. The result's `model` is the new model's folder.

    Example:
        run = labse_jax.train("finetune.gin", "runs/kab", pairs=["en-kab=eng-kab.tsv.gz"])
        encoder = labse_jax.SentenceEncoder(run.model)
    """
    given: dict[str, Any] = {"gin_file": gin_file, "workdir": workdir, "gin_bindings": bindings}
    return jobs.train(**(given | options))


def evaluate(
    benchmark: str, data: Path, model: Path | SentenceEncoder = DEFAULT_MODEL, **options: Any
) -> Evaluated:
    """A model's scores on tatoeba, bucc, un, sts, qe or pairs. The result prints as tables.

    Example:
        print(labse_jax.evaluate("tatoeba", data="tatoeba/v1", languages=["de", "th"]))
    """
    given: dict[str, Any] = {"benchmark": benchmark, "data": data, "model": model}
    return jobs.evaluate(**given, **options)
