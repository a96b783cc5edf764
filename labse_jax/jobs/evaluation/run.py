"""`eval`: reads a benchmark's data, loads the encoders, and runs the benchmark."""

import dataclasses
import functools
import logging
from collections.abc import Iterator

import numpy as np

from labse_jax.bitext.word_match import word_matches
from labse_jax.display.progress import is_reporting, progress_bar
from labse_jax.evaluation import bucc, figures, pairs, qe, sts, tatoeba, un
from labse_jax.evaluation.report import Encode, Report, TableRow
from labse_jax.formats.reading import SKIP_HINT, Reading
from labse_jax.inference.sentence_encoder import SentenceEncoder
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.jobs.evaluation.options import Evaluated, EvaluateOptions

# Each module has `read(data, languages)` and `evaluate(what was read, encode)`.
_PAPER_BENCHMARKS = {"tatoeba": tatoeba, "bucc": bucc, "un": un, "sts": sts}

log = logging.getLogger(__name__)


def evaluate(options: EvaluateOptions) -> Evaluated:
    """Runs `eval`: scores a model on the chosen benchmark, and plots the result if asked."""
    if options.plot:
        # A wrong file extension is refused before the work.
        figures.picture_format(options.plot)
    errors: list[TableRow] = []
    if options.benchmark == "pairs":
        report, errors = _run_own_pairs(options)
    elif options.benchmark == "qe":
        report = _run_quality_estimation(options)
    else:
        report = _run_paper_benchmark(options)
    name = options.model if isinstance(options.model, str) else options.embedder().name
    return Evaluated(name, **dataclasses.asdict(report), errors=errors)


def _run_paper_benchmark(options: EvaluateOptions) -> Report:
    """Runs Tatoeba, BUCC, UN or STS, whose data is read before the model is loaded."""
    benchmark = _PAPER_BENCHMARKS[options.benchmark]
    data = benchmark.read(options.data, _chosen_languages(options))
    report: Report = benchmark.evaluate(data, _encode_function(options.embedder()))
    if options.plot:
        figures.draw_report(report, options.plot)
    return report


def _run_quality_estimation(options: EvaluateOptions) -> Report:
    """Runs WMT20 quality estimation: correlates cosines, or word-match scores, with ratings."""
    sets = qe.read(options.data, _chosen_languages(options), options.split or "test")
    embedder = options.embedder()
    other_model = None
    if options.against:
        other_model = _encode_function(_load_other_model(options, options.against[0]))
    score_pairs = functools.partial(_score_by_words, embedder) if options.match_words else None
    encode_kinds = functools.partial(_encode_all_kinds, SentenceEncoder(embedder))
    report, projections = qe.evaluate(sets, encode_kinds, other_model, score_pairs)
    if options.plot:
        figures.draw_quality_estimation(report, projections, options.plot)
    return report


def _run_own_pairs(options: EvaluateOptions) -> tuple[Report, list[TableRow]]:
    """Measures each model's retrieval accuracy on the user's pairs, and lists its wrong queries."""
    reading = Reading(options.skip_bad_rows, options.encoding, SKIP_HINT)
    text = pairs.read(options.data, reading)
    if reading.skipped:
        log.warning("Skipped %d bad row(s)", reading.skipped)
    # All are opened first, so that a wrong name is found before the work.
    embedders = [options.embedder()]
    embedders += [_load_other_model(options, model) for model in options.against or ()]
    report, errors = pairs.evaluate(text, _hand_over_one_by_one(embedders))
    if options.plot:
        figures.draw_report(report, options.plot)
    return report, errors


def _chosen_languages(options: EvaluateOptions) -> list[str]:
    """Splits the values of `--languages` at commas and spaces, into one list of codes."""
    return " ".join(options.languages).replace(",", " ").split()


def _load_other_model(options: EvaluateOptions, model: str) -> TextEmbedder:
    """Loads a model of `--against` with the same precision and prompt as the main one."""
    return dataclasses.replace(options, model=model).embedder()


def _encode_function(embedder: TextEmbedder) -> Encode:
    """Wraps a model as a function from sentences to embeddings, which shows progress if asked."""
    return functools.partial(SentenceEncoder(embedder).encode, progress=is_reporting())


def _hand_over_one_by_one(embedders: list[TextEmbedder]) -> Iterator[tuple[str, Encode]]:
    """Yields each model's name and encoder, emptying the list so that used ones can be freed."""
    while embedders:
        embedder = embedders.pop(0)
        yield embedder.name, _encode_function(embedder)


def _encode_all_kinds(encoder: SentenceEncoder, texts: list[str]) -> dict[str, np.ndarray]:
    """Returns a meaning head's original, meaning and language vectors, or else the embeddings."""
    if encoder.has_meaning_head:
        return encoder.split(texts, progress=is_reporting())._asdict()
    return {"embedding": encoder.encode(texts, progress=is_reporting())}


def _score_by_words(embedder: TextEmbedder, translations: list[tuple[str, str]]) -> np.ndarray:
    """Scores each (source, translation) by cosine and token matching, under a progress bar."""
    with progress_bar(len(translations), " pairs") as bar:
        return word_matches(embedder, translations, bar.update)
