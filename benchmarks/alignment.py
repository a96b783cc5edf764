"""Strict alignment F1: by cross-validation on documents that people aligned, then on edited NTREX.

python benchmarks/alignment.py DATA
"""

import argparse
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from aligned_documents import (
    HUMAN_COLLECTIONS,
    Alignment,
    CachingEncoder,
    Case,
    Provenance,
    drop_and_merge,
    gold_pairs,
    groups_of_links,
    human_cases,
    synthetic_cases,
)
from fit_aligner import fit
from nltk.translate import gale_church
from timing import hardware

from labse_jax.bitext.alignment import AlignedGroup, aligned_groups
from labse_jax.bitext.alignment.early_exit import MIN_SENTENCES, reliable_first_pass
from labse_jax.bitext.weights import Weights, shipped
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.model_folders.hub import DEFAULT_MODEL

FOLDS = 4
# The confidence from which a group counts as sure.
SURE = 0.9
# NLTK's aligner takes quadratic time.
_MAX_BASELINE_SENTENCES = 1000

TableRow = dict[str, object]


class Aligner(NamedTuple):
    """The weights for full-depth embeddings, and those for an early exit."""

    full: Mapping[str, Weights]
    early: Mapping[str, Weights]


SHIPPED = Aligner(shipped("aligner"), shipped("early_aligner"))


def align_by_default(
    case: Case, aligner: Aligner, encoder: CachingEncoder
) -> tuple[list[AlignedGroup], int]:
    """Aligns at the depth that the command would choose. Also counts layers, over all tokens."""
    low, middle = encoder.tokens.low_layer, encoder.tokens.middle_layer
    encoder.encode(case.source + case.target)
    tokens = encoder.count_tokens(case.source + case.target)
    encoder.middle_tokens_requested, layers, first_pass = 0, low * tokens, None
    is_long = min(len(case.source), len(case.target)) >= MIN_SENTENCES
    if is_long:
        documents = encoder.documents(case, exits_early=True)
        first_pass = reliable_first_pass(*documents)
    if first_pass:
        groups = list(aligned_groups(*documents, encoder, weights=aligner.early))
    else:
        groups = align_at_full_depth(case, aligner, encoder)
        layers += (encoder.embedder.model.config.layers + low * is_long) * tokens
    return groups, layers + (middle - low) * encoder.middle_tokens_requested


def align_at_full_depth(
    case: Case, aligner: Aligner, encoder: CachingEncoder
) -> list[AlignedGroup]:
    """Aligns as `--full_depth` does."""
    documents = encoder.documents(case, exits_early=False)
    return list(aligned_groups(*documents, encoder, weights=aligner.full))


def as_alignment(groups: Iterable[AlignedGroup]) -> Alignment:
    """Keeps only each group's sentence indices, so that it can be compared with a gold group."""
    return {(tuple(group.source), tuple(group.target)) for group in groups}


def only_pairs(alignment: Alignment) -> Alignment:
    """Drops the 1-0 and 0-1 groups."""
    return {(source, target) for source, target in alignment if source and target}


def by_length(case: Case) -> Alignment:
    """Aligns with NLTK's Gale-Church aligner, on lengths that are scaled to the same mean."""
    source, target = (np.array([*map(len, side)]).clip(1) for side in (case.source, case.target))
    scaled = target * source.mean() / target.mean()
    links = gale_church.align_blocks(source.tolist(), scaled.tolist())
    return groups_of_links(links, len(source), len(target))


def strict_f1(cases: Sequence[Case], predicted: Sequence[Alignment]) -> str:
    """Formats Vecalign's strict F1: unaligned sentences count in precision, but not in recall."""
    correct = [found & case.gold for found, case in zip(predicted, cases, strict=True)]
    precision = sum(map(len, correct)) / sum(map(len, predicted))
    recall = count_pairs(correct) / count_pairs(case.gold for case in cases)
    return f"{200 * precision * recall / (precision + recall):.1f}"


def count_pairs(alignments: Iterable[Alignment]) -> int:
    """Counts the groups that have sentences on both sides."""
    return sum(len(only_pairs(alignment)) for alignment in alignments)


def score_human_collections(data: Path, encoder: CachingEncoder, refit: bool) -> Iterator[TableRow]:
    """Yields a row for each collection that people aligned.

    With `refit`, each document is aligned with weights that were fitted to the other folds.
    Text+Berg is one document, so its weights have seen nothing of that collection.
    """
    cases = list(human_cases(data))
    aligners = [SHIPPED] * FOLDS
    if refit:
        all_cases = [*cases, *synthetic_cases(data)]
        for fold in range(FOLDS):
            training = [case for index, case in enumerate(all_cases) if index % FOLDS != fold]
            aligners[fold] = Aligner(fit(training, encoder, False), fit(training, encoder, True))
    for collection in HUMAN_COLLECTIONS:
        indices = [index for index, case in enumerate(cases) if case.collection == collection]
        own_aligners = [aligners[index % FOLDS] for index in indices]
        scores = score_collection([cases[index] for index in indices], own_aligners, encoder)
        yield {"set": collection, **scores}


def score_collection(
    cases: Sequence[Case],
    aligners: Sequence[Aligner],
    encoder: CachingEncoder,
    pairs_only: bool = False,
) -> TableRow:
    """Scores the aligner, by default and at full depth, and the baseline.

    Args:
        cases: The documents.
        aligners: The weights for each of them.
        encoder: The model.
        pairs_only: Whether the gold has no groups for unaligned sentences, so that none counts.
    """
    by_default, full_depth, sure, layers = [], [], [], 0
    for case, aligner in zip(cases, aligners, strict=True):
        groups, own_layers = align_by_default(case, aligner, encoder)
        layers += own_layers
        by_default.append(as_alignment(groups))
        sure.append(as_alignment(group for group in groups if group.confidence >= SURE))
        full_depth.append(as_alignment(align_at_full_depth(case, aligner, encoder)))
    if pairs_only:
        by_default, full_depth = [*map(only_pairs, by_default)], [*map(only_pairs, full_depth)]
    sure_correct = count_pairs(found & case.gold for found, case in zip(sure, cases, strict=True))
    tokens = sum(encoder.count_tokens(case.source + case.target) for case in cases)
    is_short = all(len(case.source) <= _MAX_BASELINE_SENTENCES for case in cases)
    return {
        "f1": strict_f1(cases, by_default),
        "full_depth": strict_f1(cases, full_depth),
        "length_only": strict_f1(cases, list(map(by_length, cases))) if is_short else "",
        "layers_per_token": f"{layers / tokens:.1f}",
        "sure_precision": f"{100 * sure_correct / count_pairs(sure):.1f}",
        "sure_recall": f"{100 * sure_correct / count_pairs(case.gold for case in cases):.1f}",
    }


def edit_ntrex(ntrex: Path, name: str, seed: int) -> list[tuple[Provenance, tuple[str, ...]]]:
    """Drops and merges lines in one language's documents. Last come all of them as one text."""
    ids = enumerate(read_lines(str(ntrex / "DOCUMENT_IDS.tsv")))
    runs = itertools.groupby(ids, key=lambda numbered_id: numbered_id[1])
    random = np.random.default_rng(seed)
    provenances = [drop_and_merge([line for line, _ in run], random) for _, run in runs]
    provenances.append(list(itertools.chain(*provenances)))

    path = next(ntrex.glob(f"*/newstest2019-{name}.txt*"))
    lines = [line.strip() for line in read_lines(str(path))]
    return [
        (provenance, tuple(" ".join(lines[line] for line in sentence) for sentence in provenance))
        for provenance in provenances
    ]


def score_edited_ntrex(
    ntrex: Path, encoder: CachingEncoder, languages: list[str]
) -> Iterator[TableRow]:
    """Yields two rows for each language against English. Only groups with two sides count."""
    english = edit_ntrex(ntrex, "src.eng", 0)
    for seed, language in enumerate(languages, 1):
        sides = zip(english, edit_ntrex(ntrex, f"ref.{language}", seed), strict=True)
        *documents, whole = [
            Case(language, source, target, gold_pairs(source_lines, target_lines))
            for (source_lines, source), (target_lines, target) in sides
        ]
        # The whole text goes first, so that its large batches fill the encoder's cache.
        for name, cases in (("as one text", [whole]), ("by document", documents)):
            scores = score_collection(cases, [SHIPPED] * len(cases), encoder, pairs_only=True)
            yield {"set": f"{language}, {name}", **scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--languages", default="deu,zho-CN,nep")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="others get the shipped weights")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    encoder = CachingEncoder(args.model, args.precision)
    print(hardware())
    rows = score_human_collections(args.data, encoder, refit=args.model == DEFAULT_MODEL)
    print(plain_table(list(rows)), flush=True)
    rows = score_edited_ntrex(args.data / "ntrex", encoder, args.languages.split(","))
    print(plain_table(list(rows)))


if __name__ == "__main__":
    main()
