"""The stages before training: the vocabulary and the shards. Each is done once."""

import logging
from collections.abc import Iterator, Sequence

import jax
from tqdm import tqdm

from labse_jax import storage
from labse_jax.data.groups import SKIP_HINT, Group, HeldOut
from labse_jax.data.shards import MANIFEST, Featurize, Preparation, Prepared
from labse_jax.data.word_counts import WordCounts
from labse_jax.parallel import hosts
from labse_jax.recipes.settings import Corpus, Settings, Vocabulary
from labse_jax.text.lines import BadRows
from labse_jax.text.sources import Texts
from labse_jax.text.tokenizer import RESERVED, Tokenizer

log = logging.getLogger(__name__)


def bad_rows_of(corpus: Corpus) -> BadRows:
    return BadRows(corpus.skip_bad_rows, SKIP_HINT)


def min_shards(corpus: Corpus) -> int:
    """Hosts own whole shards, and each needs one."""
    return max(corpus.min_shards, jax.process_count())


def watched_rows(group: Group, bad_rows: BadRows) -> Iterator[Texts]:
    yield from tqdm(group.rows(bad_rows), group.name, unit=" rows", leave=False, disable=None)


def count_words(groups: Sequence[Group], corpus: Corpus, first_side_as: str = "") -> WordCounts:
    """Over the training rows only: held-out text must be new to the vocabulary too."""
    counts = WordCounts(Tokenizer.from_pieces(RESERVED))
    for group in groups:
        bad_rows = bad_rows_of(corpus)
        rows = HeldOut(corpus.held_out_fraction).without(watched_rows(group, bad_rows))
        counts.add(rows, (first_side_as or group.languages[0], *group.languages[1:]))
        if bad_rows.skipped:
            log.warning("%s: skipped %d bad row(s)", group.name, bad_rows.skipped)
    return counts


def learn_vocabulary(groups: Sequence[Group], corpus: Corpus, vocabulary: Vocabulary) -> Tokenizer:
    log.info("Learning a vocabulary of up to %s pieces", f"{vocabulary.size:,}")
    counts = count_words(groups, corpus).smoothed(vocabulary.smoothing)
    from labse_jax.data.vocabulary import learn_tokenizer

    return learn_tokenizer(counts, vocabulary.size, vocabulary.max_characters)


def run_tokenizer(workdir: str, groups: Sequence[Group], settings: Settings) -> Tokenizer:
    """The run's own vocabulary: learnt, or copied from `Vocabulary.file`."""
    path = f"{workdir}/vocabulary/tokenizer.json"

    def make() -> None:
        if settings.vocabulary.file:
            tokenizer = Tokenizer.read(settings.vocabulary.file)
        else:
            tokenizer = learn_vocabulary(groups, settings.corpus, settings.vocabulary)
        storage.write_bytes(path, tokenizer.definition.encode())

    hosts.once(path, make)
    return Tokenizer.read(path)


def prepare(workdir: str, group: Group, featurize: Featurize, settings: Settings) -> Prepared:
    corpus, folder = settings.corpus, f"{workdir}/data/{group.name}"
    is_pairs = len(group.languages) == 2

    def make() -> None:
        cap = corpus.max_pairs if is_pairs else corpus.max_sentences
        how = Preparation(
            featurize, corpus.held_out_fraction, cap, min_shards(corpus), settings.run.seed
        )
        bad_rows = bad_rows_of(corpus)
        how.write(folder, group.name, group.languages, watched_rows(group, bad_rows), bad_rows)

    hosts.once(f"{folder}/{MANIFEST}", make)
    prepared = Prepared.read(folder)
    unit = "pairs" if is_pairs else "sentences"
    skipped = f", {prepared.skipped_rows:,} bad row(s) skipped" if prepared.skipped_rows else ""
    log.info(
        "%s: %s %s to train on, %s held out%s",
        *(group.name, f"{prepared.size:,}", unit, f"{len(prepared.held_out):,}", skipped),
    )
    return prepared
