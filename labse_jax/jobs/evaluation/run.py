"""Gives a benchmark its data and an encoder."""

import dataclasses
import functools
import importlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from labse_jax.bitext.word_match import word_matches
from labse_jax.display.progress import is_reporting, progress_bar
from labse_jax.evaluation import figures
from labse_jax.evaluation.report import Encode, Report, TableRow
from labse_jax.formats.reading import SKIP_HINT, Reading
from labse_jax.inference.sentence_encoder import SentenceEncoder
from labse_jax.jobs.evaluation.options import Evaluated, EvaluateOptions

Draw = Callable[[str], None]

log = logging.getLogger(__name__)


def _benchmark(options: EvaluateOptions, languages: list[str]) -> tuple[Report, Draw]:
    benchmark = importlib.import_module(f"labse_jax.evaluation.{options.benchmark}")
    data = benchmark.read(options.data, languages)
    encode = SentenceEncoder(options.embedder()).encode
    report = benchmark.evaluate(data, functools.partial(encode, progress=is_reporting()))
    return report, functools.partial(figures.draw_report, report)


def _quality_estimation(options: EvaluateOptions, languages: list[str]) -> tuple[Report, Draw]:
    from labse_jax.evaluation import qe

    sets = qe.read(options.data, languages, options.split or "test")
    embedder = options.embedder()
    encoder, other, progress = SentenceEncoder(embedder), None, is_reporting()
    if options.against:
        rival = SentenceEncoder(dataclasses.replace(options, model=options.against[0]).embedder())
        other = functools.partial(rival.encode, progress=progress)

    def embed(texts: list[str]) -> dict[str, Any]:
        if encoder.has_meaning_head:
            return encoder.split(texts, progress=progress)._asdict()
        return {"embedding": encoder.encode(texts, progress=progress)}

    def rate(pairs: list[tuple[str, str]]) -> Any:
        with progress_bar(len(pairs), " pairs") as bar:
            return word_matches(embedder, pairs, bar.update)

    report, pictures = qe.evaluate(sets, embed, other, rate if options.match_words else None)
    return report, functools.partial(figures.draw_quality_estimation, report, pictures)


def _own_pairs(options: EvaluateOptions) -> tuple[Report, list[TableRow]]:
    from labse_jax.evaluation import pairs

    reading = Reading(options.skip_bad_rows, options.encoding, SKIP_HINT)
    text = pairs.read(options.data, reading)
    if reading.skipped:
        log.warning("Skipped %d bad row(s)", reading.skipped)
    # All are opened first, so that a wrong name is found before the work.
    waiting = [
        dataclasses.replace(options, model=model).embedder()
        for model in (options.model, *(options.against or ()))
    ]

    def encoders() -> Iterator[tuple[str, Encode]]:
        while waiting:
            encode = SentenceEncoder(embedder := waiting.pop(0)).encode
            yield embedder.name, functools.partial(encode, progress=is_reporting())

    return pairs.evaluate(text, encoders())


def evaluate(options: EvaluateOptions) -> Evaluated:
    if options.plot:
        figures.picture_format(options.plot)
    if options.benchmark == "pairs":
        report, errors = _own_pairs(options)
        draw: Draw = functools.partial(figures.draw_report, report)
    else:
        measure = _quality_estimation if options.benchmark == "qe" else _benchmark
        languages, errors = " ".join(options.languages).replace(",", " ").split(), []
        report, draw = measure(options, languages)
    if options.plot:
        draw(options.plot)
    name = options.model if isinstance(options.model, str) else options.embedder().name
    return Evaluated(name, **dataclasses.asdict(report), errors=errors)
