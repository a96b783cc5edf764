"""Gives each row its part: as an earlier split had it, or else by `choice`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from labse_jax.bitext.judging.pair import JudgedPair
from labse_jax.bitext.judging.rules import first_broken_rule
from labse_jax.errors import require
from labse_jax.jobs.splitting.choice import choose_held_out, near_duplicates_of
from labse_jax.jobs.splitting.options import SplitOptions
from labse_jax.jobs.splitting.rows import Corpus, CorpusRow

HELD_OUT = ("dev", "test")
# For each language pair's number and `comparable` texts, the part of each such held-out row.
EarlierParts = defaultdict[tuple[int, tuple[str, ...]], list[str]]
# Sides whose lengths in bytes differ by more than this factor are no well-formed pair. Scripts
# alone make a factor of three.
_MAX_LENGTH_RATIO = 5
_WOULD_LEAK = "would leak the dev or test rows of the earlier split"

log = logging.getLogger(__name__)


@dataclass
class Split:
    """The rows that do not go to training, by their numbers.

    Attributes:
        held_out: Each with the name of its part.
        excluded: The reason why each goes to no part.
    """

    held_out: dict[int, tuple[str, CorpusRow]] = field(default_factory=dict)
    excluded: dict[int, str] = field(default_factory=dict)

    def undecided(self, corpus: Corpus) -> Iterator[CorpusRow]:
        """Reads the rows that would go to training as things stand."""
        rows = (row for row in corpus if row.number not in self.excluded)
        return (row for row in rows if row.number not in self.held_out)

    def rows_of(self, part: str, direction: int) -> list[CorpusRow]:
        """Returns one language pair's rows of a held-out part, in the inputs' order."""
        rows = (row for name, row in self.held_out.values() if name == part)
        return sorted(row for row in rows if row.direction == direction)


def comparable(texts: Iterable[str]) -> tuple[str, ...]:
    """Normalises white space, since TSV has no room for a text's tabs and line breaks."""
    return tuple(" ".join(text.split()) for text in texts)


def _fault_of(row: CorpusRow, corpus: Corpus) -> str:
    """Names the rule of `filter` that a row breaks, or its lengths, or returns ""."""
    rule, _ = first_broken_rule(JudgedPair(row.texts, corpus.directions[row.direction].languages))
    shorter, longer = sorted(len(text.encode()) for text in row.texts)
    if not rule and longer > _MAX_LENGTH_RATIO * shorter:
        rule = "lengths"
    return rule and f"goes with held-out rows, and is not well formed ({rule})"


def _guard_earlier_rows(corpus: Corpus, split: Split, new: Collection[int]) -> None:
    """Excludes the rows that would leak an earlier split's held-out rows into training.

    Those of a `new` language pair join that part instead, if they are fit for it.
    """
    kept = [row for _, row in split.held_out.values()]
    by_document = {row.document: part for part, row in split.held_out.values() if row.document}
    joining: dict[int, tuple[str, CorpusRow]] = {}
    for row, near in near_duplicates_of(split.undecided(corpus), kept):
        parts = {split.held_out[number][0] for number in near}
        if row.document in by_document:
            parts.add(by_document[row.document])
        if len(parts) == 1 and row.direction in new and not _fault_of(row, corpus):
            joining[row.number] = parts.pop(), row
        elif parts:
            split.excluded[row.number] = _WOULD_LEAK
    if not joining:
        return
    for row, near in near_duplicates_of(split.undecided(corpus), [x for _, x in joining.values()]):
        part = joining[row.number][0] if row.number in joining else "train"
        split.excluded.update({x: _WOULD_LEAK for x in near if joining[x][0] != part})
    split.held_out.update({x: own for x, own in joining.items() if x not in split.excluded})


def assign(
    corpus: Corpus, excluded: dict[int, str], earlier: EarlierParts, options: SplitOptions
) -> Split:
    """Keeps any earlier split's dev and test rows, and chooses those of other language pairs.

    Args:
        corpus: The inputs.
        excluded: The reasons of the rows that match `--exclude`, by their numbers.
        earlier: The earlier split's held-out rows. Those that are found are taken out of it.
        options: The flags.
    """
    split, sizes = Split(excluded=excluded), Counter[int]()
    for row in split.undecided(corpus):
        sizes[row.direction] += 1
        if not all(row.texts):
            split.excluded[row.number] = "a side is empty"
        elif earlier and (parts := earlier.get((row.direction, comparable(row.texts)))):
            split.held_out[row.number] = parts.pop(), row
    if missing := sum(map(len, earlier.values())):
        log.warning("%s dev or test row(s) of the earlier split are gone", f"{missing:,}")

    new = set(range(len(corpus.directions))) - {x.direction for _, x in split.held_out.values()}
    if split.held_out:
        log.info("Keeping %s dev and test row(s) of the earlier split", f"{len(split.held_out):,}")
        _guard_earlier_rows(corpus, split, new)
    for direction in new:
        require(
            sizes[direction] > options.dev + options.test,
            f"{corpus.directions[direction].paths[0]}: {sizes[direction]:,} row(s) leave none to "
            f"train on beside --dev {options.dev} and --test {options.test}",
        )
    wanted = {part: getattr(options, part) for part in HELD_OUT if getattr(options, part)}
    short = [x for x in new if any(len(split.rows_of(part, x)) < n for part, n in wanted.items())]
    if short:
        log.info("Choosing the dev and test rows")
        chosen = choose_held_out(
            lambda: split.undecided(corpus),
            sorted(short, key=lambda direction: (sizes[direction], direction)),
            wanted,
            options.seed,
            lambda row: _fault_of(row, corpus),
        )
        for part, groups in chosen.items():
            for group in groups:
                split.held_out.update({row.number: (part, row) for row in group.sound_rows()})
                split.excluded.update(group.faults)
    return split
