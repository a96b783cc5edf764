"""Strict alignment F1: by cross-validation on documents that people aligned, then on edited NTREX.

python benchmarks/alignment.py DATA
"""

import argparse
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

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

from labse_jax.bitext.alignment import AlignedGroup, EmbeddedDocument, aligned_groups
from labse_jax.bitext.alignment.first_pass import align_first_pass
from labse_jax.bitext.weights import Weights
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.model_folders.hub import DEFAULT_MODEL

FOLDS = 4
# The confidence from which a group counts as sure.
SURE = 0.9
# The lengths of the documents whose alignment is timed, in sentences.
TIMED_SIZES = (2500, 10_000)

TableRow = dict[str, object]
# None stands for the weights that ship.
AlignerWeights = Mapping[str, Weights] | None


def as_alignment(groups: Iterable[AlignedGroup]) -> Alignment:
    """Keeps only each group's sentence indices, so that it can be compared with a gold group."""
    return {(tuple(group.source), tuple(group.target)) for group in groups}


def only_pairs(alignment: Alignment) -> Alignment:
    """Drops the 1-0 and 0-1 groups."""
    return {(source, target) for source, target in alignment if source and target}


def first_pass(case: Case) -> Alignment:
    """Aligns with the first pass alone."""
    return as_alignment(align_first_pass(case.source, case.target))


def by_length(case: Case) -> Alignment:
    """Aligns with NLTK's Gale-Church aligner, on lengths that are scaled to the same mean."""
    source, target = case.source.lengths, case.target.lengths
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
    cases = list(human_cases(data, encoder))
    weights_by_fold: list[AlignerWeights] = [None] * FOLDS
    if refit:
        all_cases = [*cases, *synthetic_cases(data, encoder)]
        for fold in range(FOLDS):
            training = [case for index, case in enumerate(all_cases) if index % FOLDS != fold]
            weights_by_fold[fold] = fit(training, encoder)
    for collection in HUMAN_COLLECTIONS:
        indices = [index for index, case in enumerate(cases) if case.collection == collection]
        weights = [weights_by_fold[index % FOLDS] for index in indices]
        scores = score_collection([cases[index] for index in indices], weights, encoder)
        yield {"set": collection, **scores}


def score_collection(
    cases: Sequence[Case], weights: Sequence[AlignerWeights], encoder: CachingEncoder
) -> TableRow:
    """Scores the aligner, its earlier passes and the baseline. Each case has its own weights."""
    encoder.tokens_requested = 0
    full, two_passes, sure = [], [], []
    for case, own_weights in zip(cases, weights, strict=True):
        documents = case.source, case.target
        groups = list(aligned_groups(*documents, encoder.embed_tokens, weights=own_weights))
        full.append(as_alignment(groups))
        sure.append(as_alignment(group for group in groups if group.confidence >= SURE))
        two_passes.append(as_alignment(aligned_groups(*documents, weights=own_weights)))
    sure_correct = count_pairs(found & case.gold for found, case in zip(sure, cases, strict=True))
    texts = [text for case in cases for text in (*case.source.texts, *case.target.texts)]
    token_ids, _ = encoder.embedder.tokenised(texts)
    return {
        "f1": strict_f1(cases, full),
        "without_third_pass": strict_f1(cases, two_passes),
        "first_pass": strict_f1(cases, list(map(first_pass, cases))),
        "length_only": strict_f1(cases, list(map(by_length, cases))),
        "times_encoded": f"{1 + encoder.tokens_requested / sum(map(len, token_ids)):.2f}",
        "sure_precision": f"{100 * sure_correct / count_pairs(sure):.1f}",
        "sure_recall": f"{100 * sure_correct / count_pairs(case.gold for case in cases):.1f}",
    }


def seconds_to_align(case: Case, size: int) -> float:
    """Times two passes on `size` sentences: the case repeated, each time with permuted axes."""
    random = np.random.default_rng(0)
    copies = math.ceil(size / min(len(case.source.lengths), len(case.target.lengths)))
    orders = [random.permutation(case.source.vectors.shape[1]) for _ in range(copies)]
    source, target = (
        EmbeddedDocument(
            np.vstack([side.vectors[:, order] for order in orders])[:size],
            np.tile(side.lengths, copies)[:size],
        )
        for side in (case.source, case.target)
    )
    start = time.perf_counter()
    list(aligned_groups(source, target))
    return time.perf_counter() - start


def edit_ntrex(
    ntrex: Path, name: str, seed: int, encoder: CachingEncoder
) -> list[tuple[Provenance, EmbeddedDocument]]:
    """Drops and merges lines in one language's documents. Last come all of them as one text."""
    ids = enumerate(read_lines(str(ntrex / "DOCUMENT_IDS.tsv")))
    runs = itertools.groupby(ids, key=lambda numbered_id: numbered_id[1])
    random = np.random.default_rng(seed)
    provenances = [drop_and_merge([line for line, _ in run], random) for _, run in runs]

    lines = [line.strip() for line in read_lines(str(ntrex / f"NTREX-128/newstest2019-{name}.txt"))]
    whole_provenance = list(itertools.chain(*provenances))
    texts = tuple(" ".join(lines[line] for line in sentence) for sentence in whole_provenance)
    whole = encoder.embed_document(texts)
    documents = [
        EmbeddedDocument(whole.vectors[start:stop], whole.lengths[start:stop], texts[start:stop])
        for start, stop in itertools.pairwise(np.cumsum([0, *map(len, provenances)]))
    ]
    return [*zip(provenances, documents, strict=True), (whole_provenance, whole)]


def score_edited_ntrex(
    ntrex: Path, encoder: CachingEncoder, languages: list[str]
) -> Iterator[TableRow]:
    """Yields a row for each language against English. Only groups with two sides count."""

    def align(case: Case) -> Alignment:
        groups = aligned_groups(case.source, case.target, encoder.embed_tokens)
        return only_pairs(as_alignment(groups))

    english = edit_ntrex(ntrex, "src.eng", 0, encoder)
    for seed, language in enumerate(languages, 1):
        sides = zip(english, edit_ntrex(ntrex, f"ref.{language}", seed, encoder), strict=True)
        *documents, whole = [
            Case(language, source, target, gold_pairs(source_lines, target_lines))
            for (source_lines, source), (target_lines, target) in sides
        ]
        # The whole text goes first, so that its large batches fill the cache of token embeddings.
        as_one_text = strict_f1([whole], [align(whole)])
        first_passes = [only_pairs(first_pass(case)) for case in documents]
        yield {
            "language": language,
            "f1": strict_f1(documents, list(map(align, documents))),
            "as_one_text": as_one_text,
            "first_pass": strict_f1(documents, first_passes),
            "length_only": strict_f1(documents, list(map(by_length, documents))),
            **{f"seconds_for_{size}": seconds_to_align(whole, size) for size in TIMED_SIZES},
        }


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
