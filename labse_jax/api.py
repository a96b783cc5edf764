"""The jobs for text that is in memory.

Text comes as a list, a generator or a pandas column, and is counted from 0 by its position. Blank
and missing values keep their places. `model` is a name, a folder or a `SentenceEncoder`. Other
keywords are the flags of the command that has the same name, and `progress=True`.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from labse_jax import jobs
from labse_jax.display.progress import reporting
from labse_jax.errors import UserError, require
from labse_jax.inference.sentence_encoder import SentenceEncoder
from labse_jax.inference.text_inputs import pairs_of, texts_of
from labse_jax.jobs.alignment.options import Aligning
from labse_jax.jobs.alignment.run import Link, align_texts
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


class FlaggedMatch(NamedTuple):
    """A `Match` with the column that `copies="flag"` adds: whether both sides are the same text."""

    score: float
    source: int
    target: int
    copy: bool


def _languages(languages: Sequence[str] | None) -> tuple[str, ...]:
    if languages is None:
        return UNKNOWN, UNKNOWN
    codes = list(texts_of(languages, "languages"))
    require(len(codes) == 2, 'languages must be two codes, as ("en", "de")')
    return tuple(map(canonical_language, codes))


def _sentences(values: Iterable[str], name: str, language: str = UNKNOWN) -> Iterator[str]:
    return map(str.strip, texts_of(values, name, language))


@contextlib.contextmanager
def _working(options: Any) -> Iterator[Workspace]:
    try:
        with reporting(options.progress), workspace(options) as space:
            yield space
    except OSError as error:
        raise UserError(str(error)) from error


def score(
    pairs: Iterable[Sequence[str]],
    model: Path | SentenceEncoder = DEFAULT_MODEL,
    *,
    languages: Sequence[str] | None = None,
    **options: Any,
) -> np.ndarray:
    """A score for each (source, target): its cosine, or -1 if a side is empty.

    With `margin="distance"` or `"ratio"`, the cosine is compared with those of the neighbours.

    Example:
        labse_jax.score([("Good morning.", "Guten Morgen."), ("Good morning.", "Drei Äpfel.")])
    """
    from labse_jax.jobs.scoring.similarity import score_texts

    how = Similarity(model=model, **options)
    with _working(how) as space:
        return score_texts(pairs_of(pairs, _languages(languages)), how, space)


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
    named = _languages(languages)
    how = Judging(model=model, **options)
    with _working(how) as space:
        return list(Judgement([(named, pairs_of(pairs, named))], how, space).verdicts())


def mine(
    sources: Iterable[str],
    targets: Iterable[str],
    model: Path | SentenceEncoder = DEFAULT_MODEL,
    **options: Any,
) -> list[Match] | list[FlaggedMatch]:
    """The translations in two collections, best first. A repeated sentence has its first index.

    Example:
        for match in labse_jax.mine(english, german):
            print(match.score, english[match.source], german[match.target])
    """
    from labse_jax.jobs.mining.run import mine_texts

    how = Matching(model=model, **options)
    with _working(how) as space:
        sides = _sentences(sources, "sources"), _sentences(targets, "targets")
        found = mine_texts(*sides, how, space)
        if how.copies == "flag":
            return list(map(FlaggedMatch._make, found))
        return [Match(score, source, target) for score, source, target, _ in found]


def align(
    sources: Iterable[str],
    targets: Iterable[str],
    model: Path | SentenceEncoder = DEFAULT_MODEL,
    *,
    languages: Sequence[str] | None = None,
    **options: Any,
) -> list[Link]:
    """The sentences of a document and of its translation, in groups that mean the same, in order.

    Example:
        for group in labse_jax.align(english, german):
            print([english[i] for i in group.source], [german[i] for i in group.target])
    """
    how = Aligning(model=model, **options)
    with _working(how) as space:
        named = _languages(languages)
        sides = _sentences(sources, "sources", named[0]), _sentences(targets, "targets", named[1])
        return list(align_texts(sides, named, how, space))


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
