"""Documents whose alignment is known: from people, or from pairs that were dropped and merged."""

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from labse_jax.bitext.alignment import EmbeddedDocument
from labse_jax.formats import spacing
from labse_jax.formats.lines import read_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.inference.token_states import middle_states

Groups = set[tuple[tuple[int, ...], tuple[int, ...]]]
Units = list[list[int]]
BY_PEOPLE = {"textberg-dev": ("de", "fr"), "mac-dev": ("zh", "en"), "parice": ("en", "is")}
_PAIRS = (
    "en-de={}/wmt-news-train/eng-deu.tsv.gz",
    "en-zh={}/wmt-news-train/eng-zho.tsv.gz",
    "en-ne={}/tico19/all.en-ne.tmx.zip",
    "en-ru={}/tico19/all.en-ru.tmx.zip",
)
# Lines, the share that is dropped and as many merged, and how far the target is from the source.
_EDITS = (
    (100, 0.1, 0), (20, 0.1, 0), (12, 0.1, 0), (80, 0.02, 0), (60, 0.05, 0), (10, 0.01, 0),
    (30, 0.3, 0), (40, 0.03, 15), (12, 0.05, 40),
)  # fmt: skip


class Case(NamedTuple):
    collection: str
    source: EmbeddedDocument
    target: EmbeddedDocument
    gold: Groups


class Reader:
    """Embeds each text once, and counts the tokens that an aligner asks to read again."""

    def __init__(self, model: str, precision: str = "auto") -> None:
        self.embedder, self.read_again = TextEmbedder.load(model, precision), 0
        self._states: dict[str, np.ndarray] = {}
        self.document = functools.cache(self._document)

    def _document(self, texts: tuple[str, ...]) -> EmbeddedDocument:
        lengths = np.float32([max(len(text), 1) for text in texts])
        return EmbeddedDocument(self.embedder.embed(texts)[0], lengths, texts)

    def words(self, texts: Sequence[str]) -> list[np.ndarray]:
        new = list(set(texts) - set(self._states))
        self._states.update(zip(new, middle_states(self.embedder, new), strict=True))
        self.read_again += sum(len(self._states[text]) + 2 for text in texts)
        return [self._states[text] for text in texts]


def aligned_by_people(data: Path, reader: Reader) -> Iterator[Case]:
    for name, languages in BY_PEOPLE.items():
        for path in sorted((data / "aligned" / name).glob("*.gold")):
            lines = (line.split(":")[:2] for line in read_lines(str(path)))
            gold = {tuple(tuple(ast.literal_eval(side)) for side in line) for line in lines}
            texts = (read_lines(str(path.with_suffix(f".{code}"))) for code in languages)
            yield Case(name, *(reader.document(tuple(map(str.strip, x))) for x in texts), gold)


def damaged(lines: Sequence[int], random: np.random.Generator, share: float = 0.1) -> Units:
    """Drops a share of the lines, and joins as many to the line before them."""
    chance = random.random(len(lines))
    units: Units = []
    for at, line in enumerate(lines):
        # A line that follows a dropped one cannot be joined.
        if at and chance[at - 1] >= share and share <= chance[at] < share + share / (1 - share):
            units[-1].append(line)
        elif chance[at] >= share:
            units.append([line])
    return units


def connected(links: Iterable[tuple[int, int]], sources: int, targets: int) -> Groups:
    """The groups that have sentences on both sides."""
    edges = np.array([(i, sources + j) for i, j in links], int).reshape(-1, 2).T
    graph = coo_array((np.ones(edges.shape[1]), edges), shape=(sources + targets,) * 2)
    labels = csgraph.connected_components(graph, directed=False)[1]
    members = (
        tuple(tuple(np.flatnonzero(side == label).tolist()) for side in np.split(labels, [sources]))
        for label in set(labels)
    )
    return {group for group in members if all(group)}


def true_groups(source: Units, target: Units) -> Groups:
    unit_of = {line: j for j, unit in enumerate(target) for line in unit}
    links = (
        (i, unit_of[line]) for i, unit in enumerate(source) for line in unit if line in unit_of
    )
    return connected(links, len(source), len(target))


def made_for_training(data: Path, reader: Reader) -> Iterator[Case]:
    """Some also have headings, made of a few words of the text, which the other side lacks."""
    random = np.random.default_rng(0)
    for spec in _PAIRS:
        pairs = list(read_source(parse_source(spec.format(data), 2), Reading(skip_bad_rows=True)))
        for size, share, shift in _EDITS:
            start, units, documents = random.integers(len(pairs) - size - shift), [], []
            for side in (0, 1):
                lines = range(start + side * shift, start + side * shift + size)
                own = damaged(lines, random, share)
                texts = [spacing.joined(pairs[at][side] for at in unit) for unit in own]
                for at in np.flatnonzero(random.random(len(own)) < min(share, 0.1) / 3):
                    own.insert(at, [])
                    texts.insert(at, _heading(pairs[random.choice(lines)][side], random))
                units.append(own)
                documents.append(reader.document(tuple(texts)))
            gold = true_groups(*units)
            for side, own in enumerate(units):
                alone = set(range(len(own))) - {at for group in gold for at in group[side]}
                gold |= {((at,), ())[:: 1 - 2 * side] for at in alone}
            yield Case("made", *documents, gold)


def _heading(text: str, random: np.random.Generator) -> str:
    words, size = text.split(), random.integers(1, 5)
    start = random.integers(len(words))
    chosen = " ".join(words[start : start + size]) if len(words) > 3 else text[: 2 * size]
    return chosen.strip(".,:;!?。，").capitalize() or "1"
