"""Prepares fine-tuning's text: the pieces to train, and shards with each sentence's anchor."""

import functools
import heapq
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from labse_jax import storage
from labse_jax.config.settings import Finetuning
from labse_jax.data.groups import Group, lot
from labse_jax.data.ragged import Columns, Ragged
from labse_jax.data.shards import MANIFEST, Preparation, Prepared
from labse_jax.data.word_counts import WordCounts
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts
from labse_jax.formats.sources import parse_either
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.vocabulary_edits import Pieces, extended
from labse_jax.recipes.context import Context
from labse_jax.recipes.finetune.familiarity import familiarity
from labse_jax.recipes.finetune.new_pieces import distinctive_pieces, overused_pieces
from labse_jax.recipes.preparation import count_words, min_shards, prepare, reading_of
from labse_jax.sharding import hosts
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer

FORMAT = 2
OTHER_CUT = "other_cut"
_KNOWN = "the known side"
_COMMON_COUNT = 3.5

log = logging.getLogger(__name__)


class FinetuneText:
    """`trained` has the ids of the pieces to train, new and old, and `spellings` their text."""

    def __init__(self, context: Context, settings: Finetuning, start: Model) -> None:
        self._context, self._settings, self._start = context, settings, start
        self._pieces = Pieces(start.tokenizer)
        self._tokenizers: dict[tuple[str, ...], Tokenizer] = {(): start.tokenizer}
        path = f"{context.workdir}/vocabulary/new_pieces.json"
        hosts.once(path, lambda: storage.write_json(path, {"format": FORMAT, **self._choose()}))
        record = storage.read_versioned(path, FORMAT)
        added, retrained = record["pieces"], record.get("retrained", [])
        log.info("Training %s new and %s old pieces", f"{len(added):,}", f"{len(retrained):,}")
        self.has_map: bool = record["format"] > 1
        self.familiarity: dict[str, float] = record.get("familiarity", {})
        self.model = extended(start, self._pieces, added)
        new_ids = range(start.tokenizer.size, self.model.tokenizer.size)
        self.trained = np.array([*new_ids, *retrained], int)
        self.spellings = added + [self._pieces.spellings[index] for index in retrained]
        self._tokenizers[tuple(added)] = self.model.tokenizer
        self._common = added[: record.get("common")]
        self.pairs = [prepare(context, group, self._featurize) for group in context.groups]
        self.replay = self._prepare_replay()

    def _choose(self) -> dict[str, Any]:
        context, settings, start = self._context, self._settings, self._start
        adds = bool(settings.new_pieces)
        known_well = {
            group.name: familiarity(group, reading_of(context.corpus), self.embedder, adds)
            for group in context.groups
        }
        words = count_words(context.groups, context.corpus, first_side_as=_KNOWN)
        protected = self._replayed_words() | dict.fromkeys(words.pop(_KNOWN), np.inf)
        counts = words.smoothed(context.vocabulary.smoothing)
        added, retrained = {}, []
        if adds:
            if len(context.groups) > 1 and len(counts) > settings.new_pieces:
                log.warning(
                    "The languages have %s distinct words, but share %s new pieces; "
                    "raise Finetuning.new_pieces, as finetune_many.gin does",
                    *(f"{len(counts):,}", f"{settings.new_pieces:,}"),
                )
            limit, both_cases = settings.new_pieces, settings.both_cases
            added = distinctive_pieces(
                start.tokenizer, self._pieces, counts, limit, protected, both_cases
            )
        common = [piece for piece, count in added.items() if count > _COMMON_COUNT]
        if ratio := settings.retraining_ratio:
            own = [counter for counter in words.by_language.values() if counter]
            retrained = overused_pieces(
                self._with(common), self._pieces, own, ratio, counts, protected
            )
        require(
            added or retrained or settings.train_layers,
            "there is no piece to train, as the known side uses them all; "
            "set Finetuning.train_layers = True",
        )
        choice = {"pieces": [*added], "common": len(common), "retrained": retrained}
        return choice | {"familiarity": known_well}

    def _replayed_words(self) -> dict[str, float]:
        """With how often the pairs must use a piece of each, for that piece to be trained."""
        corpus, ratio = self._context.corpus, self._settings.replay_ratio
        words, reading = WordCounts(Tokenizer.from_pieces(RESERVED)), reading_of(corpus)
        for group in self._replay_files():
            # Files need not name their languages, so each column counts as one.
            names = (f"{group.name} {at}" if ratio else "" for at in range(len(group.languages)))
            words.add(group.rows(reading), tuple(names))
        if reading.skipped:
            log.warning("replay: skipped %d bad row(s)", reading.skipped)
        counts = words.smoothed(self._context.vocabulary.smoothing)
        return {word: count * (ratio or np.inf) for word, count in counts.items()}

    def _with(self, added: list[str]) -> Tokenizer:
        """A large tokenizer takes seconds to build."""
        if (key := tuple(added)) not in self._tokenizers:
            old = range(self._start.tokenizer.size)
            self._tokenizers[key] = self._pieces.tokenizer_with(old, added)
        return self._tokenizers[key]

    @functools.cached_property
    def embedder(self) -> TextEmbedder:
        """The starting model, as it was."""
        return TextEmbedder(self._start, self._context.run.precision)

    def _featurize(self, rows: list[Texts]) -> Columns:
        """Half of the targets are cut without the rare pieces, as words never seen will be."""
        known, new = map(list, zip(*rows, strict=True))
        with progress_bar(len(rows), " sentences") as bar:
            vectors, _ = self.embedder.embed(known, bar.update)
        limit, tokenizer = self.model.config.max_positions - 2, self.model.tokenizer
        cuts = zip(
            *(x.first_ids(new, limit) for x in (tokenizer, self._with(self._common))), strict=True
        )
        chosen = [
            both[:: 1 if lot(text) < 0.5 else -1] for text, both in zip(new, cuts, strict=True)
        ]
        return {
            "source": Ragged.from_ids(tokenizer.first_ids(known, limit)),
            "target": Ragged.from_ids([first for first, _ in chosen]),
            OTHER_CUT: Ragged.from_ids([other for _, other in chosen]),
            "anchor": Ragged.from_lengths(
                vectors.astype(np.float16).ravel(), [vectors.shape[1]] * len(rows)
            ),
        }

    def _prepare_replay(self) -> list[Prepared]:
        """Sentences that are their own anchors: the user's, and the known side.

        With frozen layers they get no training: the choice of pieces protects them.
        """
        if not self._settings.train_layers:
            return []
        folder = f"{self._context.workdir}/data/replay"

        def make() -> None:
            log.info("Embedding the text to replay")
            reading = reading_of(corpus := self._context.corpus)
            how = Preparation(self._featurize, 0, None, min_shards(corpus), self._context.run.seed)
            rows = ((text, text) for text in self._replay_sample(reading))
            how.write(folder, "replay", (), rows, reading)

        hosts.once(f"{folder}/{MANIFEST}", make)
        prepared = Prepared.read(folder)
        log.info(
            "replay: %s sentences, %d bad row(s) skipped",
            f"{prepared.size:,}",
            prepared.skipped_rows,
        )
        return [prepared]

    def _replay_files(self) -> list[Group]:
        return [
            Group(f"replay {number}", source.languages, (one,))
            for number, source in enumerate(map(parse_either, self._context.corpus.replay), 1)
            for one in [source.only(part) for part in source.files] or [source]
        ]

    def _replay_sample(self, reading: Reading) -> Iterator[str]:
        """An equal part from each file, so that small languages count as much as large ones."""
        parts = [(group, slice(None)) for group in self._replay_files()]
        parts += [(group, slice(1)) for group in self._context.groups]
        quota = max(1, self._settings.max_replay // len(parts))
        held_out = self._context.corpus.held_out_fraction
        for group, sides in parts:
            rows = (row[sides] for row in group.rows(reading) if lot(row[0]) >= held_out)
            # Ranked by a second lot, or every file would give the same English sentences.
            chosen = heapq.nsmallest(quota, rows, key=lambda row: lot(" ".join(row) + " "))
            yield from list(dict.fromkeys(text for row in chosen for text in row))[:quota]
