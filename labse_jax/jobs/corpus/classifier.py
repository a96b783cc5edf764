"""`corpus classifier`: learns from web pages, whose own structure supplies the labels."""

import collections
import itertools
import logging
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from labse_jax import storage
from labse_jax.corpus import rules
from labse_jax.corpus.cleaner import line_fault
from labse_jax.corpus.identification import main_language
from labse_jax.corpus.quality import Classifier, Learner, area_under_curve
from labse_jax.corpus.sentences import split_sentences
from labse_jax.corpus.settings import Cleaning
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.dumps.documents import read_documents
from labse_jax.formats.dumps.records import Document
from labse_jax.jobs.corpus.inputs import parse_inputs
from labse_jax.jobs.corpus.options import ClassifierOptions, Learnt
from labse_jax.languages import UNKNOWN

EXAMPLES_OF_EACH_KIND = 60_000
# Of each kind, before the classifier may judge a language.
EXAMPLES_OF_A_LANGUAGE = 100
_FOLDS = 5
_LIMITS = Cleaning(terminal_punctuation=False, min_words=None)

log = logging.getLogger(__name__)


class PageSentence(NamedTuple):
    text: str
    is_main: bool
    site: str
    language: str
    passes_rules: bool


def _examples_of(page: Document) -> Iterator[PageSentence]:
    main, around = ([*filter(None, map(rules.tidied, x))] for x in (page.lines, page.around))
    language = main_language(main)
    for is_main, lines in ((True, main), (False, around)):
        for line in (line for line in lines if not line_fault(line, _LIMITS)):
            passes = not line_fault(line, Cleaning())
            for text in split_sentences(line, language):
                yield PageSentence(text, is_main, page.site, language, passes)


def _sample(pages: Iterator[Document]) -> list[PageSentence]:
    """Distinct sentences, chosen by a hash, so that no input has an edge from coming first."""
    kinds: list[dict[str, PageSentence]] = [{}, {}]

    def trimmed(found: dict[str, PageSentence]) -> dict[str, PageSentence]:
        texts = sorted(found, key=lambda text: zlib.crc32(text.encode()))
        return {text: found[text] for text in texts[:EXAMPLES_OF_EACH_KIND]}

    for page in pages:
        for example in _examples_of(page):
            kinds[example.is_main].setdefault(example.text, example)
        kinds = [trimmed(k) if len(k) > 2 * EXAMPLES_OF_EACH_KIND else k for k in kinds]
    # A heading that menus repeat is no example of main content.
    kinds[True] = {text: found for text, found in kinds[True].items() if text not in kinds[False]}
    return [example for kind in kinds for example in trimmed(kind).values()]


def _pages(paths: Sequence[str], most: int) -> Iterator[Document]:
    """An equal share from each input, of pages that mark the areas around their content."""
    with progress_bar(len(paths), " files") as bar:
        for path in paths:

            def damaged(place: str, cause: str, path: str = path) -> None:
                log.warning("Skipped %s, %s: %s", path, place, cause)

            marked = (page for page in read_documents(path, damaged) if page.around)
            yield from itertools.islice(marked, -(-most // len(paths)))
            bar.update()


def _held_out_scores(
    examples: list[PageSentence], learner: Learner, is_main: np.ndarray
) -> np.ndarray:
    """Each sentence's quality by a model that has seen nothing of its site; NaN if none can be."""
    sizes = collections.Counter(example.site for example in examples)
    fold_of = {site: rank % _FOLDS for rank, (site, _) in enumerate(sizes.most_common())}
    folds = np.array([fold_of[example.site] for example in examples])
    scores = np.full(len(examples), np.nan)
    for fold in np.unique(folds):
        rest, own = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if len(set(is_main[rest].tolist())) == 2:
            model = Classifier(learner.fit(rest), frozenset())
            scores[own] = model.quality([examples[at].text for at in own])
    return scores


def learn_classifier(paths: Sequence[str], output: str, max_pages: int) -> dict[str, Any]:
    require(not storage.filesystem(output).isdir(output), f"--output {output} is a folder")
    require(storage.absolute(output) not in map(storage.absolute, paths), "--output is an input")
    examples = _sample(_pages(paths, max_pages))
    counts = collections.Counter((example.language, example.is_main) for example in examples)
    languages = frozenset(
        language
        for language, _ in counts
        if min(counts[language, True], counts[language, False]) >= EXAMPLES_OF_A_LANGUAGE
    ) - {UNKNOWN}
    is_main = np.array([example.is_main for example in examples], bool)
    require(
        languages,
        f"the pages have {is_main.sum():,} sentences of main content and {(~is_main).sum():,} "
        f"around it; a classifier needs {EXAMPLES_OF_A_LANGUAGE} of each in one language, "
        "from WARC or HTML files (WET has lost the pages' structure)",
    )
    log.info("Learning from %s sentences", f"{len(examples):,}")
    learner = Learner([example.text for example in examples], is_main)
    scores = _held_out_scores(examples, learner, is_main)
    classifier = Classifier(learner.fit(np.arange(len(examples))), languages)
    storage.write_bytes(output, classifier.to_bytes())

    def measured(name: str, rows: np.ndarray) -> dict[str, Any]:
        rows = rows & ~np.isnan(scores)
        main, around = (scores[rows & (is_main == kind)] for kind in (True, False))
        least = Cleaning.min_quality
        return {
            "held_out_sites": name,
            "main": len(main),
            "around": len(around),
            "auc": area_under_curve(scores[rows], is_main[rows]),
            "main_kept": 100 * float(np.mean(main >= least)) if len(main) else None,
            "around_kept": 100 * float(np.mean(around >= least)) if len(around) else None,
        }

    passes = np.array([example.passes_rules for example in examples])
    return {
        "sites": len({example.site for example in examples}),
        "languages": sorted(languages),
        "held_out": [
            measured("all sentences", np.ones_like(passes)),
            measured("those that pass the line rules", passes),
        ],
    }


def learn_as_asked(options: ClassifierOptions) -> Learnt:
    paths = [path for x in parse_inputs(options.inputs, "classifier") for path in x.paths]
    return Learnt(**learn_classifier(paths, options.output, options.max_pages))
