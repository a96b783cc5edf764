"""Document alignment: finds which documents of two collections translate each other.

Nearest neighbours among document embeddings propose pairs, and a first-pass sentence alignment
verifies each. Document embeddings alone would pair any two texts on one subject.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.first_pass import align_first_pass
from labse_jax.bitext.alignment.groups import AlignedGroup, EmbeddedDocument
from labse_jax.bitext.search import Matches, nearest_both_ways
from labse_jax.models.unit_vectors import unit_rows

# Gives a collection's document by its index, so that only a few are in memory at a time.
LoadDocument = Callable[[int], EmbeddedDocument]

# The constants of this module are set by judgement.
# How many nearest neighbours of each document are tried.
_CANDIDATES = 4
# Two documents are accepted if this fraction of one's weighted characters is aligned.
_MIN_ALIGNED_FRACTION = 0.6
# The weight of a sentence that other documents of its side have too, as menus and footers are.
_BOILERPLATE_WEIGHT = 0.02
# Pages from one template differ in only a few words. A sentence pair therefore counts only if its
# cosine leads by a margin over the first sentences of the competing target documents.
_COMPETING_SENTENCES = 100
_MIN_MARGIN = 0.05
# A sentence with this cosine to the pair's own target says the same, and does not compete with it.
_PARAPHRASE_COSINE = 0.9


class _WeightedDocument(NamedTuple):
    """A document, with the boilerplate weight of each of its sentences."""

    sentences: EmbeddedDocument
    weights: np.ndarray


def own_weights(sentence_ids: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Down-weights boilerplate: gives a sentence the weight 1 only if no other document has it.

    Args:
        sentence_ids: For each document of one side, an integer for each sentence. Equal sentences
            have equal integers.

    Returns:
        For each document, the weight of each sentence.
    """
    document_frequency = np.bincount(np.concatenate([np.unique(ids) for ids in sentence_ids]))
    return [np.where(document_frequency[ids] > 1, _BOILERPLATE_WEIGHT, 1) for ids in sentence_ids]


def pair_documents(
    load_source: LoadDocument, load_target: LoadDocument, weights: Sequence[Sequence[np.ndarray]]
) -> Iterator[tuple[int, int]]:
    """Pairs documents one to one, greedily by cosine, if enough of their sentences align.

    Args:
        load_source: Gives a source document.
        load_target: Gives a target document.
        weights: The result of `own_weights` for the source documents, and for the targets.

    Yields:
        The indices of a source document and of its translation.
    """
    source_weights, target_weights = weights
    forward, backward = nearest_both_ways(
        _document_embeddings(load_source, source_weights),
        _document_embeddings(load_target, target_weights),
        _CANDIDATES,
    )
    paired_sources: set[int] = set()
    paired_targets: set[int] = set()
    for source_index, target_index in _rank_candidates(forward, backward):
        if source_index in paired_sources or target_index in paired_targets:
            continue
        source = _WeightedDocument(load_source(source_index), source_weights[source_index])
        target = _WeightedDocument(load_target(target_index), target_weights[target_index])
        neighbours = forward.nearest[source_index][forward.cosine[source_index] > 0]
        competitors = map(load_target, set(neighbours.tolist()) - {target_index})
        if _is_translation(source, target, competitors):
            paired_sources.add(source_index)
            paired_targets.add(target_index)
            yield source_index, target_index


def _document_embeddings(load: LoadDocument, weights: Sequence[np.ndarray]) -> np.ndarray:
    """Embeds each document as the sum of its sentence embeddings, weighted by length and rarity."""
    embeddings = []
    for index, rarity in enumerate(weights):
        document = load(index)
        sentence_weights = (rarity * np.sqrt(document.lengths)).astype(np.float32)
        embeddings.append(unit_rows(sentence_weights @ document.vectors))
    return np.stack(embeddings)


def _rank_candidates(forward: Matches, backward: Matches) -> list[tuple[int, int]]:
    """Lists the (source, target) neighbours of both directions, by descending positive cosine."""
    cosines = {}
    for source, rank in np.argwhere(forward.cosine > 0).tolist():
        cosines[source, int(forward.nearest[source, rank])] = forward.cosine[source, rank]
    for target, rank in np.argwhere(backward.cosine > 0).tolist():
        cosines[int(backward.nearest[target, rank]), target] = backward.cosine[target, rank]
    return sorted(cosines, key=lambda pair: -cosines[pair])


def _is_translation(
    source: _WeightedDocument, target: _WeightedDocument, competitors: Iterator[EmbeddedDocument]
) -> bool:
    """Tells whether a first-pass alignment covers enough of one of the two documents.

    Sentence pairs that would fit one of the `competitors` for the target as well do not count.
    """
    groups = align_first_pass(source.sentences, target.sentences)
    pairs = [group for group in groups if group.is_pair]
    if _aligned_fraction(source, target, pairs) < _MIN_ALIGNED_FRACTION:
        return False
    for competitor in competitors:
        competing = competitor.vectors[:_COMPETING_SENTENCES]
        pairs = [
            pair
            for pair in pairs
            if _beats_competitor(pair, source.sentences, target.sentences, competing)
        ]
    return _aligned_fraction(source, target, pairs) >= _MIN_ALIGNED_FRACTION


def _beats_competitor(
    pair: AlignedGroup, source: EmbeddedDocument, target: EmbeddedDocument, competing: np.ndarray
) -> bool:
    """Tells whether a pair's cosine leads, by a margin, its source's cosine to other sentences.

    Args:
        pair: A group with sentences on both sides.
        source: The source document.
        target: The target document.
        competing: Sentence embeddings of another target document, [sentences, dimension].
            Paraphrases of the pair's own target are ignored.
    """
    source_vector = unit_rows(source.vectors[pair.source].sum(axis=0))
    target_vector = unit_rows(target.vectors[pair.target].sum(axis=0))
    says_other = (competing @ target.vectors[pair.target].T).max(axis=1) < _PARAPHRASE_COSINE
    best_competing = (competing[says_other] @ source_vector).max(initial=-1)
    return bool(source_vector @ target_vector > best_competing + _MIN_MARGIN)


def _aligned_fraction(
    source: _WeightedDocument, target: _WeightedDocument, pairs: list[AlignedGroup]
) -> float:
    """Returns the fraction of weighted characters in `pairs`, for the side where it is higher."""
    of_source = _paired_fraction(source, target, [(pair.source, pair.target) for pair in pairs])
    of_target = _paired_fraction(target, source, [(pair.target, pair.source) for pair in pairs])
    return max(of_source, of_target)


def _paired_fraction(
    document: _WeightedDocument, other: _WeightedDocument, runs: list[tuple[range, range]]
) -> float:
    """Returns the fraction of one document's characters that are paired, discounting boilerplate.

    Args:
        document: The document to measure.
        other: The document that it is aligned with.
        runs: For each pair, its sentences in `document` and those in `other`.
    """
    weights = document.weights.copy()
    is_paired = np.zeros(len(weights), bool)
    for run, other_run in runs:
        is_paired[run] = True
        # The translation of boilerplate is boilerplate, even if its side has it only once.
        weights[run] = weights[run].clip(max=other.weights[other_run].max())
    return float(np.average(is_paired, weights=weights * document.sentences.lengths))
