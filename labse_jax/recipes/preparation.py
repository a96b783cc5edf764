"""The stages before training: the vocabulary and the shards. Each is done once."""

import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import jax
from tqdm import tqdm

from labse_jax import storage
from labse_jax.config.settings import Corpus, Vocabulary
from labse_jax.data.groups import Group, HeldOut
from labse_jax.data.ragged import Columns
from labse_jax.data.shards import CHUNK_ROWS, MANIFEST, Featurize, Preparation, Prepared, token_ids
from labse_jax.data.word_counts import WordCounts
from labse_jax.formats.reading import SKIP_HINT, Reading
from labse_jax.formats.source_rows import Texts
from labse_jax.sharding import hosts
from labse_jax.tasks.beam import Beam
from labse_jax.tasks.scratch import scratch_folder
from labse_jax.tasks.stages import Advance, Stage, key_of, run_stages
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer

if TYPE_CHECKING:
    from labse_jax.recipes.context import Context

log = logging.getLogger(__name__)


def reading_of(corpus: Corpus) -> Reading:
    return Reading(corpus.skip_bad_rows, corpus.encoding, SKIP_HINT)


def min_shards(corpus: Corpus) -> int:
    """Hosts own whole shards, and each needs one."""
    return max(corpus.min_shards, jax.process_count())


def watched_rows(group: Group, reading: Reading) -> Iterator[Texts]:
    yield from tqdm(group.rows(reading), group.name, unit=" rows", leave=False, disable=None)


def count_words(groups: Sequence[Group], corpus: Corpus, first_side_as: str = "") -> WordCounts:
    """Over the training rows only: held-out text must be new to the vocabulary too."""
    counts = WordCounts(Tokenizer.from_pieces(RESERVED))
    for group in groups:
        reading = reading_of(corpus)
        rows = HeldOut(corpus.held_out_fraction).without(watched_rows(group, reading))
        counts.add(rows, (first_side_as or group.languages[0], *group.languages[1:]))
        if reading.skipped:
            log.warning("%s: skipped %d bad row(s)", group.name, reading.skipped)
    return counts


@dataclass(frozen=True)
class _Count:
    group: Group
    corpus: Corpus
    output: str
    size: int = 1

    def run(self, advance: Advance) -> None:
        counts = count_words([self.group], self.corpus)
        storage.write_json(self.output, [counts.by_language, counts.totals])


def _count_on_beam(groups: Sequence[Group], corpus: Corpus, beam: Beam, scratch: str) -> WordCounts:
    """A task for each file. A seqio task is registered in this process only, and is read here."""
    pieces = [
        replace(group, sources=(one,))
        for group in groups
        for source in group.sources
        for one in [source.only(part) for part in source.files] or [source]
    ]
    counts = count_words([piece for piece in pieces if piece.sources[0].task], corpus)
    with scratch_folder(scratch, keep=False) as folder:
        tasks = []
        for piece in (piece for piece in pieces if not piece.sources[0].task):
            key = key_of(piece, corpus, [*map(storage.fingerprint, piece.sources[0].paths)])
            tasks.append(_Count(piece, corpus, f"{folder}/{key}.json"))
        run_stages([Stage("Counting words", " files", tasks)], beam)
        for task in tasks:
            counts.absorb(*storage.read_json(task.output))
    return counts


def learn_vocabulary(
    groups: Sequence[Group], corpus: Corpus, vocabulary: Vocabulary, beam: Beam | None, scratch: str
) -> Tokenizer:
    """Beam's workers leave their counts in the folder `scratch`."""
    log.info("Learning a vocabulary of up to %s pieces", f"{vocabulary.size:,}")
    counted = _count_on_beam(groups, corpus, beam, scratch) if beam else count_words(groups, corpus)
    counts = counted.smoothed(vocabulary.smoothing)
    from labse_jax.data.vocabulary import learn_tokenizer

    return learn_tokenizer(counts, vocabulary.size, vocabulary.max_characters)


def run_tokenizer(context: "Context") -> Tokenizer:
    """The run's own vocabulary: learnt, or copied from `Vocabulary.file`."""
    path = f"{context.workdir}/vocabulary/tokenizer.json"

    def make() -> None:
        if context.vocabulary.file:
            tokenizer = Tokenizer.read(context.vocabulary.file)
        else:
            how = context.corpus, context.vocabulary, context.beam, f"{context.workdir}/beam"
            tokenizer = learn_vocabulary(context.groups, *how)
        storage.write_bytes(path, tokenizer.definition.encode())

    hosts.once(path, make)
    return Tokenizer.read(path)


@dataclass(frozen=True)
class _Shard:
    group: Group
    corpus: Corpus
    how: Preparation
    folder: str
    size: int = 1

    @classmethod
    def of(
        cls, context: "Context", group: Group, featurize: Featurize, chunk_rows: int = CHUNK_ROWS
    ) -> "_Shard":
        corpus = context.corpus
        cap = corpus.max_pairs if len(group.languages) == 2 else corpus.max_sentences
        how = Preparation(
            featurize,
            corpus.held_out_fraction,
            cap,
            min_shards(corpus),
            context.run.seed,
            chunk_rows,
        )
        return cls(group, corpus, how, f"{context.workdir}/data/{group.name}")

    @property
    def output(self) -> str:
        return f"{self.folder}/{MANIFEST}"

    def run(self, advance: Advance = lambda _: None) -> None:
        group, reading = self.group, reading_of(self.corpus)
        rows = watched_rows(group, reading)
        self.how.write(self.folder, group.name, group.languages, rows, reading)


@dataclass(frozen=True)
class _StoredTokenizer:
    """A task carries the file's name, since a tokenizer would swell the pipeline's description."""

    path: str
    prompt: str
    lowercase: bool
    limit: int

    @functools.cached_property
    def _featurize(self) -> Featurize:
        return token_ids(Tokenizer.read(self.path, self.prompt, self.lowercase), self.limit)

    def __call__(self, rows: list[Texts]) -> Columns:
        return self._featurize(rows)


def prepare_on_beam(
    context: "Context", groups: Sequence[Group], tokenizer: Tokenizer, limit: int
) -> None:
    """A task for each language or pair, after which `prepare` finds its work done."""
    if not hosts.is_first():
        return
    with scratch_folder(f"{context.workdir}/beam", keep=False) as folder:
        path = f"{folder}/tokenizer.json"
        storage.write_bytes(path, tokenizer.definition.encode())
        featurize = _StoredTokenizer(path, tokenizer.prompt, tokenizer.lowercase, limit)
        of_files = [group for group in groups if not any(source.task for source in group.sources)]
        tasks = [_Shard.of(context, group, featurize) for group in of_files]
        run_stages([Stage("Preparing shards", " languages", tasks)], context.beam)


def prepare(
    context: "Context", group: Group, featurize: Featurize, chunk_rows: int = CHUNK_ROWS
) -> Prepared:
    task = _Shard.of(context, group, featurize, chunk_rows)
    hosts.once(task.output, task.run)
    prepared = Prepared.read(task.folder)
    unit = "pairs" if len(group.languages) == 2 else "sentences"
    skipped = f", {prepared.skipped_rows:,} bad row(s) skipped" if prepared.skipped_rows else ""
    log.info(
        "%s: %s %s to train on, %s held out%s",
        *(group.name, f"{prepared.size:,}", unit, f"{len(prepared.held_out):,}", skipped),
    )
    return prepared


def evenly_spaced(group: Group, reading: Reading, limit: int | None) -> tuple[int, Iterator[Texts]]:
    """How many rows, and those. They are not drawn, so that runs with other seeds share a cache."""
    # A first reading finds a bad row before the slow work.
    count = sum(1 for _ in group.rows(reading))
    if reading.skipped:
        log.warning("%s: skipped %d bad row(s)", group.name, reading.skipped)
    kept = min(count, limit or count)
    chosen = ((at + 1) * kept // count > at * kept // count for at in range(count))
    return kept, itertools.compress(group.rows(reading), chosen)
