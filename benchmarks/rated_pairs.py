"""Pairs with labels, as the filter sees them. What LaBSE sees is kept in a file for later runs."""

import itertools
import re
import shelve
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.judging.measuring import as_table, with_cosines
from labse_jax.bitext.judging.rules import broken_rule
from labse_jax.bitext.judging.sides import PairSide
from labse_jax.bitext.judging.text_features import text_features
from labse_jax.bitext.judging.vector_features import Seen, seen, token_features
from labse_jax.bitext.weights import Features
from labse_jax.formats.lines import read_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.inference.text_embedder import TextEmbedder

# ParaCrawl's raters saw only European languages beside English.
_OTHERS = (
    "en-zh={0}/wmt-news-train/eng-zho.tsv.gz",
    "en-de={0}/wmt-news-train/eng-deu.tsv.gz",
    "en-ne={0}/tico19/all.en-ne.tmx.zip",
    "en-ku={0}/tico19/all.en-ku.tmx.zip",
    "en-lg={0}/tico19/all.en-lg.tmx.zip",
    "ar-ru={0}/un/testsets/devset/UNv1.0.devset.ar*,{0}/un/testsets/devset/UNv1.0.devset.ru*",
    "ru-zh={0}/un/testsets/devset/UNv1.0.devset.ru*,{0}/un/testsets/devset/UNv1.0.devset.zh*",
    "en-de={0}/multi30k/task1/raw/train.en.gz,{0}/multi30k/task1/raw/train.de.gz",
)


class Pair(NamedTuple):
    """Labels are ParaCrawl's: V valid, A misaligned, L language, E error, MT, T tokens, F free."""

    group: str
    languages: tuple[str, ...]
    texts: tuple[str, ...]
    label: str
    bicleaner: float = 0.0


class Measured(NamedTuple):
    groups: np.ndarray
    labels: np.ndarray
    rules: np.ndarray
    features: Features
    vectors: np.ndarray


def paracrawl(data: Path, rows: int) -> Iterator[Pair]:
    for path in sorted((data / "paracrawl-rated").glob("en-*")):
        lines = [line.split("\t") for line in read_lines(str(path))]
        code = path.name[3:5]
        for cells in lines[:: len(lines) // rows]:
            texts = cells[2].strip(), cells[3].strip()
            yield Pair(code, ("en", code), texts, cells[7], float(cells[6]))


def spoiled(group: str, languages: tuple[str, ...], lines: Sequence, size: int) -> Iterator[Pair]:
    """Clean pairs. Of every six, one also comes beside its neighbour and one cut short."""
    for number, at in enumerate(range(0, len(lines) - 1, len(lines) // size)):
        left, right = lines[at]
        yield Pair(group, languages, (left, right), "V")
        if number % 6 == 0:
            yield Pair(group, languages, (left, lines[at + 1][1]), "A")
        elif number % 6 == 1 and len(left.split()) > 8:
            kept = left.split()[: len(left.split()) * (5 + number % 4) // 10]
            yield Pair(group, languages, (" ".join(kept).rstrip(",") + ".", right), "A")
        elif (found := re.search("[0-9]+", left)) and found[0] in right:
            other = str(int(found[0]) + 1 + number % 7) if number % 2 else found[0] + "0"
            yield Pair(group, languages, (left.replace(found[0], other, 1), right), "A")


def other_scripts(data: Path) -> Iterator[Pair]:
    for spec in _OTHERS:
        source = parse_source(spec.format(data), 2)
        lines = list(itertools.islice(read_source(source, Reading(skip_bad_rows=True)), 6000))
        yield from spoiled("made", source.languages, lines, 200)


def measure(pairs: Sequence[Pair], embedder: TextEmbedder, cache: Path) -> Measured:
    rows, rules, vectors = [], [], []
    with shelve.open(str(cache)) as kept:
        new = list({pair.texts for pair in pairs if "\t".join(pair.texts) not in kept})
        for texts, found in zip(new, seen(embedder, new), strict=True):
            kept["\t".join(texts)] = tuple(found)
        for pair in pairs:
            found = Seen(*kept["\t".join(pair.texts)])
            sides = list(map(PairSide, pair.texts, pair.languages))
            rules.append(broken_rule(*sides))
            vectors.append(found.vectors.mean(axis=0))
            cosine = {"cosine": found.vectors[0] @ found.vectors[1]}
            rows.append(cosine | text_features(*sides) | token_features(found.cosines, found.ids))
    groups, labels = (np.array([pair[at] for pair in pairs]) for at in (0, 3))
    table = with_cosines(as_table(rows))
    return Measured(groups, labels, np.array(rules), table, np.array(vectors))
