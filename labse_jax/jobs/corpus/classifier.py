"""`corpus classifier`: trains the quality classifier on web pages, whose markup gives the labels.

A sentence of a page's main content is a positive example. One from its navigation, header, footer
or sidebars, which together are its boilerplate, is a negative.
"""

import collections
import functools
import itertools
import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.corpus import rules
from labse_jax.corpus.cleaner import failed_line_rule
from labse_jax.corpus.identification import main_language
from labse_jax.corpus.quality import Classifier, TrainingSet, area_under_curve
from labse_jax.corpus.sentences import split_sentences
from labse_jax.corpus.settings import Cleaning
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.dumps.documents import read_documents
from labse_jax.formats.dumps.records import Document
from labse_jax.jobs.corpus.inputs import parse_inputs
from labse_jax.jobs.corpus.options import ClassifierOptions, TrainedClassifier
from labse_jax.languages import UNKNOWN

# These three are set by judgement.
_MAX_EXAMPLES_PER_CLASS = 60_000
# The classifier judges a language only if it has seen this many examples of each class in it.
_MIN_EXAMPLES_PER_LANGUAGE = 100
_FOLDS = 5
# Lines become examples if only their length is right. The other rules would remove most negatives.
_LENGTH_RULES = Cleaning(terminal_punctuation=False, min_words=None)
_DEFAULT_RULES = Cleaning()

log = logging.getLogger(__name__)


class _Example(NamedTuple):
    """One labelled sentence.

    Attributes:
        text: The sentence.
        is_main: Its label: whether it is main content, and not boilerplate.
        site: Its page's web site.
        language: The language of its page's main content.
        passes_line_rules: Whether the default cleaning rules would keep its line.
    """

    text: str
    is_main: bool
    site: str
    language: str
    passes_line_rules: bool


def learn_as_asked(options: ClassifierOptions) -> TrainedClassifier:
    """Runs `corpus classifier`: fits logistic regression to tell main content from boilerplate.

    It saves the model, and measures it by cross-validation over web sites.
    """
    paths = [path for source in parse_inputs(options.inputs, "classifier") for path in source.paths]
    output = options.output
    require(not storage.filesystem(output).isdir(output), f"--output {output} is a folder")
    require(storage.absolute(output) not in map(storage.absolute, paths), "--output is an input")

    examples = _sample_examples(_read_pages(paths, options.max_pages))
    is_main = np.array([example.is_main for example in examples], bool)
    languages = _languages_with_enough_examples(examples)
    require(
        languages,
        f"the pages have {np.count_nonzero(is_main):,} sentences of main content and "
        f"{np.count_nonzero(~is_main):,} around it; a classifier needs "
        f"{_MIN_EXAMPLES_PER_LANGUAGE} of each in one language, "
        "from WARC or HTML files (WET has lost the pages' structure)",
    )

    log.info("Learning from %s sentences", f"{len(examples):,}")
    training_set = TrainingSet([example.text for example in examples], is_main)
    scores = _cross_validate(examples, training_set, is_main)
    classifier = Classifier(training_set.fit(np.arange(len(examples))), languages)
    storage.write_bytes(output, classifier.to_bytes())

    passes = np.array([example.passes_line_rules for example in examples])
    return TrainedClassifier(
        sites=len({example.site for example in examples}),
        languages=sorted(languages),
        held_out=[
            _held_out_row("all sentences", scores, is_main),
            _held_out_row("those that pass the line rules", scores[passes], is_main[passes]),
        ],
    )


def _read_pages(paths: Sequence[str], max_pages: int) -> Iterator[Document]:
    """Yields the first pages that have marked boilerplate, an equal share from each input."""
    pages_per_input = math.ceil(max_pages / len(paths))
    with progress_bar(len(paths), " files") as bar:
        for path in paths:
            report_damage = functools.partial(log.warning, "Skipped %s, %s: %s", path)
            pages = (page for page in read_documents(path, report_damage) if page.around)
            yield from itertools.islice(pages, pages_per_input)
            bar.update()


def _label_sentences(page: Document) -> Iterator[_Example]:
    """Splits a page into sentences, each labelled by whether it is in the main content."""
    main_lines = [line for line in map(rules.normalise_line, page.lines) if line]
    boilerplate_lines = [line for line in map(rules.normalise_line, page.around) if line]
    language = main_language(main_lines)
    for is_main, lines in ((True, main_lines), (False, boilerplate_lines)):
        for line in lines:
            if failed_line_rule(line, _LENGTH_RULES):
                continue
            passes_line_rules = not failed_line_rule(line, _DEFAULT_RULES)
            for text in split_sentences(line, language):
                yield _Example(text, is_main, page.site, language, passes_line_rules)


def _sample_examples(pages: Iterator[Document]) -> list[_Example]:
    """Samples distinct sentences of each class in bounded memory, by keeping the lowest hashes.

    No input therefore gains from coming first. The negatives come before the positives.
    """
    positives: dict[str, _Example] = {}
    negatives: dict[str, _Example] = {}
    for page in pages:
        for example in _label_sentences(page):
            same_class = positives if example.is_main else negatives
            same_class.setdefault(example.text, example)
        if len(positives) > 2 * _MAX_EXAMPLES_PER_CLASS:
            positives = _keep_lowest_hashes(positives)
        if len(negatives) > 2 * _MAX_EXAMPLES_PER_CLASS:
            negatives = _keep_lowest_hashes(negatives)
    # A heading that menus repeat is not a good example of main content.
    positives = {text: example for text, example in positives.items() if text not in negatives}
    return [*_keep_lowest_hashes(negatives).values(), *_keep_lowest_hashes(positives).values()]


def _keep_lowest_hashes(examples: dict[str, _Example]) -> dict[str, _Example]:
    """Cuts one class down to its size limit, keeping the texts with the lowest CRC-32."""
    texts = sorted(examples, key=lambda text: zlib.crc32(text.encode()))
    return {text: examples[text] for text in texts[:_MAX_EXAMPLES_PER_CLASS]}


def _languages_with_enough_examples(examples: Sequence[_Example]) -> frozenset[str]:
    """Counts examples by language, and returns the languages that have enough of both classes."""
    positives = collections.Counter(example.language for example in examples if example.is_main)
    negatives = collections.Counter(example.language for example in examples if not example.is_main)
    return frozenset(
        language
        for language in positives.keys() - {UNKNOWN}
        if min(positives[language], negatives[language]) >= _MIN_EXAMPLES_PER_LANGUAGE
    )


def _cross_validate(
    examples: list[_Example], training_set: TrainingSet, is_main: np.ndarray
) -> np.ndarray:
    """Scores each sentence by k-fold cross-validation, with each web site wholly in one fold.

    Returns:
        The probability of main content, or NaN where the other folds lack one of the classes.
    """
    site_sizes = collections.Counter(example.site for example in examples)
    fold_of_site = {site: rank % _FOLDS for rank, (site, _) in enumerate(site_sizes.most_common())}
    folds = np.array([fold_of_site[example.site] for example in examples])
    scores = np.full(len(examples), np.nan)
    for fold in np.unique(folds):
        train = np.flatnonzero(folds != fold)
        test = np.flatnonzero(folds == fold)
        if len(np.unique(is_main[train])) == 2:
            classifier = Classifier(training_set.fit(train), frozenset())
            scores[test] = classifier.quality([examples[index].text for index in test])
    return scores


def _held_out_row(name: str, scores: np.ndarray, is_main: np.ndarray) -> dict[str, Any]:
    """Summarises cross-validated scores: their ROC AUC, and how much of each class is kept."""
    is_scored = ~np.isnan(scores)
    scores, is_main = scores[is_scored], is_main[is_scored]
    return {
        "held_out_sites": name,
        "main": int(np.count_nonzero(is_main)),
        "around": int(np.count_nonzero(~is_main)),
        "auc": area_under_curve(scores, is_main),
        "main_kept": _percent_kept(scores[is_main]),
        "around_kept": _percent_kept(scores[~is_main]),
    }


def _percent_kept(scores: np.ndarray) -> float | None:
    """Returns the percentage of scores that reach the default `min_quality`, if there are any."""
    if not len(scores):
        return None
    return 100 * float(np.mean(scores >= _DEFAULT_RULES.min_quality))
