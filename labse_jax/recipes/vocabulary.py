"""Learns a vocabulary from a run's text: counts its words, here or on Beam, and runs WordPiece."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from labse_jax import storage
from labse_jax.config.settings import Corpus, Vocabulary
from labse_jax.data.groups import Group
from labse_jax.data.splitting import HeldOutSampler
from labse_jax.data.word_counts import WordCounts
from labse_jax.recipes.corpus_reading import new_reading, rows_with_progress, warn_of_skipped_rows
from labse_jax.tasks.beam import Beam
from labse_jax.tasks.scratch import scratch_folder
from labse_jax.tasks.stages import Advance, Stage, key_of, run_stages
from labse_jax.tokens.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def learn_vocabulary(
    groups: Sequence[Group], corpus: Corpus, vocabulary: Vocabulary, beam: Beam | None, scratch: str
) -> Tokenizer:
    """Learns a WordPiece tokenizer from word counts in which small languages are weighted up.

    Args:
        groups: The text.
        corpus: Says how to read it, and how much is held out.
        vocabulary: The size and the smoothing exponent.
        beam: Counts the words on this Apache Beam runner, if there is one.
        scratch: The folder in which Beam's workers leave their counts.
    """
    log.info("Learning a vocabulary of up to %s subwords", f"{vocabulary.size:,}")
    if beam:
        words = _count_words_on_beam(groups, corpus, beam, scratch)
    else:
        words = count_words(groups, corpus)
    # Imported here, since it loads TensorFlow.
    from labse_jax.data.vocabulary import learn_tokenizer

    counts = words.smoothed_counts(vocabulary.smoothing)
    return learn_tokenizer(counts, vocabulary.size, vocabulary.max_characters)


def count_words(groups: Sequence[Group], corpus: Corpus, first_side_as: str = "") -> WordCounts:
    """Counts the words of the training rows by language. Held-out text stays unseen.

    Args:
        groups: The text.
        corpus: Says how to read it, and how much is held out.
        first_side_as: If given, every group's first side is counted under this name, and not
            under its language.
    """
    counts = WordCounts()
    for group in groups:
        reading = new_reading(corpus)
        sampler = HeldOutSampler(corpus.held_out_fraction)
        rows = sampler.training_rows(rows_with_progress(group, reading))
        counts.add(rows, (first_side_as or group.languages[0], *group.languages[1:]))
        warn_of_skipped_rows(group.name, reading)
    return counts


@dataclass(frozen=True)
class _CountWordsTask:
    """A restartable task that counts the words of one file."""

    group: Group
    corpus: Corpus
    output: str
    size: int = 1

    def run(self, advance: Advance) -> None:
        """Counts the file's words, and writes the counts to `output` as JSON."""
        counts = count_words([self.group], self.corpus)
        storage.write_json(self.output, [counts.by_language, counts.totals])


def _count_words_on_beam(
    groups: Sequence[Group], corpus: Corpus, beam: Beam, scratch: str
) -> WordCounts:
    """Counts words with a Beam task for each file, and sums the tasks' counts.

    A seqio task is registered in this process only, so its words are counted here.
    """
    parts = [part for group in groups for part in group.split_by_file()]
    seqio_parts = [part for part in parts if part.sources[0].task]
    file_parts = [part for part in parts if not part.sources[0].task]
    counts = count_words(seqio_parts, corpus)
    with scratch_folder(scratch, keep=False) as folder:
        tasks = []
        for part in file_parts:
            fingerprints = [storage.fingerprint(path) for path in part.sources[0].paths]
            key = key_of(part, corpus, fingerprints)
            tasks.append(_CountWordsTask(part, corpus, f"{folder}/{key}.json"))
        run_stages([Stage("Counting words", " files", tasks)], beam)
        for task in tasks:
            counts.merge(*storage.read_json(task.output))
    return counts
