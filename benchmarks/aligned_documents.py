"""Pairs of documents whose alignment is known: made by people, or by editing parallel sentences."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from resegmented import resegment
from scipy.sparse import coo_array, csgraph

from labse_jax.bitext.alignment import EmbeddedDocument
from labse_jax.bitext.alignment.token_encoder import TokenEncoder, mean_state
from labse_jax.bitext.alignment.token_links import EncodedSentence
from labse_jax.formats import spacing
from labse_jax.formats.lines import read_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.models.unit_vectors import centred

# Each group is the indices of its source sentences, and those of its target sentences.
Alignment = set[tuple[tuple[int, ...], tuple[int, ...]]]
# For each sentence of an edited document, the original lines that it is made of.
Provenance = list[list[int]]

# The collections that people aligned, with the two languages of the files that match a pattern.
HUMAN_COLLECTIONS = {
    "textberg-dev": {"*": ("de", "fr")},
    "mac-dev": {"*": ("zh", "en")},
    "parice": {"*": ("en", "is")},
    "non-literary": {"academic": ("en", "zh"), "political": ("zh", "en")},
}
_PARALLEL_TEXT = (
    "en-de={}/wmt-news-train/eng-deu.tsv.gz",
    "en-zh={}/wmt-news-train/eng-zho.tsv.gz",
    "en-ne={}/tico19/all.en-ne.tmx.zip",
    "en-ru={}/tico19/all.en-ru.tmx.zip",
)
# How many resegmented documents are made of each text, and of how many lines.
_RESEGMENTED = {
    **dict(zip(_PARALLEL_TEXT, (14, 14, 5, 5), strict=True)),
    "en-fr={}/wmt-news-train/eng-fra.tsv.gz": 14,
}
_RESEGMENTED_LINES = 50
# The literal translations: their lines, and how many of them only one side has in a row.
_LITERAL_LINES, _OMISSION_RATE = 120, 0.025
_DIFFERING_LINES = (0, 0, 0, 3, 8, 20)
# Languages of OLDI Seed that LaBSE hardly knows, where lengths must count for more.
WEAK = "weak languages"
_WEAK_LANGUAGES = ("bam_Latn", "dzo_Tibt", "knc_Latn")
_WINDOW_SENTENCES = 1024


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
    source: tuple[str, ...]
    target: tuple[str, ...]
    gold: Alignment


class CachingEncoder:
    """Stands for a `TokenEncoder`. It encodes each text once, and keeps every result."""

    def __init__(self, model: str, precision: str = "auto") -> None:
        self.embedder = TextEmbedder.load(model, precision)
        self.tokens = TokenEncoder(self.embedder)
        self.middle_tokens_requested = 0
        self._vectors: dict[str, np.ndarray] = {}
        self._low: dict[str, EncodedSentence] = {}
        self._middle: dict[str, EncodedSentence] = {}

    def encode(self, texts: Iterable[str]) -> None:
        """Encodes the texts that are new. Many at once are quickest."""
        new = sorted(set(texts) - self._vectors.keys())
        for start in range(0, len(new), _WINDOW_SENTENCES):
            window = new[start : start + _WINDOW_SENTENCES]
            self._vectors.update(zip(window, self.embedder.embed(window)[0], strict=True))
            self._low.update(zip(window, self.tokens.low_states(window), strict=True))
            for text, (ids, states) in zip(window, self.tokens.middle_states(window), strict=True):
                self._middle[text] = EncodedSentence(ids, states.astype(np.float16))

    def documents(self, case: Case, exits_early: bool) -> list[EmbeddedDocument]:
        """Embeds a case's two documents: by mean-pooled low states, or else at full depth."""
        documents = []
        for texts in (case.source, case.target):
            self.encode(texts)
            if exits_early:
                means = np.stack([mean_state(sentence) for sentence in self.low_states(texts)])
                vectors = centred(means, np.ones(len(texts), bool))
            else:
                vectors = np.stack([self._vectors[text] for text in texts])
            lengths = np.float32([max(len(text), 1) for text in texts])
            documents.append(EmbeddedDocument(vectors, lengths, texts))
        return documents

    def low_states(self, texts: Sequence[str]) -> list[EncodedSentence]:
        """Returns each text's tokens at the low layer."""
        return [self._low[text] for text in texts]

    def middle_states(self, texts: Sequence[str]) -> list[EncodedSentence]:
        """Returns each text's tokens at the middle layer, and counts them."""
        self.middle_tokens_requested += self.count_tokens(texts)
        return [self._middle[text] for text in texts]

    def count_tokens(self, texts: Sequence[str]) -> int:
        """Counts the tokens that the encoder runs on, with [CLS] and [SEP]."""
        return sum(len(sentence.ids) + 2 for sentence in self.low_states(texts))


def human_cases(data: Path) -> Iterator[Case]:
    """Yields the documents of `HUMAN_COLLECTIONS`, with the alignments that people made."""
    for collection, patterns in HUMAN_COLLECTIONS.items():
        for pattern, languages in patterns.items():
            for gold_path in sorted((data / "aligned" / collection).glob(f"{pattern}.gold")):
                paths = (gold_path.with_suffix(f".{language}") for language in languages)
                documents = (tuple(map(str.strip, read_lines(str(path)))) for path in paths)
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
    targets_of_line = defaultdict(list)
    for index, lines in enumerate(target):
        for line in lines:
            targets_of_line[line].append(index)
    links = [
        (index, other)
        for index, lines in enumerate(source)
        for line in lines
        for other in targets_of_line[line]
    ]
    return groups_of_links(links, len(source), len(target))


def synthetic_cases(data: Path) -> Iterator[Case]:
    """Yields training documents that are made by editing runs of parallel sentences."""
    random = np.random.default_rng(0)
    for spec in _PARALLEL_TEXT:
        yield from _edited_cases("edited", _read_pairs(spec.format(data)), _EDITS, random)

    english = list(read_lines(f"{data}/oldi-seed/eng_Latn.txt.gz"))
    for language in _WEAK_LANGUAGES:
        pairs = list(zip(english, read_lines(f"{data}/oldi-seed/{language}.txt.gz"), strict=True))
        yield from _edited_cases(WEAK, pairs, _EDITS[1:5], random)

    random = np.random.default_rng(1)
    for spec, count in _RESEGMENTED.items():
        pairs = _read_pairs(spec.format(data))
        for _ in range(count):
            start = random.integers(len(pairs) - _RESEGMENTED_LINES)
            sides = resegment(pairs[start : start + _RESEGMENTED_LINES], random)
            (source_texts, source), (target_texts, target) = (zip(*x, strict=True) for x in sides)
            yield Case("resegmented", source_texts, target_texts, _gold(source, target))

    for spec in _PARALLEL_TEXT:
        yield from _cases_with_omissions(_read_pairs(spec.format(data)), random)


def _cases_with_omissions(
    pairs: Sequence[Sequence[str]], random: np.random.Generator
) -> Iterator[Case]:
    """Makes literal translations that lack a few lines, some with a passage that differs too."""
    start = random.integers(len(pairs) - _LITERAL_LINES)
    for passage in _DIFFERING_LINES:
        is_kept = random.random((2, _LITERAL_LINES)) > _OMISSION_RATE
        middle = random.integers(passage, _LITERAL_LINES - passage)
        is_kept[0, middle - passage : middle] = is_kept[1, middle : middle + passage] = False
        source, target = ((start + np.flatnonzero(own)).tolist() for own in is_kept)
        yield Case(
            "literal",
            tuple(pairs[line][0] for line in source),
            tuple(pairs[line][1] for line in target),
            _gold([[line] for line in source], [[line] for line in target]),
        )


def _read_pairs(spec: str) -> list[Sequence[str]]:
    return list(read_source(parse_source(spec, 2), Reading(skip_bad_rows=True)))


def _edited_cases(
    collection: str,
    pairs: Sequence[Sequence[str]],
    edits: Sequence[_Edit],
    random: np.random.Generator,
) -> Iterator[Case]:
    """Makes a pair of documents for each edit, from a random run of the pairs."""
    source_lines, target_lines = zip(*pairs, strict=True)
    for edit in edits:
        start = random.integers(len(source_lines) - edit.lines - edit.shift)
        source_texts, source = _edit_side(source_lines, start, edit, random)
        target_texts, target = _edit_side(target_lines, start + edit.shift, edit, random)
        yield Case(collection, source_texts, target_texts, _gold(source, target))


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


def _gold(source: Provenance, target: Provenance) -> Alignment:
    """Gives `gold_pairs`, and a 1-0 or 0-1 group for each sentence that is in no pair."""
    pairs = gold_pairs(source, target)
    paired_sources = {index for source, _ in pairs for index in source}
    paired_targets = {index for _, target in pairs for index in target}
    groups = set(pairs)
    groups |= {((index,), ()) for index in range(len(source)) if index not in paired_sources}
    groups |= {((), (index,)) for index in range(len(target)) if index not in paired_targets}
    return groups
