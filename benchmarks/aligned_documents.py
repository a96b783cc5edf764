"""Pairs of documents whose alignment is known: made by people, or by editing parallel sentences."""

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

# Each group is the indices of its source sentences, and those of its target sentences.
Alignment = set[tuple[tuple[int, ...], tuple[int, ...]]]
# For each sentence of an edited document, the original lines that it is made of.
Provenance = list[list[int]]

# The collections that people aligned, with their languages.
HUMAN_COLLECTIONS = {"textberg-dev": ("de", "fr"), "mac-dev": ("zh", "en"), "parice": ("en", "is")}
_PARALLEL_TEXT = (
    "en-de={}/wmt-news-train/eng-deu.tsv.gz",
    "en-zh={}/wmt-news-train/eng-zho.tsv.gz",
    "en-ne={}/tico19/all.en-ne.tmx.zip",
    "en-ru={}/tico19/all.en-ru.tmx.zip",
)


class _Edit(NamedTuple):
    """How one synthetic pair of documents is made.

    Attributes:
        lines: How many consecutive lines each side starts from.
        rate: The fraction of them that is dropped, and the fraction that is merged.
        shift: How many lines later than the source the target begins.
    """

    lines: int
    rate: float
    shift: int = 0


# Set by judgement, to mix long and short, clean and noisy, and partly or wholly unrelated texts.
_EDITS = (
    _Edit(100, 0.1),
    _Edit(20, 0.1),
    _Edit(12, 0.1),
    _Edit(80, 0.02),
    _Edit(60, 0.05),
    _Edit(10, 0.01),
    _Edit(30, 0.3),
    _Edit(40, 0.03, shift=15),
    _Edit(12, 0.05, shift=40),
)


class Case(NamedTuple):
    """Two documents with their gold alignment."""

    collection: str
    source: EmbeddedDocument
    target: EmbeddedDocument
    gold: Alignment


class CachingEncoder:
    """Encodes each text once, and counts the tokens that the aligner's third pass asks for."""

    def __init__(self, model: str, precision: str = "auto") -> None:
        self.embedder = TextEmbedder.load(model, precision)
        self.tokens_requested = 0
        self.embed_document = functools.cache(self._embed_document)
        self._token_embeddings: dict[str, np.ndarray] = {}

    def _embed_document(self, texts: tuple[str, ...]) -> EmbeddedDocument:
        lengths = np.float32([max(len(text), 1) for text in texts])
        vectors, _ = self.embedder.embed(texts)
        return EmbeddedDocument(vectors, lengths, texts)

    def embed_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Returns each text's middle-layer token embeddings, [tokens, width]."""
        new = list(set(texts) - set(self._token_embeddings))
        self._token_embeddings.update(zip(new, middle_states(self.embedder, new), strict=True))
        embeddings = [self._token_embeddings[text] for text in texts]
        # The encoder also runs on [CLS] and [SEP].
        self.tokens_requested += sum(len(tokens) + 2 for tokens in embeddings)
        return embeddings


def human_cases(data: Path, encoder: CachingEncoder) -> Iterator[Case]:
    """Yields the documents of `HUMAN_COLLECTIONS`, embedded, with the alignments people made."""
    for collection, languages in HUMAN_COLLECTIONS.items():
        for gold_path in sorted((data / "aligned" / collection).glob("*.gold")):
            documents = []
            for language in languages:
                lines = read_lines(str(gold_path.with_suffix(f".{language}")))
                documents.append(encoder.embed_document(tuple(map(str.strip, lines))))
            yield Case(collection, *documents, _read_gold(gold_path))


def _read_gold(path: Path) -> Alignment:
    """Reads lines such as `[0, 1]:[0]`."""
    gold = set()
    for line in read_lines(str(path)):
        source, target = line.split(":")[:2]
        gold.add((tuple(ast.literal_eval(source)), tuple(ast.literal_eval(target))))
    return gold


def drop_and_merge(
    lines: Sequence[int], random: np.random.Generator, rate: float = 0.1
) -> Provenance:
    """Drops a random fraction of the lines, and merges as many into the line before them."""
    draws = random.random(len(lines))
    is_dropped = draws < rate
    # A line that follows a dropped one cannot be merged, so the others are merged more often.
    wants_merging = draws < rate + rate / (1 - rate)
    sentences: Provenance = []
    for index, line in enumerate(lines):
        if is_dropped[index]:
            continue
        if index > 0 and wants_merging[index] and not is_dropped[index - 1]:
            sentences[-1].append(line)
        else:
            sentences.append([line])
    return sentences


def groups_of_links(links: Iterable[tuple[int, int]], sources: int, targets: int) -> Alignment:
    """Turns (source, target) links into groups, as the connected components that have a link."""
    edges = np.array([(source, sources + target) for source, target in links], int).reshape(-1, 2).T
    graph = coo_array((np.ones(edges.shape[1]), edges), shape=(sources + targets,) * 2)
    _, components = csgraph.connected_components(graph, directed=False)
    groups = set()
    for component in set(components):
        source = np.flatnonzero(components[:sources] == component).tolist()
        target = np.flatnonzero(components[sources:] == component).tolist()
        if source and target:
            groups.add((tuple(source), tuple(target)))
    return groups


def gold_pairs(source: Provenance, target: Provenance) -> Alignment:
    """Groups the sentences of two edited documents that share original lines."""
    target_of_line = {line: index for index, lines in enumerate(target) for line in lines}
    links = [
        (index, target_of_line[line])
        for index, lines in enumerate(source)
        for line in lines
        if line in target_of_line
    ]
    return groups_of_links(links, len(source), len(target))


def synthetic_cases(data: Path, encoder: CachingEncoder) -> Iterator[Case]:
    """Yields training documents that are made by editing runs of parallel sentences."""
    random = np.random.default_rng(0)
    for spec in _PARALLEL_TEXT:
        pairs = read_source(parse_source(spec.format(data), 2), Reading(skip_bad_rows=True))
        source_lines, target_lines = zip(*pairs, strict=True)
        for edit in _EDITS:
            start = random.integers(len(source_lines) - edit.lines - edit.shift)
            source_texts, source = _edit_side(source_lines, start, edit, random)
            target_texts, target = _edit_side(target_lines, start + edit.shift, edit, random)
            yield Case(
                "synthetic",
                encoder.embed_document(source_texts),
                encoder.embed_document(target_texts),
                _with_unaligned(gold_pairs(source, target), len(source), len(target)),
            )


def _edit_side(
    lines: Sequence[str], start: int, edit: _Edit, random: np.random.Generator
) -> tuple[tuple[str, ...], Provenance]:
    """Drops and merges some lines from `start` on, and inserts headings that have no partner."""
    chosen = range(start, start + edit.lines)
    provenance = drop_and_merge(chosen, random, edit.rate)
    texts = [spacing.joined(lines[line] for line in sentence) for sentence in provenance]
    heading_rate = min(edit.rate, 0.1) / 3
    for index in np.flatnonzero(random.random(len(provenance)) < heading_rate):
        provenance.insert(index, [])
        texts.insert(index, _make_heading(lines[random.choice(chosen)], random))
    return tuple(texts), provenance


def _make_heading(text: str, random: np.random.Generator) -> str:
    """Takes a few words of a sentence, or a few characters if its script has no spaces."""
    words = text.split()
    size = random.integers(1, 5)
    start = random.integers(len(words))
    chosen = " ".join(words[start : start + size]) if len(words) > 3 else text[: 2 * size]
    return chosen.strip(".,:;!?。，").capitalize() or "1"


def _with_unaligned(pairs: Alignment, sources: int, targets: int) -> Alignment:
    """Adds a 1-0 or 0-1 group for each sentence that is in no pair."""
    paired_sources = {index for source, _ in pairs for index in source}
    paired_targets = {index for _, target in pairs for index in target}
    groups = set(pairs)
    groups |= {((index,), ()) for index in range(sources) if index not in paired_sources}
    groups |= {((), (index,)) for index in range(targets) if index not in paired_targets}
    return groups
