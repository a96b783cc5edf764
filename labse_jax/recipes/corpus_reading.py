"""Reads the rows of a run's text as its `Corpus` settings say."""

import itertools
import logging
from collections.abc import Iterator

from tqdm import tqdm

from labse_jax.config.settings import Corpus
from labse_jax.data.groups import Group
from labse_jax.formats.reading import SKIP_HINT, Reading
from labse_jax.formats.source_rows import Texts

log = logging.getLogger(__name__)


def new_reading(corpus: Corpus) -> Reading:
    """Returns the readers' options for this corpus, with a fresh count of skipped rows."""
    return Reading(corpus.skip_bad_rows, corpus.encoding, SKIP_HINT)


def rows_with_progress(group: Group, reading: Reading) -> Iterator[Texts]:
    """Yields a group's rows, and counts them in a progress bar if there is a terminal."""
    yield from tqdm(group.rows(reading), group.name, unit=" rows", leave=False, disable=None)


def warn_of_skipped_rows(name: str, reading: Reading) -> None:
    """Logs how many unusable rows of the text `name` were skipped, if any were."""
    if reading.skipped:
        log.warning("%s: skipped %d bad row(s)", name, reading.skipped)


def max_rows_of(group: Group, corpus: Corpus) -> int | None:
    """Returns the cap on a group's rows: `Corpus.max_pairs`, or else `Corpus.max_sentences`."""
    return corpus.max_pairs if group.is_parallel else corpus.max_sentences


def evenly_spaced_rows(group: Group, corpus: Corpus) -> tuple[int, Iterator[Texts]]:
    """Subsamples a group to the corpus's cap by systematic sampling, in two passes.

    The choice is not random, so runs with other seeds share their cached embeddings. The first
    pass counts the rows, and so finds a bad one before the slow work.

    Returns:
        The number of rows kept, and those rows.
    """
    reading = new_reading(corpus)
    total = sum(1 for _ in group.rows(reading))
    warn_of_skipped_rows(group.name, reading)
    kept = min(total, max_rows_of(group, corpus) or total)
    is_kept = ((index + 1) * kept // total > index * kept // total for index in range(total))
    return kept, itertools.compress(group.rows(reading), is_kept)
